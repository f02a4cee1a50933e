from airflow.sdk import dag, task


@task
def fetch(part):
    print(f"Fetching {part}")


@task(max_active_tis_per_dag=1)
def publish(parts):
    print(f"Publishing {len(parts)} parts")


@dag(max_active_tasks=2, max_active_runs=2)
def supplier_catalogue():
    parts = ("photos", "prices", "stock")
    publish([fetch.override(task_id=f"fetch_{part}")(part) for part in parts])


supplier_catalogue()
