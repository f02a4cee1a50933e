"""Writes a scenario's starting world into a migrated metadata database, with plain SQL."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterator
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any
from uuid import NAMESPACE_URL, uuid5

from daglings.runtime.scenario import METADATA, PastRun, Scenario

BUNDLE = "dags-folder"
UNFINISHED = ("queued", "running")

Row = tuple[str, dict[str, Any]]


def timestamp(moment: datetime) -> str:
    """As SQLAlchemy stores it in SQLite."""
    return moment.astimezone(UTC).replace(tzinfo=None).isoformat(" ", "microseconds")


def seed(database: Path, work: Path, scenario: Scenario) -> None:
    for name, script in scenario.databases.items():
        with closing(sqlite3.connect(database if name == METADATA else work / f"{name}.db")) as connection:
            connection.executescript(script)
    batches: dict[tuple[str, tuple[str, ...]], list[tuple[Any, ...]]] = defaultdict(list)
    for table, row in (*_settings(database, work, scenario), *_history(scenario.history)):
        batches[table, tuple(row)].append(tuple(row.values()))
    with closing(sqlite3.connect(database)) as connection, connection:
        connection.execute("PRAGMA temp_store=MEMORY")  # A trigger needs a journal, and confinement no folder for it.
        for (table, columns), rows in batches.items():
            names = ", ".join(f'"{column}"' for column in columns)
            connection.executemany(f"REPLACE INTO {table} ({names}) VALUES ({', '.join('?' * len(columns))})", rows)


def _settings(database: Path, work: Path, scenario: Scenario) -> Iterator[Row]:
    files = {name: work / f"{name}.db" for name in scenario.databases if name != METADATA}
    if scenario.metadata_connection:
        files[scenario.metadata_connection] = database
    connections = {name: {"conn_type": "sqlite", "host": str(path)} for name, path in files.items()}
    connections |= scenario.connections
    if scenario.rest_connection:
        connections[scenario.rest_connection] = scenario.rest_login
    for conn_id, columns in connections.items():
        yield (
            "connection",
            {"conn_id": conn_id, "is_encrypted": False, "is_extra_encrypted": False, **columns},
        )
    for key, value in scenario.variables.items():
        yield "variable", {"key": key, "val": value, "is_encrypted": False}
    for name, slots in scenario.pools.items():
        yield "slot_pool", {"pool": name, "slots": slots, "include_deferred": False}


def _history(history: list[PastRun]) -> Iterator[Row]:
    for dag_id in dict.fromkeys(run.dag_id for run in history):
        yield "dag", {
            "dag_id": dag_id, "bundle_name": BUNDLE, "is_paused": True, "is_stale": False, "timetable_type": "",
            "partition_mapper_info": "[]", "max_active_tasks": 16, "max_consecutive_failed_dag_runs": 0,
            "has_task_concurrency_limits": False,
        }  # fmt: skip
    for run in history:
        yield from _run_rows(run)


def _run_rows(run: PastRun) -> Iterator[Row]:
    started = run.started or run.logical_date
    logical, start, end = (
        timestamp(run.logical_date),
        timestamp(started),
        timestamp(started + timedelta(minutes=2)),
    )
    keys = {"dag_id": run.dag_id, "run_id": run.run_id}
    yield "dag_run", {
        **keys, "state": run.state, "run_type": run.run_type, "log_template_id": 1,
        "triggered_by": {"scheduled": "TIMETABLE", "backfill": "BACKFILL"}.get(run.run_type, "UI"),
        "logical_date": logical, "run_after": logical, "data_interval_start": logical, "data_interval_end": logical,
        "created_at": start, "queued_at": start, "updated_at": end,
        "start_date": None if run.state == "queued" else start, "end_date": None if run.state in UNFINISHED else end,
    }  # fmt: skip
    for task_id, state in run.tasks.items():
        identity = uuid5(NAMESPACE_URL, f"{run.dag_id}/{run.run_id}/{task_id}").hex
        yield "task_instance", {
            **keys, "id": identity, "task_id": task_id, "task_display_name": task_id, "state": state,
            "try_number": 1, "max_tries": 0, "operator": "PythonOperator", "duration": 120.0,
            "pool": "default_pool", "pool_slots": 1, "queue": "default", "priority_weight": 1,
            "scheduled_dttm": start, "queued_dttm": start, "updated_at": end,
            "start_date": None if state == "queued" else start, "end_date": None if state in UNFINISHED else end,
        }  # fmt: skip
        yield "xcom_v2", {
            "id": identity, "task_instance_id": identity, "key": "return_value",
            "value": json.dumps(f"{task_id}.csv"), "timestamp": end,
        }  # fmt: skip
        yield "log", {**keys, "task_id": task_id, "event": state, "dttm": end, "logical_date": logical}
