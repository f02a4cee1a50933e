import re
from collections import Counter
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from daglings.checks.authoring import (
    ALL_YEAR,
    HOME,
    Backfill,
    Blocked,
    PastRun,
    Probe,
    Scenario,
    Write,
    holding_up,
    listed,
    require_failure,
    require_order,
    require_schedule,
    seen,
    table,
)

DAG, COUNT, WRITE = "parcel_report", "count_parcels", "write_report"
DAY, HOUR, MINUTE, SECOND = (timedelta(**{unit: 1}) for unit in ("days", "hours", "minutes", "seconds"))
OLD_REPORT = "99999 parcels, before the correction\n"
# A filter in the learner's file would hide a warning from the DAG processor, but not from this.
WARNINGS = f"""
import contextlib, runpy, warnings
result = []
def record(message, category=None, *_, **__):
    if getattr(category, "__name__", "") == "DeprecatedImportWarning":
        result.append(str(message))
warnings.warn = record
with contextlib.suppress(BaseException):
    runpy.run_path("{HOME}/dags/parcel_report.py")
"""


def between(scans, start, end):
    return sum(number for moment, number in scans.items() if start <= moment < end)


def counts(scans, due):
    """The right count, and those of the likely mistakes."""
    opens, midnight = due - DAY, due - 6 * HOUR
    windows = {
        "right": (opens, due),
        "with the end": (opens, due + SECOND),
        "without the start": (opens + SECOND, due),
        "without either": (opens + SECOND, due + SECOND),
        "too short": (opens, due - SECOND),
        "closing day": (midnight, midnight + DAY),
        "opening day": (midnight - DAY, midnight),
        "day after": (due, due + DAY),
        "day before": (opens - DAY, opens),
    }
    return {name: between(scans, *window) for name, window in windows.items()}


def tells_mistakes_apart(scans, due):
    found = counts(scans, due)
    shifted = [between(scans, due - DAY + hours * HOUR, due + hours * HOUR) for hours in range(-23, 24) if hours]
    return len(set(found.values())) == len(found) and found["right"] not in shifted


@pytest.fixture(scope="module")
def depot(submission):
    """A month's first morning, and earlier days for backfills. Each likely mistake has a count of its own."""
    draw = submission.draw("scans")
    due = draw.day("summer", month_end=True) + DAY + 6 * HOUR
    busy = datetime(2026, 1, draw.randint(3, 8), 6, tzinfo=UTC)
    while True:
        moments = [day + hour * HOUR for day in (due, busy) for hour in range(-48, 48, 3)]
        moments += [day + number * DAY - SECOND for day in (due, busy) for number in (-1, 0, 1)]
        scans = {moment: draw.randint(1, 99) for moment in moments}
        scans[due - 12 * HOUR] += 1000  # More than one batch, and a number with four digits.
        if all(tells_mistakes_apart(scans, day) for day in (due, busy, busy + DAY)):
            return SimpleNamespace(scans=scans, due=due, busy=busy, quiet=busy + 30 * DAY, broken=due - 10 * DAY)


def report_of(due):
    return f"parcels_{due - DAY:%F}.txt"


def reports_around(moment):
    """A backfill of that moment makes the run due then or a day later, depending on the timetable."""
    return [report_of(moment + number * DAY) for number in range(2)]


@pytest.fixture(scope="module")
def play(submission, depot):
    scans = table("scans", "scanned_at TEXT", [(f"{scan:%F %T}",) for scan in Counter(depot.scans).elements()])

    def start(side, **settings):
        scenario = Scenario(
            now=depot.due + 19 * HOUR + 10 * MINUTE,
            duration=8 * MINUTE,
            environment=submission.draw("machine").machine(side),
            databases={"parcel_db": scans},
            collect=["work/parcels_*", "work/parcels_*/*"],
            **settings,
        )
        return submission.play(scenario)

    return start


