from collections import Counter, namedtuple
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from daglings.checks.authoring import (
    Backfill,
    Blocked,
    Clear,
    Observe,
    Preview,
    Query,
    Scenario,
    Timeline,
    changes,
    count,
    listed,
    may_hide_errors,
    require_failure,
    require_schedule,
    row_difference,
    rows,
    schedule_evidence,
    seen,
    swallowing,
    table,
    timing_out,
)

DAG, TASK = "tram_fares", "charge_taps"
START, PERIOD, SECOND = datetime(2025, 6, 18, tzinfo=UTC), timedelta(hours=6), timedelta(seconds=1)
NOON = START + 2 * PERIOD
CHARGES, TAPS = (Query(f"SELECT tap_id, cents FROM {name}", "tram_fares") for name in ("charges", "taps"))
EARLIER_CHARGE = (7, 280)
RUSH = 1100
"""More taps than a batch of a round size holds."""
SINGLE_BRACES = "A template needs double braces, and an f-string turns each pair into a single one."
Tap = namedtuple("Tap", "id moment cents is_on_edge")


@pytest.fixture(scope="module")
def month_end(submission):
    """The midnight with which a month ends."""
    return submission.draw("day").day(month_end=True) + timedelta(days=1)


@pytest.fixture(scope="module")
def taps(submission, month_end):
    """By id, in no order of time. Each period has a free tap, and two that are alike in all but their id."""
    draw, found = submission.draw("taps"), []
    starts = [START + number * PERIOD for number in range(-1, 3)]
    starts += [month_end + number * PERIOD for number in (-3, -2, -1, 0, 2, 10, 11, 12)]  # No run takes 2.
    for start in starts:
        early, middle, late = (start + draw.randint(low, low + 3000) * SECOND for low in (300, 9000, 18300))
        found += [(early, 0, False), *[(middle, draw.randint(101, 499), False)] * 2, (late, 280, False)]
        found += [(start + offset * SECOND, draw.randint(101, 499), True) for offset in (-0.5, -0.0006, 0, 0.5)]
    found += [(month_end - draw.randint(2, 21000) * SECOND, 280, False) for _ in range(RUSH)]
    return {number: Tap(number, *tap) for number, tap in enumerate(draw.mixed(found), 101)}


def database(taps, rule="1"):
    """`charges` refuses a row that breaks the rule."""
    columns = "tap_id INTEGER PRIMARY KEY, tapped_at TEXT, cents INTEGER"
    charges = table("charges", f"tap_id INTEGER, cents INTEGER, CHECK ({rule})", [EARLIER_CHARGE])
    return {"tram_fares": table("taps", columns, [tap[:3] for tap in taps]) + charges}


@pytest.fixture(scope="module")
def trials(submission, taps, month_end):
    # One slot for the minute around noon, so that a schedule which is due too often cannot start many runs.
    morning = Scenario(
        now=NOON - 30 * SECOND,
        duration=85 * SECOND,
        parallelism=1,
        databases=database(tap for tap in taps.values() if tap.moment < NOON + 2 * PERIOD),
        actions=[
            Observe("0", CHARGES, after=27 * SECOND),
            Observe("1", CHARGES, after=56 * SECOND),
            # The earlier run, so that it meets both its own charges and the next run's.
            Clear(DAG, run_id=f"scheduled__{(NOON - PERIOD).isoformat()}", after=57 * SECOND),
        ],
        queries={"charges": CHARGES, "taps": TAPS},
        previews=[Preview(START, 30), Preview(datetime(2025, 12, 28, tzinfo=UTC), 30)],
    )
    # Two periods at the month's turn, one without taps, and one with a charge that is refused. A range of one moment
    # has at most one run.
    moments = [month_end + number * PERIOD for number in (-1, 0, 5, 11)]
    refused = tuple(tap.id for tap in taps.values() if tap.moment > month_end + 9 * PERIOD and not tap.cents)
    later = Scenario(
        now=month_end + timedelta(days=20) + submission.draw("clock").afternoon(),
        duration=timedelta(minutes=9),
        environment=submission.draw("machine").machine("east"),
        scheduled=False,
        databases=database(taps.values(), f"tap_id NOT IN {refused}"),
        actions=[
            action
            for number, moment in enumerate(moments)
            for action in (
                Backfill(DAG, moment, moment, reprocess="completed", after=number * 120 * SECOND),
                Observe(str(number), CHARGES, after=(number * 120 + 110) * SECOND),
            )
        ],
        queries={"charges": CHARGES},
    )
    return [submission.play(scenario, show=Timeline()) for scenario in (morning, later)]


