"""The throwaway Airflow installation: its database, settings and command line."""

import asyncio
import io
import os
import shlex
import shutil
import sqlite3
import sys
from collections.abc import Iterator
from contextlib import closing, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any
from unittest import mock

from airflow import settings
from airflow.cli.cli_parser import get_parser
from airflow.configuration import conf
from airflow.utils import db
from sqlalchemy import Engine, event

HOME = Path(settings.AIRFLOW_HOME)
DAGS = HOME / "dags"
DATABASE = HOME / "airflow.db"
TEMPLATE = HOME / "template.db"


@dataclass
class Outcome:
    ok: bool
    output: str


@event.listens_for(Engine, "connect")
def share_clock(connection: sqlite3.Connection, _record: object) -> None:
    """The scheduler asks the database for the time. SQLite's own drops fractions and cannot be moved."""
    connection.create_function("current_timestamp", 0, lambda: f"{datetime.now(UTC):%Y-%m-%d %H:%M:%S.%f}")


def create() -> None:
    db.upgradedb()
    back_up(TEMPLATE)


def back_up(target: Path) -> None:
    with closing(sqlite3.connect(DATABASE)) as source, closing(sqlite3.connect(target)) as copy:
        source.backup(copy)


def disconnect() -> None:
    settings.Session.remove()
    settings.engine.dispose()
    asyncio.run(settings.dispose_async_engine())


def replace_database(source: Path | None = TEMPLATE) -> None:
    """Swap in a copy of `source`, or leave no database at all."""
    disconnect()
    for file in HOME.glob("airflow.db*"):
        file.unlink()
    if source:
        shutil.copy(source, DATABASE)


@contextmanager
def fresh() -> Iterator[None]:
    replace_database()
    DAGS.mkdir()
    # Parsing adds the DAG folder to the path.
    with configured(), mock.patch.object(sys, "path", sys.path.copy()):
        yield
    disconnect()
    shutil.rmtree(DAGS)


@contextmanager
def configured(**sections: dict[str, object]) -> Iterator[None]:
    """Set options through the environment, and undo every change to it afterwards."""
    variables = {
        f"AIRFLOW__{section}__{option}".upper(): str(value)
        for section, options in sections.items()
        for option, value in options.items()
    }
    with mock.patch.dict(os.environ, variables):
        conf.invalidate_cache()
        yield
    conf.invalidate_cache()


def reconnect() -> None:
    """Build the engine from the present settings, as a starting process does."""
    settings.configure_vars()
    settings.reconfigure_orm()


@contextmanager
def database_options(**options: object) -> Iterator[None]:
    """Run on an engine built from these `[database] sql_alchemy_*` options."""
    try:
        with configured(database={f"sql_alchemy_{name}": value for name, value in options.items()}):
            reconnect()
            yield
    finally:
        reconnect()


def airflow(command: str) -> Outcome:
    """Run an `airflow` command in this process, which saves seconds of imports."""
    output = io.StringIO()
    with redirect_stdout(output), redirect_stderr(output):
        try:
            arguments = get_parser().parse_args(shlex.split(command))
            arguments.func(arguments)
            ok = True
        except SystemExit as stop:
            ok = not stop.code
        except Exception as error:
            print(repr(error))
            ok = False
    return Outcome(ok, output.getvalue())


def must(command: str) -> None:
    """Run a command that sets the scene, without the slow check that the schema is current."""
    with configured(database={"check_migrations": False}):
        outcome = airflow(command)
    assert outcome.ok, f"airflow {command}: {outcome.output}"


def column(query: str, *parameters: object, database: Path = DATABASE) -> list[Any]:
    """The first column of a query's result, read past Airflow's sessions and their caches."""
    with closing(sqlite3.connect(database)) as connection:
        return [row[0] for row in connection.execute(query, parameters)]


def tables(database: Path = DATABASE) -> list[str]:
    return column("SELECT name FROM sqlite_master WHERE type = 'table'", database=database)


def execute(script: str) -> None:
    with closing(sqlite3.connect(DATABASE)) as connection:
        connection.executescript(script)
