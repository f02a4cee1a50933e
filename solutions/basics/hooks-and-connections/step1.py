from airflow.sdk import DAG, BaseHook, task

with DAG(dag_id="library_members"):

    @task
    def count_members():
        desk = BaseHook.get_hook("library_desk")
        return desk.get_first("SELECT COUNT(*) FROM members")[0]

    count_members()
