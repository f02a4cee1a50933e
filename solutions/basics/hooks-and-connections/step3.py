from airflow.sdk import DAG, BaseHook, task

with DAG(dag_id="library_members"):

    @task
    def count_members():
        desk = BaseHook.get_hook("library_desk")
        return desk.get_first("SELECT COUNT(*) FROM members")[0]

    @task
    def copy_members():
        desk = BaseHook.get_hook("library_desk")
        reports = BaseHook.get_hook("library_reports")
        rows = desk.get_records("SELECT id, name, town FROM members")
        reports.insert_rows("members", rows, target_fields=["id", "name", "town"], replace=True)

    count_members()
    copy_members()
