import shutil
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import pytest
from installation import Installation
from scenarios import DATABASE, column, dag_file, must, observe, play, probe, shell, succeeded

SET_VARIABLE = "variables set colour green"
DOWNGRADE = "db downgrade --to-version 3.3.0 --yes"
CONNECTION = "AIRFLOW__DATABASE__SQL_ALCHEMY_CONN"


def revision(installation):
    return installation.column("SELECT version_num FROM alembic_version")


def has_variable(installation, file="airflow.db"):
    return "variable" in installation.tables(file) and bool(installation.column("SELECT key FROM variable", file))


def back_up(source, target):
    """The sqlite3 shell's `.backup` calls the same API."""
    with closing(sqlite3.connect(source)) as database, closing(sqlite3.connect(target)) as copy:
        database.backup(copy)


def in_scenario(command, *, old=False):
    """Runs a command on the present schema or an older one, answering yes to any question."""
    version = "SELECT version_num FROM alembic_version"
    outcome = play(
        "",
        observe("present", version),
        shell(f"cp {DATABASE} present.db" + (f" && airflow {DOWNGRADE}" if old else ""), "prepare"),
        observe("before", version),
        shell(f"echo y | airflow {command}", "command"),
        observe("after", version),
        observe("variables", "SELECT key FROM variable"),
        shell(f"cp present.db {DATABASE}", "restore"),  # The runtime reads its outcome from the present schema.
        variables={"colour": "green"},
    )
    must(outcome, "prepare", "restore")
    rows = {name: column(outcome, name) for name in outcome.rows}
    assert (rows["before"] != rows["present"]) == old
    return SimpleNamespace(ok=succeeded(outcome, "command"), **rows)


@pytest.fixture
def attempt(install):
    """As `in_scenario`, but in a plain Airflow for the two commands that a scenario cannot run."""

    def run(command, *, old=False):
        if command.split()[1] not in ("migrate", "reset"):
            return in_scenario(command, old=old)
        installation = install()
        present = revision(installation)
        installation.must(SET_VARIABLE, *([DOWNGRADE] if old else []))
        before, ok = revision(installation), not installation.airflow(command).returncode
        variables = installation.column("SELECT key FROM variable")
        return SimpleNamespace(ok=ok, present=present, before=before, after=revision(installation), variables=variables)

    return run


@pytest.mark.proves("db-upgrade", "schema-command")
def test_schema_command(settle, attempt):
    def upgrades(command):
        done = attempt(command, old=True)
        return done.ok and done.after == done.present

    commands = ["db upgrade", "db migrate", "db init", "db check-migrations", "db update"]
    settle({command: upgrades(command) for command in commands})


@pytest.mark.proves("db-upgrade", "check-timeout")
def test_check_timeout(settle, attempt, tmp_path):
    out_of_reach = Installation(tmp_path).airflow(
        "db check", **{CONNECTION: f"sqlite:///{tmp_path}/missing/airflow.db"}
    )
    settle(
        {
            "schema is older": not attempt("db check", old=True).ok,
            "scheduler": not attempt("db check").ok,
            "DAG file": not succeeded(
                play("raise RuntimeError", shell("airflow db check", "check"), loads=False), "check"
            ),
            "unreachable": bool(out_of_reach.returncode),
        }
    )


@pytest.mark.proves("db-upgrade", "new-machine")
def test_new_machine(settle, tmp_path):
    machine, intended = Installation(tmp_path), tmp_path / "intended.db"
    check = machine.airflow("db check", AIRFLOW_DATABASE_SQL_ALCHEMY_CONN=f"sqlite:///{intended}")
    ok = not check.returncode
    settle(
        {
            "empty SQLite file": ok and machine.database.exists() and not machine.tables(),
            "database in the variable": ok and intended.exists(),
            "tables do not exist": not ok and "table" in check.stdout,
            "not valid": not ok and "AIRFLOW_DATABASE" in check.stdout,
        }
    )


