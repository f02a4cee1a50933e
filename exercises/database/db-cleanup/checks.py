import math
import re
from datetime import UTC, datetime, timedelta

import pytest

from daglings.checks.authoring import (
    METADATA,
    Blocked,
    PastRun,
    Preview,
    Query,
    RowsByAge,
    Scenario,
    changes,
    count,
    holding_up,
    listed,
    may_hide_errors,
    own_output,
    refusing,
    require_failure,
    require_schedule,
    seen,
    timing_out,
    with_value,
)

DAG, TASK = "db_cleanup_dag", "cleanup_old_tasks"
START = datetime(2024, 1, 1, tzinfo=UTC)
DAY, HOUR = timedelta(days=1), timedelta(hours=1)
# A month without a gap, and a day in each of the other months: together they settle any cron expression.
PREVIEWS = [Preview(START, 32), *(Preview(START.replace(month=month, day=15), 2) for month in range(3, 13))]
ROWS = Query(
    "SELECT id, dag_id, run_id, state, working_set AS is_latest_try, coalesce(end_date, updated_at) AS date "
    "FROM task_instance"
)
# What a `PastRun` cannot say: an old job, an earlier try of a task, history of the cleanup DAG itself, and a recent
# run of another DAG with the same run id and task id.
ADDITIONS = """
INSERT INTO job (job_type, state, start_date, end_date, latest_heartbeat)
VALUES ('SchedulerJob', 'success', '2024-02-01 00:00:00', '2024-03-01 00:00:00', '2024-03-01 00:00:00');
INSERT INTO dag_run (dag_id, run_id, run_type, state, log_template_id, logical_date, run_after, start_date, end_date)
VALUES ('{dag}', '{run}', 'scheduled', 'success', 1, {date}, {date}, {date}, {date}),
       ('repair', '{run}', 'manual', 'success', 1, {recent}, {recent}, {recent}, {recent});
INSERT INTO task_instance
    (id, dag_id, run_id, task_id, state, try_number, working_set, pool, pool_slots, max_tries, start_date, end_date)
VALUES (printf('%032d', 1), '{dag}', '{run}', '{task}', 'failed', 1, NULL, 'default_pool', 1, 1, {date}, {date}),
       (printf('%032d', 2), '{dag}', '{run}', '{task}', 'success', 2, 1, 'default_pool', 1, 1, {date}, {date}),
       (printf('%032d', 0), 'repair', '{run}', '{task}', 'success', 2, 1, 'default_pool', 1, 1, {recent}, {recent});
"""
BACKLOG = """
PRAGMA temp_store=MEMORY;
WITH RECURSIVE counted(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counted WHERE n < {size})
INSERT INTO task_instance
    (id, dag_id, run_id, task_id, state, try_number, working_set, pool, pool_slots, max_tries, start_date, end_date)
SELECT printf('%032d', n + 2), dag_id, run_id, 'sweep_' || n, state, 1, 1, pool, 1, 1, start_date, end_date
FROM counted, task_instance WHERE id = printf('%032d', 2);
"""
LIMIT = r"(?i)\blimit\b|fetchmany|slice\(|\[\s*0?:\s*\w+\]"
CAPPED_LOOP = r"(?i)\brange\((?!0,\s*len)|max_?(batch|round|loop|iter|pass)"
REPORT = re.compile(r"\bdeleted\s+(\d[\d,_]*)\s+old\s+task\s+instances?\b", re.IGNORECASE)
LOCAL_TIME = r"\b(?:now|today)\(\)"


def history(now, ages):
    """DAGs whose runs share run ids."""
    for index, age in enumerate(ages):
        date = now - age
        yield PastRun("sales", date, {"extract": "success", "load": "success", "alert": "skipped"})
        if index % 2 == 0:
            yield PastRun("billing", date, {"invoice": "failed", "send": "upstream_failed", "fax": "removed"}, "failed")
        if index % 3 == 0:
            yield PastRun("crm_sync", date, {"pull": "success"}, run_type="manual")
    yield PastRun("crm_sync", now - 3 * HOUR, {"pull": "running", "push": "queued"}, "running")


