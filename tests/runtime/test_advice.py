"""Advice is given when its condition was seen, and only then."""

import re
from textwrap import indent

import pytest

from daglings.checks.authoring import Scenario, Trial, Trigger
from daglings.checks.verdicts import Verdict

HEADER = """from airflow.sdk import DAG, TaskGroup, dag, task
from airflow.providers.standard.operators.bash import BashOperator
"""
STARTER = 'BashOperator(task_id="walk")'


def in_dag(code):
    return f"with DAG('d'):\n{indent(code, '    ')}\n"


def in_task(body, parameters="", decorator="task"):
    return in_dag(f"@{decorator}\ndef work({parameters}):\n    {body}\nwork()")


def bash(command, more=""):
    return in_dag(f"BashOperator(task_id='work', bash_command={command!r}, {more})")


def message_for(code):
    scenario = Scenario(files={"dags/d.py": HEADER + code}, actions=[Trigger("d")])
    trial = Trial(scenario, {"dags/d.py": "d.py"}, None, STARTER)
    with pytest.raises(Verdict) as verdict:
        trial.task("d", "work")
        trial.succeeded("work")
    return str(verdict.value)


@pytest.mark.parametrize(
    ("code", "remedy"),
    [
        ("DAG('d', fail_stop=True)", "`fail_fast`"),
        ("DAG('d', default_view='grid')", "`default_view`"),
        ("from airflow.operators.subdag import SubDagOperator", "SubDagOperator"),
        ("from airflow.operators.sqlite_operator import SqliteOperator as Sql", "Use `SQLExecuteQueryOperator`"),
        ("from airflow.providers.sqlite.operators.sqlite import SqliteOperator", "SQLExecuteQueryOperator"),
        ("from airflow.hooks.base_hook import BaseHook", "BaseHook"),
        ("from airflow.utils.decorators import apply_defaults", "apply_defaults"),
        ("from airflow.models import SlaMiss", "`SlaMiss`"),
        ("from airflow import PY36", "PY36"),
        ("from airflow.contrib.sensors.file_sensor import FileSensor", "providers"),
        ("from airflow.utils.trigger_rule import TriggerRule\nTriggerRule.DUMMY", "DUMMY"),
        (bash("true", "trigger_rule='none_failed_or_skipped'"), "none_failed_min_one_success"),
        (bash("echo {{ conf }}"), "`conf`"),
        (in_task("context['triggering_dataset_events']", "**context"), "triggering_asset_events"),
        (in_task("context['dag_run'].external_trigger", "**context"), "external_trigger"),
    ],
)
def test_a_name_that_airflow_3_removed_is_recognised(code, remedy):
    message = message_for(code)
    assert re.search(r"from Airflow (1 and )?2", message) and remedy in message.rpartition("\n\n")[2], message


@pytest.mark.parametrize(
    ("code", "said", "not_said"),
    [
        (in_task("(lambda conf: 1)()"), "'conf'", "Airflow 2"),
        (in_task("next_ds"), "NameError", "Airflow 2"),
        pytest.param("if " + "1+" * 600 + "1: DAG", "no DAG|RecursionError", "$^", id="a long sum"),
        (in_task("{}['conf']"), "KeyError", "Airflow 2"),
        ("from airflow.decorators import task\nfrom airflow.sdk import Dagg", "Dagg", "Airflow 2"),
        (in_task("ti.xcom_pull(key='k') + 1", "ti"), "`task_ids=`", "$^"),
        (in_task("ti.xcom_pull(key='k', task_ids='x') + 1", "ti"), "NoneType", "`task_ids=`"),
        (in_task("open('a_{run_id}.txt')", "run_id"), "f-string", "$^"),
        (in_task("open('a_{{ ds }}.txt')"), "never filled in", "f-string"),
        (in_task("(lambda one: 1)()"), "missing 1 required", "op_kwargs"),
        (in_task("return work", decorator="task.branch"), "id as text", "parentheses"),
        (bash("echo {{ ds }}"), "no logical date", "$^"),
        (bash("cat none.txt"), "`cwd`", "$^"),
        (bash("cat none.txt", "cwd='.'"), "none.txt", "`cwd`"),
        (bash("exit {{ 1 + 2 }}", "pool_slots=2"), r"'exit 3' \(filled in\)\n  pool_slots = 2", "$^"),
        (
            bash("exit 1", "skip_on_exit_code=7, do_xcom_push=False"),
            "do_xcom_push = False\n  skip_on_exit_code = 7",
            "$^",
        ),
        (in_dag("with TaskGroup('g'):\n    task(lambda: 1, task_id='work')()"), "prefix_group_id", "is the one"),
        (in_dag("@task\ndef work(): ...\nother = BashOperator(task_id='x', bash_command='')"), "called", "operator"),
        (in_dag("def work(): ...\nwork()"), "plain function", "$^"),
        (in_dag("BashOperator(task_id='wrok', bash_command='')"), "If `wrok` is the one", "$^"),
        (in_dag("BashOperator(task_id='walk', bash_command='')"), "its tasks are `walk`", "is the one"),
        (in_dag("pass") + "BashOperator(task_id='work', bash_command='')", "`with` block", "$^"),
        ("@dag\ndef d(): ...\nif __name__ == '__main__':\n    d()", "__main__", "end of the file"),
        ("def make():\n    return DAG('d')\nif __name__ == '__main__':\n    print(1)", "nothing calls", "__main__"),
        (
            in_dag(
                "task(lambda: 1)() >> BashOperator(task_id='work', bash_command='', trigger_rule='all_failed')"
            ).replace("lambda: 1", "lambda: 1, task_id='one'"),
            r"skipped. It waits for `one` \(success\).*`all_failed`",
            "Check",
        ),
    ],
)
def test_advice_needs_its_condition(code, said, not_said):
    message = message_for(code)
    assert re.search(said, message) and not re.search(not_said, message), message
