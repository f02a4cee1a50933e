"""The one grading function, behind the terminal, the notebook, class grading and the autograders."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial

import msgspec

from daglings.course.loading import Course
from daglings.course.work import Work
from daglings.errors import DaglingsError
from daglings.grading.job import Job, Proof
from daglings.grading.result import ItemResult, Result
from daglings.grading.scoring import faulted
from daglings.isolation.service import PING, Service
from daglings.runtime import AIRFLOW, blame

CHECKER = Service("pytest", "daglings.grading.checker")
WARMING = "Starting Airflow. This takes a few seconds, once."


def grade(
    course: Course,
    works: list[Work],
    *,
    scenes: bool = False,
    side_by_side: bool = True,
    seed: int = 0,
    proof: Proof | None = None,
    while_warming: Callable[[], AbstractContextManager[object]] = nullcontext,
    on_result: Callable[[ItemResult], object] = lambda _: None,
) -> Result:
    """Each work has a process of its own, so that a fault in one exercise's checks costs no other its score."""
    results = []
    for work in works:
        item = course.item(work.item_id)
        request = msgspec.json.encode(Job(str(course.folder), work, scenes, side_by_side, seed, proof)) + b"\n"
        try:
            if work.content and item.kind == "exercise" and not AIRFLOW.is_warm():
                with while_warming():
                    blame.replayed(_warm_up)
            results.append(blame.replayed(partial(_check, request)))
        except DaglingsError as fault:
            results.append(faulted(item, fault))
        on_result(results[-1])
    return Result.of(results)


def _warm_up(_play: int) -> None:
    start_warming()
    AIRFLOW.ask(PING).read()


def _check(request: bytes, _play: int) -> ItemResult:
    return msgspec.json.decode(CHECKER.ask(request).read(), type=ItemResult)


def start_warming() -> None:
    for service in (AIRFLOW, CHECKER):
        service.connect().close()


def stop() -> bool:
    """Says whether anything was running."""
    from daglings.runtime.remembered import forget

    forget()
    return any([CHECKER.stop(), AIRFLOW.stop()])
