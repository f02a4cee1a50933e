"""Tasks that have lost their work."""

import re

from daglings.checks.trial import Trial
from daglings.checks.verdicts import Verdict, seen
from daglings.diagnosis.output import task_output
from daglings.runtime.outcome import Attempt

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


def require_filled_in(trial: Trial, attempt: Attempt, subject: str) -> None:
    """It printed no placeholder in the place of what it works on."""
    output = " ".join(task_output(attempt))
    if subject.casefold() not in output.casefold() and (found := re.search(r"\{[A-Za-z_]\w*\}", output)):
        is_doubled = trial.code_has(re.escape(f"{{{found[0]}}}"))
        raise Verdict(
            f"Expected `{attempt.task_id}` to work on `{subject}`, but it printed `{found[0]}`, with its braces."
            + seen(
                (is_doubled, "An f-string turns `{{` into `{`."),
                otherwise=" An f-string needs the `f` before its quote.",
            ),
            "placeholder",
        )
