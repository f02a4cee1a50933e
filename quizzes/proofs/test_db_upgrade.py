import shutil
import sqlite3
from contextlib import closing

import pytest
from airflow import settings
from airflow.executors.executor_loader import ExecutorLoader
from airflow.utils.db import _REVISION_HEADS_MAP
from lab.dag_files import deploy, write
from lab.installation import (
    DATABASE,
    TEMPLATE,
    airflow,
    back_up,
    column,
    database_options,
    must,
    reconnect,
    replace_database,
    tables,
)
from sqlalchemy import text

OLD_REVISION = _REVISION_HEADS_MAP["3.3.0"]


def revision(database=DATABASE):
    return column("SELECT version_num FROM alembic_version", database=database)[0]


def has_variable(database=DATABASE):
    return "variable" in tables(database) and bool(column("SELECT key FROM variable", database=database))


@pytest.fixture(scope="module")
def old_database(tmp_path_factory):
    path = tmp_path_factory.mktemp("old") / "airflow.db"
    replace_database()
    must("variables set colour green")
    must("db downgrade --to-version 3.3.0 --yes")
    back_up(path)
    return path


@pytest.fixture
def no_waiting(monkeypatch):
    monkeypatch.setattr("airflow.utils.db.time.sleep", lambda seconds: None)


@pytest.mark.proves("db-upgrade", "schema-command")
def test_schema_command(settle, old_database, no_waiting):
    def upgrades(command):
        replace_database(old_database)
        return airflow(command).ok and revision() == revision(TEMPLATE)

    commands = ["db upgrade", "db migrate", "db init", "db check-migrations", "db update"]
    settle({command: upgrades(command) for command in commands})


@pytest.mark.proves("db-upgrade", "check-timeout")
def test_check_timeout(settle, old_database, tmp_path):
    assert not column("SELECT id FROM job")
    without_scheduler = airflow("db check")
    write("raise RuntimeError")
    with_broken_dag = airflow("db check")
    replace_database(old_database)
    with_old_schema = airflow("db check")
    with database_options(conn=f"sqlite:///{tmp_path}/missing/airflow.db"):
        out_of_reach = airflow("db check")
    settle(
        {
            "schema is older": not with_old_schema.ok,
            "scheduler": not without_scheduler.ok,
            "DAG file": not with_broken_dag.ok,
            "unreachable": not out_of_reach.ok,
        }
    )


@pytest.mark.proves("db-upgrade", "new-machine")
def test_new_machine(settle, monkeypatch, tmp_path):
    intended = tmp_path / "intended.db"
    replace_database(None)
    monkeypatch.setenv("AIRFLOW_DATABASE_SQL_ALCHEMY_CONN", f"sqlite:///{intended}")
    reconnect()
    check = airflow("db check")
    settle(
        {
            "empty SQLite file": check.ok and DATABASE.exists() and not tables(),
            "database in the variable": check.ok and intended.exists(),
            "tables do not exist": not check.ok and "table" in check.output,
            "not valid": not check.ok and "AIRFLOW_DATABASE" in check.output,
        }
    )


@pytest.mark.proves("db-upgrade", "wait-for-schema")
def test_wait_for_schema(settle, old_database, no_waiting):
    def waits(command):
        replace_database(old_database)
        holds_back = not airflow(command).ok and revision() == OLD_REVISION
        replace_database()
        return holds_back and airflow(command).ok

    settle(
        {
            "check --retry": waits("db check --retry 60"),
            "db migrate": waits("db migrate"),
            "check-migrations": waits("db check-migrations"),
            "status": waits("db status --wait-until-ready"),
        }
    )


@pytest.mark.proves("db-upgrade", "live-backup")
def test_live_backup(settle, tmp_path):
    must("variables set colour green")
    shutil.copy(DATABASE, tmp_path / "cp.db")
    # The sqlite3 shell's .backup calls the same backup API.
    back_up(tmp_path / "sqlite.db")
    airflow(f"db backup --output-path {tmp_path}/airflow.db")
    exports = tmp_path / "exports"
    exports.mkdir()
    must(f"db export-archived --output-path {exports}")
    settle(
        {
            "cp ": has_variable(tmp_path / "cp.db"),
            "db backup --output-path": has_variable(tmp_path / "airflow.db"),
            "export-archived": any(exports.iterdir()),
            "sqlite3": has_variable(tmp_path / "sqlite.db"),
        }
    )


@pytest.mark.proves("db-upgrade", "forgotten-step")
def test_forgotten_step(settle, old_database, caplog):
    replace_database(old_database)
    started = airflow("scheduler --num-runs 1 --skip-serve-logs").ok
    unchanged = revision() == OLD_REVISION
    settle(
        {
            "by itself": started and not unchanged,
            "warning": started and unchanged,
            "exits": not started and unchanged and "Database migration required" in caplog.text,
            "drops": not has_variable(),
        }
    )


@pytest.mark.proves("db-upgrade", "going-back")
def test_going_back(settle, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda prompt: "y")

    def goes_back(command):
        replace_database()
        must("variables set colour green")
        return airflow(command).ok and revision() == OLD_REVISION and has_variable()

    commands = [f"db {verb} --to-version 3.3.0" for verb in ("migrate", "downgrade", "rollback")]
    settle({command: goes_back(command) for command in [*commands, "db reset --yes"]})


@pytest.mark.proves("db-upgrade", "sqlite-limit")
def test_sqlite_limit(settle):
    def locked_out(statement):
        with closing(sqlite3.connect(DATABASE, timeout=0)) as other:
            try:
                other.execute(statement)
            except sqlite3.OperationalError as error:
                return "locked" in str(error)
        return False

    must("variables set colour green")
    with settings.engine.begin() as writer:
        writer.execute(text("UPDATE slot_pool SET slots = 1"))
        writing_blocked = locked_out("DELETE FROM variable")
        reading_blocked = locked_out("SELECT * FROM slot_pool")
    reconnect()
    settle(
        {
            "one connection can write": writing_blocked,
            "Nothing can be read": reading_blocked,
            "lost": not has_variable(),
            "LocalExecutor": type(ExecutorLoader.get_default_executor()).__name__ != "LocalExecutor",
        }
    )


@pytest.mark.proves("db-upgrade", "new-database")
def test_new_database(settle, tmp_path):
    deploy('with DAG("report"): step("a")', trigger=True)
    must("variables set colour green")
    # A second SQLite file stands in for PostgreSQL: Airflow only ever knows one database.
    new = tmp_path / "new.db"
    with database_options(conn=f"sqlite:///{new}"):
        must("db migrate")
    created = "dag_run" in tables(new)
    has_runs = created and bool(column("SELECT id FROM dag_run", database=new))
    settle(
        {
            "your runs and your Variables": has_runs and has_variable(new),
            "but not your runs": not has_runs and has_variable(new),
            "No tables": not created,
            "neither": created and not has_runs and not has_variable(new),
        }
    )
