"""What Airflow made of the learner's code, for a mistake whose cause was not seen. It never advises."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from typing import Any

from daglings.diagnosis.output import task_output
from daglings.runtime.outcome import Attempt, Dag, Outcome, Task
from daglings.runtime.scenario import HOME

BOOKKEEPING = re.compile(
    r"_.*|ui_.*|template_.*|doc.*|task_(?:id|type|display_name)|downstream_task_ids|partial_kwargs|.*expand_input"
    r"|python_callable_name|params|start_trigger_args|(?:in|out)lets|owner|email"
)
DEFAULTS = {"retry_delay": 300.0}
DATES, DURATIONS = ("start_date", "end_date"), ("retry_delay", "max_retry_delay", "execution_timeout")
LONGEST_VALUE, LINES_SHOWN = 300, 4


def task_evidence(outcome: Outcome, task_id: str, attempt: Attempt | None, *, with_log: bool = True) -> str:
    """A paragraph to add to a message: its settings and, of that attempt, its templates, result and output."""
    dags = [dag for dag_id, dag in outcome.dags.items() if not attempt or dag_id == attempt.dag_id]
    if not (dag := next((dag for dag in dags if task_id in dag.tasks), None)):
        return ""
    task = dag.tasks[task_id]
    given = outcome.parses[dag.file].arguments.get(dag.serialized["dag_id"], {}) if dag.file in outcome.parses else {}
    lines = [*_settings(dag, task, attempt), *_other_arguments(task, given.get(task_id, {}))]
    if attempt and not attempt.scripted:
        lines += _xcoms(outcome, attempt)
        lines += _log(attempt) or ["it printed nothing"] if with_log else []
    operator = task.serialized.get("_operator_name", task.operator)
    return "\n  ".join([f"\n\nWhat Airflow made of `{task_id}` ({operator}):", *lines]) if lines else ""


def settings_of(task: Task) -> dict[str, Any]:
    """Those that differ from Airflow's defaults. Serialization leaves out nearly all others."""
    given = task.serialized.get("partial_kwargs", {}) | task.serialized
    return {
        name: value
        for name, value in sorted((name, _plain(value)) for name, value in given.items())
        if not BOOKKEEPING.fullmatch(name) and value is not False and value not in (None, [], {}, DEFAULTS.get(name))
    }


def default_args_of(dag: Dag) -> dict[str, Any]:
    return dict(_plain(dag.serialized.get("default_args") or {}))


def rule_of(dag: Dag, task_id: str) -> str:
    task = dag.tasks[task_id]
    if task.serialized.get("is_teardown"):
        return f"`{task_id}` is a teardown, which runs whatever became of the tasks before it, unless its setup failed"
    return f"the trigger rule of `{task_id}` is `{task.trigger_rule}`{_source(dag, 'trigger_rule', task.trigger_rule)}"


def schedule_evidence(dag: Dag) -> str:
    """A paragraph to add to a message: the timetable, its zone, and any of its known traps that this one is in."""
    zone, start_zone = zone_of(dag), _zone_name(dag.serialized.get("timezone"))
    facts = [
        f"Its timetable is a `{dag.timetable}` with `{dag.schedule}`{f', in the time zone {zone}' if zone else ''}."
    ]
    if dag.start_date:
        facts.append(f"Its `start_date` is {dag.start_date.astimezone(UTC):%F %R} UTC, given in {start_zone}.")
    if zone and zone != start_zone and dag.start_date:
        facts.append("A timetable goes by its own `timezone=`, and not by the zone of `start_date`.")
    fields = dag.schedule.split()
    if len(fields) == 5 and not {fields[2], fields[4]} & {"*", "?"}:
        facts.append("Both day fields are set, and cron then runs on a day that matches either of them.")
    if "Delta" in dag.timetable:
        facts.append("A `timedelta` keeps the gap between runs, and not the time of day.")
    return "\n\n" + " ".join(facts)


def zone_of(dag: Dag) -> str:
    """Of its timetable, if that has one."""
    settings = dag.serialized["timetable"].get("__var")
    return _zone_name(settings.get("timezone")) if isinstance(settings, dict) else ""


def _zone_name(zone: object) -> str:
    """Airflow serializes a fixed offset as its seconds."""
    return f"UTC{zone / 3600:+g}" if isinstance(zone, int) else str(zone or "")


def _settings(dag: Dag, task: Task, attempt: Attempt | None) -> Iterator[str]:
    rendered = attempt.rendered if attempt else {}
    for name, value in settings_of(task).items():
        if name.startswith("has_"):
            yield f"{name.removeprefix('has_')} is set"
        elif name in DATES + DURATIONS and isinstance(value, int | float):
            yield f"{name} = {_time(name, value)}{_source(dag, name, value)}"
        elif name not in ("op_args", "op_kwargs") or name not in rendered:
            is_filled = rendered.get(name, value) != value and isinstance(value, str | dict | list)
            yield f"{name} = {_shown(rendered[name] if is_filled else value)}" + (
                " (filled in)" if is_filled else _source(dag, name, value)
            )
        else:
            yield f"its arguments: {_shown(rendered[name])}"


def _other_arguments(task: Task, given: dict[str, str]) -> Iterator[str]:
    known = {*settings_of(task), "op_args", "multiple_outputs"}
    for name, shown in sorted(given.items()):
        if name not in known and not BOOKKEEPING.fullmatch(name):
            yield f"{name} = {shown.replace('datetime.', '').replace(f'{HOME}/', '')}"


def _xcoms(outcome: Outcome, attempt: Attempt) -> Iterator[str]:
    runs = (run for run in outcome.runs if (run.dag_id, run.run_id) == (attempt.dag_id, attempt.run_id))
    for task in (task for run in runs for task in run.tasks):
        if (task.task_id, task.map_index) == (attempt.task_id, attempt.map_index):
            for key, value in list(task.xcoms.items())[:LINES_SHOWN]:
                yield f"{'it returned' if key == 'return_value' else f'its XCom {key:.60} is'} {_shown(value)}"


def _log(attempt: Attempt) -> list[str]:
    output = task_output(attempt)
    if "sql" in attempt.rendered:  # It is shown already.
        output = [line for line in output if not line.startswith(("Executing: ", "Running statement: "))]
    lines = [" ".join(line.replace(f"{HOME}/", "").split()) for line in output[-LINES_SHOWN:]]
    return [f"in its log: {line[:LONGEST_VALUE]}" for line in lines]


def _source(dag: Dag, name: str, value: object) -> str:
    return " (from `default_args`)" if default_args_of(dag).get(name) == value else ""


def _plain(value: Any) -> Any:
    """Without the type tags of Airflow's serialization."""
    if isinstance(value, dict):
        return _plain(value["__var"]) if "__var" in value else {key: _plain(each) for key, each in value.items()}
    return list(map(_plain, value)) if isinstance(value, list) else value


def _time(name: str, seconds: float) -> str:
    """Airflow serializes both dates and durations as seconds."""
    if name in DATES:
        return f"{datetime.fromtimestamp(0, UTC) + timedelta(seconds=seconds):%F %R} UTC"
    return f"timedelta(seconds={seconds:.12g})"


def _shown(value: object) -> str:
    text = repr(" ".join(value.split()) if isinstance(value, str) and "\n" in value.strip() else value)
    text = text.replace(f"{HOME}/", "")
    return text if len(text) <= LONGEST_VALUE else f"{text[:LONGEST_VALUE]}..."
