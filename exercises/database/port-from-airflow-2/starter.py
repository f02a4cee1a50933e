from datetime import datetime

from airflow import DAG
from airflow.operators.bash import BashOperator
from airflow.operators.dummy import DummyOperator
from airflow.operators.python import PythonOperator
from airflow.providers.sqlite.hooks.sqlite import SqliteHook

WRITE_REPORT = "echo {{ ti.xcom_pull() }} parcels > parcels_{{ ds }}.txt"


def count_parcels(execution_date, next_execution_date):
    window = [f"{moment:%Y-%m-%d %H:%M:%S}" for moment in (execution_date, next_execution_date)]
    sql = "SELECT count(*) FROM scans WHERE scanned_at >= ? AND scanned_at < ?"
    return SqliteHook(sqlite_conn_id="parcel_db").get_first(sql, parameters=window)[0]


with DAG(
    "parcel_report",
    start_date=datetime(2025, 6, 14),
    schedule_interval="0 6 * * *",
    catchup=False,
):
    start = DummyOperator(task_id="start")
    count = PythonOperator(task_id="count_parcels", python_callable=count_parcels)
    report = BashOperator(task_id="write_report", bash_command=WRITE_REPORT, cwd=".")

    start >> count >> report
