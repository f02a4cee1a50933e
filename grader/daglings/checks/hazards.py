"""What production does to a DAG: things run twice, and things fail."""

from datetime import timedelta
from typing import Literal

from msgspec.structs import replace

from daglings.checks.trial import Trial
from daglings.checks.verdicts import Verdict, seen
from daglings.diagnosis.evidence import default_args_of, settings_of
from daglings.runtime.scenario import Clear, Scenario, Script

Change = Literal["INSERT", "UPDATE", "DELETE"]
REFUSED = "The database refused the change."
SWALLOWING = r"^[ \t]*except\b|\bsuppress\(|\|\|\s*(?:true|:|echo|exit 0)"
WAITING_FOR_THE_PAST = ("wait_for_downstream", "depends_on_past")  # The first turns on the second.
PAUSING = "max_consecutive_failed_dag_runs"
OUT_OF_SIGHT = (
    r"\b(?:except|finally|suppress|__exit__|subprocess|[pP]open|system|threading|concurrent|multiprocessing|asyncio)\b"
    r"|\|\s*(?:wc|grep|tee|cat|awk|sed|cut|sort|uniq|head|tail)\b|task\.bash"
)
"""Where an error can end: in a handler, or in another thread or process."""


def twice(scenario: Scenario, dag_id: str, after: timedelta = timedelta(minutes=30)) -> Scenario:
    """Someone clears the DAG's runs, so that every task runs again on what it left."""
    return replace(scenario, actions=[*scenario.actions, Clear(dag_id, after=after)])


def failing(dag_id: str, *task_ids: str) -> dict[str, Script]:
    """A scenario's `scripts`: these tasks fail, and stand-ins for all others succeed."""
    return {f"{dag_id}.{task_id}": Script(states=("failed",)) for task_id in task_ids} | {"*": Script()}


def refusing(change: Change, table: str, when: str = "1") -> str:
    """SQL after which such a change fails. `when` is a condition on the row `NEW` or `OLD`."""
    return (
        f"CREATE TRIGGER refuse_{change}_{table} BEFORE {change} ON {table} WHEN {when} "
        f"BEGIN SELECT RAISE(ABORT, '{REFUSED}'); END;"
    )


def timing_out(change: Change, table: str) -> str:
    """SQL after which such a change raises an `OperationalError`, as on a locked, full or slow database."""
    # SQLite has no such function, and raises that error for an unknown one.
    return f"CREATE TRIGGER outage_{change}_{table} BEFORE {change} ON {table} BEGIN SELECT statement_timeout(); END;"


def swallowing(trial: Trial) -> str:
    """Advice that shows the learner's first line that can hide an error, or else an empty text."""
    place = trial.code_has(SWALLOWING)
    return place and f"If this line hides the error, let it through:\n  {place}"


def may_hide_errors(trial: Trial) -> bool:
    """Code that cannot is spared the scenarios that try one error after another."""
    return bool(trial.code_has(OUT_OF_SIGHT) or swallowing(trial))


def holding_up(trial: Trial, dag_id: str) -> str:
    """A remark for a lesson that does not ask for independent runs, or else an empty text."""
    dag = trial.dag(dag_id)
    names = [name for task in dag.tasks.values() for name in WAITING_FOR_THE_PAST if settings_of(task).get(name)]
    names += [PAUSING] * bool(dag.serialized.get(PAUSING))
    return f"With `{names[0]}`, failed runs stop `{dag_id}` until someone steps in." if names else ""


def require_independent_runs(trial: Trial, dag_id: str, *task_ids: str) -> None:
    """A failed run holds up none of these tasks in later runs. By default, that goes for all tasks."""
    dag = trial.dag(dag_id)
    for task_id in task_ids or dag.tasks:
        settings = settings_of(trial.task(dag_id, task_id))
        for name in WAITING_FOR_THE_PAST:
            if settings.get(name):
                raise Verdict(
                    f"`{dag_id}` must go on after a failed run, but `{task_id}` has `{name}`. Once it has failed, it "
                    "does not start in any later run until someone steps in."
                    + seen(
                        (name in default_args_of(dag), "Take that out of `default_args`."), otherwise=" Remove that."
                    ),
                    name,
                )
    if failures := dag.serialized.get(PAUSING):
        raise Verdict(
            f"`{dag_id}` must go on after a failed run, but its `{PAUSING}` is {failures}, so "
            "failed runs pause the DAG. Remove that.",
            PAUSING,
        )


def require_failure(trial: Trial, task_id: str, circumstances: str) -> None:
    """In its last run, the task or one of its copies failed. `circumstances` starts the message."""
    attempts = trial.attempts(task_id)
    if not attempts:
        raise trial.explain.task_failure(task_id, trial.outcome)
    copies = {each.map_index: each.state for each in attempts if each.run_id == attempts[-1].run_id}
    if set(copies.values()) <= {"success", "skipped"}:
        state = attempts[-1].state
        raise Verdict(
            f"{circumstances}, expected `{task_id}` to fail, but it ended in `{state}`, so nobody would be told."
            f" {swallowing(trial)}".rstrip()
            + trial.evidence(task_id)
        )
