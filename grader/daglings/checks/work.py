"""Tasks that have lost their work, seen without running them."""

import re

from daglings.checks.trial import Trial
from daglings.checks.verdicts import Verdict

IDLE_COMMAND = r"""(?:true|:|exit(?: 0)?|echo(?: ''| "")?|#.*)?;?"""


def idleness(trial: Trial, dag_id: str, task_id: str) -> str:
    """Why the task can do nothing, as in "its function is empty", or else an empty text."""
    task, parse = trial.task(dag_id, task_id), trial.outcome.parses.get(trial.dag(dag_id).file)
    if task.operator == "EmptyOperator":
        return "it is an `EmptyOperator`"
    if parse and (dag_id, task_id) in parse.empty_functions:
        return "its function is empty"
    command = task.serialized.get("bash_command")
    is_idle = (
        task.operator == "BashOperator" and isinstance(command, str) and re.fullmatch(IDLE_COMMAND, command.strip())
    )
    return f"its command is only {command!r}" if is_idle else ""


def require_work(trial: Trial, dag_id: str, *task_ids: str) -> None:
    """For tasks that only stand-ins play. Of one that really runs, judge what it does."""
    for task_id in task_ids:
        if reason := idleness(trial, dag_id, task_id):
            raise Verdict(f"`{task_id}` does nothing any more: {reason}. Give it back the starter's work.", "idle-task")