def charged(trial, number, taps):
    """What the scenario's run with that number did. It ended well, and only added true charges."""
    trial.task(DAG, TASK)
    outcome = trial.finished()
    # With catchup, a trigger timetable also runs at the start date itself, for the evening before.
    runs = [run for run in outcome.runs if run.run_after != START]
    if len(runs) <= number or (trial.scenario.scheduled and [run.run_after for run in runs] != [NOON - PERIOD, NOON]):
        raise Blocked("This cannot be judged until the DAG runs every six hours (step 1).")
    run = runs[number]
    start, end = run.run_after - PERIOD, run.run_after
    subject = f"The run for {start:%F %R} to {end:%R}"
    due = {tap for tap in taps.values() if start <= tap.moment < end}
    tries = [each for each in outcome.attempts if each.run_id == run.run_id]
    tries = [each for each in tries if not trial.scenario.scheduled or each.started < NOON + 26 * SECOND]
    for attempt in {(each.task_id, each.map_index): each for each in tries}.values():
        if attempt.state not in ("success", "skipped"):
            if not attempt.error or (trial.scenario.scheduled and not number):
                trial.succeeded(TASK)
            when = f"In t{subject[1:]}{'' if due else ', when nobody tapped'}"
            raise AssertionError(trial.explain.crash(f"{when}, `{attempt.task_id}`", attempt))
    attempt = next((each for each in tries if each.task_id == TASK), None)
    if due and not attempt:
        trial.succeeded(TASK)
    evidence = trial.evidence(attempt) if attempt else ""
    rendered = attempt.rendered if attempt else {}

    before = Counter(rows(trial, str(number - 1)) if number else [EARLIER_CHARGE])
    after = Counter(rows(trial, str(number)))
    assert not before - after, (
        f"{subject} removed {count((before - after).total(), 'charge')} of earlier runs. Those must stay in `charges`."
    )
    added = after - before
    if len(runs) < len(outcome.runs) and not number:
        added -= Counter((tap.id, tap.cents) for tap in taps.values() if START - PERIOD <= tap.moment < START)
    for tap_id, cents in added:
        assert tap_id in taps and cents == taps[tap_id].cents, (
            f"{subject} added ({tap_id!r}, {cents!r}) to `charges`, which matches no tap. "
            f"Copy `tap_id` and `cents` unchanged.{evidence}"
        )
    taken = [taps[row[0]] for row in added.elements()]
    return SimpleNamespace(
        trial=trial,
        subject=subject,
        start=start,
        end=end,
        has_interval=run.interval == (start, end),
        due=due,
        taken=taken,
        highest_before=max(tap_id for tap_id, _ in before if isinstance(tap_id, int)),
        missed=due - set(taken),
        extra=list((Counter(taken) - Counter(due)).elements()),
        evidence=evidence,
        filled_in=" ".join(str(value) for value in rendered.values() if value),
    )


def busy_runs(trials, taps):
    for trial, number in ((trials[0], 0), (trials[0], 1), (trials[1], 0), (trials[1], 1)):
        yield charged(trial, number, taps)


def times(some, run):
    moments = sorted({tap.moment for tap in some})
    return listed((str(moment).removesuffix("+00:00").removeprefix(f"{run.start:%F} ") for moment in moments), 4)