@pytest.fixture(scope="module")
def trials(play, depot):
    files = {f"work/{name}": OLD_REPORT for name in (*reports_around(depot.quiet), "parcels_2025-12-24.txt")}
    # A folder in the report's place makes it impossible to write.
    files |= {f"work/{name}/taken": "" for name in reports_around(depot.busy)}
    return (
        play(
            "east",
            history=[PastRun(DAG, depot.due - 3 * DAY, dict.fromkeys(("start", COUNT, WRITE), "success"))],
            previews=[ALL_YEAR],
            actions=[
                Write({"work/parcel_db.db": None}, after=4 * MINUTE),
                Backfill(DAG, depot.broken, depot.broken, reprocess="completed", after=4 * MINUTE),
            ],
        ),
        play(
            "west",
            scheduled=False,
            files=files,
            actions=[
                Probe("warnings", WARNINGS),
                Backfill(DAG, depot.quiet, depot.quiet, reprocess="completed"),
                Backfill(DAG, depot.busy, depot.busy, reprocess="completed", after=4 * MINUTE),
            ],
        ),
    )


def run_near(trial, moment):
    runs = [run for run in trial.finished().runs if abs(run.run_after - moment) <= DAY]
    if not runs:
        raise Blocked("This cannot be judged until the DAG has its schedule and its `start_date` (step 1).")
    return min(runs, key=lambda run: abs(run.run_after - moment))


def last_try(trial, run, task_id):
    return next((each for each in reversed(trial.attempts(task_id)) if each.run_id == run.run_id), None)


def require_success(trial, run, task_id, circumstances=""):
    trial.task(DAG, task_id)
    attempt = last_try(trial, run, task_id)
    if circumstances and attempt and attempt.state != "success" and attempt.error:
        raise AssertionError(trial.explain.crash(f"{circumstances}, `{task_id}`", attempt))
    assert not circumstances or run.states.get(task_id) != "skipped", f"{circumstances}, `{task_id}` was skipped."
    if not attempt or attempt.state != "success":
        raise trial.explain.task_failure(task_id, trial.outcome)
    return attempt


def counted(trial, run, circumstances=""):
    attempt = require_success(trial, run, COUNT, circumstances)
    number = next(task for task in run.tasks if task.task_id == COUNT).xcoms.get("return_value")
    assert isinstance(number, int), (
        f"{circumstances or 'In the morning run'}, expected `{COUNT}` to return its number, but it returned "
        f"{number!r:.80}.{trial.evidence(attempt)}"
    )
    return number


def reports(trial):
    """What each file says, by its name."""
    return {name.removeprefix("work/"): text.strip()[:80] for name, text in trial.outcome.files.items()}


def morning(trial, depot):
    """The scheduled run, its count, the try that wrote the report, and the files."""
    run = run_near(trial, depot.due)
    attempt = last_try(trial, run, COUNT)
    is_dated = attempt and attempt.error and "day is out of range" in attempt.error.text
    number = counted(trial, run, "On a month's first morning" if is_dated else "")
    attempt = require_success(trial, run, WRITE)
    files = {name: text for name, text in reports(trial).items() if name not in reports_around(depot.broken)}
    task = trial.task(DAG, WRITE)
    assert files, f"`{WRITE}` succeeded, but the data folder has no file `parcels_DATE.txt`." + seen(
        (
            "Bash" in task.operator and not attempt.rendered.get("cwd"),
            'Keep `cwd="."`: without it, Bash runs in a temporary folder.',
        ),
        otherwise=trial.evidence(attempt),
    )
    return run, number, attempt, files


