from pathlib import Path

from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, task


def add_up_prices(source, target):
    orders = Path(source).read_text().splitlines()
    total = sum(int(order.split(",")[1]) for order in orders)
    Path(target).write_text(f"{total}\n")


with DAG(dag_id="cafe_closing"):
    count_orders = BashOperator(
        task_id="count_orders",
        bash_command="wc -l < cafe_orders.csv > cafe_count.txt",
        cwd=".",
    )
    add_up_takings = PythonOperator(
        task_id="add_up_takings",
        python_callable=add_up_prices,
        op_kwargs={"source": "cafe_orders.csv", "target": "cafe_takings.txt"},
    )

    @task
    def lock_up():
        print("The door is locked")

    [count_orders, add_up_takings] >> lock_up()
