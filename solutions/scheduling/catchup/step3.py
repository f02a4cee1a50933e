from datetime import datetime

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

with DAG(
    "water_bills",
    start_date=datetime(2025, 3, 1),
    schedule="@monthly",
    catchup=True,
    max_active_runs=2,
):
    BashOperator(task_id="send_bills", bash_command="echo Sending the bills of {{ ds }}")