class Cleanup:
    def __init__(self, submission, now, days, old_ages, text=None, sql="", queries=None, **more):
        recent_ages = [days * DAY - HOUR, 7 * HOUR, *(age * DAY for age in range(2, days - 1, 5))]
        ages = [*old_ages, *recent_ages]
        date, recent = (f"'{now - age:%F %T.%f}'" for age in (ages[0], 3 * DAY))
        additions = ADDITIONS.format(dag=DAG, task=TASK, run="earlier", date=date, recent=recent)
        scenario = Scenario(
            now=now + timedelta(minutes=5),
            latest_midnight=[DAG],
            metadata_connection="airflow_db",
            history=list(history(now, ages)),
            variables={"region": "north", "tmp_export": "kept"},
            databases={METADATA: additions + sql},
            queries=queries or {"history": ROWS},
            **more,
        )
        self.days = days
        self.trial = submission.play(scenario, text=text, show=RowsByAge("history", days, "task instances"))

    def age(self, row):
        return (self.trial.scenario.now - row.date) / DAY

    def gone(self):
        """Deleted, and not merely changed."""
        rows = changes(self.trial, "history")
        left = {row.id for row in rows.after}
        return [row for row in rows.before if row.id not in left]

    def old_left(self):
        """Days may be counted from the run's logical date, which for a data interval is a day back."""
        rows, gone, now = changes(self.trial, "history"), self.gone(), self.trial.scenario.now
        dates = [run.logical_date for run in self.trial.outcome.runs if run.logical_date and run.run_after > now - DAY]
        cutoff = max(min([now, *dates]), now - DAY - HOUR) - self.days * DAY
        return [row for row in rows.before if row.date < cutoff and row not in gone]

    def tally(self, kind):
        attempts = self.trial.attempts(TASK)
        return sum(getattr(each, kind).get("task_instance", 0) for attempt in attempts for each in attempt.transactions)

    def reported(self):
        log = [line.text for attempt in self.trial.attempts(TASK)[-1:] for line in attempt.log]
        written = "\n".join(text for text in log if not text.startswith("Done. Returned value"))
        return [int(re.sub(r"\D", "", number)[:30]) for number in REPORT.findall(written)]


def first_night(submission, text=None, **more):
    """Over 100 rows are due, some of them by only 14 hours."""
    draw = submission.draw("first night")
    ages = [400 * DAY, 30 * DAY + 14 * HOUR, *(age * DAY for age in draw.numbers(32, 95, draw.randint(21, 24)))]
    return Cleanup(submission, draw.day("summer"), 30, ages, text, **more)


@pytest.fixture(scope="module")
def started(submission):
    """On the second night nothing is due, so that any cutoff but the right one deletes a row."""
    draw = submission.draw("quiet night")
    days, now = draw.randint(47, 58), draw.day("winter", year=2025)
    text = with_value(submission.text, "retention_days", days)
    return (
        first_night(submission, previews=PREVIEWS),
        Cleanup(submission, now, days, [], text, environment=draw.machine("east")),
    )


@pytest.fixture(scope="module")
def as_written(started):
    return started[0].trial


@pytest.fixture(scope="module")
def thirty_days(submission, started, as_written):
    """A wrong value costs step 2 only: the cleanup is then judged with the right one."""
    value = as_written.loaded().values.get("retention_days")
    if value and value.plain is None:
        raise Blocked("This cannot be judged until `retention_days` is a number (step 2).")
    if value and value.plain != 30:
        return first_night(submission, with_value(submission.text, "retention_days", 30))
    return started[0]


@pytest.fixture(scope="module")
def quiet(started):
    return started[1]


@pytest.fixture(scope="module")
def backlog(submission, as_written):
    """For code that limits its delete: a night with more old rows than the numbers in that code would allow."""
    if not as_written.code_has(LIMIT):
        return None
    written = {int(each.replace("_", "")) for each in re.findall(r"\b[1-9][\d_]{0,8}\b", submission.text)}
    largest = sorted(written - {START.year, 30})[-2 if as_written.code_has(CAPPED_LOOP) else -1 :]
    queries = {
        "history": Query(f"{ROWS.sql} WHERE task_id NOT GLOB 'sweep_*'"),
        "backlog": Query("SELECT count(*) AS size FROM task_instance WHERE task_id GLOB 'sweep_*'"),
    }
    sql = BACKLOG.format(size=min(max(math.prod(largest), 1000), 100_000))
    return first_night(submission, with_value(submission.text, "retention_days", 30), sql=sql, queries=queries)


def has_succeeded(cleanup):
    return not cleanup.trial.outcome.limit and any(each.state == "success" for each in cleanup.trial.attempts(TASK))


def backlog_left(cleanup):
    return changes(cleanup.trial, "backlog").after[0].size + sum(bool(row.is_latest_try) for row in cleanup.old_left())


def why_it_stopped(trial):
    offset, cap, limit = map(trial.code_has, (r"(?i)\boffset\b", CAPPED_LOOP, LIMIT))
    return seen(
        (offset, f"Deleted rows are gone, so an offset skips others:\n  {offset}"),
        (cap, f"If this caps the number of batches, go on until no rows are left:\n  {cap}"),
        otherwise=f" This limits the delete, so repeat it until no rows are left:\n  {limit}",
    )


