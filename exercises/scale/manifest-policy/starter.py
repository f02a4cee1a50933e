from pathlib import Path

import yaml
from airflow.exceptions import AirflowClusterPolicyViolation

TEAMS = yaml.safe_load(Path(__file__).with_name("teams.yaml").read_text())


def dag_policy(dag):
    """Steps 1 and 2: Airflow calls this for each DAG."""


def task_policy(task):
    """Steps 3 and 4: Airflow calls this for each task."""
