import json
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode
from urllib.request import Request, urlopen

from airflow.sdk import BaseHook, dag, task

RETENTION_DAYS = 30


@dag(start_date=datetime(2024, 1, 1), schedule="@daily")
def rest_cleanup():
    @task
    def delete_old_runs():
        api = BaseHook.get_connection("airflow_api")
        headers = {"Content-Type": "application/json"}

        def call(method, path, body=None):
            data = json.dumps(body).encode() if body else None
            with urlopen(Request(api.host + path, data, headers, method=method)) as response:
                return json.load(response)

        token = call("POST", "/auth/token", {"username": api.login, "password": api.password})
        headers["Authorization"] = f"Bearer {token['access_token']}"
        cutoff = datetime.now(UTC) - timedelta(RETENTION_DAYS)
        query = urlencode({"run_after_lte": cutoff, "state": ["success", "failed"]}, doseq=True)
        # Deleting brings the next runs to the first page.
        while runs := call("GET", f"/api/v2/dags/~/dagRuns?{query}")["dag_runs"]:
            entities = [{key: run[key] for key in ("dag_id", "dag_run_id")} for run in runs]
            action = {"action": "delete", "entities": entities}
            call("PATCH", "/api/v2/dags/~/dagRuns", {"actions": [action]})

    delete_old_runs()


rest_cleanup()
