"""The one grading function, behind the terminal, the notebook, class grading and the autograders."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext

import msgspec

from daglings.checks.result import Result
from daglings.checks.work import Job, Work
from daglings.course.loading import Course
from daglings.runtime import AIRFLOW
from daglings.warm.service import PING, Service

CHECKER = Service("pytest", "daglings.checks.checker")
WARMING = "Starting Airflow. This takes a few seconds, once."


def grade(
    course: Course,
    works: list[Work],
    *,
    scenes: bool = False,
    side_by_side: bool = True,
    while_warming: Callable[[], AbstractContextManager[object]] = nullcontext,
) -> Result:
    needs_airflow = any(work.content and course.item(work.item_id).kind == "exercise" for work in works)
    if needs_airflow and not AIRFLOW.is_warm():
        with while_warming():
            start_warming()
            AIRFLOW.ask(PING).read()
    request = msgspec.json.encode(Job(str(course.folder), works, scenes, side_by_side))
    return msgspec.json.decode(CHECKER.ask(request + b"\n").read(), type=Result)


def start_warming() -> None:
    for service in (AIRFLOW, CHECKER):
        service.connect().close()


def stop() -> bool:
    """Says whether anything was running."""
    return any([CHECKER.stop(), AIRFLOW.stop()])