@pytest.mark.step(1)
def test_starts_on_new_year_2024(as_written):
    start = as_written.dag(DAG).start_date
    assert start, "Your DAG has no `start_date`. It should start on 1 January 2024."
    assert start == START, (
        f"Expected the DAG to start at 2024-01-01 00:00 UTC, but it starts at {start.astimezone(UTC):%F %R} UTC."
        + seen(
            (abs(start - START) <= 14 * HOUR and as_written.code_has(r"\btz(info)?\s*="), "Give that date in UTC."),
            (abs(start - as_written.scenario.now) <= 2 * DAY, "That moves with the clock. Give it a fixed date."),
        )
    )


@pytest.mark.step(1)
def test_runs_daily_at_midnight(as_written):
    require_schedule(as_written, DAG, "0 0 * * *")


@pytest.mark.step(1)
def test_remarks_on_runs_that_hold_up_later_ones(as_written, remark):
    if risk := holding_up(as_written, DAG):
        remark(risk)


@pytest.mark.step(2)
def test_retention_days_is_thirty(as_written):
    values = as_written.loaded().values
    alike = [name for name in values if "retention" in name.lower()]
    assert "retention_days" in values, "Your file has no `retention_days` at its top level. " + (
        f"It has {listed(alike)}: the name must match exactly." if alike else "Set it outside every function."
    )
    value = values["retention_days"]
    assert value.type != "str", f"`retention_days` is the text {value.shown}. Make it a number: leave the quotes out."
    assert value.plain == 30, f"Expected `retention_days` to be the number 30, but it is {value.shown}."


def fixed_date(trial):
    is_moving = trial.code_has(
        r"(?i)now|today|current_|logical_date|run_after|data_interval|\b[dt]s\b|time\(\)|context"
    )
    return not is_moving, "Its cutoff does not move with the date. Count back from the current time."


def what_was_missed(cleanup, gone, left):
    for column, kind in (("dag_id", "DAG"), ("state", "state")):
        missed = sorted({getattr(row, column) for row in left})
        if not any(getattr(row, column) in missed for row in gone if row.is_latest_try):
            return f"Their {kind}s: {listed(missed)}. Delete by age alone, whatever the {kind}."
    youngest, oldest = min(map(cleanup.age, left)), max(map(cleanup.age, left))
    return f"The youngest is {youngest:.1f} days old." + seen(
        fixed_date(cleanup.trial),
        (oldest < min(map(cleanup.age, gone)), "Only older ones went, so your cutoff lies too far back."),
        (cleanup.trial.code_has(LIMIT), why_it_stopped(cleanup.trial).lstrip()),
        (youngest > max(map(cleanup.age, gone)), "Only younger ones went, but there is no upper limit on age."),
        otherwise=cleanup.trial.evidence(TASK),
    )


def assert_nothing_else_went(cleanup):
    lost = cleanup.trial.outcome.lost
    others = {table: rows for table, rows in lost.items() if table not in ("task_instance", "xcom_v2")}
    assert not others, (
        f"Your task also deleted or changed rows in {listed(others)} ({sum(others.values())} in all). "
        "Delete only task instances."
    )
    gone = cleanup.gone()
    changed = lost.get("task_instance", 0) - len(gone)
    assert changed <= 0, f"Your task also changed {count(changed, 'task instance')}. Leave those that stay as they are."
    xcoms = lost.get("xcom_v2", 0) - sum(row.dag_id != DAG for row in gone)
    assert xcoms <= 0, f"Your task also changed or deleted {count(xcoms, 'XCom')} of task instances that stay."


