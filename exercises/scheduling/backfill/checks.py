from datetime import UTC, datetime, timedelta

import pytest

from daglings.checks.authoring import Backfill, Observe, Query, Scenario, Timeline, count, listed

DAG, TASK = "cinema_takings", "load_takings"
NEW, REFUNDED, FAILING = (datetime(2025, 6, day, tzinfo=UTC) for day in (8, 9, 10))
# Each day has other prices. The earlier load of 9 and 10 June included tickets that were later refunded.
DATABASE = """
    CREATE TABLE tickets (day TEXT, film TEXT, cents INTEGER);
    CREATE TABLE daily_takings (day TEXT, film TEXT, cents INTEGER);
    WITH RECURSIVE days(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM days WHERE n < 18),
        sold(film, cents) AS (VALUES ('Metropolis', 900), ('Metropolis', 900), ('Nosferatu', 1100))
    INSERT INTO tickets SELECT printf('2025-06-%02d', n), film, cents + 10 * n FROM days, sold;
    INSERT INTO daily_takings VALUES
        ('2025-01-15', 'Sunrise', 5400), ('2025-06-07', 'Sunrise', 600),
        ('2025-06-09', 'Metropolis', 2970), ('2025-06-09', 'Sunrise', 800),
        ('2025-06-10', 'Metropolis', 3000), ('2025-06-10', 'Sunrise', 700);
    CREATE TRIGGER outage BEFORE INSERT ON daily_takings WHEN NEW.day = '2025-06-10' AND NEW.film = 'Nosferatu'
        BEGIN SELECT RAISE(ABORT, 'the grader made this insert fail'); END;"""
TAKINGS = Query("SELECT day, film, cents FROM daily_takings ORDER BY 1, 2, 3", "cinema_sales")
SALES = Query("SELECT day, film, sum(cents) FROM tickets GROUP BY 1, 2 ORDER BY 1, 2", "cinema_sales")


@pytest.fixture(scope="module")
def started(submission):
    def play(*actions):
        scenario = Scenario(
            scheduled=False,
            databases={"cinema_sales": DATABASE},
            actions=list(actions),
            queries={"takings": TAKINGS, "sales": SALES},
        )
        return submission.play(scenario, show=Timeline())

    def load(day, minute):
        """A range of one moment has at most one run, however often the learner's schedule is due."""
        return Backfill(DAG, day, day, reprocess="completed", after=timedelta(minutes=minute))

    return (
        play(load(NEW, 0), Observe("once", TAKINGS, after=timedelta(minutes=2)), load(NEW, 2)),
        play(load(REFUNDED, 0), load(FAILING, 2)),
    )


@pytest.fixture(scope="module")
def repeated(started):
    """A new day between two loaded ones is loaded twice."""
    return backfilled(started[0], NEW)


@pytest.fixture(scope="module")
def reloaded(started):
    """Two days are loaded over older figures, and the second fails halfway."""
    return backfilled(started[1], REFUNDED, FAILING)


def backfilled(trial, *days):
    trial.task(DAG, TASK)
    runs = trial.finished().runs
    if 0 < len(runs) < len(days):  # Airflow refuses a backfill while the task of an earlier one waits for a retry.
        trial.succeeded(TASK)
    assert [run.interval for run in runs] == [(day, day + timedelta(days=1)) for day in days], (
        "Expected the backfill of a day to make one run that covers that day, but it did not. Keep the starter's "
        "`schedule`: with it, the nightly run is for the day that has just ended."
    )
    return trial


def on(day, rows):
    return [row for row in rows if row[0] == f"{day:%F}"]


def shown(rows):
    return listed(f"{film} {cents}" for _, film, cents in rows) if rows else "no rows"


def assert_only_these_days_changed(outcome, rows, *days):
    before, own = outcome.rows_before["takings"], [f"{day:%F}" for day in days]
    added = [row for row in rows if row not in before and row[0] not in own]
    assert not added, (
        f"The backfill was for {listed(own)}, but it added {count(len(added), 'row')} for "
        f"{listed(dict.fromkeys(row[0] for row in added), 4)}. Load only the day of the run's logical date, "
        "just as `ds` gives it. The clock is no guide: it says 2025-06-18 in every run."
    )
    lost = [row for row in before if row not in rows and row[0] not in own]
    assert not lost, (
        f"The backfill removed or changed the takings of other days, such as {lost[0][0]}. "
        "Limit each statement to the run's own day."
    )


@pytest.mark.step(1)
def test_each_run_loads_its_own_day(repeated):
    outcome = repeated.finished()
    rows = outcome.rows.get("once", [])
    first_load = [attempt for attempt in repeated.attempts(TASK) if attempt.try_number == 1]
    if {attempt.state for attempt in first_load} != {"success"}:
        repeated.succeeded(TASK)
    assert_only_these_days_changed(outcome, rows, NEW)
    expected, found = on(NEW, outcome.rows_before["sales"]), on(NEW, rows)
    assert found == expected, (
        f"After the backfill, expected {shown(expected)} for {NEW:%F}, but found {shown(found)}. Insert and "
        f"commit each film's sum, with the day as text like `{NEW:%F}`. Templates do not work inside a function."
    )


@pytest.mark.step(2, needs=[1])
def test_a_second_backfill_changes_nothing(repeated):
    outcome = repeated.all_succeeded()
    once, twice = outcome.rows["once"], outcome.rows["takings"]
    assert twice == once, (
        f"Expected the same table after {NEW:%F} was backfilled again, but that day went from "
        f"{shown(on(NEW, once))} to {shown(on(NEW, twice))}. The table has no key, so nothing stops a second copy. "
        "Delete the day's rows before you insert them."
    )


@pytest.mark.step(2)
def test_a_reloaded_day_matches_its_tickets(reloaded):
    outcome = reloaded.finished()
    if outcome.runs[0].state != "success":
        raise reloaded.explain.task_failure(TASK, outcome)
    expected, found = on(REFUNDED, outcome.rows_before["sales"]), on(REFUNDED, outcome.rows["takings"])
    assert found == expected, (
        f"{REFUNDED:%F} had been loaded before its tickets were corrected. After a backfill, expected "
        f"{shown(expected)}, but found {shown(found)}. Replace all of the day's rows, even those with no tickets left."
    )
    assert_only_these_days_changed(outcome, outcome.rows["takings"], REFUNDED, FAILING)


@pytest.mark.step(3, needs=[2])
def test_a_failed_load_keeps_the_old_rows(reloaded):
    outcome = reloaded.finished()
    old, found = on(FAILING, outcome.rows_before["takings"]), on(FAILING, outcome.rows["takings"])
    assert found == old, (
        f"The grader made an insert for {FAILING:%F} fail. Expected that day to keep {shown(old)}, but found "
        f"{shown(found)}. Part of the load had already been committed. Do all of it in one transaction, "
        "such as one call of `hook.run` with a list of statements."
    )
    assert outcome.runs[1].states.get(TASK) in ("failed", "up_for_retry"), (
        f"The insert for {FAILING:%F} failed, but your task did not, so nobody would know that the figures are old. "
        "Let the exception leave the task."
    )