@pytest.mark.proves("db-upgrade", "wait-for-schema")
def test_wait_for_schema(settle, attempt):
    def waits(command):
        early = attempt(command, old=True)
        return not early.ok and early.after == early.before and attempt(command).ok

    settle(
        {
            "check --retry": waits("db check --retry 60"),
            "jobs check": waits("jobs check"),
            "check-migrations": waits("db check-migrations"),
            "status": waits("db status --wait-until-ready"),
        }
    )


@pytest.mark.proves("db-upgrade", "live-backup")
def test_live_backup(settle, install):
    live = install()
    exports = live.home / "exports"
    exports.mkdir()
    with closing(sqlite3.connect(live.database)) as running_airflow:
        running_airflow.execute("SELECT * FROM job").fetchall()
        live.must(SET_VARIABLE)
        # Closing a copied file would drop this process's locks on it, so the copy comes after all else.
        back_up(live.database, live.home / "sqlite.db")
        live.airflow("db backup --output-path backup.db")
        live.must("db export-archived --output-path exports")
        shutil.copy(live.database, live.home / "cp.db")
    settle(
        {
            "cp ": has_variable(live, "cp.db"),
            "db backup --output-path": has_variable(live, "backup.db"),
            "export-archived": any(exports.iterdir()),
            "sqlite3": has_variable(live, "sqlite.db"),
        }
    )


@pytest.mark.proves("db-upgrade", "forgotten-step")
def test_forgotten_step(settle, install):
    old = install()
    old.must(SET_VARIABLE, DOWNGRADE)
    before = revision(old)
    scheduler = old.airflow("scheduler --num-runs 1 --skip-serve-logs")
    started, unchanged = not scheduler.returncode, revision(old) == before
    settle(
        {
            "by itself": started and not unchanged,
            "warning": started and unchanged,
            "exits": not started and unchanged and "Database migration required" in scheduler.stdout,
            "drops": not has_variable(old),
        }
    )


@pytest.mark.proves("db-upgrade", "going-back")
def test_going_back(settle, attempt):
    wanted = probe('from airflow.utils.db import _REVISION_HEADS_MAP as heads; result = heads["3.3.0"]')

    def goes_back(command):
        done = attempt(command)
        return done.ok and done.after == [wanted] and done.variables == ["colour"]

    commands = [f"db {verb} --to-version 3.3.0" for verb in ("restore", "downgrade", "rollback")]
    settle({command: goes_back(command) for command in [*commands, "db reset --yes"]})


@pytest.mark.proves("db-upgrade", "sqlite-limit")
def test_sqlite_limit(settle, install):
    installation = install()
    installation.must(SET_VARIABLE)
    seen = installation.python("""
        import sqlite3
        from airflow import settings
        from airflow.executors.executor_loader import ExecutorLoader

        with settings.engine.begin() as writer:
            writer.exec_driver_sql("UPDATE slot_pool SET slots = 1")
            for statement in ("DELETE FROM variable", "SELECT * FROM slot_pool"):
                try:
                    sqlite3.connect("airflow.db", timeout=0).execute(statement)
                except sqlite3.OperationalError as error:
                    print(statement.split()[0], error)
        print("Runs on", type(ExecutorLoader.get_default_executor()).__name__)
    """)
    settle(
        {
            "one connection can write": "DELETE database is locked" in seen,
            "Nothing can be read": "SELECT database is locked" in seen,
            "lost": not has_variable(installation),
            "LocalExecutor": "Runs on LocalExecutor" not in seen,
        }
    )


@pytest.mark.proves("db-upgrade", "new-database")
def test_new_database(settle, install):
    installation = install(dag_file('with DAG("report"): step("a")'))
    installation.must("dags reserialize", "dags trigger report", SET_VARIABLE)
    # A second SQLite file stands in for PostgreSQL: Airflow only ever knows one database.
    installation.must("db migrate", **{CONNECTION: f"sqlite:///{installation.home}/new.db"})
    created = "dag_run" in installation.tables("new.db")
    has_runs = created and bool(installation.column("SELECT id FROM dag_run", "new.db"))
    kept_variable = has_variable(installation, "new.db")
    settle(
        {
            "your runs and your Variables": has_runs and kept_variable,
            "but not your runs": not has_runs and kept_variable,
            "No tables": not created,
            "neither": created and not has_runs and not kept_variable,
        }
    )
