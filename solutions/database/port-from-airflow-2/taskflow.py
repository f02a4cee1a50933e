from datetime import datetime, timedelta
from pathlib import Path

from airflow.sdk import BaseHook, dag, task


@dag(start_date=datetime(2025, 6, 14), schedule="0 6 * * *")
def parcel_report():
    @task
    def count_parcels(logical_date):
        window = [f"{moment:%F %T}" for moment in (logical_date - timedelta(days=1), logical_date)]
        sql = "SELECT * FROM scans WHERE scanned_at >= ? AND scanned_at < ?"
        return len(BaseHook.get_hook("parcel_db").get_records(sql, window))

    @task
    def write_report(parcels, logical_date):
        Path(f"parcels_{logical_date - timedelta(days=1):%F}.txt").write_text(f"{parcels} parcels")

    write_report(count_parcels())


parcel_report()
