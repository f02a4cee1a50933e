from pathlib import Path

from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, task


def add_up_prices(source, target):
    orders = Path(source).read_text().splitlines()
    total = sum(int(order.split(",")[1]) for order in orders)
    Path(target).write_text(f"{total}\n")


with DAG(dag_id="cafe_closing"):
    # Step 1: count the orders.

    # Step 2: add up the takings.

    # Step 3: move this line into a task.
    print("The door is locked")