def require_count(trial, run, scans, circumstances=""):
    number, found = counted(trial, run, circumstances), counts(scans, run.run_after)
    mistake = next((name for name, wrong in found.items() if number and wrong == number), "")
    clock = trial.code_has(r"now\(|'now'|today\(|\.start_date")
    local = trial.code_has(r"astimezone\(\)|fromtimestamp|local")
    limit = trial.code_has(r"\bLIMIT\b|fetchmany")
    has_a_t = trial.code_has(r"isoformat\(\)|iso8601|%[dF]T|\bts\b")
    assert number == found["right"], (
        f"The run due at {run.run_after:%F %R} should count the {found['right']} parcels of the 24 hours before that, "
        f"but it counted {number}."
    ) + seen(
        (
            number == 0 and (not run.interval or run.interval[0] == run.interval[1]),
            "Its data interval is empty: it starts and ends at the same moment. Use a timetable that has intervals.",
        ),
        (clock, f"It started late. Take the window from the data interval, not from the clock:\n  {clock}"),
        (
            mistake == "closing day" and has_a_t,
            "SQLite compares the times as text, and `scanned_at` has a space where yours have a `T`. "
            f"Keep the starter's format:\n  {has_a_t}",
        ),
        (local, f"This machine is in {trial.scenario.environment['TZ']}, and the scans are in UTC:\n  {local}"),
        (number and number % 100 == 0 and limit, f"This takes only some of the scans:\n  {limit}"),
        (mistake == "with the end", "That includes the scans at exactly 06:00 at the end, which are the next run's."),
        (mistake == "without the start", "That leaves out the scans at exactly 06:00 at the start."),
        (
            mistake == "without either",
            "That leaves out the scans at the very start, and includes those at the very end."
            + " SQLite compares the times as text, and `scanned_at` has no `+00:00`."
            * bool(not trial.code_has(r"scanned_at *> ")),
        ),
        (mistake == "too short", "That leaves out the scans at 05:59:59, in the window's last second."),
        (mistake in ("closing day", "opening day"), "That is the count from midnight to midnight, not from 06:00."),
        (mistake == "day after", "That is the count for the 24 hours after it."),
        (mistake == "day before", "That is the count for the day before: the window has been moved back too far."),
        (
            number == 0 and run.interval == (run.run_after - DAY, run.run_after),
            f"Its data interval is right, and its logical date is the start of that, {run.logical_date}. "
            "The query found no scan between the two ends that it was given.",
        ),
        otherwise=trial.evidence(last_try(trial, run, COUNT)),
    )


@pytest.mark.step(1, points=1)
def test_loads_with_the_same_schedule_and_order(trials, remark):
    require_schedule(trials[0], DAG, "0 6 * * *")
    has_start = "start" in trials[0].dag(DAG).tasks
    require_order(trials[0], DAG, *["start"] * has_start, COUNT, WRITE)
    if not has_start:
        remark("The task `start` is gone. A sensor or an alert that names it would no longer find it.")


@pytest.mark.step(1)
def test_has_no_deprecation_warning(trials):
    warnings = sorted({each.split(" category=")[0] for each in trials[0].loaded().warnings if "eprecat" in each})
    assert not warnings, "\n".join(
        ["The file loads, but Airflow warns about it:", *(f"  {each}" for each in warnings), "Use the new names."]
    )
    hidden = trials[1].outcome.probes.get("warnings")
    assert not (hidden and hidden.result), (
        f"The file hides a warning, but the old name will still stop working:\n  {hidden.result[0]}\nUse the new name."
    )


@pytest.mark.step(2)
def test_the_count_reaches_the_report(trials, depot):
    trial, (_, number, attempt, files) = trials[0], morning(trials[0], depot)
    name, text = max(files.items())
    assert f"{number} parcels" in files.values(), (
        f'`{COUNT}` returned {number}, so {name} should say "{number} parcels", but it says "{text}".'
        + seen(
            (
                text == "None parcels" and not trial.code_has(rf"xcom_pull\(.*{COUNT}\W"),
                "`xcom_pull` found nothing. Pull the XCom from that task, by its id.",
            ),
            (text.startswith("["), "`xcom_pull` gives a list when `task_ids` is a list. Give it the one id."),
            otherwise=trial.evidence(attempt),
        )
    )


