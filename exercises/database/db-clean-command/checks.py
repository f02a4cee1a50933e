import re
from datetime import UTC, datetime, timedelta

import pytest

from daglings.checks.authoring import (
    METADATA,
    Blocked,
    PastRun,
    Query,
    RowsByAge,
    Scenario,
    Shell,
    changes,
    count,
    listed,
    refusing,
    seen,
    timing_out,
)

DAY, HOUR = timedelta(days=1), timedelta(hours=1)
TABLES = {"task_instance": "task instance", "dag_run": "run", "log": "event log row"}
QUERIES = {
    "task_instance": Query("SELECT id, dag_id, start_date AS date FROM task_instance"),
    "dag_run": Query("SELECT id, dag_id, start_date AS date FROM dag_run"),
    "log": Query("SELECT id, dag_id, dttm AS date FROM log"),
    "commands": Query("SELECT extra FROM log WHERE event LIKE 'cli_%' AND extra IS NOT NULL"),
    "job": Query("SELECT id, latest_heartbeat AS date FROM job"),
    "archives": Query("SELECT name FROM sqlite_master WHERE type = 'table' AND name GLOB '_airflow_deleted__*'"),
}
LEFTOVERS = """
CREATE TABLE _airflow_deleted__dag_run__20250131030000 AS SELECT 1 AS id;
INSERT INTO job (job_type, state, latest_heartbeat) VALUES ('SchedulerJob', 'success', '2024-03-01 00:00:00');
INSERT INTO log (event, dttm) VALUES ('cli_dag_list', '2024-03-01 00:00:00');
"""
ADVICE = {
    "EOFError": "Airflow asked for confirmation, and under cron nobody answers. Tell it not to ask.",
    "invalid .* value|expected one argument": "Airflow did not get a timestamp. Print your cutoff to see what it got.",
    "unrecognized arguments: ,": 'An empty variable in quotes is still an argument. Use `"$@"` instead.',
    r"unrecognized arguments: \d\d:": "A space split your timestamp in two. Keep its variable in double quotes.",
    "unrecognized arguments|arguments are required|invalid choice": "Compare the command with the lesson's table.",
    "not valid choices": "Those table names are wrong. Leave `--tables` out, so that all tables are cleaned.",
    r"\$?1: unbound variable": "Cron gives no argument, so `$1` is not set. `${1:-}` allows for that.",
    "unbound variable": "That variable is not set. If it need not be, give it a default: `${NAME:-default}`.",
    "date: ": "The lesson's example shows the options of `date`.",
    "-: command not found|--[a-z-]+: command not found": "A command that goes on needs a `\\` at the line's very end.",
    "airflow: (command not found|No such file)": "Here `airflow` is on the `PATH` that the script is given.",
    "(days|DAYS|cutoff|CUTOFF): command not found": "Bash allows no spaces around `=`.",
    "File exists": "Cron runs the script every night, and what it wrote the night before is still there.",
    "Permission denied": "Here the script may write files only in its current folder.",
}


