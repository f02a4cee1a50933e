"""Points Airflow's one engine, with its warm statement cache, at each scenario's copy of the database."""

import sqlite3
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from airflow import settings
from airflow.dag_processing.bundles.manager import DagBundlesManager
from airflow.utils.db import initdb
from sqlalchemy import event
from sqlalchemy.exc import SQLAlchemyError
from sqlalchemy.orm import Session

from daglings.runtime.outcome import Rows
from daglings.runtime.seed import timestamp

_engine = settings.get_engine()
_template = b""
_path: Path | None = None
hidden_errors: deque[str] = deque(maxlen=20)
"""The latest that the scheduler or an API met. Airflow passes on none of their text, which may name the machine."""


def migrate() -> None:
    """Creates the schema once, and keeps the file in memory as the template."""
    global _template
    initdb()
    DagBundlesManager().sync_bundles_to_db()
    disconnect()
    _template = Path(str(_engine.url.database)).read_bytes()
    event.listen(_engine, "do_connect", _redirect)
    event.listen(_engine, "connect", _prepare)
    event.listen(_engine, "handle_error", lambda context: note_error(context.original_exception))


def create(path: Path) -> None:
    global _path
    _path = path
    hidden_errors.clear()
    path.write_bytes(_template)


def disconnect() -> None:
    """A fork must inherit no SQLite handle: it would believe that it holds its parent's locks."""
    _engine.dispose()


def metadata() -> closing[Any]:
    """A connection that is already open."""
    return closing(_engine.raw_connection())


def select(sql: str, *parameters: Any) -> Rows:
    with metadata() as connection:
        cursor = connection.cursor()
        cursor.execute(sql, parameters)
        return [list(row) for row in cursor.fetchall()]


@contextmanager
def reading(path: Path) -> Iterator[sqlite3.Connection]:
    with closing(sqlite3.connect(f"{path.as_uri()}?mode=ro", uri=True)) as connection:
        yield connection


def note_error(error: BaseException) -> None:
    hidden_errors.append(f"{type(error).__name__}: {error}"[:300])


def is_refusal(error: BaseException) -> bool:
    return isinstance(error, SQLAlchemyError | sqlite3.Error)


def moment(stored: str) -> datetime:
    return datetime.fromisoformat(stored).replace(tzinfo=UTC)


class SharedSession(Session):
    """Serves the API's async routes from the plain engine."""

    def __init__(self, **_: Any) -> None:
        super().__init__(bind=_engine, autoflush=False, expire_on_commit=False)


def _redirect(_dialect: Any, _record: Any, arguments: list[Any], options: dict[str, Any]) -> None:
    arguments[0] = str(_path)
    # One process runs at a time, so a lock that is held would never be released while we wait.
    options["timeout"] = 0


def _prepare(connection: sqlite3.Connection, _record: Any) -> None:
    connection.execute("PRAGMA synchronous=OFF")
    connection.execute("PRAGMA temp_store=MEMORY")  # SQLite chose its temporary folder before confinement.
    # The scheduler asks the database for the time.
    connection.create_function("current_timestamp", 0, lambda: timestamp(datetime.now(UTC)))
