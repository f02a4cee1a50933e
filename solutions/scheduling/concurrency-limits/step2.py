from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

with DAG(
    "supplier_catalogue",
    max_active_tasks=2,
    max_active_runs=2,
    default_args={"retries": 1},
):
    fetches = [
        BashOperator(task_id=f"fetch_{part}", bash_command=f"echo Fetching {part}; sleep 3")
        for part in ("prices", "stock", "photos")
    ]
    publish = BashOperator(
        task_id="publish",
        bash_command="echo Publishing; sleep 3",
    )

    fetches >> publish
