"""Describes a serialized DAG as plain data, with ticks from its real timetable."""

from contextlib import suppress
from datetime import datetime
from typing import Any

import pendulum
from airflow.models.dag import DagModel
from airflow.serialization.definitions.dag import SerializedDAG
from airflow.timetables.base import DagRunInfo, TimeRestriction
from airflow.utils.session import create_session
from sqlalchemy import select

from daglings.runtime.engine import database
from daglings.runtime.outcome import Dag, Task, Tick
from daglings.runtime.scenario import Preview


def describe(file: str, dag: SerializedDAG, data: dict[str, Any], previews: list[Preview]) -> Dag:
    serialized_tasks = {task["__var"]["task_id"]: task["__var"] for task in data["dag"]["tasks"]}
    bounds = dag._time_restriction
    first_tick, first_error = None, None
    if first := dag.next_dagrun_info(last_automated_run_info=None):
        try:
            first_tick = _tick(first)
        except (AttributeError, TypeError, ValueError):
            first_error = f"TypeError: the timetable gave a {type(first).__name__}, and not a valid DagRunInfo"
    previewed = [_preview(dag, preview) for preview in previews]
    return Dag(
        file=file,
        start_date=_plain(bounds.earliest) if bounds.earliest else None,
        end_date=_plain(bounds.latest) if bounds.latest else None,
        catchup=dag.catchup,
        timetable=type(dag.timetable).__name__,
        schedule=dag.timetable.summary,
        tasks={
            task.task_id: Task(
                operator=task.task_type,
                downstream=sorted(task.downstream_task_ids),
                trigger_rule=getattr(task.trigger_rule, "value", task.trigger_rule),
                retries=task.retries or 0,
                pool=task.pool,
                queue=task.queue,
                mapped=task.get_needs_expansion(),
                serialized=serialized_tasks[task.task_id],
            )
            for task in dag.tasks
        },
        first_tick=first_tick,
        previews=[ticks for ticks, _ in previewed],
        schedule_error=first_error or next((error for _, error in previewed if error), None),
        serialized={key: value for key, value in data["dag"].items() if key not in ("tasks", "_processor_dags_folder")},
    )


def add_prospects(described: dict[str, Dag], dags: dict[str, SerializedDAG], count: int) -> None:
    """What the scheduler has in store for each."""
    for dag_id, is_paused in database.select("SELECT dag_id, is_paused FROM dag"):
        if dag_id in described:
            described[dag_id].is_paused = bool(is_paused)
    if not count:
        return
    with create_session() as session:
        active = select(DagModel).filter_by(is_stale=False, is_paused=False)
        for model in session.scalars(active.where(DagModel.dag_id.in_(dags))):
            dag, ticks = dags[model.dag_id], described[model.dag_id].upcoming
            with suppress(Exception):  # `schedule_error` and `scheduler_errors` have it.
                info = dag.timetable.next_run_info_from_dag_model(dag_model=model)
                while info and len(ticks) < count:
                    ticks.append(_tick(info))
                    info = dag.timetable.next_dagrun_info_v2(last_dagrun_info=info, restriction=dag._time_restriction)


def _preview(dag: SerializedDAG, preview: Preview) -> tuple[list[Tick], str | None]:
    bounds = TimeRestriction(pendulum.instance(preview.start), None, catchup=True)
    ticks: list[Tick] = []
    info = None
    while len(ticks) < preview.count:
        try:
            if not (info := dag.timetable.next_dagrun_info_v2(last_dagrun_info=info, restriction=bounds)):
                break
            ticks.append(_tick(info))
        except Exception as error:  # The scheduler catches as much.
            return ticks, f"{type(error).__name__}: {error}"
    return ticks, None


def _tick(info: DagRunInfo) -> Tick:
    interval = info.data_interval
    return Tick(
        _plain(info.run_after),
        _plain(info.logical_date) if info.logical_date else None,
        (_plain(interval.start), _plain(interval.end)) if interval else None,
    )


def _plain(moment: datetime) -> datetime:
    return datetime.fromisoformat(moment.isoformat())
