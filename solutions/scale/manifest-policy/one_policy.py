import re
from pathlib import Path

import yaml
from airflow import settings
from airflow.exceptions import AirflowClusterPolicyViolation


def problems(dag, team):
    folder = f"{settings.DAGS_FOLDER}/{team['source']}/"
    if not dag.fileloc.startswith(folder):
        yield f"its file is not in {folder}"
    for pool in {task.pool for task in dag.tasks} - {"default_pool", *team["pools"]}:
        yield f"the pool {pool} is not yours"
    for queue in {task.queue for task in dag.tasks} - {"default", *team["queues"]}:
        yield f"the queue {queue} is not yours"


def dag_policy(loaded):
    with (Path(__file__).parent / "teams.yaml").open() as file:
        teams = yaml.safe_load(file)
    match = re.fullmatch(r"(\w+)\..+", loaded.dag_id)
    team = match and teams.get(match[1])
    if found := list(problems(loaded, team)) if team else ["it has no known namespace"]:
        raise AirflowClusterPolicyViolation(f"{loaded.dag_id}: {'; '.join(found)}")
    for task in loaded.tasks:
        task.owner = team["owner"] if task.owner == "airflow" else task.owner
