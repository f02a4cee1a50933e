from pathlib import Path

import yaml
from airflow.exceptions import AirflowClusterPolicyViolation

TEAMS = yaml.safe_load(Path(__file__).with_name("teams.yaml").read_text())


def team_of(dag_id):
    namespace, _, name = dag_id.partition(".")
    if namespace not in TEAMS or not name:
        raise AirflowClusterPolicyViolation(
            f"{dag_id} must be named <namespace>.<name>, with a namespace from teams.yaml."
        )
    return TEAMS[namespace]


def dag_policy(dag):
    team_of(dag.dag_id)


def task_policy(task):
    """Steps 3 and 4: Airflow calls this for each task."""