@pytest.mark.step(3, points=1)
def test_deletes_the_old_rows_only(thirty_days, remark):
    trial = thirty_days.trial
    parse, dags = trial.loaded(), list(trial.outcome.dags)
    trial.task(dags[0] if len(dags) == 1 else DAG, TASK)
    assert not parse.transactions, (
        "Your file deletes rows as soon as Airflow reads it, which it does every 30 seconds. "
        "Move the delete into the task's function, and do not call that function yourself."
    )
    gone, old_left = thirty_days.gone(), thirty_days.old_left()
    left = [row for row in old_left if row.is_latest_try]
    recent = [row for row in gone if thirty_days.age(row) < 30]
    youngest = min(map(thirty_days.age, recent), default=0)
    assert not recent, (
        f"Your task deleted {count(len(recent), 'recent task instance')}, newer than 30 days. "
        f"The youngest was {youngest:.2f} days old."
        + seen(
            (recent == gone, f"It kept all {len(old_left)} old ones, so your comparison points the wrong way."),
            (
                all(row.state in ("running", "queued") for row in recent),
                "They have no `end_date` since they still run.",
            ),
            (
                all(row.run_id == "earlier" for row in recent),
                "It shares its `run_id` with an old run of another DAG. Those are unique only within a DAG, so judge "
                "each row by its own date.",
            ),
            (youngest > 29, "Your cutoff is up to a day late. Compare exact moments, 30 whole days back."),
            fixed_date(trial),
            (trial.code_has(r"\b(hours|minutes|seconds)\s*=\s*retention"), "The unit of `retention_days` is days."),
            (not trial.code_has(r"(?i)where|filter"), "Your delete has no condition."),
            (
                trial.code_has(r"^[ \t]*\w+\.(where|filter)\(.*\)$"),
                "`where` and `filter` return a new statement. Use it.",
            ),
            (trial.code_has(r"TaskInstance\.\w+.*\b(and|or)\b"), "Python's `and` and `or` do not build SQL."),
            (youngest < 0.5, "Even today's went, so your cutoff does not lie in the past."),
            otherwise=trial.evidence(TASK),
        )
    )
    if thirty_days.tally("deleted") and not gone and not any(each.error for each in trial.attempts(TASK)):
        reported = thirty_days.reported()
        claim = f'printed "Deleted {reported[-1]} old task instances"' if reported else "ran a delete"
        raise AssertionError(
            f"Your task {claim}, but they are all still in the database. "
            + (
                "The delete was rolled back: no commit came after it in its session."
                if trial.code_has(r"\.commit\(\)")
                else "The delete was rolled back when the session closed. Commit it."
            )
        )
    trial.succeeded(TASK)
    assert gone, (
        f"Your task succeeded, but deleted nothing: all {len(old_left)} old task instances are still there."
        + seen(
            (
                not trial.code_has(r"\.(execute|delete|run|scalars?)\("),
                "A statement does nothing until it is executed.",
            ),
            (trial.code_has(r"_date\s*==\s*[^N]"), "`==` matches only rows from that very moment."),
            fixed_date(trial),
            (
                place := trial.code_has(r"^[ \t]*except\b"),
                f"This line may hide an error:\n  {place}{trial.evidence(TASK)}",
            ),
            otherwise=trial.evidence(TASK),
        )
    )
    assert not left, (
        f"Your task deleted {count(len(gone), 'task instance')}, but left {len(left)} older than 30 days. "
        + what_was_missed(thirty_days, gone, left)
    )
    assert_nothing_else_went(thirty_days)
    assert any(("GetConnection", "airflow_db") in process.requests for process in trial.outcome.processes), (
        "The right rows go, but your task finds the database by itself, which works only here. "
        "Get the engine from the connection `airflow_db`."
    )
    if old_left:
        remark(
            "Your task leaves the rows for earlier tries of retried tasks, so they would stay for ever. "
            "The execution option `include_all_attempts=True` takes them too."
        )


@pytest.mark.step(3, points=2)
def test_follows_retention_days(as_written, quiet):
    if "retention_days" not in as_written.loaded().values:
        raise Blocked("The right rows go. The rest cannot be judged until `retention_days` exists (step 2).")
    trial, gone = quiet.trial, quiet.gone()
    setting = f"With `retention_days = {quiet.days}` in your file, on {trial.scenario.now:%F}"
    youngest = min(map(quiet.age, gone), default=0)
    local = trial.code_has(LOCAL_TIME)
    assert not gone, (
        f"{setting}, your task deleted {count(len(gone), 'recent task instance')}. "
        f"The youngest was {youngest:.2f} days old."
        + seen(
            (
                youngest > quiet.days - 1 and local,
                f"That machine is in {trial.scenario.environment['TZ']}, and this is its local time:\n  {local}",
            ),
            (30 <= youngest < 35, "It still keeps 30 days. Work out the cutoff from that variable."),
            (youngest < 1, "Its cutoff does not move with the date. Count back from the current time."),
            otherwise=trial.evidence(TASK),
        )
    )
    attempts = trial.attempts(TASK)
    assert attempts and attempts[-1].state in ("success", "skipped"), (
        f"{setting}, no row was old enough to go. {trial.explain.task_failure(TASK, trial.outcome)}"
    )
    assert_nothing_else_went(quiet)


