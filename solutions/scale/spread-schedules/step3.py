import hashlib
from datetime import datetime

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

SHOPS = ["bergen", "oslo"]
START = datetime(2025, 6, 18, 12)  # When the new schedules begin, so that none has missed a run.
NIGHT_STARTS, NIGHT_HOURS = 1, 4


def stable_number(dag_id):
    """Unlike hash(), the same in every process."""
    return int(hashlib.sha256(dag_id.encode()).hexdigest(), 16)


def hourly_schedule(dag_id):
    return f"{stable_number(dag_id) % 60} * * * *"


def nightly_schedule(dag_id):
    hours, minute = divmod(stable_number(dag_id) % (NIGHT_HOURS * 60), 60)
    return f"{minute} {NIGHT_STARTS + hours} * * *"


for shop in SHOPS:
    sync_id = f"till_sync_{shop}"
    with DAG(sync_id, start_date=START, schedule=hourly_schedule(sync_id)):
        BashOperator(task_id="fetch_sales", bash_command=f"echo fetching {shop}")

    backup_id = f"till_backup_{shop}"
    with DAG(backup_id, start_date=START, schedule=nightly_schedule(backup_id)):
        BashOperator(task_id="back_up", bash_command=f"echo backing up {shop}")
