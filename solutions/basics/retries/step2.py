from datetime import timedelta

from airflow.sdk import DAG, task
from harbour_services import download_tides, page_on_call, update_website

default_args = {"retries": 2, "retry_delay": timedelta(minutes=10)}

with DAG(dag_id="tide_forecast", default_args=default_args):

    @task
    def fetch_tides():
        download_tides()

    @task
    def publish_tides():
        update_website()

    fetch_tides() >> publish_tides()
