import re
from datetime import timedelta

import pytest

from daglings.checks.authoring import (
    ALL_YEAR,
    METADATA,
    Blocked,
    PastRun,
    Query,
    RowsByAge,
    Scenario,
    Trigger,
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
)

DAG, TASK = "safe_cleanup", "purge_history"
RETENTION, BATCH = "history_retention_days", "history_batch_size"
DAY, HOUR = timedelta(days=1), timedelta(hours=1)
QUERIES = {
    "runs": Query(f"SELECT dag_id, run_id, end_date FROM dag_run WHERE dag_id != '{DAG}'"),
    "tasks": Query(f"SELECT dag_id, run_id FROM task_instance WHERE dag_id != '{DAG}'"),
    "events": Query(f"SELECT id, dag_id, run_id, dttm FROM log WHERE dag_id IS NOT '{DAG}'"),
}
# What a `PastRun` cannot say: runs that lack a date, one that took weeks, a recent event about an old run, and old
# events about no DAG.
ADDITIONS = """
CREATE TRIGGER lose_dates AFTER INSERT ON dag_run WHEN NEW.dag_id = 'repair' BEGIN
    UPDATE dag_run SET logical_date = NULL WHERE id = NEW.id AND run_type = 'asset_triggered';
    UPDATE dag_run SET start_date = NULL WHERE id = NEW.id AND state = 'failed';
END;
INSERT INTO dag_run (dag_id, run_id, run_type, state, log_template_id, logical_date, run_after, start_date, end_date)
VALUES ('sales', 'long', 'manual', 'success', 1, '{old}', '{old}', '{old}', '{recent}');
INSERT INTO log (event, dag_id, run_id, dttm) VALUES ('patch_dag_run', 'sales', '{old_run}', '{recent}');
WITH RECURSIVE counted(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM counted WHERE n < {events})
INSERT INTO log (event, dttm) SELECT 'cli_dag_list', '{old}' FROM counted;
"""
OWN_HISTORY = f"""
INSERT INTO dag_run (dag_id, run_id, run_type, state, log_template_id, run_after, start_date, end_date)
VALUES ('{DAG}', 'earlier', 'manual', 'success', 1,
        '2024-02-01 00:00:00', '2024-02-01 00:00:00', '2024-02-01 00:00:00');
"""
OWN_EVENT = (
    f"INSERT INTO log (event, dag_id, run_id, dttm) VALUES ('success', '{DAG}', 'earlier', '2024-02-01 00:00:00');"
)
OWN_ROWS = Query(
    " UNION ALL ".join(f"SELECT '{name}' AS name FROM {name} WHERE run_id = 'earlier'" for name in ("dag_run", "log"))
)
# An integer overflow is an `OperationalError` that can wait for one row: the last of its kind.
LATE_OUTAGE = """
CREATE TRIGGER late_outage BEFORE DELETE ON {table}
WHEN OLD.{kind} AND (SELECT count(*) FROM {table} WHERE {kind}) = 1
BEGIN SELECT abs(-9223372036854775807 - 1); END;
"""
EARLY_EXIT = r"\bbreak\b|\bwhile\b.*([<>]|!=|\band\b)"
CAPPED_LOOP = (
    r"(?i)\brange\((?!0,\s*len)|max_?(batch(?!_size)|round|loop|iter|pass|rows|runs|del)|[<>]=?\s*[1-9]\d|islice"
)
REPORT = re.compile(r"(?i)would delete\s+(\d[\d,]{0,30})\s+runs?\b")
GUARD = re.compile(r"(?i)(days|retention)\w*\s*[<>]=?\s*[01]\b")
PURGED_TABLES = {"dag_run", "task_instance", "xcom_v2", "log"}
STAYING = ("recent", "unfinished", "backfill", "newest")
NOT_SPECIAL = {
    "last due": "It is the newest of the expired scheduled runs of `sales`, which has newer ones. "
    "Find the newest among all of a DAG's scheduled runs, whatever their age.",
    "before unfinished": "The newest scheduled run of `billing` is a later one, which is still running. "
    "Find the newest among all of a DAG's scheduled runs, whatever their state.",
    "twin": "It has the same date and `run_id` as the newest scheduled run of `tax_report`. "
    "Those are unique only within a DAG: pick the runs to keep by `id`, or match `dag_id` too.",
    "never scheduled": "That DAG has no scheduled run at all, so none of its old runs has to stay.",
    "undated": "It has no `logical_date`, like many runs that an asset or a person starts. Go by `end_date` alone.",
    "never started": "It was marked as failed while it was queued, so it has no `start_date`. Go by `end_date` alone.",
}


