import logging
from pathlib import Path

from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, TriggerRule


def find():
    return [[path.name] for path in Path("meter_inbox").iterdir() if path.suffix == ".csv"]


def add_up(name):
    lines = Path("meter_inbox", name).read_text().splitlines()[1:]
    return sum(int(line.split(",")[1]) for line in lines)


def log_total(ti):
    pulled = ti.xcom_pull(task_ids="sum_file") or []
    logging.info("Total: %s kWh", pulled if isinstance(pulled, int) else sum(pulled))


with DAG("meter_readings"):
    files = PythonOperator(task_id="list_files", python_callable=find)
    each = PythonOperator.partial(task_id="sum_file", python_callable=add_up)
    each.expand(op_args=files.output) >> PythonOperator(
        task_id="report",
        python_callable=log_total,
        trigger_rule=TriggerRule.NONE_FAILED,
    )
