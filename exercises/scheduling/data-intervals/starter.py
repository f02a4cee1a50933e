from datetime import datetime

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG, CronDataIntervalTimetable

with DAG(
    "tram_fares",
    start_date=datetime(2025, 6, 18),
    schedule="0 */6 * * *",
):
    SQLExecuteQueryOperator(
        task_id="charge_taps",
        conn_id="tram_fares",
        sql="""
            INSERT INTO charges (tap_id, cents)
            SELECT tap_id, cents FROM taps
            WHERE tapped_at BETWEEN '2025-06-18 00:00:00+00:00' AND '2025-06-18 06:00:00+00:00'
        """,
    )
