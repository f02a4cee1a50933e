from datetime import datetime, timedelta

import pendulum
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

with DAG("bakery_invoices", start_date=datetime(2025, 1, 1), schedule="@monthly"):
    BashOperator(task_id="send_invoices", bash_command="echo Sending the invoices")

with DAG("bakery_flour_order", start_date=datetime(2025, 1, 1), schedule="30 14 * * 1-5"):
    BashOperator(task_id="order_flour", bash_command="echo Ordering flour")

with DAG("bakery_sourdough", start_date=datetime(2025, 1, 1), schedule=timedelta(hours=5)):
    BashOperator(task_id="feed_sourdough", bash_command="echo Feeding the sourdough")

with DAG("bakery_ovens", start_date=datetime(2025, 1, 1), schedule=None):
    BashOperator(task_id="heat_ovens", bash_command="echo Heating the ovens")
