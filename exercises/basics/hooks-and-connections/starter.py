from airflow.sdk import DAG, BaseHook, task

with DAG(dag_id="library_members"):

    @task
    def count_members():
        print("Step 1: ask the desk's database.")

    count_members()

    # Steps 2 and 3: copy the members.
