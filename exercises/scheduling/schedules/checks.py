from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest

from daglings.checks.authoring import (
    Preview,
    Scenario,
    Script,
    Timeline,
    require_independent_runs,
    require_schedule,
    schedule_evidence,
    seen,
    task_output,
    zone_of,
)

CHORES = {
    "bakery_invoices": "send_invoices",
    "bakery_flour_order": "order_flour",
    "bakery_sourdough": "feed_sourdough",
    "bakery_ovens": "heat_ovens",
}
SUBJECTS = {task_id: task_id.partition("_")[2] for task_id in CHORES.values()}
BERLIN = "Europe/Berlin"
NEW_YEAR = datetime(2025, 1, 1, tzinfo=UTC)
FIRST_MIDNIGHT_ON_EARTH = NEW_YEAR - timedelta(hours=14)
NOW = datetime(2025, 6, 18, 2, 28, tzinfo=UTC)  # Just before the ovens are due.
LATER = datetime(2026, 11, 28, 15, 41, tzinfo=UTC)
# The start of each month, the whole of those in which the clocks change, and a later year.
PREVIEWS = [
    *(Preview(NEW_YEAR.replace(month=month), 32 if month in (3, 10) else 2) for month in range(1, 13)),
    Preview(NEW_YEAR, 152),  # Five hours apart, these pass the month's end, where cron starts counting again.
    # The clocks change on other days in other years.
    *(Preview(NEW_YEAR.replace(year=2027, month=month), 32) for month in (3, 10)),
    Preview(NEW_YEAR.replace(year=2035), 2),
]


@pytest.fixture(scope="module")
def trials(submission):
    """The scheduler's first minutes, and one run of each DAG with its own code, in another year."""
    switched_on = Scenario(
        now=NOW,
        duration=timedelta(minutes=4),
        parallelism=4,
        scripts={"*": Script(60)},
        previews=PREVIEWS,
        environment=submission.draw().machine("west"),
    )
    one_run = Scenario(now=LATER, latest_midnight=list(CHORES), environment=switched_on.environment)
    return submission.play(switched_on, show=Timeline()), submission.play(one_run)


def require_chore(trials, dag_id, expected, zone="UTC"):
    switched_on, one_run = trials
    task_id = CHORES[dag_id]
    switched_on.task(dag_id, task_id)
    dag = switched_on.scheduled(dag_id)
    start = dag.start_date
    assert start, f"`{dag_id}` has lost its `start_date`. Keep it on 1 January 2025."
    first_day = start.astimezone(ZoneInfo(zone)).date()
    assert start >= FIRST_MIDNIGHT_ON_EARTH and first_day <= NEW_YEAR.date(), (
        f"Read on {NOW:%F}, `{dag_id}` starts on {first_day}. Keep its `start_date` fixed on 1 January 2025."
    )
    assert start == one_run.dag(dag_id).start_date, (
        f"The `start_date` of `{dag_id}` follows the clock: read on {LATER:%F}, it is another than on {NOW:%F}. "
        "Write out 1 January 2025."
    )
    require_ticks(switched_on, dag_id, expected, zone)
    require_independent_runs(switched_on, dag_id)

    runs = [run for run in switched_on.finished().runs if run.dag_id == dag_id]
    assert any(task_id in run.states for run in runs), (
        f"`{dag_id}` has the right ticks, but once it was switched on, Airflow made no run with `{task_id}` in it."
        + seen(
            (runs, "A run leaves out a task whose own `start_date` or `end_date` excludes it."),
            (dag.serialized.get("max_active_runs") == 0, "Its `max_active_runs` is 0."),
            (dag.serialized.get("allowed_run_types"), "Its `allowed_run_types` leave out scheduled runs."),
            otherwise=schedule_evidence(dag),
        )
    )
    output = "\n".join(task_output(attempt := one_run.succeeded(task_id)[0])).lower()
    assert output, (
        f"`{task_id}` printed nothing, so it no longer does its chore. Keep the starter's command."
        + one_run.evidence(attempt)
    )
    done = [each for each, subject in SUBJECTS.items() if subject in output]
    assert task_id in done or not done, (
        f"`{task_id}` does the chore of `{done[0]}`. Keep the starter's command.{one_run.evidence(attempt)}"
    )


