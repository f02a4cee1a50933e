"""The usual way to test a DAG: seed a migrated database, call `dag.test()`, and look at the rows."""

import os
import sqlite3
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

from daglings.runtime.scenario import PastRun, Scenario
from daglings.runtime.seed import seed


def test_cleanup():
    from airflow.dag_processing.dagbag import DagBag

    home, now = Path(os.environ["AIRFLOW_HOME"]), datetime.now(UTC)
    tasks = dict.fromkeys(("extract", "load", "alert"), "success")
    history = [PastRun("sales", now - timedelta(days=age), tasks) for age in range(1, 99, 2)]
    seed(home / "airflow.db", home, Scenario(history=history, metadata_connection="airflow_db"))
    assert DagBag().dags["db_cleanup_dag"].test().state == "success"
    with closing(sqlite3.connect(home / "airflow.db")) as database:
        assert database.execute("SELECT count(*) FROM task_instance WHERE dag_id = 'sales'").fetchone() == (45,)
