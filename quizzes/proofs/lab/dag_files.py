"""Writes DAG files and has Airflow parse them."""

from textwrap import dedent

from lab.installation import DAGS, column, must

IMPORTS = """\
from datetime import UTC, datetime, timedelta
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG, task

def step(task_id, **arguments):
    return BashOperator(task_id=task_id, bash_command="true", **arguments)
"""


def write(source: str, name: str = "dags") -> None:
    (DAGS / f"{name}.py").write_text(IMPORTS + dedent(source), encoding="utf-8")


def parse(source: str) -> list[str]:
    """Store the file's DAGs in the database, and return the import errors."""
    write(source)
    must("dags reserialize")
    return column("SELECT stacktrace FROM import_error")


def deploy(source: str, *, unpause: bool = True, trigger: bool = False) -> None:
    errors = parse(source)
    assert not errors, errors
    for dag_id in column("SELECT dag_id FROM dag ORDER BY dag_id"):
        if unpause:
            must(f"dags unpause {dag_id}")
        if trigger:
            must(f"dags trigger {dag_id}")
