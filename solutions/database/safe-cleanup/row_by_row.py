import pendulum
from airflow.models import DagRun, Log
from airflow.sdk import BaseHook, Variable, dag, get_current_context, task
from sqlalchemy.orm import Session


@task(task_id="purge_history")
def purge():
    cutoff = pendulum.now("UTC").subtract(days=int(Variable.get("history_retention_days", "28")))
    with Session(BaseHook.get_hook("airflow_db").get_sqlalchemy_engine()) as session:
        runs = session.query(DagRun).order_by(DagRun.logical_date).all()
        newest = {run.dag_id: run for run in runs if run.run_type == "scheduled"}.values()
        due = [run for run in runs if run.end_date and run.end_date < cutoff and run not in newest]
        if get_current_context()["params"]["dry_run"]:
            print("would delete", len(due), "runs")
            return
        for row in [*due, *session.query(Log).filter(Log.dttm < cutoff)]:
            session.delete(row)
            session.commit()


@dag(start_date=pendulum.datetime(2024, 1, 1), schedule="@daily", params={"dry_run": False})
def safe_cleanup():
    purge()


safe_cleanup()
