import re
from datetime import timedelta

import pytest
from msgspec.structs import replace

from daglings.checks.authoring import (
    ALL_YEAR,
    METADATA,
    Blocked,
    PastRun,
    Query,
    RowsByAge,
    Scenario,
    changes,
    count,
    holding_up,
    listed,
    may_hide_errors,
    require_failure,
    require_schedule,
    seen,
    swallowing,
    with_value,
)

DAG, TASK = "rest_cleanup", "delete_old_runs"
DAY = timedelta(days=1)
FINISHED = ("success", "failed")
RUNS = Query("SELECT dag_id, run_id, run_type, state, logical_date, end_date, run_after FROM dag_run")
OTHER_DATES = r"\b(logical_date|start_date|end_date|updated_at)(?=_[lg]te?\b|[\"']\s*[])])"
# What a `PastRun` cannot say: manual runs whose dates disagree, and history of the cleanup DAG itself.
ODD_RUNS = """
INSERT INTO dag_run (dag_id, run_id, run_type, state, log_template_id, logical_date, run_after, start_date, end_date)
VALUES ('billing', 'undated', 'manual', 'success', 1, NULL, '{old}', '{old}', '{old}'),
       ('billing', 'for_an_old_date', 'manual', 'success', 1, '{old}', '{recent}', '{recent}', '{recent}'),
       ('sales', 'called_off', 'manual', 'failed', 1, '{recent}', '{recent}', '{old}', '{old}'),
       ('{dag}', 'earlier', 'manual', 'success', 1, '{old}', '{old}', '{old}', '{old}');
"""
# Only one delete fails, and its turn comes neither first nor last.
FAILING_DELETE = """
CREATE TRIGGER outage BEFORE DELETE ON dag_run WHEN OLD.dag_id = 'sales' AND OLD.run_after = '{old}'
BEGIN SELECT %s; END;
"""
# Once the deleting has begun, someone else deletes a run in the middle of the list.
RIVAL = """
CREATE TRIGGER rival AFTER DELETE ON dag_run
BEGIN DELETE FROM dag_run WHERE dag_id = 'sales' AND run_after = '{old}'; END;
"""
# By the status that the API then answers with: an integer overflow is an OperationalError, and a huge blob a DataError.
FAILURES = {500: "abs(-9223372036854775807 - 1)", 422: "zeroblob(3000000000)"}
UNLISTABLE = """
INSERT INTO dag_run (dag_id, run_id, run_type, state, log_template_id, run_after, start_date, end_date)
VALUES ('sales', 'first', 'manual', 'success', 1, '{old}', '{old}', '{old}'),
       ('sales', 'second', 'manual', 'success', 1, '{old}', '{old}', '{old}'),
       ('sales', 'damaged', 'garbled', 'success', 1, '{old}', '{old}', '{old}');
"""
# No list of old runs holds this one, so only a look for the DAG's newest run fails.
UNLISTABLE_NEWEST = """
INSERT INTO dag_run (dag_id, run_id, run_type, state, log_template_id, logical_date, run_after, start_date)
VALUES ('sales', 'damaged', 'scheduled', 'garbled', 1, '{recent}', '{recent}', '{recent}');
"""
# For `requests` and `urllib`.
DROPPED_CONNECTION = """
from http.client import HTTPConnection

def putrequest(self, method, url, *arguments, put=HTTPConnection.putrequest, **options):
    if method == "DELETE" and "/billing/" in url:
        raise ConnectionResetError(104, "Connection reset by peer")
    put(self, method, url, *arguments, **options)

HTTPConnection.putrequest = putrequest
"""
DAG_LIST = r"/dags/?(\?|$)"
READS_THE_STATUS = r"status_code|\.(status|code|ok|is_\w+)\b|\b(except|finally|suppress)\b"
CAPPED_LOOP = (
    r"(?i)\brange\((?!.*(total|len\())|max_?(page|run|del|round|batch)|\[\s*:\s*\w+\]|[<>]=?\s*(?![2-5]\d\d\b)[1-9]\d"
)


