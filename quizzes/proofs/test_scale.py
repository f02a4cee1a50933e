import os
import subprocess
import sys
from contextlib import contextmanager
from importlib import invalidate_caches

import pytest
from airflow import settings
from lab.dag_files import deploy, parse
from lab.installation import HOME, column, must, replace_database
from lab.scheduling import finish, schedule, states
from lab.worker import returned, work

POLICY = """
from airflow.exceptions import AirflowClusterPolicyViolation

def dag_policy(dag):
    if dag.dag_id not in {"owned"}:
        raise AirflowClusterPolicyViolation(f"{dag.dag_id} has no owner")
"""
TWO_DAGS = """
    for name in ("stray", "owned"):
        with DAG(name):
            step("a")
    """


@contextmanager
def policy_in(place):
    """Put the policy in a file, and load local settings as a starting Airflow does."""
    file = HOME / place
    file.parent.mkdir(exist_ok=True)
    file.write_text(POLICY)
    invalidate_caches()
    manager = settings.get_policy_plugin_manager()
    built_in = manager.get_plugins()
    path = sys.path.copy()
    try:
        settings.import_local_settings()
        yield
    finally:
        for plugin in manager.get_plugins() - built_in:
            manager.unregister(plugin)
        sys.modules.pop("airflow_local_settings", None)
        sys.path[:] = path
        file.unlink()


@pytest.mark.proves("scale", "variable-lookups")
def test_variable_lookups(settle):
    # The Variable does not exist, so a lookup during parsing shows as an import error.
    def looks_up(body):
        errors = parse(f'from airflow.sdk import Variable\nwith DAG("d"):\n    {body}')
        assert all("region" in error and "VARIABLE_NOT_FOUND" in error for error in errors), errors
        return bool(errors)

    settle(
        {
            "bash_command=Variable": looks_up('BashOperator(task_id="a", bash_command=Variable.get("region"))'),
            "var.value": looks_up('BashOperator(task_id="a", bash_command="echo {{ var.value.region }}")'),
            "in the body": looks_up('@task\n    def load(): Variable.get("region")\n    load()'),
            "def load": looks_up('@task\n    def load(region=Variable.get("region")): pass\n    load()'),
        }
    )


@pytest.mark.proves("scale", "deploy-mid-run")
def test_deploy_mid_run(settle):
    source = 'with DAG("d"): step("extract") >> task(lambda: "old", task_id="load")()'
    deploy(source, trigger=True)
    schedule()
    finish("extract")
    deploy(source.replace("old", "new"))
    work()
    settle(
        {
            "new code": returned("load") == ["new"],
            "old code": returned("load") == ["old"],
            "fails": states("load") == ["failed"],
            "skipped": states("load") == ["skipped"],
        }
    )


@pytest.mark.proves("scale", "policy-outcome")
def test_policy_outcome(settle):
    with policy_in("config/airflow_local_settings.py"):
        errors = parse(TWO_DAGS)
    loaded = column("SELECT dag_id FROM dag")
    settle(
        {
            "Neither": not loaded,
            "Both": len(loaded) == 2,
            "no error": loaded == ["owned"] and not errors,
            "One DAG loads, and there is an": loaded == ["owned"] and bool(errors),
        }
    )


@pytest.mark.proves("scale", "policy-file")
def test_policy_file(settle):
    def is_applied(place):
        replace_database()
        with policy_in(place):
            return any("has no owner" in error for error in parse(TWO_DAGS))

    places = [
        "dags/airflow_local_settings.py",
        "config/airflow_local_settings.py",
        "config/airflow_cluster_policies.py",
        "plugins/dag_policy.py",
    ]
    settle({place: is_applied(place) for place in places})


@pytest.mark.proves("scale", "on-the-hour")
def test_on_the_hour(settle):
    def minutes(expression, seed):
        code = f"import random, zlib; print(*({expression} for dag_id in map('sync_{{}}'.format, range(1000))))"
        environment = {**os.environ, "PYTHONHASHSEED": seed}
        return subprocess.check_output([sys.executable, "-S", "-c", code], env=environment).split()

    def spreads_stably(expression):
        first = minutes(expression, "1")
        return first == minutes(expression, "2") and max(map(first.count, set(first))) < 50

    expressions = [
        "hash(dag_id) % 60",
        "random.SystemRandom().randrange(60)",
        "zlib.crc32(dag_id.encode()) % 60",
        "len(dag_id) % 60",
    ]
    settle({expression: spreads_stably(expression) for expression in expressions})


@pytest.mark.proves("scale", "last-slot")
def test_last_slot(settle):
    must("pools set narrow 1 Narrow")
    source = """
        with DAG("d", default_args={"pool": "narrow"}):
            step("extract") >> step("transform") >> step("load")
            step("urgent", priority_weight=2)
        """
    deploy(source, trigger=True)
    started = schedule()
    settle({**{name: started == [name] for name in ("urgent", "extract", "load")}, "together": len(started) == 2})


@pytest.mark.proves("scale", "heavy-tasks")
def test_heavy_tasks(settle):
    must("pools set heavy 10 Heavy")
    deploy('with DAG("d"): [step(f"t{n}", pool="heavy", pool_slots=3) for n in range(5)]', trigger=True)
    running = len(schedule())
    settle({str(number): running == number for number in (1, 5, 4, 3)})


@pytest.mark.proves("scale", "misspelled-pool")
def test_misspelled_pool(settle):
    source = 'with DAG("d"): step("a", pool="warehose")'
    errors = parse(source)
    deploy(source, trigger=True)
    started = schedule()
    created = "warehose" in column("SELECT pool FROM slot_pool")
    settle(
        {
            "waits": not started and states("a") == ["scheduled"],
            "default_pool": bool(started) and not created,
            "creates": created,
            "import error": bool(errors),
        }
    )
