from datetime import timedelta

import pendulum
from airflow.sdk import (
    DAG,
    CronDataIntervalTimetable,
    CronTriggerTimetable,
    DeltaDataIntervalTimetable,
    MultipleCronTriggerTimetable,
    task,
)

CHORES = {
    ("bakery_invoices", "send_invoices"): CronDataIntervalTimetable("0 0 1 * *", "UTC"),
    ("bakery_flour_order", "order_flour"): MultipleCronTriggerTimetable(
        "30 14 * * MON-THU",
        "30 14 * * FRI",
        timezone="UTC",
    ),
    ("bakery_sourdough", "feed_sourdough"): DeltaDataIntervalTimetable(timedelta(minutes=300)),
    ("bakery_ovens", "heat_ovens"): CronTriggerTimetable("30 4 * * *", timezone="Europe/Berlin"),
}


@task
def do_chore():
    print("Done")


for (dag_id, task_id), timetable in CHORES.items():
    with DAG(dag_id, start_date=pendulum.datetime(2025, 1, 1), schedule=timetable):
        do_chore.override(task_id=task_id)()
