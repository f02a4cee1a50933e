from datetime import UTC, datetime, timedelta

from airflow.models import TaskInstance
from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, BaseHook, BaseOperator
from sqlalchemy import select
from sqlalchemy.orm import Session

batch_size, retention_days = 40, 30


class PurgeOperator(BaseOperator):
    def execute(self, context):
        cutoff = context["dag_run"].run_after - timedelta(days=retention_days)
        old = select(TaskInstance).where(TaskInstance.end_date < cutoff).limit(batch_size)
        total = 0
        with Session(BaseHook.get_hook("airflow_db").get_sqlalchemy_engine()) as session:
            while batch := session.scalars(old).all():
                for row in batch:
                    session.delete(row)
                session.commit()
                total += len(batch)
        self.log.info("Deleted %s old task instances.", total)


defaults = {"start_date": datetime(2024, 1, 1, tzinfo=UTC), "retries": 2}
with DAG("db_cleanup_dag", schedule="@daily", default_args=defaults):
    EmptyOperator(task_id="begin") >> PurgeOperator(task_id="cleanup_old_tasks")