class Cleanup:
    def __init__(self, submission, days, ages, first=(), page=100, login=None, sql="", env=None, **more):
        """Two DAGs whose runs share run ids. `first` has the DAG, age, state and type of runs to list before them."""
        now = submission.draw("date").day() + timedelta(minutes=5)
        runs = [*first, *(("sales", age, "success", "scheduled") for age in ages)]
        runs += [("billing", age, "failed", "scheduled") for age in ages[::2]]
        moments = {"old": now - (days + 9.5) * DAY, "recent": now - 3.5 * DAY}
        scenario = Scenario(
            now=now,
            latest_midnight=[DAG],
            history=[PastRun(dag, now - age * DAY, {"load": state}, state, kind) for dag, age, state, kind in runs],
            databases={METADATA: sql.format(dag=DAG, **{name: f"{at:%F %T.%f}" for name, at in moments.items()})},
            rest_connection="airflow_api",
            connections={"airflow_api": login or {}},
            environment={"AIRFLOW__API__MAXIMUM_PAGE_LIMIT": str(page), **(env or {})},
            queries={"runs": RUNS},
            **more,
        )
        self.days, self.page = days, page
        text = with_value(submission.text, "RETENTION_DAYS", days)
        self.trial = submission.play(scenario, text=text, show=RowsByAge("runs", days, "runs"))

    def calls(self):
        self.trial.task(DAG, TASK)
        return [call for attempt in self.trial.outcome.attempts for call in attempt.rest_calls]

    def lists(self):
        return [call for call in self.calls() if "/dagRuns" in call.target and call.method not in ("DELETE", "PATCH")]

    def asked(self, pattern):
        return any(re.search(pattern, call.target) for call in self.lists())

    def age(self, run):
        return (self.trial.scenario.now - run.run_after) / DAY

    def gone(self):
        runs = changes(self.trial, "runs")
        left = {(run.dag_id, run.run_id) for run in runs.after}
        return [run for run in runs.before if (run.dag_id, run.run_id) not in left]

    def recent_gone(self):
        return [run for run in self.gone() if self.age(run) < self.days]

    def unfinished_gone(self):
        return [run for run in self.gone() if run.state not in FINISHED]

    def old_left(self):
        """`tax_report` has only its newest scheduled run, which may stay."""
        gone = self.gone()
        due = (run for run in changes(self.trial, "runs").before if self.age(run) > self.days)
        return [run for run in due if run.state in FINISHED and run not in gone and run.dag_id != "tax_report"]


def failing_delete(submission, status):
    return Cleanup(submission, 30, [70, 50, 39.5, 35, 2, 1], sql=FAILING_DELETE % FAILURES[status])


@pytest.fixture(scope="module")
def cleanups(submission):
    """Each world adds one difficulty, so that a mistake costs one step."""
    draw = submission.draw("worlds")
    host, login, password = draw.words(3)
    days, page = draw.randint(45, 60), draw.randint(4, 5)
    unfinished = [("backfilled", 200 + index, "queued", "backfill") for index in range(page)]
    recent = [("crm_sync", 2 + index, "success", "scheduled") for index in range(page)]
    return {
        "simple": Cleanup(
            submission,
            days,
            [days + 30, days + 15 / 24, days + 14 / 24, days - 1 / 24, 31, 1],
            [
                ("tax_report", 400, "success", "scheduled"),
                ("sales", 400, "success", "scheduled"),
                ("sales", 300, "success", "backfill"),
                ("repair", 200, "success", "manual"),
            ],
            login={"host": f"http://{host}.internal:8793", "login": login, "password": password},
            sql=ODD_RUNS,
            env=draw.machine("east"),
            previews=[ALL_YEAR],
        ),
        "outage": failing_delete(submission, 500),
        "busy": Cleanup(submission, 30, [60, 40, 2], [unfinished[0], ("backfilled", 100, "running", "backfill")]),
        "long": Cleanup(submission, 30, [*range(55 + 2 * page, 55, -1), 3], unfinished + recent, page),
    }


def require_deleting(cleanups):
    simple = cleanups["simple"]
    simple.calls()
    if simple.trial.outcome.limit or not simple.gone():
        raise Blocked("This cannot be judged until the task deletes runs (step 2).")


@pytest.mark.step(1)
def test_signs_in_and_lists_runs(cleanups):
    cleanup = cleanups["simple"]
    calls = cleanup.calls()
    assert not cleanup.trial.loaded().rest_calls, (
        "Your file calls the API as soon as Airflow reads it, which it does every 30 seconds. "
        "Move every request into the task."
    )
    signed_in = not any(call.status in (401, 403) for call in cleanup.lists())
    if signed_in and any(call.status in (200, 422, 500) for call in cleanup.lists()):
        return
    cleanup.trial.api_accepted(TASK)
    assert calls, "Your task made no request to the API. Get a token from `/auth/token`, then list the runs."
    raise AssertionError(
        f"Expected a request for `/api/v2/dags/~/dagRuns`, but your task's last one was for `{calls[-1].target}`."
    )