def require_ticks(trial, dag_id, expected, zone):
    dag = trial.dag(dag_id)
    if isinstance(expected, str) and "Delta" in dag.timetable and dag.first_tick:
        first = dag.first_tick.run_after.astimezone(ZoneInfo(zone))
        assert [str(first.minute), str(first.hour)] == expected.split()[:2], (
            f"Expected `{dag_id}` to run at set times, but its first run comes at {first:%F %R} ({zone}), and the "
            "rest count from there. A `timedelta` keeps a gap. Use a preset or a cron expression."
        )
    advice = gap_advice(dag) if isinstance(expected, timedelta) else cron_advice(dag, expected, zone)
    require_schedule(trial, dag_id, expected, zone=zone, advice=advice)


def gap_advice(dag):
    return seen(
        ("Cron" in dag.timetable, "Cron names times on the clock, and starts again every midnight. Use a `timedelta`."),
        (dag.schedule.startswith("5 days"), "That is 5 days, which is also what `timedelta(5)` means. Name the unit."),
    )


def cron_advice(dag, expected, zone):
    if "Multiple" in dag.timetable and zone == BERLIN:
        return " The clocks change on other dates each year. One expression in the bakery's zone follows them."
    if dag.timetable not in ("CronTriggerTimetable", "CronDataIntervalTimetable") or len(dag.schedule.split()) < 5:
        return ""
    minute, hour, day, _, weekday, *seconds = dag.schedule.split()
    due_minute, due_hour, _, _, due_weekday = expected.split()
    own_zone = zone_of(dag)
    is_elsewhere = own_zone != zone and own_zone == dag.serialized.get("timezone")
    return seen(
        (seconds, "A sixth field counts seconds. Write five."),
        (is_elsewhere and zone == "UTC", "This DAG goes by UTC, so its `start_date` must be in UTC."),
        (
            zone == BERLIN and own_zone.startswith(("UTC", "Etc/")) and (is_elsewhere or own_zone != "UTC"),
            "UTC and fixed offsets do not follow summer time. Name the bakery's zone, and write its local time.",
        ),
        (is_elsewhere, f"The bakery's zone is `{BERLIN}`."),
        (own_zone == BERLIN == zone and hour in ("2", "3"), "Airflow converts to UTC itself: write the local time."),
        (minute == "*", "A `*` in the first field means every minute."),
        (minute != hour and (minute, hour) == (due_hour, due_minute), "The minute comes before the hour."),
        (hour.isdigit() and int(hour) + 12 == int(due_hour), "Hours go from 0 to 23."),
        (due_weekday != "*" and day == due_weekday, "The days of the week go in the fifth field."),
        (due_weekday != "*" and weekday in ("0-4", "0-5", "1-6", "2-6"), "Sunday is 0, and Monday is 1."),
        (due_weekday != "*" and weekday == "1,5", "A comma lists single days. A range takes a dash."),
        (due_weekday != "*" and weekday == "*", "A `*` in the fifth field includes the weekend."),
    )


@pytest.mark.step(1)
def test_invoices_go_out_monthly(trials):
    require_chore(trials, "bakery_invoices", "0 0 1 * *")


@pytest.mark.step(2)
def test_flour_is_ordered_on_working_days(trials):
    require_chore(trials, "bakery_flour_order", "30 14 * * 1-5")


@pytest.mark.step(3)
def test_sourdough_is_fed_every_five_hours(trials):
    require_chore(trials, "bakery_sourdough", timedelta(hours=5))


@pytest.mark.step(4)
def test_ovens_follow_the_clock_in_berlin(trials):
    require_chore(trials, "bakery_ovens", "30 4 * * *", BERLIN)