@pytest.mark.step(3)
def test_covers_the_day_just_ended(trials, depot):
    trial, (run, _, attempt, names) = trials[0], morning(trials[0], depot)
    if run.run_after != depot.due:
        raise Blocked("This cannot be judged until the DAG runs at 06:00 UTC (step 1).")
    require_count(trial, run, depot.scans)
    dated = [name for name in names if re.fullmatch(r"parcels_[\d-]+\.txt", name)]
    assert dated == [report_of(depot.due)], (
        f"The run due at {depot.due:%F %R} has the right count, but wrote {listed(names)}. "
        f"Expected `{report_of(depot.due)}`, named for the day on which the window opens."
        + seen(
            (run.logical_date == depot.due, "With your schedule, `ds` is the day on which it closes."),
            otherwise=trial.evidence(attempt),
        )
    )


@pytest.mark.step(3)
def test_a_rerun_replaces_the_report_even_with_nothing_to_count(trials, depot):
    trial, run = trials[1], run_near(trials[1], depot.quiet)
    require_count(trial, run, depot.scans, "For a day without scans")
    attempt, name = require_success(trial, run, WRITE, "For a day without scans"), report_of(run.run_after)
    files = reports(trial)
    for other in (path.removeprefix("work/") for path, text in trial.scenario.files.items() if text == OLD_REPORT):
        assert other == name or files.get(other) == OLD_REPORT.strip(), (
            f"The run that writes {name} also changed or removed {other}. The billing team needs the older reports."
        )
    text = files.get(name, "")
    misnamed = [each for each in files if f"work/{each}" not in trial.scenario.files and files[each] == "0 parcels"]
    _, number, _, first_files = morning(trials[0], depot)
    is_told_in_step_2 = f"{number} parcels" not in first_files.values() and not text.startswith(OLD_REPORT.strip())
    assert text == "0 parcels" or is_told_in_step_2, (
        f'When a day without scans was run again, expected {name} to say "0 parcels", but it says {text!r}.'
        + seen(
            (misnamed, f"The task wrote {listed(misnamed)} instead."),
            (
                text == OLD_REPORT.strip(),
                "That is what it held before. Always write it afresh." + trial.evidence(attempt),
            ),
            (text.startswith(OLD_REPORT), "The new line was appended to the old one. Replace the file."),
            otherwise=trial.evidence(attempt),
        )
    )


@pytest.mark.step(3)
def test_a_late_winter_run_counts_its_own_day_and_failures_show(trials, depot):
    trial, run = trials[1], run_near(trials[1], depot.busy)
    require_count(trial, run, depot.scans, "In a backfill, months later")
    # `mv` puts a file into the folder that has its name, which is no error.
    if not any(text for name, text in reports(trial).items() if name.startswith(report_of(run.run_after))):
        require_failure(trial, WRITE, "When the report could not be written")
    run_near(trials[0], depot.broken)
    require_failure(trials[0], COUNT, "When the table `scans` could not be read")


@pytest.mark.step(3)
def test_overlapping_runs_each_report_their_own_count(trials, play, depot):
    # An XCom belongs to one run, whereas a file or a Variable may be shared.
    if trials[0].code_has(rf"xcom_pull\(.*{COUNT}\W") or trials[0].dag(DAG).serialized.get("max_active_runs") == 1:
        return
    trial = play("west", scheduled=False, actions=[Backfill(DAG, depot.busy - DAY, depot.busy)])
    runs = [run for run in trial.finished().runs if run.states.get(WRITE) == "success"]
    due = {report_of(run.run_after): f"{counted(trial, run)} parcels" for run in runs}
    for name, expected in due.items():
        text = reports(trial).get(name, "")
        assert text == expected or text not in due.values(), (
            f'When two days ran in one backfill, expected {name} to say "{expected}", but it says {text!r}. '
            "The runs overlapped. Hand the count over as an XCom: unlike a file or a Variable, it belongs to one run."
        )


@pytest.mark.step(3)
def test_remarks_on_runs_that_hold_up_later_ones(trials, remark):
    if risk := holding_up(trials[0], DAG):
        remark(risk)
