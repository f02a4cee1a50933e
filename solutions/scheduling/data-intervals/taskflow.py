from datetime import datetime, timedelta

from airflow.sdk import BaseHook, CronTriggerTimetable, dag, task


@dag(
    start_date=datetime(2025, 6, 18),
    schedule=CronTriggerTimetable("0 0,6,12,18 * * *", timezone="UTC", interval=timedelta(hours=6)),
)
def tram_fares():
    @task
    def charge_taps(data_interval_start=None, data_interval_end=None):
        hook = BaseHook.get_hook("tram_fares")
        charges = [
            (tap_id, cents)
            for tap_id, tapped_at, cents in hook.get_records("SELECT * FROM taps")
            if data_interval_start <= datetime.fromisoformat(tapped_at) < data_interval_end
        ]
        hook.insert_rows("charges", charges)

    charge_taps()


tram_fares()
