from datetime import datetime

from airflow.sdk import DAG, BaseHook, CronDataIntervalTimetable, task

# A day before the oldest ticket is archived, and its takings could not be worked out again.
DELETE_DAY = "DELETE FROM daily_takings WHERE day = :day AND day >= (SELECT min(day) FROM tickets)"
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
    def load_takings(ds=None):
        hook = BaseHook.get_hook("cinema_sales")
        hook.run(DELETE_DAY, parameters={"day": ds})
        hook.run(INSERT_DAY, parameters={"day": ds})

    load_takings()
