from datetime import timedelta

from airflow.sdk import DAG, task
from harbour_services import download_tides, page_on_call, update_website

with DAG(dag_id="tide_forecast"):

    @task(retries=2)
    def fetch_tides():
        download_tides()

    @task
    def publish_tides():
        update_website()

    fetch_tides() >> publish_tides()