def history(now, days, ages):
    """Runs by their role. The nearest to the cutoff lie 1 hour after it, and 14 hours before."""

    def run(dag_id, age, state="success", **more):
        return PastRun(dag_id, now - age * DAY, {"extract": state, "load": state}, state, **more)

    return {
        "old": [run("sales", days + age) for age in (15 / 24, *ages)],
        "recent": [run("sales", age) for age in (days - 1 / 24, *range(days - 3, 0, -6))],
        "unfinished": [run("crm_sync", 150, "running"), run("crm_sync", 140, "queued"), run("billing", 125, "running")],
        "backfill": [run("sales", 300, run_type="backfill", started=now - min(2, days / 2) * DAY)],
        "newest": [run("tax_report", 200), run("crm_sync", 120, "failed")],
        "last due": [run("sales", days + 14 / 24)],
        "before unfinished": [run("billing", 126)],
        "twin": [run("sales", 200)],
        "never scheduled": [run("repair", 160, run_type="manual")],
        "undated": [run("repair", 165, run_type="asset_triggered")],
        "never started": [run("repair", 168, "failed", run_type="manual")],
        "run again": [run("tax_report", 290, started=now - 115 * DAY)],
        "failed": [run("crm_sync", 130, "failed")],
        "not scheduled": [
            run("tax_report", 110, run_type="manual"),
            run("tax_report", 170, run_type="backfill", started=now - 105 * DAY),
            run("tax_report", 180, run_type="asset_triggered"),
        ],
    }


class Cleanup:
    def __init__(self, submission, days, variables, events=3, sql="", more_ages=(), roles=None, queries=QUERIES, **how):
        draw = submission.draw("history")
        now = draw.day() + timedelta(minutes=5)
        self.days, self.variables = days, variables
        self.runs = history(now, days, [*draw.numbers(2, 50, draw.randint(10, 14)), *more_ages])
        additions = ADDITIONS.format(
            old=f"{now - (days + 9.5) * DAY:%F %T.%f}",
            recent=f"{now - min(3, days / 2) * DAY:%F %T.%f}",
            old_run=self.runs["old"][0].run_id,
            events=events,
        )
        self.runs = {role: runs if role in (roles or self.runs) else [] for role, runs in self.runs.items()}
        scenario = Scenario(
            now=now,
            metadata_connection="airflow_db",
            history=sorted((run for runs in self.runs.values() for run in runs), key=lambda run: run.logical_date),
            databases={METADATA: additions + sql},
            variables={name: str(value) for name, value in variables.items()},
            queries=queries,
            **self._start(now, how.pop("dry_run", None)),
            **how,
        )
        self.trial = submission.play(scenario, show=RowsByAge("runs", days, "DAG runs"))

    @staticmethod
    def _start(now, dry_run):
        if dry_run is None:
            return {"latest_midnight": [DAG]}
        return {"scheduled": False, "actions": [Trigger(DAG, now, {"dry_run": dry_run})]}

    def setting(self, name):
        return f"With `{name}` " + (f"set to {self.variables[name]}" if name in self.variables else "not set")

    def attempt(self):
        self.trial.task(DAG, TASK)
        return self.trial.succeeded(TASK)[0]

    def rows(self, name):
        self.attempt()
        return changes(self.trial, name)

    def gone(self, role):
        there = {(row.dag_id, row.run_id) for row in changes(self.trial, "runs").after}
        return [run for run in self.runs[role] if (run.dag_id, run.run_id) not in there]

    def left(self, role):
        gone = self.gone(role)
        return [run for run in self.runs[role] if run not in gone]

    def due(self):
        return sum(len(runs) for role, runs in self.runs.items() if role not in STAYING)

    def age(self, moment):
        return (self.trial.scenario.now - moment) / DAY

    def batches(self, table):
        transactions = (each for attempt in self.trial.outcome.attempts for each in attempt.transactions)
        return [each.deleted[table] for each in transactions if table in each.deleted]

    def loop_fault(self, table):
        """Why rows are left, if that lies in the batches."""
        size, batches = self.variables.get(BATCH, 1000), self.batches(table)
        offset, cap = self.trial.code_has(r"(?i)\boffset\b"), self.trial.code_has(CAPPED_LOOP)
        return seen(
            (
                sum(batches) > self.trial.outcome.lost.get(table, 0),
                "A delete was rolled back: no commit came after it.",
            ),
            (batches == [size], f"It deleted one batch of {size} and stopped. Repeat until no rows are left."),
            (size in batches and offset, f"Deleted rows are gone, so an offset skips others:\n  {offset}"),
            (
                set(batches) == {size},
                f"It deleted {len(batches)} full batches, and stopped before the rest."
                + (cap and f" If this caps them, go on until no rows are left, or fail:\n  {cap}"),
            ),
        )


