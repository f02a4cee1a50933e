from datetime import datetime, timedelta, timezone
from urllib.parse import quote

import requests
from airflow.sdk import DAG, BaseHook, task

RETENTION_DAYS = 30


def sign_in(api):
    session = requests.Session()
    login = {"username": api.login, "password": api.password}
    response = session.post(f"{api.host}/auth/token", json=login, timeout=30)
    response.raise_for_status()
    session.headers["Authorization"] = f"Bearer {response.json()['access_token']}"
    return session


def list_runs(session, host, filters):
    response = session.get(f"{host}/api/v2/dags/~/dagRuns", params=filters, timeout=30)
    response.raise_for_status()
    return response.json()["dag_runs"]


with DAG(dag_id="rest_cleanup", start_date=datetime(2024, 1, 1), schedule="@daily", max_active_runs=1):

    @task
    def delete_old_runs():
        api = BaseHook.get_connection("airflow_api")
        session = sign_in(api)
        cutoff = datetime.now(timezone.utc) - timedelta(days=RETENTION_DAYS)
        filters = {"run_after_lt": cutoff.isoformat()}
        runs = list_runs(session, api.host, filters)
        for run in runs:
            run_id = quote(run["dag_run_id"], safe="")
            url = f"{api.host}/api/v2/dags/{run['dag_id']}/dagRuns/{run_id}"
            session.delete(url, timeout=30).raise_for_status()
        print(f"Deleted {len(runs)} old runs")

    delete_old_runs()
