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