@pytest.fixture(scope="module")
def cleanups(submission):
    draw = submission.draw("settings")
    days = draw.randint(40, 55)
    variables = {RETENTION: days, BATCH: draw.randint(3, 6)}
    is_guarded = GUARD.search(submission.text) and re.search(r"\b(raise|assert)\b", submission.text)
    preview = Trigger(DAG, conf={"dry_run": True}, after=timedelta(minutes=30))
    own_history = {"sql": OWN_HISTORY + OWN_EVENT, "queries": QUERIES | {"own": OWN_ROWS}}
    return {
        "default": Cleanup(submission, 28, {}, events=1000, previews=[ALL_YEAR], **own_history),
        "set": Cleanup(submission, days, variables, dry_run=False, environment=draw.machine("east")),
        "dry": Cleanup(submission, 1, {RETENTION: 1, BATCH: 1}, dry_run=True),
        "quiet": Cleanup(submission, 28, {}, roles=STAYING, actions=[preview]),
        "negative": None if is_guarded else Cleanup(submission, days, {RETENTION: -days}),
    }


@pytest.fixture(scope="module")
def deleting(cleanups):
    cleanups["default"].attempt()
    if not cleanups["default"].gone("old"):
        raise Blocked("This cannot be judged until the nightly run deletes old runs (step 1).")
    return cleanups["default"]


def assert_keeps_its_days(cleanup):
    trial, attempt = cleanup.trial, cleanup.attempt()
    expected = f"{cleanup.setting(RETENTION)}, expected {cleanup.days} days of runs to stay"
    asked = [key for kind, key in attempt.requests if kind == "GetVariable"]
    unread = (RETENTION not in asked, f"It never read that Variable{f', only {listed(asked)}' if asked else ''}.")
    lost, stale = cleanup.gone("recent"), cleanup.left("old")
    youngest = min((cleanup.age(run.logical_date) for run in lost), default=0)
    zone, local = trial.scenario.environment.get("TZ"), trial.code_has(r"\b(?:now|today)\(\)")
    assert not lost, (
        f"{expected}, but your task deleted {count(len(lost), 'newer run')} of `sales`. "
        f"The youngest was {youngest:.2f} days old."
        + seen(
            (not cleanup.gone("old"), "It kept all the older ones, so your comparison points the wrong way."),
            (len(lost) == 1 and zone and local, f"That machine is in {zone}, and this is its local time:\n  {local}"),
            unread,
            (place := trial.code_has(r"DagRun\.\w+.*\b(and|or)\b"), f"`and` and `or` do not build SQL:\n  {place}"),
            (not cleanup.left("recent"), f"Not one recent run stayed.{trial.evidence(attempt)}"),
            (zone and youngest < 34, "It reads the Variable, but its cutoff does not follow."),
            otherwise=" So your cutoff is too late.",
        )
    )
    ages = sorted(cleanup.age(run.logical_date) for run in stale)
    output = "\n".join(own_output(attempt)).lower()
    assert not stale, (
        f"{expected}, but your task also left {count(len(stale), 'older run')} of `sales`. "
        f"The oldest is {ages[-1]:.1f} days old."
        + seen(
            (
                "would delete" in output and not trial.outcome.lost,
                "It made a dry run, though "
                + ("it was triggered with `dry_run` false." if zone else "that was the nightly run.")
                + (
                    ' The text "False" counts as true.'
                    if trial.code_has(r"""(?i)["']false["']|\{\{.*dry_run""")
                    else ""
                ),
            ),
            (fault := cleanup.loop_fault("dag_run"), fault.lstrip()),
            unread,
            (
                cleanup.gone("old") and ages[-1] < cleanup.days + 50,
                "Older ones went, so your cutoff lies too far back.",
            ),
            (place := trial.code_has(r"DagRun\.\w+.*\b(and|or|not in)\b"), f"That Python builds no SQL:\n  {place}"),
            otherwise=trial.evidence(attempt),
        )
    )


