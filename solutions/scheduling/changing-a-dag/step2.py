from datetime import datetime

from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, Variable


def count_overdue_loans():
    return int(Variable.get("library_overdue_loans"))


with DAG(
    "library_reminders",
    start_date=datetime(2025, 1, 1),
    schedule="0 9 * * *",
):
    count = PythonOperator(task_id="count_overdue", python_callable=count_overdue_loans)
    send = BashOperator(
        task_id="send_reminders",
        bash_command="echo Reminding {{ ti.xcom_pull(task_ids='count_overdue') }} readers",
    )

    count >> send
