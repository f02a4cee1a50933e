import pendulum
from airflow.sdk import CronTriggerTimetable, Variable, dag, task


@dag(
    start_date=pendulum.datetime(2025, 6, 19, 9),
    schedule=CronTriggerTimetable("0 9 * * *", timezone="UTC"),
)
def library_reminders():
    @task
    def count_overdue():
        return int(Variable.get("library_overdue_loans"))

    @task
    def send_reminders(readers):
        print(f"Reminding {readers} readers")

    send_reminders(count_overdue())


library_reminders()