@pytest.mark.step(1)
def test_follows_the_variable(cleanups):
    parse = cleanups["set"].trial.loaded()
    assert not any(kind == "GetVariable" for kind, _ in parse.requests), (
        "Your file reads a Variable whenever Airflow loads it, about every 30 seconds. "
        "Move `Variable.get` inside the task's function."
    )
    assert not parse.transactions, "Your file deletes rows whenever Airflow loads it. Delete only inside the task."
    assert_keeps_its_days(cleanups["default"])
    assert_keeps_its_days(cleanups["set"])


@pytest.mark.step(1)
def test_still_runs_every_night(cleanups, remark):
    require_schedule(cleanups["default"].trial, DAG, DAY)
    if risk := holding_up(cleanups["default"].trial, DAG):
        remark(risk)


@pytest.mark.step(1)
def test_remarks_on_a_negative_retention(cleanups, remark):
    slip = cleanups["negative"]
    if slip and not slip.trial.outcome.limit and slip.gone("recent"):
        remark(
            f"{slip.setting(RETENTION)}, the cutoff lay in the future, and your task deleted recent runs. "
            "Raise an error for a retention below 1."
        )


@pytest.mark.step(2)
def test_spares_what_airflow_needs(deleting):
    trial = deleting.trial
    assert not (lost := deleting.gone("unfinished")), (
        f"Expected unfinished runs to stay, but your task deleted {count(len(lost), 'old run')} that had not ended "
        f"({listed(sorted({run.state for run in lost}))}). Only a finished run has an `end_date`."
    )
    assert not deleting.gone("backfill"), (
        "Your task deleted a backfill of `sales` that ended 2 days ago, for a date 300 days back. "
        "Expected it to stay: go by when a run ended, not by the date that it is for."
    )
    assert not any(row.run_id == "long" for row in deleting.rows("runs").gone), (
        "Your task deleted a long run of `sales` that started before the cutoff, but ended only 3 days ago. "
        "Expected it to stay: go by its `end_date`."
    )
    lost, kept = deleting.gone("newest"), deleting.left("not scheduled")
    assert not lost, (
        "Expected each DAG to keep its newest scheduled run, but your task deleted that of "
        f"{listed(run.dag_id for run in lost)}."
        + seen(
            (kept, f"It kept a run of the type {listed(run.run_type for run in kept)}. Only `scheduled` counts."),
            (deleting.left("run again"), "It kept an older one that was run again later. Go by `id`, not by time."),
            ([run.state for run in lost] == ["failed"], "That run failed, but it counts whatever its state."),
            (deleting.left("last due"), "It kept one run in all. Find one for each `dag_id`."),
            (place := trial.code_has(r"DagRun\.\w+.*\b(and|not in)\b"), f"That Python builds no SQL:\n  {place}"),
            (not trial.code_has(r"(?i)scheduled"), "Your code does not look for scheduled runs yet."),
            (not trial.code_has(r"dag_id\b(?!\s*=\s*[\"'])"), "Find one for each `dag_id`."),
            otherwise=trial.evidence(TASK),
        )
    )


@pytest.mark.step(2)
def test_spares_nothing_else(deleting):
    if deleting.left("old"):
        raise Blocked("The runs that Airflow needs stay. The rest cannot be judged until the cutoff is right (step 1).")
    for role in ("failed", "not scheduled", "run again", *NOT_SPECIAL):
        for run in deleting.left(role):
            raise AssertionError(
                f"Your task kept one {run.run_type} run of `{run.dag_id}` in the state `{run.state}`, which ended "
                f"{deleting.age(run.started or run.logical_date):.1f} days ago. "
                + NOT_SPECIAL.get(role, "Of the old, finished runs, only each DAG's newest scheduled one stays.")
            )
    runs, tasks = {(row.dag_id, row.run_id) for row in deleting.rows("runs").after}, deleting.rows("tasks")
    expected, lost = [row for row in tasks.before if row in runs], deleting.trial.outcome.lost
    assert sorted(tasks.after) == sorted(expected), (
        f"The runs that stay had {len(expected)} task instances, but the database now has {len(tasks.after)}. "
        "Delete only the runs, and let the database remove their task instances."
    )
    others = [table for table in lost if table not in PURGED_TABLES]
    others += ["xcom_v2"] * (lost.get("xcom_v2", 0) > len(tasks.gone))
    assert not others, f"Your task also deleted or changed rows in {listed(others)} that belong to no deleted run."


