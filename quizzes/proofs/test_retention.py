from datetime import datetime

import pytest
from lab.dag_files import deploy
from lab.installation import DAGS, HOME, airflow, back_up, column, execute, must, replace_database, tables
from lab.scheduling import at, finish, logical_dates, run_states, schedule, states
from lab.worker import work

DAILY = """
    with DAG("sales", schedule="@daily", start_date=datetime(2025, 1, 1), catchup=True, max_active_runs=20):
        task(lambda: 42, task_id="load")()
    """
CLEAN = "db clean --clean-before-timestamp 2025-12-01"


def count(table):
    return column(f'SELECT count(*) FROM "{table}"')[0]


@pytest.fixture(scope="module")
def three_runs(tmp_path_factory):
    return tmp_path_factory.mktemp("history") / "airflow.db"


@pytest.fixture
def history(three_runs):
    """Three finished runs from January 2025, with XComs and logs, seen from a year later."""
    if not three_runs.exists():
        with at("2025-01-03 12:00"):
            deploy(DAILY)
            work(loops=5)
            must("dags pause sales")
            must("variables set colour green")
        back_up(three_runs)
    replace_database(three_runs)
    assert run_states() == ["success"] * 3
    with at("2025-12-31"):
        yield three_runs


@pytest.mark.proves("retention", "old-runs")
def test_old_runs(settle):
    with at("2025-01-18 12:00"):
        deploy(DAILY)
        must("backfill create --dag-id sales --from-date 2025-01-01 --to-date 2025-01-18")
        execute("UPDATE dag_run SET state = 'success', start_date = logical_date, end_date = logical_date")
        old = set(logical_dates())
    assert len(old) == 18
    with at("2026-01-18"):
        schedule()
        after_a_year = old & set(logical_dates())
        (DAGS / "dags.py").unlink()
        must("dag-processor --num-runs 1")
        schedule()
        without_file = old & set(logical_dates())
    settle(
        {
            "30 days": not after_a_year,
            "newest 16": 0 < len(after_a_year) <= 16,
            "They stay": without_file == old,
            "remove": bool(after_a_year) and not without_file,
        }
    )


@pytest.mark.proves("retention", "preview")
def test_preview(settle, history):
    def previews(flags):
        replace_database(history)
        outcome = airflow(f"{CLEAN} --tables dag_run {flags}")
        return outcome.ok and "Found 2 rows" in outcome.output and count("dag_run") == 3

    options = ["--dry-run", "--skip-archive --yes", "--show-sql-only", "--yes"]
    settle({flags: previews(flags) for flags in options})


@pytest.mark.proves("retention", "no-smaller")
def test_no_smaller(settle, history):
    before = set(tables())
    must(f"{CLEAN} --yes")
    archived = sum(count(table) for table in set(tables()) - before if "__dag_run__" in table)
    exported = any(HOME.rglob("*.csv"))
    marked = count("dag_run") == 3
    settle(
        {
            "marked": marked,
            "CSV": exported,
            "Nowhere": not (marked or exported or archived),
            "new tables": archived == 2,
        }
    )


@pytest.mark.proves("retention", "which-runs")
def test_which_runs(settle):
    with at("2025-01-02 12:00"):
        deploy(DAILY.replace("catchup=True", "catchup=False"))
        must("dags trigger sales --run-id succeeded")
        schedule()
        finish("load")
        must("dags trigger sales --run-id running")
        schedule()
        must("dags trigger sales --run-id never-started")
        # Hidden from the scheduler, which would otherwise start it along with the later runs.
        execute("UPDATE dag_run SET state = 'hidden' WHERE run_id = 'never-started'")
    with at("2025-02-10 12:00"):
        must("backfill create --dag-id sales --from-date 2025-01-01 --to-date 2025-01-01")
        schedule()
    with at("2025-02-11 12:00"):
        schedule()
        execute("UPDATE dag_run SET state = 'queued' WHERE run_id = 'never-started'")
        assert logical_dates("backfill_id AND start_date > '2025-02-10'")
        assert column("SELECT run_id FROM dag_run WHERE state = 'running' AND start_date < '2025-01-03'")
        must("db clean --clean-before-timestamp 2025-01-12 --tables dag_run --yes")
    left = column("SELECT run_id FROM dag_run")
    settle(
        {
            "succeeded": "succeeded" not in left,
            "backfill": not logical_dates("backfill_id"),
            "still running": "running" not in left,
            "never started": "never-started" not in left,
        }
    )


