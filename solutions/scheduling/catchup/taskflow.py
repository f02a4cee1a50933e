import pendulum
from airflow.sdk import CronTriggerTimetable, dag, task


@dag(
    start_date=pendulum.datetime(2025, 3, 1, tz="UTC"),
    schedule=CronTriggerTimetable("0 0 1 * *", timezone="UTC"),
    catchup=True,
    max_active_runs=2,
)
def water_bills():
    @task
    def send_bills(ds=None):
        print(f"Sending the bills of {ds}")

    send_bills()


water_bills()
