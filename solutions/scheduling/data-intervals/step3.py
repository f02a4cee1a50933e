from datetime import datetime

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG, CronDataIntervalTimetable

with DAG(
    "tram_fares",
    start_date=datetime(2025, 6, 18),
    schedule=CronDataIntervalTimetable("0 */6 * * *", timezone="UTC"),
    catchup=True,
):
    SQLExecuteQueryOperator(
        task_id="charge_taps",
        conn_id="tram_fares",
        sql="""
            INSERT INTO charges (tap_id, cents)
            SELECT tap_id, cents FROM taps
            WHERE tapped_at >= '{{ data_interval_start }}'
              AND tapped_at < '{{ data_interval_end }}'
              AND tap_id NOT IN (SELECT tap_id FROM charges)
        """,
    )
