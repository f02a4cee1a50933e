from pathlib import Path

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, task
from bird_archive import fetch_sightings

with DAG(dag_id="bird_survey"):

    @task
    def download():
        return fetch_sightings()

    @task
    def count_birds():
        print("How many?")

    download()
    count_birds()
