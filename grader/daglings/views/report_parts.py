"""The parts of a report that the terminal and the page both show."""

import json
from collections import defaultdict
from datetime import datetime
from typing import Any

from daglings.moments import date_text, moment_text
from daglings.views.report import Dag, Report, Run
from daglings.views.scene_data import Bar, Node, gravest
from daglings.views.timeline import Timeline

FEW_RUNS = 3
"""So many are all shown with their tasks."""


def clock(moment: datetime | None) -> str:
    return moment_text(moment).replace("T", " ").removesuffix("Z") if moment else ""


def repeat_options(report: Report) -> str:
    return f"--at {moment_text(report.at)} --for {report.span}"


def runs_by_dag(report: Report) -> dict[str, list[Run]]:
    grouped: dict[str, list[Run]] = {dag.dag_id: [] for dag in report.dags}
    for run in report.runs:
        grouped[run.dag_id].append(run)
    return grouped


def telling_run(runs: list[Run]) -> Run:
    """The first that failed, or else the latest that ended."""
    failed = [run for run in runs if run.state == "failed"]
    return failed[0] if failed else ([run for run in runs if run.ended] or runs)[-1]


def nodes(dag: Dag, run: Run | None) -> list[Node]:
    instances = defaultdict(list)
    for task in run.tasks if run else ():
        instances[task.task_id].append(task)
    return [
        Node(
            task_id,
            gravest(task.state or "" for task in instances[task_id]) or None,
            downstream,
            any(task.stand_in for task in instances[task_id]),
        )
        for task_id, downstream in dag.tasks.items()
    ]


def overview(report: Report) -> Timeline | None:
    """A lane of runs for each DAG."""
    bars = [_run_bar(report, run.dag_id, run) for run in sorted(report.runs, key=lambda run: run.dag_id) if run.started]
    return Timeline(bars, report.at.isoformat()) if bars else None


def timeline(report: Report, dag: Dag, runs: list[Run]) -> Timeline | None:
    """A lane of runs, and one for each task."""
    lanes: dict[str, list[Bar]] = {task_id: [] for task_id in dag.tasks}
    for task in (task for run in runs for task in run.tasks):
        lanes.setdefault(task.task_id, []).extend(
            Bar(task.task_id, *_span(report, each.started, each.ended), each.state, each.pool_slots, each.stand_in)
            for each in task.attempts
        )
    bars = [_run_bar(report, "(runs)", run) for run in runs if run.started]
    bars += [bar for lane in lanes.values() for bar in lane]
    return Timeline(bars, report.at.isoformat()) if bars else None


def filled(fields: dict[str, Any]) -> dict[str, str]:
    """Those that hold something, as text. A branch's note to the scheduler is left out."""
    return {
        name: value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
        for name, value in fields.items()
        if value not in (None, "", [], {}, "()") and name != "skipmixin_key"
    }


def _run_bar(report: Report, lane: str, run: Run) -> Bar:
    date = date_text(run.logical_date) if run.logical_date else ""
    return Bar(lane, *_span(report, run.started or report.at, run.ended), run.state, label=date)


def _span(report: Report, started: datetime, ended: datetime | None) -> tuple[float, float]:
    return (started - report.at).total_seconds(), (max(ended or report.until, started) - report.at).total_seconds()
