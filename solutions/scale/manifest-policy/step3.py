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
    source = team_of(dag.dag_id)["source"]
    if not Path(dag.relative_fileloc).is_relative_to(source):
        raise AirflowClusterPolicyViolation(f"{dag.dag_id} must be defined under {source}/.")


def task_policy(task):
    team = team_of(task.dag_id)
    if task.pool not in ["default_pool", *team["pools"]]:
        raise AirflowClusterPolicyViolation(f"{task.task_id} may not use the pool {task.pool}.")
    if task.queue not in ["default", *team["queues"]]:
        raise AirflowClusterPolicyViolation(f"{task.task_id} may not use the queue {task.queue}.")
