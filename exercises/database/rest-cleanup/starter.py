from datetime import datetime, timedelta, timezone
from urllib.parse import quote

import requests
from airflow.sdk import DAG, BaseHook, task

RETENTION_DAYS = 30

with DAG(dag_id="rest_cleanup", start_date=datetime(2024, 1, 1), schedule="@daily"):

    @task
    def delete_old_runs():
        # Step 1: sign in, and list the runs.
        # Steps 2 to 4: delete the old ones.
        pass

    delete_old_runs()
