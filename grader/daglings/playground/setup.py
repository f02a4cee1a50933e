"""Fills the Airflow home with the learner's DAGs, sample history, and each exercise's world."""

import sqlite3
from contextlib import closing, suppress
from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import replace

from daglings.checks.worlds import HISTORY_DAYS, SAMPLE_DAGS, sample_history, world_of
from daglings.course.model import SETTINGS_FILE, Exercise
from daglings.course.trees import RESERVED
from daglings.documents import write_whole
from daglings.runtime.scenario import METADATA, Scenario
from daglings.runtime.seed import seed
from daglings.workspace.folder import Workspace
from daglings.workspace.progress import read_progress

SAMPLE_FILE = f'''\
"""DAGs with {HISTORY_DAYS} days of made-up history, for the cleanup exercises to work on."""

from airflow.providers.standard.operators.empty import EmptyOperator
from airflow.sdk import DAG, chain

for dag_id, task_ids in {SAMPLE_DAGS!r}.items():
    with DAG(dag_id, tags=["sample"], doc_md=__doc__):
        chain(*(EmptyOperator(task_id=task_id) for task_id in task_ids))
'''
LOCAL_SETTINGS = """\
import sqlite3

from sqlalchemy import Engine, event


@event.listens_for(Engine, "connect")
def cascade_as_a_database_server_would(connection, _):
    if isinstance(connection, sqlite3.Connection):
        connection.execute("PRAGMA foreign_keys=ON")
"""


def furnish(workspace: Workspace, home: Path, rest_login: dict[str, str]) -> dict[str, str]:
    """Returns the environment variables that the worlds ask for. Only the history and connections are renewed."""
    exercises = [item for item in workspace.course.items if isinstance(item, Exercise)]
    for folder in ("dags", "work"):
        (home / folder).mkdir(exist_ok=True)
    for link in _links(home):  # Or a world's file could be written through one.
        link.unlink()
    write_whole(home / "dags" / "sample_history.py", SAMPLE_FILE.encode())
    write_whole(home / "config" / SETTINGS_FILE, LOCAL_SETTINGS.encode())
    variables: dict[str, str] = {}
    history = sample_history(datetime.now(UTC))
    for world in (Scenario(history=history), *(world_of(exercise, home) for exercise in exercises)):
        if world.rest_connection:
            world.connections = {**world.connections, world.rest_connection: rest_login}
        _add(world, home)
        variables |= world.environment
    link_work(workspace, home)
    return variables


def link_work(workspace: Workspace, home: Path, first: str | None = None) -> list[str]:
    """Links each graded file into the home. Returns a remark on each that another exercise's file keeps out.

    The exercise `first`, or else the one checked last, has its way.
    """
    first = first or read_progress(workspace).latest
    exercises = [item for item in workspace.course.items if isinstance(item, Exercise)]
    wanted: dict[Path, Path] = {}
    clashes = []
    for exercise in sorted(exercises, key=lambda each: each.id != first):
        # A learner's policy would judge every DAG here.
        for name, path in workspace.files(exercise).items() if exercise.is_tree or exercise.makes_dags else ():
            with suppress(OSError):
                if (used := wanted.setdefault(home / name, path)) != path and used.read_bytes() != path.read_bytes():
                    clashes.append(
                        f"Airflow has one {name}, and it is now {workspace.shown(used)}. "
                        f"To use {workspace.shown(path)}, check {exercise.id}."
                    )
    for link in _links(home):
        if link.readlink() != wanted.get(link):
            link.unlink()
    for link, path in wanted.items():
        with suppress(FileExistsError, NotADirectoryError):  # What a world supplies stays.
            link.parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(path)
    return clashes


def _links(home: Path) -> list[Path]:
    folders = (folder for folder in home.iterdir() if folder.is_dir() and folder.name not in RESERVED)
    return [path for folder in folders for path in folder.rglob("*") if path.is_symlink()]


def _add(world: Scenario, home: Path) -> None:
    for name, content in ({name: text.encode() for name, text in world.files.items()} | world.binary_files).items():
        if not (name.startswith("work/") and (home / name).exists()):
            write_whole(home / name, content)
    with closing(sqlite3.connect(home / "airflow.db")) as connection, connection:
        connection.execute("PRAGMA foreign_keys=ON")
        for dag_id in {run.dag_id for run in world.history}:
            for table in ("dag_run", "log", "dag"):
                connection.execute(f"DELETE FROM {table} WHERE dag_id = ?", (dag_id,))
        keys = {key for (key,) in connection.execute("SELECT key FROM variable")}
        pools = {pool for (pool,) in connection.execute("SELECT pool FROM slot_pool")}
    new_parts = replace(
        world,
        variables={key: value for key, value in world.variables.items() if key not in keys},
        pools={name: slots for name, slots in world.pools.items() if name not in pools},
        databases={
            name: "" if (home / f"work/{name}.db").exists() else sql
            for name, sql in world.databases.items()
            if name != METADATA
        },
    )
    seed(home / "airflow.db", home / "work", new_parts)
