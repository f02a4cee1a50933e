"""Tells what a learner's code printed from what Airflow logged around it."""

import re
from collections.abc import Iterable

from daglings.runtime.outcome import Attempt, LogLine, Process

LOG_LINES_SHOWN = 8
TASK_BEGINS = "Worker startup parse"
AIRFLOW_LOGGERS = ("airflow.dag_processing", "airflow.sdk", "airflow.serialization", "py.warnings")
AIRFLOW_CHATTER = (
    TASK_BEGINS,
    "Task failed with exception",
    "Tmp dir root location",
    "Done. Returned",
    "Pushing xcom",
    "Rescheduling task",
    "Branch into ",
    "Following branch ",
    "Skipping tasks ",
    "Failed to run task callback",
    "Loaded airflow_local_settings",
    "Top level error",
    "Failed to serialize DAG",
)
LIBRARY_LOGGERS = re.compile(r"airflow\.task\.(?:hooks|operators)\.airflow\.|airflow\.(?!task\b)|alembic|sqlalchemy")
SHELL_CHATTER = re.compile(r"Running command: \[|Output:$|Command exited with return code")


def own_output(process: Process) -> list[str]:
    """What the learner's code printed or logged, without Airflow's running commentary."""
    return _own(process.log)


def task_output(attempt: Attempt) -> list[str]:
    """As `own_output`, without what the file printed as it was imported, or the lines around a shell's output."""
    start = next((index for index, line in enumerate(attempt.log) if line.text.startswith(TASK_BEGINS)), 0)
    return _own(
        line
        for line in attempt.log[start:]
        if not (line.source.endswith("SubprocessHook") and SHELL_CHATTER.match(line.text))
    )


def printed(process: Process) -> list[str]:
    """Only what the learner's own code wrote. The lines of Airflow's hooks and operators are left out too."""
    start = next((index for index, line in enumerate(process.log) if line.text.startswith(TASK_BEGINS)), 0)
    return _own(line for line in process.log[start:] if not _is_from_a_library(line))


def last_lines(output: list[str]) -> tuple[str, ...]:
    return tuple(line[:200] for line in "\n".join(output).splitlines()[-LOG_LINES_SHOWN:])


def _is_from_a_library(line: LogLine) -> bool:
    if line.source.endswith("SubprocessHook"):
        return bool(SHELL_CHATTER.match(line.text))
    return bool(LIBRARY_LOGGERS.match(line.source))


def _own(log: Iterable[LogLine]) -> list[str]:
    return [
        line.text
        for line in log
        if not line.source.startswith(AIRFLOW_LOGGERS) and not line.text.startswith(AIRFLOW_CHATTER)
    ]
