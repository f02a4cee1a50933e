from airflow.sdk import WeightRule, dag, task

REPORTS = ["sales"]


@task(pool="shop_replica", weight_rule=WeightRule.UPSTREAM)
def export(table):
    print(table)


@task
def process():
    print("working")


@dag(schedule="@daily")
def shop_exports():
    join = process.override(task_id="join_tables")()
    for table, slots in {"customers": 1, "products": 1, "orders": 2}.items():
        export.override(task_id=f"export_{table}", pool_slots=slots)(table) >> join
    payments = export.override(task_id="export_payments", priority_weight=2)("payments")
    payments >> process.override(task_id="check_fraud")()
    join >> [process.override(task_id=f"report_{name}")() for name in REPORTS]


shop_exports()
