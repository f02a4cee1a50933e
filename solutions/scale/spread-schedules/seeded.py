import random
import zlib

from airflow.sdk import CronDataIntervalTimetable, dag, task

SHOPS = ("bergen", "oslo")


def hourly_schedule(name: str) -> str:
    return f"{zlib.crc32(name.encode()) % 60:02} */1 * * *"


def nightly_schedule(name: str) -> str:
    dice = random.Random(name)
    return f"{dice.randrange(60)} {dice.randint(1, 4)} * * *"


@task
def work():
    print("working")


for shop in SHOPS:
    for job, choose in {"sync": hourly_schedule, "backup": nightly_schedule}.items():
        name = f"till_{job}_{shop}"

        @dag(dag_id=name, schedule=CronDataIntervalTimetable(choose(name), "UTC"))
        def till_job():
            work()

        till_job()
