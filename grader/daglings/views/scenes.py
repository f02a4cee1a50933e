"""Boils an outcome down to what the pictures need."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from daglings.diagnosis.output import printed
from daglings.moments import date_text
from daglings.runtime.outcome import Attempt, Dag, DagRun, Outcome, Process, Rows
from daglings.runtime.scenario import HOME, Scenario
from daglings.text import excerpt
from daglings.views.report import printed_outside_tasks
from daglings.views.scene_data import Ages, Bar, Graph, Log, Node, Scene, gravest

MOST_DAGS, MOST_TASKS, MOST_LOGS, MOST_RUN_LANES = 6, 60, 12, 12


@dataclass(frozen=True)
class RowsByAge:
    """Rows before and after. The last column of the scenario's query of that name is a time stamp."""

    query: str
    cutoff_days: float
    noun: str


@dataclass(frozen=True)
class Timeline:
    """Runs, tasks and the slots in use."""


Picture = RowsByAge | Timeline


def draw_scene(
    scenario: Scenario, outcome: Outcome, picture: Picture | None, names: dict[str, str], focus: Attempt | None
) -> Scene:
    """`names` are those of the learner's files, and `focus` is the attempt that the message is about."""
    runs = _telling_runs(outcome, focus)
    logs = _logs(outcome, names, runs, focus)
    scene = Scene(_graphs(outcome, runs), logs[:MOST_LOGS], len(logs[MOST_LOGS:]), started=scenario.now.isoformat())
    if isinstance(picture, RowsByAge) and picture.query in outcome.rows:
        before, after = (_ages(rows[picture.query], scenario.now) for rows in (outcome.rows_before, outcome.rows))
        scene.ages = Ages(picture.noun, picture.cutoff_days, before, after)
    elif isinstance(picture, Timeline):
        scene.timeline = _bars(scenario, outcome)
    return scene


def _telling_runs(outcome: Outcome, focus: Attempt | None) -> dict[str, DagRun]:
    """For each DAG: the run in focus or its like, or else one that failed, or else the latest."""
    in_focus = next((run for run in outcome.runs if focus and _is_in(focus, run)), None)

    def rank(run: DagRun) -> tuple[bool, bool, bool]:
        has_its_date = bool(in_focus and run.logical_date and run.logical_date == in_focus.logical_date)
        return run is in_focus, has_its_date, run.state == "failed" and bool(run.tasks)

    return {run.dag_id: run for run in sorted(outcome.runs, key=rank)}


def _is_in(attempt: Attempt, run: DagRun) -> bool:
    return (attempt.dag_id, attempt.run_id) == (run.dag_id, run.run_id)


def _run_name(run: DagRun) -> str:
    if run.logical_date:
        return f"run for {date_text(run.logical_date)}"
    return f"run without a logical date, due {run.run_after:%F %T}"


def _graphs(outcome: Outcome, runs: dict[str, DagRun]) -> list[Graph]:
    return [
        Graph(
            dag_id, _run_name(runs[dag_id]) if dag_id in runs else "", _nodes(dag, runs.get(dag_id), outcome.attempts)
        )
        for dag_id, dag in list(outcome.dags.items())[:MOST_DAGS]
        if 0 < len(dag.tasks) <= MOST_TASKS
    ]


def _nodes(dag: Dag, run: DagRun | None, attempts: list[Attempt]) -> list[Node]:
    """A DAG's tasks as they stood in one run. A mapped task has the gravest state of its instances."""
    states = defaultdict(list)
    for instance in run.tasks if run else ():
        states[instance.task_id].append(instance.state or "")
    scripted = {each.task_id: each.scripted for each in attempts if run and _is_in(each, run)}
    return [
        Node(name, gravest(states[name]) or None, task.downstream, scripted.get(name, False))
        for name, task in dag.tasks.items()
    ]


def _logs(outcome: Outcome, names: dict[str, str], shown: dict[str, DagRun], focus: Attempt | None) -> list[Log]:
    """One for each try, however often it came back to a worker. Those of the pictured runs come first."""
    runs = {(run.dag_id, run.run_id): run for run in outcome.runs}
    tries: dict[tuple[str, str, str, int, int], list[Attempt]] = defaultdict(list)
    for each in outcome.attempts:
        if each.log:
            tries[each.dag_id, each.run_id, each.task_id, each.map_index, each.try_number].append(each)

    def rank(stays: list[Attempt]) -> tuple[bool, bool]:
        run = shown.get(stays[0].dag_id)
        return focus not in stays, not (run and _is_in(stays[0], run))

    logs = [Log(each.source, _text(each.lines), "") for each in printed_outside_tasks(outcome, names)]
    for stays in sorted(tries.values(), key=rank):
        last, run = stays[-1], runs.get((stays[0].dag_id, stays[0].run_id))
        parts = [
            f"{last.dag_id}." * (len(outcome.dags) > 1) + last.task_id + f"[{last.map_index}]" * (last.map_index >= 0),
            *(["a stand-in"] if last.scripted else []),
            *([_run_name(run)] if run and len(runs) > 1 else []),
            *([f"try {last.try_number}"] if last.try_number > 1 else []),
        ]
        own, whole = ([line for stay in stays for line in lines_of(stay)] for lines_of in (printed, _whole_log))
        logs.append(Log(f"{', '.join(parts)}: {last.state}", _text(own), _text(whole)))
    return logs


def _whole_log(process: Process) -> list[str]:
    lines = [f"{line.level.upper():7} {line.text}" for line in process.log]
    return lines + ([f"ERROR   {process.error.type}: {process.error.text}"] if process.error else [])


def _text(lines: list[str]) -> str:
    return excerpt(lines).replace(f"{HOME}/", "")


def _ages(rows: Rows, now: datetime) -> list[float]:
    ages = []
    for *_, stamp in rows:
        try:
            ages.append(round((now - datetime.fromisoformat(stamp).replace(tzinfo=UTC)) / timedelta(days=1), 2))
        except (TypeError, ValueError):
            continue  # A row that never started, or one that learner code overwrote.
    return ages


def _bars(scenario: Scenario, outcome: Outcome) -> list[Bar]:
    """Each DAG has lanes of its own: one for each run if they are few, and one for each task."""

    def span(played: DagRun | Attempt) -> tuple[float, float]:
        start, end = (each - scenario.now if each else scenario.duration for each in (played.started, played.ended))
        return start.total_seconds(), end.total_seconds()

    runs = [run for run in outcome.runs if run.started and run.started >= scenario.now]
    dates = {(run.dag_id, run.run_id): date_text(run.logical_date) for run in runs if run.logical_date}
    dag_ids = dict.fromkeys([run.dag_id for run in runs] + [each.dag_id for each in outcome.attempts])
    bars = []
    for dag_id in dag_ids:
        owner = dag_id if len(dag_ids) > 1 else ""
        own_runs = [run for run in runs if run.dag_id == dag_id]
        for run in own_runs:
            is_alone, date = len(runs) <= MOST_RUN_LANES, dates.get((dag_id, run.run_id), "")
            bars.append(Bar(_run_name(run) if is_alone else "runs", *span(run), run.state, dag_id=owner, label=date))
        for each in (each for each in outcome.attempts if each.dag_id == dag_id):
            date = dates.get((dag_id, each.run_id), "") if own_runs[1:] else ""
            bars.append(Bar(each.task_id, *span(each), each.state, each.pool_slots, each.scripted, owner, date))
    return bars