def assert_own_history_goes(cleanup, table, noun):
    assert (table,) not in cleanup.rows("own").after, (
        f"Your task kept an old {noun} of `{DAG}` itself. Its history expires as that of any DAG does."
    )


@pytest.mark.step(2)
def test_does_not_spare_its_own_runs(deleting):
    # That run is manual and undated. If others like it stay too, its DAG is not the cause.
    if not deleting.left("never scheduled") and not deleting.left("undated"):
        assert_own_history_goes(deleting, "dag_run", "manual run")


@pytest.mark.step(2)
def test_succeeds_when_no_run_is_due(cleanups):
    quiet = cleanups["quiet"]
    nightly = [each for each in quiet.trial.attempts(TASK) if each.run_id.startswith("scheduled")]
    quiet.trial.succeeded_among(nightly, TASK, "One night, no run was old enough to go.")
    assert not (lost := changes(quiet.trial, "runs").gone), (
        f"One night, no run was old enough to go, but your task deleted {count(len(lost), 'run')}."
        + quiet.trial.evidence(nightly[-1])
    )


@pytest.mark.step(3)
def test_dry_run_only_reports(cleanups, deleting):
    dry = cleanups["dry"]
    trial, attempt = dry.trial, dry.attempt()
    output, lost = own_output(attempt), trial.outcome.lost
    is_declared = "dry_run" in dict(trial.dag(DAG).serialized.get("params") or ())
    reports = REPORT.findall("\n".join(output))
    assert not lost, (
        f"Triggered with `dry_run` set to true, your task should change nothing, but {sum(lost.values())} rows went "
        f"from {listed(lost)}."
        + seen(
            ("dag_run" not in lost, "The runs stayed, so one of your deletes lies outside the check of `dry_run`."),
            (reports, "It printed its report, and deleted all the same."),
            (not trial.code_has("dry_run"), "Your code does not look at that param yet."),
            (trial.code_has(r"""(?i)==\s*["']true"""), "The param is the value `True`, not a text."),
            (trial.code_has(r"(?i)dag\.params"), "The DAG's `params` hold the defaults. A run's are in its context."),
            otherwise=trial.evidence(attempt),
        )
    )
    assert is_declared, "The DAG has no param `dry_run`, so the UI would not offer it. Declare it in `params`."
    due = dry.due()
    assert reports, f'Expected "Would delete {due} runs" in the log of the dry run, but ' + (
        f'its last line is "{output[-1][:200]}".' if output else "it is empty. Print that line."
    )
    numbers, size = [int(each.replace(",", "")) for each in reports], dry.variables[BATCH]
    # A count that is off for the same reason as a real run is the business of steps 1 and 2.
    excess = len(deleting.rows("runs").gone) - deleting.due()
    is_variable_ignored = cleanups["set"].gone("recent") or cleanups["set"].left("old")
    assert is_variable_ignored or {due, due + excess} & {numbers[-1], sum(numbers)}, (
        f'{dry.setting(RETENTION)}, the dry run says "Would delete {numbers[-1]} runs", '
        f"but a real run on the same history deletes {due + excess}."
        + seen(
            (numbers[-1] == size, f"That is one batch: `{BATCH}` was {size}. Count without the limit."),
            (numbers[-1] > len(dry.rows("runs").before), "That is more than there are runs. Count only runs."),
            otherwise=" Count with the very cutoff and condition that the delete uses.",
        )
    )


@pytest.mark.step(3)
def test_dry_run_reports_zero(cleanups):
    trial = cleanups["quiet"].trial
    previews = [each for each in trial.attempts(TASK) if each.run_id.startswith("manual")]
    attempt = trial.succeeded_among(previews, TASK, "In a dry run, no run was old enough to go.")[-1]
    assert REPORT.search("\n".join(own_output(attempt))), (
        'In a dry run, no run was old enough to go. Expected "Would delete 0 runs" in its log: report 0 too.'
        + trial.evidence(attempt)
    )


