import logging

import pendulum
from airflow.sdk import dag, task

log = logging.getLogger(__name__)
retention_days: int = 30


@dag(start_date=pendulum.datetime(2024, 1, 1, tz="UTC"), schedule="0 0 * * *")
def db_cleanup_dag():
    @task
    def cleanup_old_tasks(days, logical_date=None):
        from airflow.models import TaskInstance
        from airflow.providers.sqlite.hooks.sqlite import SqliteHook
        from sqlalchemy.orm import sessionmaker

        too_old = TaskInstance.start_date < pendulum.instance(logical_date).subtract(days=days)
        with sessionmaker(SqliteHook("airflow_db").get_sqlalchemy_engine()).begin() as session:
            deleted = session.query(TaskInstance).execution_options(include_all_attempts=True).filter(too_old).delete()
        log.info("Deleted %d old task instances", deleted)
        return deleted

    cleanup_old_tasks(retention_days)


db_cleanup_dag()
