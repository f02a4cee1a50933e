from pathlib import Path

from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, task
from bird_archive import fetch_sightings

with DAG(dag_id="bird_survey"):

    @task
    def download(run_id):
        name = f"sightings_{run_id}.txt"
        Path(name).write_text(fetch_sightings())
        return name

    @task
    def count_birds(name):
        return len(Path(name).read_text().splitlines())

    count_birds(download())