class Run:
    """The script's cutoff may lie from `earliest` to `latest`, so that it can be a midnight."""

    def __init__(self, submission, how, days, environment, arguments=(), sql="", east=False, quiet=False, again=False):
        # A script may ask Python or Bash itself, which read the real clock.
        now = datetime.now(UTC).replace(minute=0, second=0, microsecond=0)
        self.how, self.days, self.zone = how, days, None
        cutoff = now - days * DAY
        self.earliest, self.latest = cutoff.replace(hour=0), cutoff + 2 * HOUR
        if east:  # Whatever the hour, local time lies after `latest`, and the start of the local date before it.
            self.zone, slack = ("Asia/Dhaka", 3 * HOUR) if now.hour < 17 else ("Asia/Kamchatka", 9 * HOUR)
            self.earliest, self.latest = cutoff - 26 * HOUR, cutoff + slack
        ages = [0.3, 365, days + 3, *(age for age in range(4, 60, 7) if abs(age - days) > 2)]
        dates = {self.earliest - timedelta(minutes=3), self.latest, *(now - age * DAY for age in ages)}
        dates = {now - 2 * DAY} if quiet else dates
        first, second = submission.draw("dags").words(2)
        nights = ["earlier", "script"] if again else ["script"]
        scenario = Scenario(
            now=now,
            duration=timedelta(0),
            history=[
                *(PastRun(first, date, {"extract": "success", "load": "success"}) for date in sorted(dates)),
                *(PastRun(second, date, {"invoice": "failed"}, "failed") for date in sorted(dates)),
            ],
            databases={METADATA: LEFTOVERS + sql},
            environment={"TZ": self.zone} if east else {},
            actions=[Shell(name, f"config/{submission.file}", list(arguments), environment) for name in nights],
            queries=QUERIES,
        )
        self.trial = submission.play(scenario, folder="config", show=RowsByAge("task_instance", days, "task instances"))

    def gone(self, table):
        return changes(self.trial, table).gone

    def old_left(self, table):
        return [row for row in changes(self.trial, table).kept if row.date < self.earliest]

    def recent_gone(self, table):
        return [row for row in self.gone(table) if row.date >= self.latest + self.offset()]

    def offset(self):
        """Of the timestamp that Airflow was given. It drops that on SQLite, though not on a database server."""
        found = re.search(r"\d:\d\d(?:\.\d+)? ?\+(\d\d)", str(changes(self.trial, "commands").added))
        return int(found[1]) * HOUR if found else timedelta(0)

    def ages(self, rows):
        return sorted((self.trial.scenario.now - row.date) / DAY for row in rows)

    def said(self):
        return "\n".join(line.text for line in self.trial.probe("script").log)

    def require_success(self):
        self.trial.script_succeeded("script", self.how, ADVICE)

    def require_cleaning(self):
        if self.trial.probe("script").result or not self.gone("task_instance"):
            raise Blocked("This cannot be judged until the script deletes rows and exits with 0 (step 1).")


@pytest.fixture(scope="module")
def runs(submission):
    longer = submission.draw("days").randint(100, 200)

    def keeping(days, how="With", **more):
        return Run(submission, f"{how} `RETENTION_DAYS={days}`", abs(days), {"RETENTION_DAYS": str(days)}, **more)

    return {
        "default": Run(submission, "With `RETENTION_DAYS` not set", 30, {}),
        "longer": keeping(longer, east=True),
        "dry": keeping(1, "With `--dry-run` and", arguments=["--dry-run"]),
        "outage": Run(submission, "With a failing table", 30, {}, sql=timing_out("DELETE", "task_instance")),
        "negative": keeping(-30),
    }


@pytest.fixture(scope="module")
def outages(submission, runs):
    """Pairs of a table and a run in which its deletes fail."""
    failures = []
    # Code that cleans table by table, or reads Airflow's output, may handle one failure and miss another.
    if runs["outage"].trial.code_has(r"\bgrep\b|=~|--tables|\s-t\s|\$\(\s*airflow"):
        cleaned = ["log", "dag_run", *["job"] * bool(runs["default"].gone("job"))]
        failures = [*((table, timing_out("DELETE", table)) for table in cleaned), ("log", refusing("DELETE", "log"))]
    others = [(table, Run(submission, "With a failing table", 30, {}, sql=sql)) for table, sql in failures]
    return [("task_instance", runs["outage"]), *others]


def assert_only_the_old_rows_went(run):
    run.require_success()
    trial, said = run.trial, run.said()
    for table, noun in TABLES.items():
        recent, left = run.ages(run.recent_gone(table)), run.old_left(table)
        assert not recent, (
            f"{run.how}, your script should keep {run.days} days, but it deleted {count(len(recent), noun)} "
            f"newer than that. The youngest was {recent[0]:.1f} days old."
            + seen(
                (
                    run.zone and recent[0] > run.days - 1,
                    f"That machine is in {run.zone}, and Airflow took its local time for UTC. Work in UTC.",
                ),
                (run.zone and 28 < recent[0] < 38, "It still keeps 30 days. Work out the cutoff from that variable."),
                (recent[0] < 1 and not trial.code_has(r"ago|-\s*[\"$]"), "Nothing counts your cutoff backwards."),
                (place := trial.code_has(r"(hour|minute|second)s? ago"), f"The unit should be days:\n  {place}"),
                otherwise=f" So the cutoff is too late.{cutoff_line(trial)}",
            )
        )
        dags = {row.dag_id for row in run.gone(table)}
        assert not left, f"{run.how}, your script left {count(len(left), noun)} older than {run.days} days." + seen(
            ("not valid choices" in said, trial.explain.script_output(said, ADVICE)),
            (not said.strip() and not dags, "It printed nothing, and deleted nothing."),
            ("Checking table" not in said and not dags, trial.explain.script_output(said, ADVICE)),
            ("dry run" in said and not dags, "It made a dry run. Do that only when it is given `--dry-run`."),
            (trial.code_has("dag-ids"), "It cleans only some DAGs. Clean them all."),
            (not dags and trial.code_has(r"--tables|\s-t\s"), f"`--tables` leaves out `{table}`. Clean all tables."),
            otherwise=f" So the cutoff lies too far back.{cutoff_line(trial)}",
        )


