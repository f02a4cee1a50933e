from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.operators.python import PythonOperator
from airflow.sdk import DAG, chain

MEMORY_GB: dict[str, int] = {"coast": 6, "highlands": 90}


def align():
    from survey_geokit import align

    print("Result:", align("today's flight"))


def shell_task(task_id, **arguments):
    return BashOperator(task_id=task_id, bash_command=f"echo {task_id}", **arguments)


with DAG("aerial_survey") as dag:
    stitches = {region: shell_task(f"stitch_{region}") for region in MEMORY_GB}
    chain(
        PythonOperator(task_id="align_photos", python_callable=align, queue="geo"),
        list(stitches.values()),
        shell_task("find_roofs", queue="gpu"),
        shell_task("publish_maps"),
    )

for region, stitch in stitches.items():
    if MEMORY_GB[region] > 16:
        stitch.queue = "big_memory"
