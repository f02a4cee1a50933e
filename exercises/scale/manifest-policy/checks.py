from datetime import timedelta
from typing import NamedTuple

import pytest
from msgspec.structs import replace

from daglings.checks.authoring import Blocked, Scenario

MANIFEST = """
maps: {owner: maps@example.com, source: teams/maps, pools: [tile_db, geocoder], queues: [geo]}
ads: {owner: ads@example.com, source: marketing, pools: [ad_server], queues: [gpu, windows]}
"""
DAG_FILE = """
from airflow.providers.standard.operators.bash import BashOperator
from airflow.sdk import DAG

with DAG({dag_id!r}):
    BashOperator(task_id="first", bash_command="true", **{first!r})
    BashOperator(task_id="second", bash_command="true", **{second!r})
"""
CRASHED = "A policy must not crash: it lets a DAG through, or raises `AirflowClusterPolicyViolation`."
MAPS = {"owner": "mapping-lead", "pool": "geocoder", "queue": "geo"}
ADS = {"owner": "campaign-lead", "pool": "ad_server", "queue": "windows"}


class Case(NamedTuple):
    dag_id: str
    file: str
    first: dict
    change: dict | None = None
    """What the second task has in place of the first's arguments."""

    @property
    def text(self):
        return DAG_FILE.format(dag_id=self.dag_id, first=self.first, second=self.first | (self.change or {}))


PROPER = Case("maps.tiles.daily", "teams/maps/tiles.py", MAPS)
STRANGER = Case("mapsearch.index", "teams/maps/index.py", MAPS)
NAMELESS = Case("ads", "marketing/ads.py", ADS)
NESTED = Case("ads.clicks", "marketing/reports/clicks.py", ADS)
IMPOSTOR = Case("maps.roads", "marketing/teams/maps/roads.py", MAPS)
NEXT_DOOR = Case("maps.rivers", "teams/maps_old/rivers.py", MAPS)
PLAIN = Case("ads.budget", "marketing/budget.py", {}, {"owner": "campaign-lead"})
WRONG_POOL = Case("ads.bids", "marketing/bids.py", ADS, {"pool": "tile_db"})
WRONG_QUEUE = Case("maps.relief", "teams/maps/relief.py", MAPS, {"queue": "gpu"})
OWNERLESS = Case("maps.labels", "teams/maps/labels.py", {"pool": "tile_db", "queue": "geo"})
HALVES = [PROPER, NESTED, STRANGER, NAMELESS, IMPOSTOR], [PLAIN, OWNERLESS, NEXT_DOOR, WRONG_POOL, WRONG_QUEUE]


@pytest.fixture(scope="module")
def trials(submission):
    """The trial of each DAG file. Two run side by side."""
    found = {}
    for cases in HALVES:
        files = {"config/teams.yaml": MANIFEST, **{f"dags/{case.file}": case.text for case in cases}}
        trial = submission.play(Scenario(files=files, duration=timedelta(0)), folder="config")
        found |= {case.file: trial for case in cases}
    return found


def judged(trials, case):
    """The DAG if it was loaded, and the text of the violation if there was one."""
    trial = trials[case.file]
    outcome = trial.finished()
    parse = outcome.parses[case.file]
    kind, _, text = (parse.import_error or "").partition(": ")
    if kind != "AirflowClusterPolicyViolation":
        subject = f"Applying your policy to `{case.dag_id}`" if kind else "Loading your policy"
        if kind == "AirflowClusterPolicyError" and parse.error and parse.error.cause:
            parse = replace(parse, error=parse.error.cause)  # Airflow wraps whatever else a policy raises.
        assert not (kind or parse.error or parse.exit_code), trial.explain.crash(
            subject, parse, CRASHED if kind else None
        )
    return outcome.dags.get(case.dag_id), text


def accepted(trials, case, because):
    proper, _ = judged(trials, PROPER)
    dag, text = judged(trials, case)
    if not (dag or proper or case is PROPER):
        raise Blocked("This cannot be judged while your policy rejects DAGs that keep every rule: see step 1.")
    assert dag, (
        f"Expected `{case.dag_id}` in `{case.file}` to load, but your policy turned it away: "
        f"{text or 'it was skipped.'}\n\n{because}"
    )
    return dag


def rejected(trials, case, because, named=None):
    dag, text = judged(trials, case)
    expected, named = f"Expected your policy to reject `{case.dag_id}` in `{case.file}`", named or case.dag_id
    assert not dag, f"{expected}, but it loaded. {because}"
    assert text, f"{expected}, but it vanished without a word. Raise `AirflowClusterPolicyViolation`, with a text."
    assert named in text, f'`{case.dag_id}` was rejected with "{text}". Its author needs to see `{named}` in that text.'


@pytest.mark.step(1)
def test_ids_need_a_namespace(trials):
    accepted(
        trials,
        PROPER,
        "It keeps every rule of the team `maps`: the namespace ends at the id's first dot, `dag.relative_fileloc` is "
        "in `teams/maps`, and the team has the pool `geocoder` and the queue `geo`.",
    )
    rejected(
        trials,
        STRANGER,
        "The manifest has `maps` and `ads`, and no `mapsearch`. Look up all that comes before the dot, and raise "
        "`AirflowClusterPolicyViolation` if it is not there.",
    )
    rejected(trials, NAMELESS, "That is a namespace alone. Require a dot and a name after it.")


@pytest.mark.step(2)
def test_files_lie_in_the_source_folder(trials):
    accepted(trials, NESTED, "The `source` of `ads` is `marketing`, and folders below it count too.")
    source = "The `source` of `maps` is `teams/maps`"
    rejected(trials, IMPOSTOR, f"{source}. Check that `dag.relative_fileloc` begins with that folder.")
    rejected(trials, NEXT_DOOR, f"{source}, and `maps_old` is another folder. Compare paths, and not text.")


@pytest.mark.step(3)
def test_pools_and_queues_belong_to_the_team(trials):
    accepted(trials, PLAIN, "Its tasks name no pool or queue. Let every team use `default_pool` and `default`.")
    advice = "Compare each task with the lists of its own team."
    rejected(trials, WRONG_POOL, f"Its second task uses the pool `tile_db` of `maps`. {advice}", "tile_db")
    rejected(trials, WRONG_QUEUE, f"Its second task uses the queue `gpu` of `ads`. {advice}", "gpu")


@pytest.mark.step(4)
def test_owners_are_filled_in(trials):
    def owner(dag, task_id):
        return dag.tasks[task_id].serialized.get("owner", "airflow")

    dag = accepted(trials, OWNERLESS, "It keeps every rule. Fill in a missing owner, and do not refuse the task.")
    assert owner(dag, "second") == "maps@example.com", (
        f"A task of `maps.labels` names no owner. Expected it to get its team's, `maps@example.com`, but it has "
        f'`{owner(dag, "second")}`. Assign the owner from the manifest to `task.owner` when that is `"airflow"`.'
    )
    if dag := judged(trials, PLAIN)[0]:  # Step 3 reports it if not.
        assert owner(dag, "first") == "ads@example.com", (
            f"A task of `ads.budget` names no owner. Expected it to get its team's, `ads@example.com`, but it has "
            f"`{owner(dag, 'first')}`. Judge each task by itself, and take the owner from its own team."
        )
        assert owner(dag, "second") == "campaign-lead", (
            f"A task of `ads.budget` has the owner `campaign-lead`, but your policy made it `{owner(dag, 'second')}`. "
            'Replace only `"airflow"`.'
        )