def cutoff_line(trial):
    place = trial.code_has(r"\bdate\s+[-+]|timedelta") or trial.code_has("clean-before")
    return f"\n  {place}" if place else ""


@pytest.mark.step(1, points=2)
def test_keeps_thirty_days_by_default(runs, remark):
    assert_only_the_old_rows_went(runs["default"])
    if not runs["default"].gone("job"):
        remark("An old row stayed in the table `job`. Without `--tables`, Airflow cleans all of its tables.")


@pytest.mark.step(1)
def test_follows_retention_days(runs, remark):
    assert_only_the_old_rows_went(runs["longer"])
    if runs["longer"].offset():
        remark(
            "Your cutoff is in local time. On SQLite, Airflow ignores its zone and is hours off. UTC is always right."
        )
    slip = runs["negative"]
    if not slip.trial.outcome.limit and slip.recent_gone("task_instance"):
        remark(f"{slip.how}, your script deleted recent history. Refuse anything but a whole number above 0.")


@pytest.mark.step(1)
def test_succeeds_when_nothing_is_due(submission, runs):
    # A search that finds nothing fails, and Airflow's command does not.
    if runs["default"].trial.code_has(r"\bgrep\b"):
        days = 20 * 365
        Run(
            submission, "When no row was old enough to go", days, {"RETENTION_DAYS": str(days)}, quiet=True
        ).require_success()


@pytest.mark.step(1)
def test_succeeds_on_the_second_night(submission, runs):
    # Only a folder or a lock that the script leaves behind can stand in its way.
    if runs["default"].trial.code_has(r"(?i)\bmkdir\b|\btouch\b|lock"):
        runs["default"].require_success()
        Run(submission, "On its second night", 30, {}, again=True).require_success()


@pytest.mark.step(2)
def test_a_dry_run_counts_and_deletes_nothing(submission, runs):
    runs["default"].require_cleaning()
    assert_only_counts(runs["dry"], runs)
    # A dry run with a command of its own can have a default of its own.
    if runs["dry"].trial.code_has(r"(?s)db\s+clean.*db\s+clean|\$\{?RETENTION_DAYS.*\$\{?RETENTION_DAYS"):
        assert_only_counts(
            Run(submission, "With `--dry-run` and `RETENTION_DAYS` not set", 30, {}, ["--dry-run"]), runs
        )


def assert_only_counts(run, runs):
    trial, said, lost = run.trial, run.said(), run.trial.finished().lost
    assert not lost, (
        f"With `--dry-run`, nothing should be deleted, but your script deleted {sum(lost.values())} rows."
        + seen(
            ("Performing dry run" in said, "It made a dry run, and a real one too."),
            otherwise=" The argument did not reach `airflow db clean`.",
        )
    )
    assert not run.gone("archives"), (
        "With `--dry-run`, nothing should be deleted, but your script dropped an archive table from an earlier "
        "cleanup. Drop archives only in a real run."
    )
    run.require_success()
    due = len(run.old_left("task_instance"))
    found = re.search(r"table task_instance\n(?:.*\n)??Found (\d{1,30}) rows", said)
    assert found, (
        f"With `--dry-run`, expected Airflow's count of the {due} task instances that would go, but your script "
        "shows none. It comes from the output of `airflow db clean --dry-run`. "
        + trial.explain.script_output(said, ADVICE)
    )
    missing = [table for table in TABLES if f"table {table}\n" not in said and runs["default"].gone(table)]
    assert not missing, (
        f"With `--dry-run`, your script shows no count for {listed(missing)}, though a real run deletes rows there. "
        "Give both the same tables."
    )
    real_runs = runs["default"], runs["longer"]
    if not any(each.old_left("task_instance") or each.recent_gone("task_instance") for each in real_runs):
        assert int(found[1]) == due, (  # Otherwise step 1 has reported the cutoff.
            f"{run.how}, Airflow counted {found[1]} task instances, but {due} are older than that. "
            "A dry run must use the same cutoff as a real one."
        )