def cause(run):
    """Of a run that took the wrong taps from inside the periods."""
    has, zone = run.trial.code_has, run.trial.scenario.environment.get("TZ")
    missed = [tap for tap in run.missed if not tap.is_on_edge]
    clock, local = has(r"now\(|'now'|today\(|CURRENT_TIME"), has(r"astimezone\(\)|fromtimestamp|local")
    is_early = any(tap.moment < run.start and not tap.is_on_edge for tap in run.extra)
    previous = has(r"\bprev_\w+_success\b")
    return seen(
        (
            "'2025-06-18 00:00:00+00:00'" in run.filled_in and has("2025-06-18 0"),
            "The SQL still has a fixed time in it.",
        ),
        ("{data_" in run.filled_in.replace(" ", "") and "{{" not in run.filled_in, SINGLE_BRACES),
        (
            not run.filled_in and has(r"\{\{"),
            "Templates do not work inside a function. Give it parameters with those names.",
        ),
        (
            f"{run.start:%FT}" in run.filled_in
            or f"{run.end:%FT}" in run.filled_in
            or (has(r"isoformat\(\)") and str(run.start) not in run.filled_in),
            f"SQLite compares times as text, so they need the form of `tapped_at`, `{START}`, with no `T`.",
        ),
        (clock, f"The run started late, so the clock is no guide to its period:\n  {clock}"),
        (zone and local, f"This machine is in {zone}, and the taps are in UTC:\n  {local}"),
        (
            run.end.hour == 0 and f"{run.start:%F} 00:00" in run.filled_in,
            "This period ends at midnight, which is on the next day." + run.evidence,
        ),
        (
            missed and has(r"(?i)\bmax\(") and all(tap.id <= run.highest_before for tap in missed),
            "Their ids are below the highest one in `charges`, but ids do not follow the order of the periods.",
        ),
        (
            missed and run.taken and len(run.taken) % 50 == 0,
            f"It stopped after {len(run.taken)} of the period's {len(run.due)} taps.",
        ),
        (missed and all(tap.cents == 0 for tap in missed), "That tap was free, and needs its row too."),
        (
            missed and {tap.moment for tap in missed} <= {tap.moment for tap in run.taken},
            "Two people tapped at that moment, and only one was charged.",
        ),
        (
            previous and is_early,
            f"After a failed or missed run, this reaches back into that run's period:\n  {previous}",
        ),
        (
            is_early and not missed,
            "It reaches back before the start of its data interval." + run.evidence,
        ),
        otherwise=run.evidence,
    )


@pytest.mark.step(1)
def test_each_run_covers_the_six_hours_before_it(trials):
    dag = trials[0].scheduled(DAG)
    assert dag.start_date == START, (
        "Keep `start_date=datetime(2025, 6, 18)`, in UTC: the grader's first runs are on that day."
        + schedule_evidence(dag)
    )
    require_schedule(trials[0], DAG, "0 */6 * * *", catchup=None)
    for tick in dag.previews[0]:
        hours = (tick.interval[1] - tick.interval[0]) / timedelta(hours=1) if tick.interval else 0
        assert tick.interval == (tick.run_after - PERIOD, tick.run_after), (
            f"Expected each run to cover the 6 hours before it, but its data interval is {hours:g} hours long."
            + seen(
                (not hours, "Use a timetable that makes intervals: on Airflow 3, a plain schedule gives empty ones."),
                otherwise=schedule_evidence(dag),
            )
        )


@pytest.mark.step(2)
def test_each_run_charges_its_own_taps(trials, taps):
    for run in busy_runs(trials, taps):
        missed, extra = ([tap for tap in some if not tap.is_on_edge] for some in (run.missed, run.extra))
        if (missed or extra) and not run.has_interval:
            raise Blocked("This cannot be judged until each run has its six hours as its data interval (step 1).")
        assert run.taken, f"{run.subject} should charge {count(len(run.due), 'tap')}, but charged none.{cause(run)}"
        twice = [tap for tap in extra if tap in run.due]
        assert not twice, f"{run.subject} charged the taps at {times(twice, run)} more than once.{run.evidence}"
        assert not extra, f"{run.subject} charged taps of other periods, at {times(extra, run)}.{cause(run)}"
        assert not missed, f"{run.subject} missed {count(len(missed), 'tap')}, at {times(missed, run)}.{cause(run)}"
    source = changes(trials[0], "taps")
    assert not source.gone + source.added, "The task changed `taps`. It should copy from that table, and leave it be."


