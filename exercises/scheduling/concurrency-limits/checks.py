from datetime import timedelta

import pytest

from daglings.checks.authoring import (
    Blocked,
    Scenario,
    Script,
    Timeline,
    Trigger,
    default_args_of,
    listed,
    peak,
    require_apart,
    require_filled_in,
    require_order,
    seen,
    settings_of,
    task_output,
)

DAG, PARTS = "supplier_catalogue", ["prices", "stock", "photos"]
FETCHES = [f"fetch_{part}" for part in PARTS]
TASKS = [*FETCHES, "publish"]
PER_TASK = "max_active_tis_per_dag"
DEFAULT_LIMIT, DEFAULT_POOL_SLOTS = 16, 128


@pytest.fixture(scope="module")
def trials(submission):
    """Three runs together, and one with the tasks' own code."""
    together = Scenario(
        scheduled=False,
        scripts={"*.publish": Script(seconds=50), "*.fetch_*": Script(seconds=20), "*": Script()},
        actions=[Trigger(DAG, after=timedelta(seconds=second)) for second in range(3)],
    )
    alone = Scenario(scheduled=False, actions=[Trigger(DAG)])
    return submission.play(together, show=Timeline()), submission.play(alone)


@pytest.fixture(scope="module")
def trial(trials):
    """Every task ran in all three runs."""
    trial = trials[0]
    limits = {name: limit_of(trial, name) for name in ("max_active_tasks", "max_active_runs")}
    limits |= {f"{PER_TASK}` of `{each}": trial.task(DAG, each).serialized.get(PER_TASK) for each in TASKS}
    closed = [name for name, limit in limits.items() if limit == 0]
    assert not closed or trial.attempts("publish"), (
        f"Nothing was published, because `{closed[0]}` is 0. A limit is the number allowed at once."
    )
    for task_id in TASKS:
        trial.succeeded(task_id)
    return trial


def limit_of(trial, name):
    return trial.dag(DAG).serialized.get(name, DEFAULT_LIMIT)


def why_no_limit(trial, name, *causes):
    limit = limit_of(trial, name)
    return seen(
        (limit != DEFAULT_LIMIT, f"The DAG's `{name}` is {limit}."),
        (
            name in default_args_of(trial.dag(DAG)),
            f"Airflow ignores `{name}` in `default_args`. Give it to the DAG itself.",
        ),
        *causes,
        otherwise=f" The DAG's `{name}` is still the default, {DEFAULT_LIMIT}.",
    )


def peak_in_one_run(outcome):
    return max(peak(each for each in outcome.attempts if each.run_id == run.run_id) for run in outcome.runs)


def require_room_for_others(trial, task_id, instead):
    slots = trial.attempts(task_id)[0].pool_slots
    assert slots < DEFAULT_POOL_SLOTS / 4, (
        f"With `pool_slots`, each `{task_id}` takes {slots} of the {DEFAULT_POOL_SLOTS} slots of the default pool, "
        f"and so holds up the tasks of every other DAG. Remove that, and leave the limiting to `{instead}`."
    )


@pytest.mark.step(1)
def test_the_tasks_and_arrows_are_kept(trials, trial):
    require_order(trial, DAG, FETCHES, "publish")
    require_apart(trial, DAG, *FETCHES)
    alone = trials[1]
    for task_id in TASKS:
        output = "\n".join(task_output(alone.succeeded(task_id)[0])).lower()
        assert output, (
            f"`{task_id}` printed nothing, so it no longer does its work. Keep the starter's command."
            + alone.evidence(task_id)
        )
        require_filled_in(alone, alone.succeeded(task_id)[0], task_id.partition("_")[2])
        fetched = [part for part in PARTS if part in output]
        assert task_id == "publish" or not fetched or task_id.removeprefix("fetch_") in fetched, (
            f"Expected `{task_id}` to fetch its own part, but it fetched {listed(fetched)}.{alone.evidence(task_id)}"
        )


@pytest.mark.step(1)
def test_two_tasks_in_a_run(trials, trial):
    for fetch in FETCHES:
        require_room_for_others(trial, fetch, "max_active_tasks")
    most, limit = max(peak_in_one_run(each.outcome) for each in trials), limit_of(trial, "max_active_tasks")
    assert most <= 2, f"Expected at most 2 tasks of a run at once, but {most} ran together." + why_no_limit(
        trial,
        "max_active_tasks",
        (trial.code_has(r"\bconcurrency\b"), "Airflow 3 has no `concurrency`. Give `max_active_tasks` to the DAG."),
        (
            any(name.startswith(PER_TASK) for name in settings_of(trial.task(DAG, FETCHES[0]))),
            "A task's limit counts only copies of that task. Give `max_active_tasks` to the DAG.",
        ),
    )
    assert most == 2, f"Expected 2 tasks of a run to work together, but the most was {most}." + seen(
        (limit == 1, "`max_active_tasks` is the number allowed at once. Raise it."),
        otherwise=trial.evidence(FETCHES[0]),
    )


@pytest.mark.step(2)
def test_two_runs_at_once(trial):
    most = peak(trial.outcome.runs)
    assert most <= 2, (
        f"Expected at most 2 runs under way at once, but there were {most}, with {peak(trial.outcome.attempts)} tasks "
        f"running together.{why_no_limit(trial, 'max_active_runs')}"
    )
    assert most == 2, (
        f"Expected 2 of the 3 runs to be under way together, but the most was {most}. "
        f"The DAG's `max_active_runs` is {limit_of(trial, 'max_active_runs')}."
    )


@pytest.mark.step(3)
def test_one_publish_at_a_time(trial, remark):
    if peak(trial.outcome.runs) < 2:
        raise Blocked("This cannot be judged until two runs can be under way together (step 2).")
    require_room_for_others(trial, "publish", PER_TASK)
    most, settings = peak(trial.attempts("publish")), settings_of(trial.task(DAG, "publish"))
    limited = [fetch for fetch in FETCHES if PER_TASK in settings_of(trial.task(DAG, fetch))]
    assert most == 1, f"Expected one `publish` at a time, but {most} ran together, each in its own run." + seen(
        (PER_TASK in settings, f"Its `{PER_TASK}` is {settings.get(PER_TASK)}."),
        (f"{PER_TASK}run" in settings, f"`{PER_TASK}run` counts within one run. `{PER_TASK}` counts across all."),
        (limited, f"The limit is on {listed(limited)}. Move it to `publish`."),
        ("depends_on_past" in settings, f"`depends_on_past` is no limit on what runs at once. Use `{PER_TASK}`."),
        otherwise=f" That task has no `{PER_TASK}`, the limit that counts across all runs.",
    )
    assert not limited, (
        f"Expected no limit on the fetches, but `{PER_TASK}` is set on {listed(limited)}."
        + seen((PER_TASK in default_args_of(trial.dag(DAG)), "A limit in `default_args` reaches every task."))
        + " Give it to `publish` alone."
    )
    waiting = [fetch for fetch in FETCHES if "depends_on_past" in settings_of(trial.task(DAG, fetch))]
    assert not waiting, (
        f"Expected no limit on the fetches, but in runs with logical dates, `depends_on_past` makes {listed(waiting)} "
        "wait for the same fetch in the run before. Remove it."
    )
    if not all(trial.task(DAG, fetch).retries for fetch in FETCHES):
        remark("The starter's `retries` did work in `default_args`. Without it, one failed fetch fails the run.")
    if "depends_on_past" in settings:
        remark("With `depends_on_past`, one failed `publish` can hold up all later ones. The limit is enough.")
