from datetime import timedelta

import pytest

from daglings.checks.authoring import Blocked, Scenario, Script, Timeline, Trigger, listed, peak

DAG = "supplier_catalogue"
FETCHES = ["fetch_prices", "fetch_stock", "fetch_photos"]


@pytest.fixture(scope="module")
def trial(submission):
    scenario = Scenario(
        scheduled=False,
        scripts={"*.publish": Script(seconds=300), "*": Script(seconds=120)},
        actions=[Trigger(DAG, after=timedelta(seconds=second)) for second in range(3)],
    )
    return submission.play(scenario, show=Timeline())


@pytest.fixture(scope="module")
def outcome(trial):
    for task_id in (*FETCHES, "publish"):
        trial.task(DAG, task_id)
    return trial.all_succeeded()


def peak_in_one_run(outcome):
    return max(peak(each for each in outcome.attempts if each.run_id == run.run_id) for run in outcome.runs)


@pytest.mark.step(1)
def test_the_arrows_are_kept(trial):
    for fetch in FETCHES:
        downstream = trial.task(DAG, fetch).downstream
        assert downstream == ["publish"], (
            f"Expected `{fetch}` to lead to `publish` alone, but it leads to {listed(downstream)}. "
            "Keep the starter's arrows, and let a limit decide what waits."
        )


@pytest.mark.step(1)
def test_two_tasks_in_a_run(outcome):
    most = peak_in_one_run(outcome)
    assert most <= 2, (
        f"Expected at most 2 tasks of a run at once, but {most} ran together. "
        "Give `max_active_tasks` to the DAG itself: in `default_args`, Airflow ignores it under any name."
    )
    assert most == 2, (
        f"Expected 2 tasks of a run to work together, but the most was {most}. "
        "The limit is the number allowed at once. Raise it."
    )


@pytest.mark.step(2)
def test_two_runs_at_once(outcome):
    most = peak(outcome.runs)
    assert most <= 2, (
        f"Expected at most 2 runs under way at once, but there were {most}, with {peak(outcome.attempts)} tasks "
        "running together. Give `max_active_runs` to the DAG itself: in `default_args`, Airflow ignores it."
    )
    assert most == 2, (
        f"Expected 2 of the 3 runs to be under way together, but the most was {most}. Raise `max_active_runs`."
    )


@pytest.mark.step(3)
def test_one_publish_at_a_time(trial, outcome):
    if peak(outcome.runs) < 2:
        raise Blocked("This cannot be judged until two runs can be under way together (step 2).")
    most = peak(trial.attempts("publish"))
    assert most == 1, (
        f"Expected one `publish` at a time, but {most} ran together, each in its own run. "
        "Give that task the limit that counts across all runs: `max_active_tis_per_dag`."
    )
    # Two runs that each start two of the three fetches must have one in common.
    assert peak_in_one_run(outcome) < 2 or any(peak(trial.attempts(fetch)) > 1 for fetch in FETCHES), (
        "Expected two runs to be able to do the same fetch at once, but each fetch waited for its copy in the other "
        "run. A limit in `default_args` reaches every task. Give it to `publish` alone."
    )
