import re
from datetime import UTC, datetime, timedelta

import pytest

from daglings.checks.authoring import (
    Blocked,
    Preview,
    Scenario,
    Script,
    Timeline,
    Trigger,
    count,
    default_args_of,
    listed,
    peak,
    require_schedule,
    schedule_evidence,
    seen,
    task_output,
    zone_of,
)

DAG, TASK = "water_bills", "send_bills"
NOW, LATER = datetime(2025, 6, 18, 9, tzinfo=UTC), datetime(2026, 11, 27, 15, 41, tzinfo=UTC)
MONTHS = [datetime(2025, month, 1, tzinfo=UTC) for month in range(3, 7)]
BILLING = {f"*.{TASK}": Script(seconds=20), "*": Script()}
OTHER_DATE = r"20\d\d|\b(?:Feb|Mar|Apr|May|Jun|Jul)|\bds\b|None|bills of\s*$"
# Enough for the four months, and a quick end to a flood of runs.
FIRST_MINUTES = {"now": NOW, "duration": timedelta(minutes=3), "parallelism": 4}


@pytest.fixture(scope="module")
def trials(submission):
    return (
        submission.play(Scenario(**FIRST_MINUTES, scripts=BILLING, previews=[Preview(MONTHS[0], 24)]), show=Timeline()),
        submission.play(Scenario(now=LATER, duration=timedelta(0), environment=submission.draw().machine("east"))),
        submission.play(Scenario(**FIRST_MINUTES)),
    )


@pytest.fixture(scope="module")
def switched_on(trials):
    trials[0].task(DAG, TASK)
    return trials[0]


def names_month(text, month):
    number = f"0?{month.month}"
    return re.search(rf"2025\W?{number}|\b{number}\W(?:20)?25\b|\b{number}/0?1/|^{number}$|(?i:\b{month:%b})", text)


@pytest.mark.step(1)
def test_starts_in_march(trials, switched_on):
    dag, read_later = switched_on.dag(DAG), trials[1]
    start, later_start = dag.start_date, read_later.dag(DAG).start_date
    assert start and later_start, "`water_bills` has no `start_date`. It should start on 1 March 2025."
    found = f"started at {start.astimezone(UTC):%F %R} UTC"
    assert start == later_start, (
        f"Expected a fixed start, but when Airflow read the file on {NOW:%F}, the DAG {found}. Read on {LATER:%F}, on "
        f"a machine in {read_later.scenario.environment['TZ']}, it started at {later_start.astimezone(UTC):%F %R} UTC."
        + seen(
            (
                abs(start - later_start) >= timedelta(days=1),
                "A date that is worked out from the present moves. Write it out, as year, month and day.",
            ),
            otherwise=" It follows the machine's time zone. Give it in UTC.",
        )
    )
    zone = dag.serialized.get("timezone")
    assert start == MONTHS[0], f"Expected the DAG to start at 2025-03-01 00:00 UTC, but it {found}." + seen(
        (zone != "UTC", "Its `start_date` is in another time zone. Give it in UTC." + schedule_evidence(dag)),
        ((start.month, start.day) == (1, 3), "`datetime` takes year, month and day, in that order."),
        (start.date() == MONTHS[0].date(), "That is after the tick for March. Leave out the time of day."),
        (start < MONTHS[0] and start.month == 2, "On Airflow 3, a tick at `start_date` itself gets a run."),
    )


@pytest.mark.step(2)
def test_every_month_gets_a_run(switched_on):
    dag = switched_on.dag(DAG)
    dates = [run.logical_date for run in switched_on.finished().runs if run.dag_id == DAG and run.logical_date]
    if dag.start_date == MONTHS[0]:
        advice = seen((zone_of(dag) not in ("UTC", ""), "The bills go by UTC, all year."))
        require_schedule(switched_on, DAG, "0 0 1 * *", catchup=None, advice=advice)
    elif dag.catchup:  # A wrong start date costs step 1 only, if catchup shows at all.
        if len(dates) < 2:
            raise Blocked("This cannot be judged until `start_date` leaves some months to catch up on (step 1).")
        return
    interval = dag.first_tick and dag.first_tick.interval
    assert dates == MONTHS, (
        f"Expected 4 runs, for the first of each month from March to June, but Airflow created "
        f"{count(len(dates), 'run')}{f', for {listed(str(date.date()) for date in dates)}' if dates else ''}."
    ) + seen(
        (
            not dag.catchup and "catchup" in default_args_of(dag),
            "Catchup is off: `default_args` only reaches tasks. Give `catchup` to the DAG itself.",
        ),
        (not dag.catchup, "Catchup is off. Switch it on with an argument of the DAG."),
        (dag.serialized.get("max_active_runs", 1) < 1, "Its `max_active_runs` lets no run start."),
        (
            interval and interval[0] != interval[1],
            'Its timetable has data intervals, so a month gets its run only once it is over. Keep `"@monthly"`.',
        ),
        otherwise=switched_on.evidence(TASK),
    )


