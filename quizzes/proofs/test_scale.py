import os
import subprocess
import sys

import pytest
from scenarios import (
    HELD,
    MINUTE,
    column,
    dag_file,
    import_errors,
    play,
    returned,
    started,
    states,
)

from daglings.runtime.scenario import (
    Query,
    Script,
    Trigger,
    Write,
)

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


@pytest.mark.proves("scale", "variable-lookups")
def test_variable_lookups(settle):
    # The Variable does not exist, so a lookup during parsing shows as an import error.
    def looks_up(body):
        errors = import_errors(play(f'from airflow.sdk import Variable\nwith DAG("d"):\n    {body}', loads=False))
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
    deploy = Write(dag_file(source.replace("old", "new")), after=MINUTE)
    outcome = play(source, Trigger("d"), deploy, scripts={"d.extract": Script(seconds=600)})
    settle(
        {
            "new code": returned(outcome, "load") == "new",
            "old code": returned(outcome, "load") == "old",
            "fails": states(outcome, "load") == ["failed"],
            "skipped": states(outcome, "load") == ["skipped"],
        }
    )


@pytest.mark.proves("scale", "policy-outcome")
def test_policy_outcome(settle, install):
    # Airflow's own DAG processor decides which DAGs stay in service.
    def process(**dag_ids_by_file):
        installation = install({"config/airflow_local_settings.py": POLICY})
        for name, dag_ids in dag_ids_by_file.items():
            (source,) = dag_file("\n".join(f"with DAG({each!r}): step('a')" for each in dag_ids)).values()
            installation.write({f"dags/{name}.py": source})
        installation.must("dag-processor --num-runs 1")
        active = installation.column("SELECT dag_id FROM dag WHERE NOT is_stale")
        return active, installation.column("SELECT filename FROM import_error")

    assert process(both=["stray", "owned"]) == ([], ["both.py"])
    loaded, errors = process(one=["stray"], other=["owned"])
    settle(
        {
            "Neither": not loaded,
            "Both": len(loaded) == 2,
            "no error": loaded == ["owned"] and not errors,
            "One DAG loads, and there is an": loaded == ["owned"] and errors == ["one.py"],
        }
    )


@pytest.mark.proves("scale", "policy-file")
def test_policy_file(settle, install):
    # Airflow looks for its local settings once, as it starts.
    def is_applied(place):
        installation = install({**dag_file(TWO_DAGS), place: POLICY})
        installation.must("dags reserialize")
        return any("has no owner" in error for error in installation.column("SELECT stacktrace FROM import_error"))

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
    source = """
        with DAG("d", default_args={"pool": "narrow"}):
            step("extract") >> step("transform") >> step("load")
            step("urgent", priority_weight=2)
        """
    running = started(play(source, Trigger("d"), pools={"narrow": 1}, scripts=HELD))
    settle({**{name: running == [name] for name in ("urgent", "extract", "load")}, "together": len(running) == 2})


@pytest.mark.proves("scale", "heavy-tasks")
def test_heavy_tasks(settle):
    source = 'with DAG("d"): [step(f"t{n}", pool="heavy", pool_slots=3) for n in range(5)]'
    running = len(play(source, Trigger("d"), pools={"heavy": 10}, scripts=HELD).attempts)
    settle({str(number): running == number for number in (1, 5, 4, 3)})


@pytest.mark.proves("scale", "misspelled-pool")
def test_misspelled_pool(settle):
    pools = {"pools": Query("SELECT pool FROM slot_pool")}
    outcome = play('with DAG("d"): step("a", pool="warehose")', Trigger("d"), queries=pools, loads=False)
    created, errors = "warehose" in column(outcome, "pools"), import_errors(outcome)
    settle(
        {
            "waits": not outcome.attempts and states(outcome, "a") == ["scheduled"],
            "default_pool": bool(outcome.attempts) and not created,
            "creates": created,
            "import error": bool(errors),
        }
    )
