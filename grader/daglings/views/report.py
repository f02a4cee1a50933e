"""What a play showed, as plain data: the JSON of `daglings run`, and what its pytest fixture returns."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from daglings.diagnosis.finding import Finding, Level, Place
from daglings.diagnosis.output import printed, task_output
from daglings.errors import DaglingsError
from daglings.moments import span_text
from daglings.runtime import outcome as played
from daglings.runtime.outcome import Outcome, Tick
from daglings.runtime.scenario import Scenario
from daglings.text import listed
from daglings.views.pictures import depths

SCHEMA = "daglings/run/v1"


class Attempt(Struct):
    try_number: int
    state: str
    started: datetime
    ended: datetime | None
    stand_in: bool
    """The task's own code did not run."""
    pool_slots: int
    output: list[str]
    rendered: dict[str, Any]
    error: str | None
    printed: list[str]
    """The part of `output` that the task's own code wrote."""


class Printed(Struct):
    """Output from outside any task."""

    source: str
    lines: list[str]


class TaskInstance(Struct):
    task_id: str
    map_index: int
    state: str | None
    try_number: int
    xcoms: dict[str, Any]
    attempts: list[Attempt]

    @property
    def name(self) -> str:
        return f"{self.task_id}[{self.map_index}]" if self.map_index >= 0 else self.task_id

    @property
    def output(self) -> list[str]:
        return self.attempts[-1].output if self.attempts else []

    @property
    def rendered(self) -> dict[str, Any]:
        return self.attempts[-1].rendered if self.attempts else {}

    @property
    def stand_in(self) -> bool:
        return bool(self.attempts) and self.attempts[-1].stand_in


class Run(Struct):
    dag_id: str
    run_id: str
    run_type: str
    state: str
    run_after: datetime
    logical_date: datetime | None
    interval: tuple[datetime, datetime] | None
    started: datetime | None
    ended: datetime | None
    tasks: list[TaskInstance]
    """Upstream tasks first."""

    @property
    def states(self) -> dict[str, str | None]:
        return {task.name: task.state for task in self.tasks}

    @property
    def took(self) -> str:
        return span_text(self.ended - self.started) if self.started and self.ended else ""

    def task(self, task_id: str, map_index: int = -1) -> TaskInstance:
        for task in self.tasks:
            if (task.task_id, task.map_index) == (task_id, map_index):
                return task
        raise LookupError(f"The run has no such task instance. It has {', '.join(self.states)}.")


class Dag(Struct):
    dag_id: str
    file: str
    schedule: str
    next_ticks: list[Tick]
    tasks: dict[str, list[str]]
    """The downstream tasks of each task, upstream tasks first."""


class Remark(Struct):
    """A finding, with its whole text."""

    kind: str
    level: Level
    message: str
    summary: str
    evidence: str | None
    advice: str
    places: tuple[Place, ...]
    dag_id: str | None
    task_id: str | None
    times: int


class Report(Struct):
    schema: str
    ok: bool
    """All files loaded, no run failed, and nothing was refused or cut short."""
    path: str
    at: datetime
    span: str
    until: datetime
    dags: list[Dag]
    runs: list[Run]
    """Oldest first."""
    findings: list[Remark]
    printed: list[Printed]

    def settled(self) -> "Report":
        """With `ok` worked out from the findings and the runs."""
        has_errors = any(each.level == "error" for each in self.findings)
        return replace(self, ok=not has_errors and all(run.state != "failed" for run in self.runs))

    def __repr__(self) -> str:
        """Short, since pytest prints it when an assertion fails."""
        return f"<{self.tally}: {' '.join(each.message for each in self.findings if each.level == 'error') or 'ok'}>"

    @property
    def tally(self) -> str:
        return tally(self.runs)

    def runs_of(self, dag_id: str) -> list[Run]:
        if dag_id not in (known := [dag.dag_id for dag in self.dags]):  # Else a typo would pass for no runs.
            raise DaglingsError(f"There is no DAG `{dag_id}` among those played: {listed(known)}.")
        return [run for run in self.runs if run.dag_id == dag_id]


def tally(runs: list[Run]) -> str:
    """`24 success, 1 failed`"""
    return (
        ", ".join(f"{number:,} {state}" for state, number in Counter(run.state for run in runs).most_common())
        or "no runs"
    )


def report_on(
    path: str, scenario: Scenario, span: timedelta, outcome: Outcome, findings: list[Finding], names: dict[str, str]
) -> Report:
    dags = {
        dag_id: Dag(dag_id, names.get(f"dags/{dag.file}", dag.file), dag.schedule, dag.upcoming, _upstream_first(dag))
        for dag_id, dag in sorted(outcome.dags.items())
    }
    attempts = defaultdict(list)
    for each in outcome.attempts:
        attempts[each.dag_id, each.run_id, each.task_id, each.map_index].append(_attempt(each))
    ranks = {(dag.dag_id, task_id): rank for dag in dags.values() for rank, task_id in enumerate(dag.tasks)}
    runs = []
    for run in outcome.runs:
        tasks = [
            TaskInstance(
                each.task_id, each.map_index, each.state, each.try_number, each.xcoms,
                attempts[run.dag_id, run.run_id, each.task_id, each.map_index],
            )
            for each in sorted(run.tasks, key=lambda task: (ranks.get((run.dag_id, task.task_id), 0), task.map_index))
        ]  # fmt: skip
        runs.append(
            Run(
                run.dag_id, run.run_id, run.run_type, run.state, run.run_after, run.logical_date, run.interval,
                run.started, run.ended, tasks,
            )
        )  # fmt: skip
    remarks = [Remark(*(getattr(each, field) for field in Remark.__struct_fields__)) for each in findings]
    until = outcome.ended if outcome.limit and outcome.ended else scenario.now + span
    said = printed_outside_tasks(outcome, names)
    return Report(
        SCHEMA, False, path, scenario.now, span_text(span), until, list(dags.values()), runs, remarks, said
    ).settled()


def printed_outside_tasks(outcome: Outcome, names: Mapping[str, str]) -> list[Printed]:
    """The same output from the same source is told once."""
    processes: list[tuple[str, played.Process | None]] = [
        ("Loading the plugins", outcome.plugins),
        *((f"Loading {names.get(f'dags/{file}', file)}", parse) for file, parse in outcome.parses.items()),
        *((each.name or "A callback", each) for each in outcome.callbacks),
        *((each.name or "A trigger", each) for each in outcome.triggers),
        *((f"Running {name}", probe) for name, probe in outcome.probes.items()),
    ]
    outputs = ((source, "\n".join(printed(process)).rstrip()) for source, process in processes if process)
    return [Printed(source, text.split("\n")) for source, text in dict.fromkeys(outputs) if text]


def _attempt(attempt: played.Attempt) -> Attempt:
    error = f"{attempt.error.type}: {attempt.error.text}" if attempt.error else None
    return Attempt(
        attempt.try_number, attempt.state, attempt.started, attempt.ended, attempt.scripted, attempt.pool_slots,
        task_output(attempt), attempt.rendered, error, printed(attempt),
    )  # fmt: skip


def _upstream_first(dag: played.Dag) -> dict[str, list[str]]:
    downstream = {task_id: task.downstream for task_id, task in dag.tasks.items()}
    depth = depths(downstream)
    return {task_id: downstream[task_id] for task_id in sorted(downstream, key=depth.__getitem__)}
