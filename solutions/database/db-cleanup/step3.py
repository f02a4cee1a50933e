from datetime import datetime, timedelta, timezone

from airflow.models import TaskInstance
from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, BaseHook
from sqlalchemy import delete
from sqlalchemy.orm import Session

retention_days = 30

db_cleanup_dag = DAG(
    dag_id="db_cleanup_dag",
    start_date=datetime(2024, 1, 1),
    schedule="@daily",
    catchup=False,
)


def cleanup_old_task_instances():
    cutoff = datetime.now(timezone.utc) - timedelta(days=retention_days)
    statement = delete(TaskInstance).where(TaskInstance.end_date < cutoff)
    engine = BaseHook.get_hook("airflow_db").get_sqlalchemy_engine()
    with Session(engine) as session:
        session.execute(statement.execution_options(include_all_attempts=True))
        session.commit()


cleanup_task = PythonOperator(
    task_id="cleanup_old_tasks",
    python_callable=cleanup_old_task_instances,
    dag=db_cleanup_dag,
)
