import logging
from datetime import datetime

from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, BaseHook, Param

RUNS = """
    SELECT id FROM dag_run r
    WHERE state IN ('success', 'failed') AND end_date < datetime('now', ?)
      AND (run_type != 'scheduled' OR logical_date < (
        SELECT max(logical_date) FROM dag_run WHERE dag_id = r.dag_id AND run_type = 'scheduled'))
"""
EVENTS = "SELECT id FROM log WHERE dttm < datetime('now', ?)"


def purge(days, size, **context):
    database = BaseHook.get_hook("airflow_db").get_conn()
    age = f"-{days} days"
    if context["params"]["dry_run"]:
        logging.info("Would delete %d runs.", len(database.execute(RUNS, [age]).fetchall()))
        return
    for table, query in (("log", EVENTS), ("dag_run", RUNS)):
        statement = f"DELETE FROM {table} WHERE id IN ({query} LIMIT ?)"
        while database.execute(statement, [age, int(size)]).rowcount:
            database.commit()
        database.commit()


dag = DAG(
    "safe_cleanup",
    start_date=datetime(2024, 1, 1),
    schedule="0 0 * * *",
    params={"dry_run": Param(False, type="boolean")},
)
PythonOperator(
    task_id="purge_history",
    python_callable=purge,
    op_args=[
        "{{ var.value.get('history_retention_days', 28) }}",
        "{{ var.value.get('history_batch_size', 1000) }}",
    ],
    dag=dag,
)
