import pytest
from airflow.executors.executor_loader import ExecutorLoader
from airflow.providers.common.sql.operators.generic_transfer import GenericTransfer
from airflow.providers.sqlite.hooks.sqlite import SqliteHook
from airflow.providers.standard.operators.bash import BashOperator
from airflow.providers.standard.sensors.filesystem import FileSensor
from airflow.sdk import DAG, Connection
from lab.dag_files import deploy
from lab.installation import column, must
from lab.scheduling import HoldingExecutor, at, finish, run_states, schedule, states
from lab.worker import returned, run_task, work


@pytest.mark.proves("concepts", "fan-out")
def test_fan_out(settle):
    deploy('with DAG("d"): step("shop") >> [step("bake"), step("decorate")] >> step("party")', trigger=True)
    finish("shop")
    started = set(schedule())
    settle(
        {
            "`bake` alone": started == {"bake"},
            "`bake` and `decorate`": started == {"bake", "decorate"},
            "and `party`": started == {"bake", "decorate", "party"},
            "`party` alone": started == {"party"},
        }
    )


@pytest.mark.proves("concepts", "counting")
def test_counting(settle):
    for _ in range(5):
        deploy('with DAG("d"): step("a") >> step("b") >> step("c")')
    for _ in range(2):
        must("dags trigger d")
    schedule()
    counts = len(run_states()), len(column("SELECT id FROM task_instance"))
    settle(
        {
            "1 DAG run and": counts == (1, 6),
            "and 3 task": counts == (2, 3),
            "7 DAG runs": counts == (7, 21),
            "2 DAG runs and 6": counts == (2, 6),
        }
    )


@pytest.mark.proves("concepts", "building-blocks")
def test_building_blocks(settle):
    def adds_task(kind, **arguments):
        with DAG("d") as dag:
            kind(**arguments)
        return bool(dag.tasks)

    transfer = {"sql": "", "destination_table": "t", "source_conn_id": "a", "destination_conn_id": "b"}
    settle(
        {
            "BashOperator": adds_task(BashOperator, task_id="t", bash_command="true"),
            "SqliteHook": adds_task(SqliteHook),
            "FileSensor": adds_task(FileSensor, task_id="t", filepath="f"),
            "Connection": adds_task(Connection, conn_id="c", conn_type="sqlite"),
            "GenericTransfer": adds_task(GenericTransfer, task_id="t", **transfer),
        }
    )


@pytest.mark.proves("concepts", "after-a-failure")
def test_after_a_failure(settle):
    deploy('with DAG("d"): task(lambda: 1 / 0, task_id="extract")() >> step("load")', trigger=True)
    work()
    assert states("extract") == ["failed"]
    options = ["upstream_failed", "failed", "skipped", "up_for_retry"]
    settle({state: states("load") == [state] for state in options})


@pytest.mark.proves("concepts", "two-retries")
def test_two_retries(settle):
    with at("2025-01-04") as clock:
        deploy('with DAG("d"): task(lambda: 1 / 0, task_id="flaky", retries=2)()', trigger=True)
        tries = len(work())
        waiting = states("flaky")[-1]
        for _ in range(3):
            clock.shift(301)
            tries += len(work())
    assert run_states() == ["failed"]
    settle(
        {
            "Twice; `up_for_retry`": (tries, waiting) == (2, "up_for_retry"),
            "Twice; `failed`": (tries, waiting) == (2, "failed"),
            "Three times; `up_for_retry`": (tries, waiting) == (3, "up_for_retry"),
            "queued": (tries, waiting) == (3, "queued"),
        }
    )


@pytest.mark.proves("concepts", "tidying-up")
def test_tidying_up(settle):
    rules = ["all_success", "one_success", "one_failed", "none_failed", "all_done"]
    source = f"""
        with DAG("d"):
            good, bad = [step("good1"), step("good2")], [step("bad1"), step("bad2")]
            for rule in {rules}:
                for n, upstream in enumerate([good, [good[0], bad[0]], bad]):
                    upstream >> step(f"{{rule}}{{n}}", trigger_rule=rule)
        """
    deploy(source, trigger=True)
    for n in (1, 2):
        finish(f"good{n}")
        finish(f"bad{n}", "failed")
    started = schedule()
    settle({rule: all(f"{rule}{n}" in started for n in range(3)) for rule in rules})


@pytest.mark.proves("concepts", "passing-a-value")
def test_passing_a_value(settle):
    source = """
        @task
        def count():
            return 42

        @task
        def report(ti=None):
            return f"{ti.xcom_pull()} {ti.xcom_pull(task_ids='count')}"

        with DAG("d"):
            count() >> report()
        """
    deploy(source, trigger=True)
    work()
    settle({text: returned("report") == [text] for text in ("42 42", "None 42", "None None", "None [42]")})


@pytest.mark.proves("concepts", "top-level")
def test_top_level(settle, tmp_path):
    calls = tmp_path / "calls"

    def makes_call(action, *arguments):
        calls.unlink(missing_ok=True)
        action(*arguments)
        return calls.exists()

    source = f"""
        open({str(calls)!r}, "w").close()
        with DAG("d", schedule="@once", start_date=datetime(2025, 1, 1)):
            step("first") >> step("second")
        """
    deploy(source)
    observed = {
        "parses": makes_call(must, "dags reserialize"),
        "pause": makes_call(must, "dags pause d") or makes_call(must, "dags unpause d"),
        "creates a run": makes_call(schedule),
    }
    finish("first")
    settle({**observed, "worker": makes_call(work)})


@pytest.mark.proves("concepts", "reporting-back")
def test_reporting_back(settle, tmp_path):
    connected = tmp_path / "connected"
    source = f"""
        import sys
        from airflow.sdk import Variable

        @task
        def read():
            sys.addaudithook(lambda event, _: event == "sqlite3.connect" and open({str(connected)!r}, "w"))
            return Variable.get("colour")

        with DAG("d"):
            read()
        """
    must("variables set colour green")
    deploy(source, trigger=True)
    executor = HoldingExecutor()
    schedule(executor=executor)
    requests = " ".join(run_task(*executor.received))
    worked = returned("read") == ["green"]
    alive = column("SELECT job_type FROM job WHERE state = 'running'")
    settle(
        {
            "database": connected.exists(),
            "scheduler": not worked or "SchedulerJob" in alive,
            "API server": worked and "variables/colour" in requests and "xcoms" in requests,
            "triggerer": not worked or "TriggererJob" in alive,
        }
    )


@pytest.mark.proves("concepts", "default-executor")
def test_default_executor(settle):
    default = type(ExecutorLoader.get_default_executor()).__name__
    names = ["LocalExecutor", "SequentialExecutor", "CeleryExecutor", "KubernetesExecutor"]
    settle({name: name == default for name in names})
