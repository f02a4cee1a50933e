from datetime import datetime, timedelta, timezone

from airflow.models import DagRun, Log
from airflow.sdk import DAG, BaseHook, Variable, task
from sqlalchemy import delete, func, select
from sqlalchemy.orm import Session


def delete_in_batches(session, model, condition, size):
    deleted = 0
    while ids := session.scalars(select(model.id).where(condition).limit(size)).all():
        deleted += session.execute(delete(model).where(model.id.in_(ids))).rowcount
        session.commit()
    return deleted


with DAG(
    "safe_cleanup",
    start_date=datetime(2024, 1, 1),
    schedule="@daily",
    params={"dry_run": False},
):

    @task
    def purge_history(params):
        days = int(Variable.get("history_retention_days", default=28))
        if days < 1:
            raise ValueError(f"history_retention_days is {days}, but must be at least 1")
        batch_size = int(Variable.get("history_batch_size", default=1000))
        if batch_size < 1:
            raise ValueError(f"history_batch_size is {batch_size}, but must be at least 1")
        cutoff = datetime.now(timezone.utc) - timedelta(days=days)
        # The scheduler carries on from each DAG's newest scheduled run.
        newest = select(func.max(DagRun.id)).filter_by(run_type="scheduled").group_by(DagRun.dag_id)
        # An unfinished run has no end_date, so it never matches.
        expired = (DagRun.end_date < cutoff) & DagRun.id.not_in(newest)

        engine = BaseHook.get_hook("airflow_db").get_sqlalchemy_engine()
        with Session(engine) as session:
            if params["dry_run"]:
                due = session.scalar(select(func.count(DagRun.id)).where(expired))
                print(f"Would delete {due} runs")
                return
            runs = delete_in_batches(session, DagRun, expired, batch_size)
            events = delete_in_batches(session, Log, Log.dttm < cutoff, batch_size)
        print(f"Deleted {runs} runs and {events} log rows")

    purge_history()
