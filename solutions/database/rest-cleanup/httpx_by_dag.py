import httpx
import pendulum
from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, Connection

RETENTION_DAYS = 30


def entries(client, path, key):
    offset, total = 0, 1
    while offset < total:
        page = client.get(path, params={"offset": offset}).raise_for_status().json()
        yield from page[key]
        offset, total = offset + len(page[key]), page["total_entries"]


def clean(logical_date):
    api = Connection.get("airflow_api")
    login = {"username": api.login, "password": api.password}
    token = httpx.post(f"{api.host}/auth/token", json=login, timeout=60)
    headers = {"Authorization": "Bearer " + token.json()["access_token"]}
    cutoff = logical_date.subtract(days=RETENTION_DAYS)
    with httpx.Client(base_url=f"{api.host}/api/v2", headers=headers, timeout=60) as client:
        for each in entries(client, "/dags", "dags"):
            path = f"/dags/{each['dag_id']}/dagRuns"
            for run in list(entries(client, path, "dag_runs")):
                is_old = pendulum.parse(run["run_after"]) < cutoff
                if is_old and run["state"] not in ("queued", "running"):
                    client.delete(f"{path}/{run['dag_run_id']}").raise_for_status()


dag = DAG("rest_cleanup", start_date=pendulum.datetime(2024, 1, 1), schedule="0 0 * * *")
PythonOperator(task_id="delete_old_runs", python_callable=clean, dag=dag)