@pytest.mark.step(3)
def test_leaves_no_archive_tables(runs, outages, remark):
    runs["default"].require_cleaning()
    for run in (runs["default"], runs["longer"]):
        archives = [row.name for row in changes(run.trial, "archives").added]
        sources = sorted({name.split("__")[1] for name in archives} & TABLES.keys())
        drop = run.trial.code_has("drop-archived")
        assert not archives, (
            f"The old rows are still in the database: your script left {count(len(archives), 'archive table')}"
            + (f", with copies from {listed(sources)}." if sources else ".")
            + seen(
                ("EOFError" in run.said(), ADVICE["EOFError"]),
                (
                    drop and run.trial.code_has(r"drop-archived.*(--tables|\s-t\s)"),
                    "It drops those of some tables only.",
                ),
                (drop and run.gone("archives"), "It dropped the earlier ones, before the cleanup made these."),
                (drop, f"This line did not drop them:\n  {drop}"),
                (run.trial.code_has("export-archived"), "An export leaves the tables where they are."),
                (run.trial.code_has("skip-archive"), "`--skip-archive` did not reach every `airflow db clean`."),
                otherwise=" Skip the archives, or drop them all after the cleanup.",
            )
        )
    for table, run in outages:
        archives = changes(run.trial, "archives").added
        assert not archives, (
            f"On a night when the deletes from one table failed (`{table}`), your script left "
            f"{count(len(archives), 'archive table')}. Skip the archives, or drop them after a failed cleanup too."
        )
    if not runs["default"].gone("archives"):
        remark("An archive table from an earlier cleanup stayed. `--skip-archive` only avoids new ones.")


@pytest.mark.step(4)
def test_a_failure_shows_in_the_exit_code(runs, outages):
    runs["default"].require_cleaning()
    for table, run in outages:
        assert_fails(run, table)


def assert_fails(run, table):
    trial = run.trial
    tested = trial.code_has(r"\bif\b.*\bairflow db clean")
    negated = trial.code_has(r"\bif\s+!.*\bairflow db clean") and trial.code_has(r"\$\?")
    pipe = not trial.code_has("pipefail") and trial.code_has(r"(?<!\|)\|(?!\|)\s*(tee|grep|cat|tail|head|sed|awk)")
    # Only on the cleanup's own line, or on one that continues it.
    hiding = tested or trial.code_has(r"""(airflow db clean|^[ \t]+(?=["$|-])).*(\|\||(?<!&)&[ \t]*$)""")
    hiding = hiding or trial.code_has(r"\bset \+e") or trial.code_has(r"\btrap\b.*\bexit 0")
    assert trial.probe("script").result, (
        f"The database refused to delete {count(len(run.old_left(table)), f'old {TABLES.get(table, table)}')}, but "
        "your script exited with 0, so nobody would be told."
        + seen(
            (
                trial.code_has(r"\bgrep\b") and "IntegrityError" in run.said(),
                "This time Airflow stopped on an error, and gave no warning. Go by its exit code too.",
            ),
            (
                "were not cleaned due to errors" in run.said() or not trial.code_has("error-on-cleanup-failure"),
                "By default Airflow only warns about a table that fails. Give every `airflow db clean` the option "
                "that makes that an error.",
            ),
            (pipe, f"Without `pipefail`, a pipe ends with the code of its last command:\n  {pipe}"),
            (negated, f"After `if !`, `$?` is the result of the negation, which is 0:\n  {negated}"),
            (not trial.code_has(r"set -\w*e|errexit"), "Without `set -e`, the script went on after Airflow failed."),
            (hiding, f"Airflow did fail, but with this line `set -e` does not stop the script:\n  {hiding}"),
            otherwise=" Airflow did fail, but the script went on. " + trial.explain.script_output(run.said(), {}),
        )
    )