@pytest.mark.proves("retention", "quiet-dag")
def test_quiet_dag(settle, history):
    must(f"{CLEAN} --yes")
    newest_only = logical_dates() == ["2025-01-03 00:00"]
    settle(
        {
            "Nothing": count("dag_run") == 0,
            "without": newest_only and not states("load"),
            "with all": newest_only and bool(states("load")),
            "All three": count("dag_run") == 3,
        }
    )


@pytest.mark.proves("retention", "one-table")
def test_one_table(settle, history):
    before = {table: count(table) for table in ("dag_run", "task_instance", "xcom_v2", "log")}
    assert all(before.values())
    must(f"{CLEAN} --tables dag_run --yes")
    shrunk = [table for table in before if count(table) < before[table]]
    options = [
        "Runs only",
        "Runs and task instances only",
        "Runs, task instances and XComs",
        "Runs, task instances, XComs and the event log",
    ]
    settle({option: shrunk == list(before)[:n] for n, option in enumerate(options, start=1)})


@pytest.mark.proves("retention", "out-of-reach")
def test_out_of_reach(settle, history):
    def census():
        return {
            "files": len(list(HOME.glob("logs/dag_id=sales/**/*.log"))),
            "XCom": count("xcom_v2"),
            "Variables": count("variable"),
            "event log": count("log"),
        }

    before = census()
    assert all(before.values())
    must(f"{CLEAN} --yes")
    settle({thing: left < before[thing] for thing, left in census().items()})


@pytest.mark.proves("retention", "sql-error")
def test_sql_error(settle, history):
    events = count("log")
    execute("CREATE TRIGGER jam BEFORE DELETE ON log BEGIN SELECT no_such_function(); END")
    ok = airflow(f"{CLEAN} --yes").ok
    jammed = count("log") >= events
    others_cleaned = count("dag_run") == 1 and count("task_instance") == 0
    settle(
        {
            "exits with 0": ok and jammed and others_cleaned,
            "other tables and exits with an error": not ok and others_cleaned,
            "undoes": not ok and count("dag_run") == 3,
            "again": not jammed,
        }
    )


@pytest.mark.proves("retention", "session-in-task")
def test_session_in_task(settle):
    source = """
        @task
        def purge():
            from airflow.models import Log
            from airflow.utils.session import create_session
            from sqlalchemy import delete

            with create_session() as session:
                session.execute(delete(Log))

        with DAG("cleanup"):
            purge()
        """
    deploy(source, trigger=True)
    work()
    [state] = states("purge")
    on_worker = state == "success"
    [log] = HOME.glob("logs/dag_id=cleanup/**/*.log")
    assert on_worker or "Direct database access via the ORM is not allowed" in log.read_text()
    under_test = airflow("dags test cleanup").ok
    settle(
        {
            "Both": under_test and on_worker,
            "Neither": not under_test and not on_worker,
            "On a worker, but": on_worker and not under_test,
            "but not on a worker": under_test and not on_worker,
        }
    )


@pytest.mark.proves("retention", "forgotten-days")
def test_forgotten_days(settle):
    for day in range(1, 6):
        with at(f"2025-01-0{day} 12:00"):
            deploy(DAILY)
            schedule(loops=2)
            finish("load")
            schedule(loops=1)
    assert run_states() == ["success"] * 5
    must("db clean --clean-before-timestamp 2025-01-04 --tables dag_run --yes")
    must("backfill create --dag-id sales --from-date 2025-01-01 --to-date 2025-01-05 --reprocess-behavior none")
    days = [datetime.fromisoformat(date).day for date in logical_dates("state = 'queued'")]
    settle({"None": not days, "1 to 3": days == [1, 2, 3], "4 and 5": days == [4, 5], "All": len(days) == 5})