@pytest.mark.step(1)
def test_still_runs_every_night(cleanups):
    require_schedule(cleanups["simple"].trial, DAG, DAY)


@pytest.mark.step(1)
def test_remarks_on_runs_that_hold_up_later_ones(cleanups, remark):
    if risk := holding_up(cleanups["simple"].trial, DAG):
        remark(risk)


@pytest.mark.step(2, points=2, needs=[1])
def test_deletes_the_old_runs_only(cleanups, remark):
    cleanup = cleanups["simple"]
    trial, setting = cleanup.trial, f"With `RETENTION_DAYS = {cleanup.days}`"
    assert not cleanup.asked(r"[?&]state=[^&]*(,|%2C)"), (
        "Your task sent several states as one text with a comma, which the API reads as a single state. "
        "Give `state` more than once: in `params`, as a list."
    )
    gone, recent, left = cleanup.gone(), cleanup.recent_gone(), cleanup.old_left()
    other_date = trial.code_has(OTHER_DATES)
    by_other_date = f"Go by `run_after`. This line uses another date, and a run's dates can differ:\n  {other_date}"
    youngest, local = min(map(cleanup.age, recent), default=0), trial.code_has(r"\b(?:now|today)\(\)")
    is_filtered = cleanup.asked(r"[?&](run_after|logical_date|start_date|end_date|updated_at)_[lg]te?=")
    assert not recent, (
        f"{setting}, your task deleted {count(len(recent), 'newer run')}. "
        f"The youngest was due {youngest:.2f} days ago."
        + seen(
            (len(recent) >= len(gone) - 2 > 1, "It kept the old ones, so your filter points the wrong way."),
            (all(run.run_type == "manual" for run in recent) and other_date, by_other_date),
            (
                youngest > cleanup.days - 1 and local,
                f"That machine is in {trial.scenario.environment['TZ']}, and this is its local time:\n  {local}",
            ),
            (youngest > cleanup.days - 1, "Your cutoff is up to a day late."),
            (30 < youngest < 32, "It still keeps 30 days. Work out the cutoff from that constant."),
            (
                not is_filtered,
                "The list had no filter that the API knows, such as `run_after_lt`, so it held every run.",
            ),
            otherwise=f" It asked for `{cleanup.lists()[0].target[:200]}`.",
        )
    )
    trial.api_accepted(TASK)
    deletes = [call for call in cleanup.calls() if call.method in ("DELETE", "PATCH")]
    refused = next((call for call in deletes if call.refusal), None)
    dags, states, kinds = ({getattr(run, column) for run in left} for column in ("dag_id", "state", "run_type"))
    before = changes(trial, "runs").before
    is_last_due = {(run.dag_id, round(cleanup.age(run) - cleanup.days, 2)) for run in left}
    assert not left, f"{setting}, your task deleted {count(len(gone), 'old run')} and left {len(left)}." + seen(
        (refused, refused and f"The API answered {refused.status} to `{refused.method} {refused.target[:200]}`."),
        (not deletes, f"It sent no `DELETE`, after it asked for `{cleanup.lists()[0].target[:200]}`."),
        (other_date and any(not run.logical_date for run in left), f"One has no `logical_date`. {by_other_date}"),
        (dags == {"repair"}, "It is a manual run of `repair`, which has no other. Only a scheduled run may be spared."),
        (gone and not dags & {run.dag_id for run in gone}, f"They are of {listed(sorted(dags))}. Clean all DAGs."),
        (gone and not states & {run.state for run in gone}, f"Runs in the state {listed(states)} must go too."),
        (gone and not kinds & {run.run_type for run in gone}, f"Runs of the type {listed(sorted(kinds))} go too."),
        (
            is_last_due == {("sales", 0.58), ("billing", 0.58)},
            "Each is its DAG's newest expired run, but those DAGs have newer scheduled runs, so it need not stay.",
        ),
        (
            (whole_days := trial.code_has(r"\.days\b|\.date\(\)")) and max(map(cleanup.age, left)) < cleanup.days + 1,
            f"They are less than a day past the cutoff, and this drops the hours:\n  {whole_days}",
        ),
        (gone and max(map(cleanup.age, left)) < min(map(cleanup.age, gone)), "Your cutoff lies too far back."),
        (
            all(any(run.run_id == other.run_id and run.dag_id != other.dag_id for other in before) for run in left),
            f"Each run that stayed, such as `{left[0].run_id}` of `{left[0].dag_id}`, shares its id with a run of "
            "another DAG. Tell runs apart by `dag_id` and `dag_run_id` together.",
        ),
        (len(deletes) == 1, "It sent only one `DELETE`. Each run needs its own."),
        otherwise=f" It asked for `{cleanup.lists()[0].target[:200]}`.{trial.evidence(TASK)}",
    )
    if any(re.search(DAG_LIST, call.target) and "exclude_stale" not in call.target for call in cleanup.calls()):
        remark("The list of DAGs leaves out those whose file is gone, so their runs would stay. `~` covers them too.")
    if any(run.dag_id == "tax_report" for run in gone):
        remark(
            "Your task deleted the newest scheduled run of `tax_report`. Without it, a DAG with `catchup=True` "
            "starts again from its `start_date`. Step 3 shows how to spare it."
        )


