from datetime import datetime, timedelta, timezone

from airflow.models import DagRun, Log
from airflow.sdk import DAG, BaseHook, Variable, task
from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session

with DAG("safe_cleanup", start_date=datetime(2024, 1, 1), schedule="@daily"):

    @task
    def purge_history():
        days = int(Variable.get("history_retention_days", default=28))
        if days < 1:
            raise ValueError(f"history_retention_days is {days}, but must be at least 1")
        cutoff = datetime.now(timezone.utc) - timedelta(days=days)
        expired = DagRun.logical_date < cutoff

        engine = BaseHook.get_hook("airflow_db").get_sqlalchemy_engine()
        with Session(engine) as session:
            deleted = session.execute(delete(DagRun).where(expired)).rowcount
            session.commit()
        print(f"Deleted {deleted} runs")

    purge_history()
