"""Runs each model DAG on the real Airflow of `daglings airflow`, and compares that with the grader's run."""

import json
import sqlite3
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from daglings.checks.submission import Submission
from daglings.checks.worlds import sample_history, world_of
from daglings.course.loading import Course
from daglings.course.model import Exercise, Item
from daglings.course.work import Work
from daglings.playground.running import Playground, playground
from daglings.playground.setup import link_work
from daglings.runtime.client import Playing
from daglings.runtime.outcome import Dag
from daglings.runtime.scenario import Query, Scenario, Trigger
from daglings.verify.claims import Claim
from daglings.workspace.creating import create
from daglings.workspace.folder import Workspace

PATIENCE_SECONDS = 600
CHOSEN_RUNS = "dag_run.dag_id IN (SELECT value FROM json_each('{}')) AND run_type != 'scheduled'"
TASK_STATES = """SELECT dag_id, dag_run.state, task_id, region_index, task_instance.state
    FROM dag_run JOIN task_instance USING (dag_id, run_id) WHERE working_set AND {} ORDER BY 1, 3, 4"""


@contextmanager
def live_claims(course: Course, items: list[Item]) -> Iterator[list[Claim]]:
    python = [item for item in items if isinstance(item, Exercise) and (item.suffix == ".py" or item.is_tree)]
    parsed = ((each, Playing(replace(_world(course, each), duration=timedelta(0))).outcome.dags) for each in python)
    models = [(each, own) for each, dags in parsed if (own := {name: dag for name, dag in dags.items() if dag.tasks})]
    with tempfile.TemporaryDirectory() as folder:
        workspace, _ = create(Path(folder), course.folder)
        for exercise, _ in models:
            for path in workspace.files(exercise).values():
                path.unlink()
            for place, content in exercise.solution_files().items():
                workspace.replace(workspace.folder(exercise) / place, content)
        with playground(workspace, port=0) as real:
            difference = partial(_difference, real, workspace)
            yield [Claim(each.id, "on real Airflow", partial(difference, each, dags)) for each, dags in models]


def _world(course: Course, exercise: Exercise) -> Scenario:
    work = Work.of_tree(course, exercise, exercise.solution_files())
    world, _ = Submission(exercise, work).placed_in(world_of(exercise))
    return replace(world, now=(now := datetime.now(UTC)), history=world.history or sample_history(now))


def _difference(real: Playground, workspace: Workspace, exercise: Exercise, dags: dict[str, Dag]) -> str | None:
    link_work(workspace, real.home, exercise.id)
    midnight = datetime.now(UTC).replace(hour=0, minute=0, second=0, microsecond=0)
    by_hand = [name for name, dag in dags.items() if "Asset" not in dag.timetable]
    states = TASK_STATES.format(CHOSEN_RUNS.format(json.dumps(list(dags))))
    scenario = replace(
        _world(workspace.course, exercise),
        scheduled=len(by_hand) < len(dags),  # Only for assets.
        actions=[Trigger(name, midnight) for name in by_hand],
        queries={"states": Query(states)},
    )
    expected = Playing(scenario).outcome.rows.get("states")
    if not expected or any(row[1] != "success" for row in expected):
        return f"The solution does not succeed in its [world], even in the grader: {expected}"

    deadline = time.monotonic() + PATIENCE_SECONDS
    while {*dags} - {row[0] for row in _select(real, "SELECT dag_id FROM serialized_dag")}:
        if time.monotonic() > deadline:
            return f"The real Airflow did not load it: {_select(real, 'SELECT stacktrace FROM import_error')}"
        real.pause()
    call = partial(real.call, token=real.token())
    for name in by_hand:
        call("POST", f"/api/v2/dags/{name}/dagRuns", {"logical_date": midnight.isoformat()})
    for name in sorted(dags, key=by_hand.__contains__):
        call("PATCH", f"/api/v2/dags/{name}?update_mask=is_paused", {"is_paused": False})
    while (found := _select(real, states)) != expected and time.monotonic() < deadline:
        if any(row[1] == "failed" for row in found):
            break
        real.pause()
    for name in dags:
        call("PATCH", f"/api/v2/dags/{name}?update_mask=is_paused", {"is_paused": True})
    return None if found == expected else f"The grader's run:\n{expected}\nThe real run:\n{found}"


def _select(real: Playground, sql: str) -> list[list[Any]]:
    with closing(sqlite3.connect(real.home / "airflow.db", timeout=60)) as connection:
        return [list(row) for row in connection.execute(sql)]