def assert_fails(trial, circumstances):
    assert trial.outcome.limit != "calls", f"{circumstances}, your task tried again without end. Let it fail."
    if not swallowing(trial) and not trial.code_has(READS_THE_STATUS):
        circumstances += " (which raises nothing unless you call `raise_for_status()` on that very answer)"
    require_failure(trial, TASK, circumstances)


@pytest.mark.step(2, needs=[1])
def test_a_refused_delete_fails_the_task(submission, cleanups):
    assert_fails(cleanups["outage"].trial, "When the API answered 500 to one of the deletes")
    # Only code that looks at the status can treat one error otherwise than another.
    if cleanups["outage"].trial.code_has(READS_THE_STATUS):
        role = {"AIRFLOW__CORE__SIMPLE_AUTH_MANAGER_USERS": "guest:viewer"}
        refused = failing_delete(submission, 422)
        forbidden = Cleanup(submission, 30, [60, 2, 1], login={"login": "guest"}, env=role)
        assert_fails(refused.trial, "When the API refused one of the deletes with the status 422")
        assert_fails(forbidden.trial, "When the login had no right to delete, and the API answered 403")


@pytest.mark.step(2, needs=[1])
def test_a_lost_connection_fails_the_task(submission, cleanups):
    if may_hide_errors(cleanups["simple"].trial):
        cleanup = Cleanup(submission, 30, [60, 2, 1], files={"plugins/graders_network.py": DROPPED_CONNECTION})
        if not cleanup.trial.outcome.limit and cleanup.old_left():
            require_failure(cleanup.trial, TASK, "When the connection broke during a delete")


@pytest.mark.step(2, needs=[1])
def test_a_failed_list_fails_the_task(submission, cleanups):
    if cleanups["simple"].trial.code_has(READS_THE_STATUS + r"|\.get\(\s*[\"']dag_runs"):
        trial = Cleanup(submission, 30, [60, 2, 1], sql=UNLISTABLE).trial
        later = {
            "a request for the newest runs of `sales`": Cleanup(submission, 30, [60, 40, 5], sql=UNLISTABLE_NEWEST),
            "the request for a later page": Cleanup(submission, 30, [70, 60, 50, 2, 1], page=2, sql=UNLISTABLE),
        }
        assert_fails(trial, "When the API answered 500 to the request for the list")
        for request, cleanup in later.items():
            if any(call.status == 500 for call in cleanup.lists()):
                assert_fails(cleanup.trial, f"When the API answered 500 to {request}")


@pytest.mark.step(3)
def test_spares_unfinished_runs(cleanups):
    require_deleting(cleanups)
    cleanup = cleanups["busy"]
    advice = "Delete only runs in the states `success` and `failed`."
    lost = cleanup.unfinished_gone()
    unknown = cleanup.asked(r"[?&](states|status|state__?in|state%5B%5D)=")
    assert not lost, (
        f"Your task deleted {count(len(lost), 'old run')} of a backfill in the state "
        f"{listed(run.state for run in lost)}, so that work will never be done."
        + seen((unknown, "The API ignored your filter: its name is `state`."), otherwise=f" {advice}")
    )
    refused = any(call.status == 409 for call in cleanup.calls())
    assert not (refused and any(attempt.error for attempt in cleanup.trial.outcome.attempts)), (
        f"Your task tried to delete a run that is still running, and failed when the API answered 409. {advice}"
    )
    if not cleanups["simple"].old_left():  # Otherwise step 2 has said why runs stay.
        cleanup.trial.succeeded(TASK)
        assert not (left := cleanup.old_left()), (
            f"When the list began with unfinished runs, your task left {count(len(left), 'old finished run')}. "
            f"Pass over the unfinished ones, and go on.{cleanup.trial.evidence(TASK)}"
        )


