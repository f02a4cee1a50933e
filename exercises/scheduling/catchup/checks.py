from datetime import UTC, datetime, timedelta

import pytest

from daglings.checks.authoring import Blocked, Scenario, Script, Timeline, Trigger, count, listed, peak

DAG, TASK = "water_bills", "send_bills"
NOW = datetime(2025, 6, 18, 9, tzinfo=UTC)
MONTHS = [datetime(2025, month, 1, tzinfo=UTC) for month in range(3, 7)]
BILLING = {"*": Script(seconds=600)}


@pytest.fixture(scope="module")
def switched_on(submission):
    # Four slots for an hour: enough for the four months, and a quick end to a flood of runs.
    scenario = Scenario(now=NOW, duration=timedelta(hours=1), parallelism=4, scripts=BILLING)
    return submission.play(scenario, show=Timeline())


@pytest.mark.step(1)
def test_starts_in_march(switched_on):
    dag = switched_on.dag(DAG)
    switched_on.task(DAG, TASK)
    assert dag.start_date, "`water_bills` has no `start_date`. It should start on 1 March 2025."
    assert dag.start_date == MONTHS[0], (
        f"Expected the DAG to start at 2025-03-01 00:00 UTC, but when Airflow read the file at {NOW:%F %R}, it "
        f"started at {dag.start_date.astimezone(UTC):%F %R} UTC. Write the date out, as year, month and day: "
        "one that is worked out from the present moves at every reading."
    )


@pytest.mark.step(2)
def test_every_month_gets_a_run(switched_on):
    dag = switched_on.dag(DAG)
    assert not dag.end_date, f"Your DAG stops billing for good on {dag.end_date:%F}. Remove its `end_date`."
    dates = [run.logical_date for run in switched_on.finished().runs if run.dag_id == DAG and run.logical_date]
    if dag.catchup and dag.start_date != MONTHS[0]:  # A wrong start date costs step 1 only, if catchup shows at all.
        if len(dates) < 2:
            raise Blocked("This cannot be judged until `start_date` leaves some months to catch up on (step 1).")
        return
    advice = "Catchup is off. Switch it on with an argument of the DAG itself: `default_args` only reaches tasks."
    if dag.catchup:
        advice = 'Keep `schedule="@monthly"`, and let at least one run be active.'
    assert dates == MONTHS, (
        f"Expected 4 runs, for the first of each month from March to June, but Airflow created "
        f"{count(len(dates), 'run')}{f', for {listed(str(date.date()) for date in dates)}' if dates else ''}. {advice}"
    )
    switched_on.succeeded(TASK)


@pytest.mark.step(3)
def test_two_runs_at_once(submission, switched_on):
    switched_on.task(DAG, TASK)
    trial = switched_on
    if len(trial.finished().runs) < 3:  # Too few to reach the limit, which holds for manual runs too.
        triggers = [Trigger(DAG, after=timedelta(seconds=second)) for second in range(3)]
        scenario = Scenario(now=NOW, scheduled=False, scripts=BILLING, actions=triggers)
        trial = submission.play(scenario, show=Timeline())
    runs = [run for run in trial.finished().runs if run.dag_id == DAG]
    most = peak(runs)
    assert most <= 2, (
        f"Expected at most 2 runs under way at once, but there were {most}. Set `max_active_runs` on the DAG itself. "
        "`max_active_tasks` counts the tasks in one run, and `default_args` only reaches tasks."
    )
    assert most == 2, (
        f"Expected 2 runs under way together, but with {len(runs)} due, the most was {most}. "
        "That leaves the billing service half idle. Raise the limit."
    )
