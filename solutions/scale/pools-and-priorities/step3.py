from datetime import datetime

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

POOL = "shop_replica"
REPORTS = ["sales"]

with DAG(
    "shop_exports",
    start_date=datetime(2025, 1, 1),
    schedule="@daily",
    default_args={"priority_weight": 10},
):
    # These four query the replica.
    customers = BashOperator(task_id="export_customers", bash_command="echo customers", pool=POOL)
    products = BashOperator(task_id="export_products", bash_command="echo products", pool=POOL)
    orders = BashOperator(
        task_id="export_orders",
        bash_command="echo orders",
        pool=POOL,
        pool_slots=2,
    )
    payments = BashOperator(
        task_id="export_payments",
        bash_command="echo payments",
        pool=POOL,
        priority_weight=100,
    )

    payments >> BashOperator(task_id="check_fraud", bash_command="echo checking")

    join = BashOperator(task_id="join_tables", bash_command="echo joining")
    [customers, products, orders] >> join
    for report in REPORTS:
        join >> BashOperator(task_id=f"report_{report}", bash_command=f"echo {report}")
