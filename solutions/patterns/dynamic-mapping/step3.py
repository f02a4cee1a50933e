import csv
from datetime import datetime
from pathlib import Path

from airflow.sdk import DAG, task

INBOX = Path("meter_inbox")

with DAG("meter_readings", start_date=datetime(2025, 1, 1), schedule="@daily"):

    @task
    def list_files():
        return sorted(str(path) for path in INBOX.iterdir() if path.suffix == ".csv" and path.is_file())

    @task
    def sum_file(path, column):
        with Path(path).open(newline="") as file:
            return sum(int(row[column]) for row in csv.DictReader(file))

    # An empty inbox skips sum_file, and still deserves a report.
    @task(trigger_rule="none_failed")
    def report(sums):
        print(f"Total: {sum(sums)} kWh")

    report(sum_file.partial(column="kwh").expand(path=list_files()))
