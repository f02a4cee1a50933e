from pathlib import Path
from uuid import uuid4

from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG
from bird_archive import fetch_sightings


def save(ti):
    path = Path(f"{uuid4()}.txt").absolute()
    path.write_text(fetch_sightings())
    ti.xcom_push(key="path", value=str(path))


def count(ti):
    path = Path(ti.xcom_pull(task_ids="download", key="path"))
    birds = path.read_text().count("\n")
    path.unlink()
    return birds


with DAG("bird_survey"):
    download = PythonOperator(task_id="download", python_callable=save)
    count_birds = PythonOperator(task_id="count_birds", python_callable=count)
    download >> count_birds
    (
        BashOperator(
            task_id="announce",
            bash_command='echo "Counted $BIRDS birds"',
            env={"BIRDS": str(count_birds.output)},
        )
        << count_birds
    )