@pytest.mark.step(3)
def test_follows_a_shorter_retention(submission, as_written):
    # Only code that bounds the value can follow it upwards and not downwards.
    if bound := as_written.code_has(r"\bmax\(|\bretention_days\s*[<>]|[<>]=?\s*retention_days"):
        text = with_value(submission.text, "retention_days", 7)
        week = Cleanup(submission, as_written.scenario.now.replace(minute=0), 7, [40 * DAY, 8.5 * DAY], text)
        left = [row for row in week.old_left() if row.is_latest_try] if has_succeeded(week) else []
        assert not left, (
            f"With `retention_days = 7` in your file, your task left {count(len(left), 'older task instance')}. "
            f"The cutoff must follow a smaller value too:\n  {bound}"
        )


@pytest.mark.step(3)
def test_clears_a_backlog(backlog):
    if backlog and has_succeeded(backlog):
        left = backlog_left(backlog)
        assert not left, (
            f"With a larger history, your task deleted {backlog.tally('deleted')} task instances and succeeded, "
            f"but left {left} older than 30 days.{why_it_stopped(backlog.trial)}"
        )


@pytest.mark.step(3)
def test_deletes_through_the_orm(thirty_days):
    assert thirty_days.tally("deleted") or thirty_days.trial.attempts(TASK) == thirty_days.trial.outcome.attempts, (
        f"The right rows go, but another task deletes them. Do it in `{TASK}`."
    )
    assert thirty_days.tally("through_orm") >= len(thirty_days.gone()), (
        "The right rows go, but they are deleted by SQL that was not built from the model. This step is about the "
        "ORM: build the statement from `TaskInstance`, as the lesson's example does with `Variable`."
    )


def assert_true_report(cleanup, setting="", backlog_size=0):
    trial, gone, reported = cleanup.trial, cleanup.gone(), cleanup.reported()
    deleted = len(gone) + backlog_size
    attempt = trial.attempts(TASK)[-1]
    output = own_output(attempt)
    assert reported, (
        f'{setting}Expected "Deleted {deleted} old task instances" in the task log, but '
        + (f'the last thing your task wrote is "{output[-1][:200]}".' if output else "your task wrote nothing.")
        + seen(
            (not gone, "Report 0 too."),
            (any("{" in line for line in output[-1:]), "Braces are filled in only with an `f` before the text."),
            (trial.code_has(r"\.debug\("), "The task log starts at level INFO."),
            (trial.code_has(r"(?i)return\b.*deleted") and not output, "Returning it is not enough: print it."),
        )
    )
    # Batches may each report their share, with or without a total at the end. Earlier tries may count or not.
    true_counts = {deleted, deleted - sum(not row.is_latest_try for row in gone)}
    batches = [each.deleted.get("task_instance") for each in attempt.transactions]
    assert true_counts & {sum(reported), reported[-1]}, (
        f'{setting}Your task wrote "Deleted {reported[-1]} old task instances", but it deleted {deleted}.'
        + seen(
            (batches[1:] and reported[-1] in (0, batches[-1]), "That is its last batch only. Add them all up."),
            (batches[1:] and reported[-1] > deleted, "Add up the `rowcount` of each batch: the last one is not full."),
            (reported[-1] == 0 and trial.code_has(r"count\("), "After the delete there is nothing left to count."),
            (not trial.code_has("rowcount"), "Take the number from the delete's own result."),
        )
    )


@pytest.mark.step(4)
def test_reports_the_true_count(thirty_days, quiet, backlog):
    succeeded = any(attempt.state == "success" for attempt in thirty_days.trial.attempts(TASK))
    if not (succeeded and thirty_days.gone() and not thirty_days.trial.loaded().transactions):
        raise Blocked("This cannot be judged until the task deletes rows (step 3).")
    assert_true_report(thirty_days)
    if not any(attempt.state in ("success", "skipped") for attempt in quiet.trial.attempts(TASK)):
        raise Blocked("This cannot be judged until the task works on every night (step 3).")
    assert_true_report(quiet, "" if quiet.gone() else "One night, no row was old enough to go. ")
    if backlog and has_succeeded(backlog) and not backlog_left(backlog):
        size = changes(backlog.trial, "backlog").before[0].size
        assert_true_report(backlog, "One night, the history was larger. ", size)


@pytest.mark.step(4)
def test_a_refused_delete_fails_the_task(submission, as_written):
    # Code that catches nothing lets the error through, and is spared the wait.
    if may_hide_errors(as_written):
        text = with_value(submission.text, "retention_days", 30)
        refusal = first_night(submission, text, sql=refusing("DELETE", "task_instance"))
        outage = first_night(submission, text, sql=timing_out("DELETE", "task_instance"))
        require_failure(refusal.trial, TASK, "When the database refused the delete")
        require_failure(outage.trial, TASK, "When the delete raised an `OperationalError`, as after a time-out")
