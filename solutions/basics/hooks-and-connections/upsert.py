from airflow.providers.sqlite.hooks.sqlite import SqliteHook
from airflow.sdk import dag, task

UPSERT = """INSERT INTO members VALUES (?, ?, ?)
            ON CONFLICT (id) DO UPDATE SET name = excluded.name, town = excluded.town"""


def members():
    return SqliteHook(sqlite_conn_id="library_desk").get_records("SELECT * FROM members")


@dag
def library_members():
    @task
    def count_members():
        return len(members())

    @task
    def copy_members():
        with SqliteHook(sqlite_conn_id="library_reports").get_conn() as connection:
            connection.executemany(UPSERT, [member[:3] for member in members()])

    count_members() >> copy_members()


library_members()
