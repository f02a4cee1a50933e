from datetime import datetime

from airflow.providers.common.sql.operators.sql import SQLExecuteQueryOperator
from airflow.sdk import DAG, CronDataIntervalTimetable

dag = DAG(
    "cinema_takings",
    start_date=datetime(2025, 1, 1),
    schedule=CronDataIntervalTimetable("0 0 * * *", timezone="UTC"),
)

SQLExecuteQueryOperator(
    task_id="load_takings",
    conn_id="cinema_sales",
    sql="""
        DELETE FROM daily_takings WHERE day = '{{ ds }}';
        INSERT INTO daily_takings
        SELECT day, film, sum(cents) FROM tickets WHERE day = '{{ ds }}' GROUP BY film;
    """,
    split_statements=True,
    dag=dag,
)