@pytest.mark.step(4)
def test_reads_every_page(cleanups):
    require_deleting(cleanups)
    if cleanups["simple"].old_left():
        raise Blocked("This cannot be judged until the task deletes all the old runs of a short list (step 2).")
    cleanup = cleanups["long"]
    trial, page, calls = cleanup.trial, cleanup.page, cleanup.calls()
    server = f"This server sends at most {page} runs a page."
    pages = [call for call in cleanup.lists() if "run_type=" not in call.target] or cleanup.lists()
    offsets = [int(found[1]) for call in pages if (found := re.search(r"offset=([1-9]\d{0,9})", call.target))]
    assert trial.outcome.limit != "calls", (
        f"{server} Your task never stopped asking. Its last request was for `{calls[-1].target[:200]}`."
    )
    gone, left = cleanup.gone(), cleanup.old_left()
    first_delete = next((index for index, call in enumerate(calls) if call.method in ("DELETE", "PATCH")), len(calls))
    trial.api_accepted(TASK)
    assert not left, f"{server} Your task deleted {count(len(gone), 'old run')} and left {len(left)}." + seen(
        (
            offsets and offsets[0] > page,
            f"It went on at `offset={offsets and offsets[0]}`. Go on by the number of runs that you got.",
        ),
        (
            any(re.search(r"offset=[1-9]", call.target) for call in calls[first_delete:]),
            "Each delete moves the later runs forward, so the next offset skips some. Collect first, then delete.",
        ),
        (
            not cleanup.asked("[?&]state=") and not gone and trial.code_has(r"\bwhile\b"),
            "Its first page held no run to delete, and it stopped there. Later pages can still hold some.",
        ),
        (
            len(pages) == 1,
            "It never asked for the next page. A page can be shorter than your `limit` and not be the last.",
        ),
        otherwise=f" It read {len(pages)} pages. The last was `{pages[-1].target[:200]}`.",
    )
    spares = not (cleanups["simple"].recent_gone() or cleanups["busy"].unfinished_gone())
    lost = cleanup.recent_gone() + cleanup.unfinished_gone()
    assert not (spares and lost), (
        f"{server} With several pages, your task also deleted {count(len(lost), 'recent or unfinished run')}. "
        "Every page needs the same filters."
    )


@pytest.mark.step(4)
def test_goes_on_after_a_run_that_is_gone(submission, cleanups):
    if not cleanups["simple"].trial.code_has(READS_THE_STATUS):
        return
    cleanup = Cleanup(submission, 30, [70, 50, 39.5, 35, 33, 2, 1], sql=RIVAL)
    if cleanup.trial.outcome.limit or not any(each.state == "success" for each in cleanup.trial.attempts(TASK)):
        return  # The lesson lets it fail.
    assert not (left := cleanup.old_left()), (
        f"Someone else deleted one of the listed runs first, so the API answered 404. Your task succeeded, but left "
        f"{count(len(left), 'old run')}. Go on with the next run, or fail."
    )


@pytest.mark.step(4)
def test_has_no_last_page_of_its_own(submission, cleanups):
    """For code that may cap its work, that lists the DAGs, which come in pages too, or that rereads page one."""
    cap = cleanups["long"].trial.code_has(CAPPED_LOOP)
    lists_dags = any(re.search(DAG_LIST, call.target) for call in cleanups["long"].calls())
    rereads = not cleanups["long"].asked(r"offset=[1-9]|cursor=.")
    if not (cap or lists_dags or rereads):
        return
    ages = [*range(142 if cap else 42, 40, -1), 3, 2]
    retired = [("tax_report", 400, "success", "scheduled")]
    cleanup = Cleanup(submission, 30, ages, retired, page=1, limits=replace(Scenario().limits, rest_calls=1000))
    if cleanup.trial.outcome.limit or not any(each.state == "success" for each in cleanup.trial.attempts(TASK)):
        return
    gone, left = cleanup.gone(), cleanup.old_left()
    unseen = sorted({run.dag_id for run in left if not cleanup.asked(f"/dags/{run.dag_id}/")})
    assert not left, (
        f"With one entry a page, your task deleted {count(len(gone), 'old run')}, left {len(left)} and succeeded."
        + seen(
            (lists_dags and unseen, f"It never asked for those of {listed(unseen)}. The list of DAGs has pages too."),
            (rereads and not gone, "It only ever reads the first page, and that held a run which it spares."),
            (cap, f"If this caps the work, go on until no page is left:\n  {cap}"),
            otherwise=cleanup.trial.evidence(TASK),
        )
    )