@pytest.mark.step(2)
def test_each_run_bills_its_month(trials, switched_on, remark):
    if switched_on.dag(DAG).start_date != MONTHS[0]:
        return
    billed = trials[2]
    runs = [run for run in billed.finished().runs if run.dag_id == DAG]
    missed = [f"{run.run_after:%B}" for run in runs if run.states.get(TASK, "skipped") == "skipped"]
    assert not missed, f"Every month has a run, but `{TASK}` sent no bills for {listed(missed)}." + seen(
        (
            any(TASK not in run.states for run in runs),
            "Its own `start_date` or `end_date` leaves it out of those runs.",
        ),
        (
            any("LatestOnly" in task.operator for task in billed.dag(DAG).tasks.values()),
            "A `LatestOnlyOperator` skips it in every run that catches up. Remove that.",
        ),
        otherwise=f" It was skipped there.{billed.evidence(TASK)}",
    )
    months = {run.run_id: run.run_after for run in runs}
    for attempt in billed.succeeded(TASK):
        month, output = months.get(attempt.run_id, NOW), "\n".join(task_output(attempt))
        billed_as = re.findall(r"bills of (.*\d.*)", output)  # A right date on another line bills nobody.
        if all(names_month(each, month) for each in billed_as or [output]):
            continue
        assert output and not billed_as and not re.search(OTHER_DATE, output), (
            f"Expected the run for {month:%F} to send the bills of that date, but `{TASK}` printed "
            f"{repr(output[:200]) if output else 'nothing'}. Keep the starter's command: "
            f"its `{{{{ ds }}}}` is the date that the run is for.{billed.evidence(attempt)}"
        )
        remark(f"`{TASK}` no longer says which month it bills. A run that catches up needs its own date, `ds`.")
        return


@pytest.mark.step(3)
def test_two_runs_at_once(submission, switched_on):
    trial = switched_on
    if len(trial.finished().runs) < 3:  # Too few to reach the limit, which holds for manual runs too.
        triggers = [Trigger(DAG, after=timedelta(seconds=second)) for second in range(3)]
        scenario = Scenario(now=NOW, scheduled=False, scripts=BILLING, actions=triggers)
        trial = submission.play(scenario, show=Timeline())
    dag, runs = trial.dag(DAG), [run for run in trial.finished().runs if run.dag_id == DAG]
    most, limit = peak(runs), dag.serialized.get("max_active_runs", 16)
    assert most <= 2, f"Expected at most 2 runs under way at once, but there were {most}." + seen(
        (limit != 16, f"The DAG's `max_active_runs` is {limit}."),
        (
            "max_active_runs" in default_args_of(dag),
            "`default_args` only reaches tasks. Give the limit to the DAG itself.",
        ),
        (trial.code_has("max_active_tasks"), "`max_active_tasks` counts the tasks in one run. Limit the runs."),
        (trial.code_has("max_active_tis"), "A limit on a task does not hold back runs. Set `max_active_runs`."),
        otherwise=" The DAG's `max_active_runs` is still the default, 16.",
    )
    assert most == 2, f"Expected 2 runs under way together, but with {len(runs)} due, the most was {most}." + seen(
        (limit < 2, f"`max_active_runs` is {limit}. Raise it."), otherwise=trial.evidence(TASK)
    )
    assert peak(trial.attempts(TASK)) != 1, (
        f"Two runs were under way, but only one `{TASK}` ran at a time, which leaves the billing service half idle."
        + trial.evidence(TASK)
    )