@pytest.mark.step(2)
def test_a_quiet_period_is_no_error_but_a_refused_charge_is(submission, trials, taps):
    run = charged(trials[1], 2, taps)
    assert not run.taken, f"{run.subject} had no taps, but charged those at {times(run.taken, run)}.{cause(run)}"
    ignoring, tries = trials[1].code_has(r"(?i)\bOR\s+IGNORE\b"), trials[1].attempts(TASK)
    assert not (ignoring and tries and tries[-1].state == "success"), (
        f"When a constraint refused one charge, expected `{TASK}` to fail, but it succeeded, and that ride was free. "
        f"`OR IGNORE` drops every row that breaks a constraint, with no error:\n  {ignoring}"
    )
    require_failure(trials[1], TASK, "When the database refused one of a period's charges")
    if may_hide_errors(trials[1]):
        databases = database(taps.values())
        databases["tram_fares"] += timing_out("INSERT", "charges")
        backfill = Backfill(DAG, START + PERIOD, START + PERIOD)
        broken = Scenario(now=NOON + PERIOD, scheduled=False, databases=databases, actions=[backfill])
        require_failure(submission.play(broken), TASK, "When charging raised `OperationalError`")


@pytest.mark.step(2)
def test_overlapping_runs_each_charge_their_own_taps(submission, trials, taps):
    # Only between two tasks is another run sure to get its turn.
    dag = trials[0].dag(DAG)
    if len(dag.tasks) == 1 or dag.serialized.get("max_active_runs") == 1:
        return
    scenario = Scenario(
        now=NOON + 2 * PERIOD,
        scheduled=False,
        databases=database(taps.values()),
        actions=[Backfill(DAG, START + PERIOD, NOON)],
        queries={"charges": CHARGES},
    )
    trial = submission.play(scenario)
    charges = Counter(row.tap_id for row in rows(trial, "charges"))
    for run in (run for run in trial.finished().runs if run.states.get(TASK) == "success"):
        start, end = run.run_after - PERIOD, run.run_after
        wrong = [
            tap for tap in taps.values() if start <= tap.moment < end and not tap.is_on_edge and charges[tap.id] != 1
        ]
        assert not wrong, (
            f"When two periods ran in one backfill, expected one charge for each tap from {start:%R} to {end:%R}, but "
            f"tap {wrong[0].id} has {charges[wrong[0].id]}. The runs overlapped. What one task leaves for the next, "
            "such as a table or a file, must be that run's own."
        )


@pytest.mark.step(3, needs=[2])
def test_taps_on_the_edges_are_charged_once(trials, taps):
    for run in busy_runs(trials, taps):
        extra, missed = ({tap.moment for tap in some} for some in (run.extra, run.missed))
        assert not extra, (
            f"{run.subject} also charged the tap at {times(run.extra, run)}, which belongs to another run."
            + seen(
                (
                    run.end in extra and run.trial.code_has(r"(?i)\bBETWEEN\b|<="),
                    "A period includes its start and excludes its end, whereas `BETWEEN` and `<=` include the end.",
                ),
                otherwise=" A period includes its start and excludes its end." + run.evidence,
            )
        )
        assert not missed, f"{run.subject} missed the tap at {times(run.missed, run)}." + seen(
            (run.start in missed, "A period includes its start." + run.evidence),
            (min(missed) > run.start + SECOND, "Leave out only the very moment of the end." + run.evidence),
            otherwise=run.evidence,
        )


@pytest.mark.step(3)
def test_a_rerun_loses_no_charge(trials, taps, remark):
    once, again = rows(trials[0], "1"), rows(trials[0], "charges")
    lost = {taps[row.tap_id].moment for row in set(once) - set(again) if row.tap_id in taps}
    assert set(once) == set(again), (
        f"When the run for 00:00 to 06:00 was repeated, `charges` changed: it {row_difference(set(again), set(once))}."
        + seen(
            (
                lost == {NOON - PERIOD},
                "That tap was at exactly 06:00, and is the next run's. What a run deletes must exclude its end too.",
            ),
            (lost and min(lost) >= NOON - PERIOD, "Those charges are the next run's, and must stay."),
            otherwise=trials[0].evidence(TASK),
        )
    )
    if len(again) > len(once):
        remark(
            f"When a run was repeated, it charged {count(len(again) - len(once), 'tap')} a second time. "
            "Leave out the taps that are already in `charges`."
        )
    if not trials[0].dag(DAG).catchup:
        remark("`catchup` is off, so after an outage only the latest period is charged. The others ride for free.")
