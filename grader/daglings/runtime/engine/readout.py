"""Reads what a scenario left in the metadata database, with plain SQL."""

import json
import sqlite3
from collections import defaultdict
from collections.abc import Iterable
from datetime import datetime
from typing import Any

from daglings.runtime.engine.database import moment, select
from daglings.runtime.outcome import DagRun, TaskInstance

HISTORY_TABLES = ("task_instance", "xcom_v2", "dag_run", "log", "dag", "job")
SEEDED_TABLES = (*HISTORY_TABLES, "connection", "variable", "slot_pool", "alembic_version")
CHOSEN = "dag_id IN (SELECT value FROM json_each(?))"

Snapshot = dict[str, set[tuple[Any, ...]]]


def snapshot() -> Snapshot:
    return {table: _rows(table) for table in SEEDED_TABLES}


def lost_since(before: Snapshot) -> dict[str, int]:
    return {table: count for table, rows in before.items() if (count := len(rows - _rows(table)))}


def dag_runs(dag_ids: Iterable[str]) -> list[DagRun]:
    chosen = json.dumps(list(dag_ids))
    xcoms: dict[str, dict[str, Any]] = defaultdict(dict)
    for owner, key, value in select(
        f"SELECT ti.id, key, value FROM xcom_v2 JOIN task_instance ti ON ti.id = task_instance_id WHERE {CHOSEN}",
        chosen,
    ):
        xcoms[owner][key] = json.loads(value) if isinstance(value, str) else value
    tasks = defaultdict(list)
    for identity, dag_id, run_id, *columns in select(
        "SELECT id, dag_id, run_id, task_id, region_index, state, try_number FROM task_instance "
        f"WHERE working_set AND {CHOSEN} ORDER BY task_id, region_index",
        chosen,
    ):
        tasks[dag_id, run_id].append(TaskInstance(*columns, xcoms=xcoms[identity]))  # type: ignore[misc]
    return [
        DagRun(
            dag_id, run_id, run_type, state, moment(run_after), _maybe(logical),
            (moment(opens), moment(closes)) if opens and closes else None,
            _maybe(started), _maybe(ended), version, tasks[dag_id, run_id],
        )
        for dag_id, run_id, run_type, state, run_after, logical, opens, closes, started, ended, version in select(
            "SELECT dag_id, run_id, run_type, state, run_after, logical_date, data_interval_start, data_interval_end, "
            "start_date, end_date, (SELECT version_number FROM dag_version v WHERE v.id = created_dag_version_id) "
            f"FROM dag_run WHERE {CHOSEN} ORDER BY run_after, id",
            chosen,
        )
    ]  # fmt: skip


def _maybe(stored: str | None) -> datetime | None:
    return moment(stored) if stored else None


def _rows(table: str) -> set[tuple[Any, ...]]:
    try:
        return {tuple(row) for row in select(f"SELECT * FROM {table}")}
    except sqlite3.OperationalError:  # Dropped.
        return set()
