import csv
from datetime import datetime
from pathlib import Path

from airflow.sdk import DAG, BaseOperator, task


def count_rows(path):
    """Without the header."""
    with Path(path).open(newline="") as file:
        return sum(1 for _ in csv.DictReader(file))


class RowCountOperator(BaseOperator):
    def __init__(self, *, path, min_rows=1, **kwargs):
        super().__init__(**kwargs)
        self.path = path
        self.min_rows = min_rows
        self.rows = count_rows(path)

    def execute(self, context):
        self.log.info("%s has %d rows", self.path, self.rows)


with DAG("booking_checks", start_date=datetime(2025, 1, 1), schedule="@daily"):

    @task
    def download_bookings(ds):
        Path(f"bookings_{ds}.csv").write_text("room,nights\n101,2\n204,1\n305,7\n")

    download_bookings()
