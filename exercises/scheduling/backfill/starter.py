from datetime import date, datetime, timedelta

from airflow.sdk import DAG, BaseHook, CronDataIntervalTimetable, task

INSERT_DAY = """
    INSERT INTO daily_takings (day, film, cents)
    SELECT day, film, sum(cents) FROM tickets WHERE day = :day GROUP BY day, film
"""

with DAG(
    "cinema_takings",
    start_date=datetime(2025, 1, 1),
    schedule=CronDataIntervalTimetable("@daily", timezone="UTC"),
):

    @task
    def load_takings():
        yesterday = date.today() - timedelta(days=1)
        hook = BaseHook.get_hook("cinema_sales")
        hook.run(INSERT_DAY, parameters={"day": yesterday.isoformat()})

    load_takings()