@pytest.mark.step(4, points=1)
def test_deletes_old_events(cleanups, deleting):
    for cleanup in (deleting, cleanups["set"]):
        if cleanup.left("old") or cleanup.gone("recent"):
            continue  # Step 1 has reported the cutoff.
        events, trial = cleanup.rows("events"), cleanup.trial
        lost = [row for row in events.gone if cleanup.age(row.dttm) < cleanup.days]
        stale = [row for row in events.kept if cleanup.age(row.dttm) > cleanup.days]
        assert not lost, (
            f"{cleanup.setting(RETENTION)}, your task deleted {count(len(lost), 'log row')} from after the cutoff."
            + seen(
                (len(lost) < 4, "A recent event can be about an old run. Go by its own time, `dttm`."),
                otherwise=f" The youngest was {min(cleanup.age(row.dttm) for row in lost):.1f} days old.",
            )
        )
        runs = {(row.dag_id, row.run_id) for row in cleanup.rows("runs").after}
        assert not stale, (
            f"{cleanup.setting(RETENTION)}, your task left {count(len(stale), 'log row')} from before the cutoff."
            + seen(
                (not cleanup.batches("log"), "It deleted no `Log` row at all."),
                (fault := cleanup.loop_fault("log"), fault.lstrip()),
                (
                    all(not row.dag_id or (row.dag_id, row.run_id) in runs for row in stale),
                    "They are about runs that stay, or about no DAG. Go by `dttm` alone.",
                ),
                otherwise=f" The oldest is {max(cleanup.age(row.dttm) for row in stale):.1f} days old."
                + trial.evidence(TASK),
            )
        )
    quiet = cleanups["quiet"]
    stale = [row for row in changes(quiet.trial, "events").kept if quiet.age(row.dttm) > quiet.days + 1]
    assert deleting.left("old") or not stale, (
        f"One night, no run was old enough to go, and your task left {count(len(stale), 'log row')} from before the "
        "cutoff. Clean the event log whether or not any runs are due."
    )
    if not deleting.left("old"):
        assert_own_history_goes(deleting, "log", "log row")


@pytest.mark.step(4)
def test_keeps_transactions_small(cleanups):
    for cleanup in (cleanups["set"], cleanups["default"]):
        size, asked = cleanup.variables.get(BATCH, 1000), ("GetVariable", BATCH) in cleanup.attempt().requests
        for table, noun in (("dag_run", "runs"), ("log", "log rows")):
            batches = cleanup.batches(table)
            assert max(batches, default=0) <= size, (
                f"{cleanup.setting(BATCH)}, one transaction deleted {max(batches)} {noun}. The most allowed is {size}."
                + seen(
                    (not asked, "Your task never read that Variable."),
                    (BATCH not in cleanup.variables, "That is the default to give."),
                    (batches[1:], "Each batch is too large."),
                    otherwise=" That is all of them: a transaction lasts until a commit, so each batch needs its own.",
                )
            )


@pytest.mark.step(4)
def test_needs_no_second_night(submission, deleting):
    if not deleting.trial.code_has(f"{CAPPED_LOOP}|{EARLY_EXIT}"):
        return
    backlog = Cleanup(submission, 28, {BATCH: 1}, events=1000, more_ages=[51 + hour / 24 for hour in range(100)])
    if backlog.trial.outcome.limit or not any(each.state == "success" for each in backlog.trial.attempts(TASK)):
        return  # The lesson lets a task fail before it is through.
    stale = [row for row in changes(backlog.trial, "events").kept if backlog.age(row.dttm) > backlog.days + 1]
    for table, noun, left in (("dag_run", "old run", backlog.left("old")), ("log", "old log row", stale)):
        assert not left, (
            f"{backlog.setting(BATCH)} and a long history, your task succeeded, but left {count(len(left), noun)}."
            + (backlog.loop_fault(table) or backlog.trial.evidence(TASK))
        )


@pytest.mark.step(4)
def test_a_refused_delete_fails_the_task(submission, deleting):
    # Code that catches nothing lets the error through, and is spared the wait.
    if may_hide_errors(deleting.trial):
        outages = {
            f"When the database refused to delete from `{table}`{how}": Cleanup(submission, 28, {}, sql=sql)
            for table in ("dag_run", "log")
            for how, sql in (
                ("", refusing("DELETE", table)),
                (" with an `OperationalError`", timing_out("DELETE", table)),
            )
        }
        for table, kind, is_spared in (
            ("dag_run", "dag_id = 'repair'", any(row.dag_id == "repair" for row in deleting.rows("runs").kept)),
            ("log", "event = 'cli_dag_list'", any(not row.dag_id for row in deleting.rows("events").kept)),
        ):
            if not is_spared:  # Otherwise the task never meets the outage.
                outages[f"When a delete from `{table}` raised an `OperationalError` after the first batches"] = Cleanup(
                    submission, 28, {BATCH: 2}, sql=LATE_OUTAGE.format(table=table, kind=kind)
                )
        for circumstances, outage in outages.items():
            require_failure(outage.trial, TASK, circumstances)
