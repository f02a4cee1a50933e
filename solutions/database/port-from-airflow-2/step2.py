from datetime import datetime

from airflow.providers.sqlite.hooks.sqlite import SqliteHook
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG

WRITE_REPORT = "echo {{ ti.xcom_pull(task_ids='count_parcels') }} parcels > parcels_{{ ds }}.txt"


def count_parcels(data_interval_start, data_interval_end):
    window = [f"{moment:%Y-%m-%d %H:%M:%S}" for moment in (data_interval_start, data_interval_end)]
    sql = "SELECT count(*) FROM scans WHERE scanned_at >= ? AND scanned_at < ?"
    return SqliteHook(sqlite_conn_id="parcel_db").get_first(sql, parameters=window)[0]


with DAG(
    "parcel_report",
    start_date=datetime(2025, 6, 14),
    schedule="0 6 * * *",
    catchup=False,
):
    start = EmptyOperator(task_id="start")
    count = PythonOperator(task_id="count_parcels", python_callable=count_parcels)
    report = BashOperator(task_id="write_report", bash_command=WRITE_REPORT, cwd=".")

    start >> count >> report
