import json
import re
from datetime import timedelta
from difflib import get_close_matches
from itertools import pairwise

import pytest
from msgspec.structs import replace

from daglings.checks.authoring import (
    Script,
    Timeline,
    Trigger,
    count,
    default_args_of,
    may_hide_errors,
    own_output,
    own_world,
    require_failure,
    require_independent_runs,
    require_order,
    seen,
    settings_of,
    task_output,
    twice,
)

DAG, FETCH, PUBLISH = "tide_forecast", "fetch_tides", "publish_tides"
SERVICES = {FETCH: "download", PUBLISH: "website"}
FUNCTIONS = {"download": "`download_tides`", "website": "`update_website`"}
PAGES = "work/harbour_pages.txt"
RECOVERING = {f"{DAG}.{task_id}": Script(states=("failed", "failed", "own")) for task_id in SERVICES}
GIVE_UP = "from airflow.sdk.exceptions import AirflowFailException; raise AirflowFailException"
CHOOSY = r"\b(?:if|match|except|exception|try_number)\b"


def harbour(**changes):
    return own_world(__file__, latest_midnight=[DAG], duration=timedelta(days=7), collect=[PAGES], **changes)


def outage(task_id):
    return harbour(variables={"harbour_outage": json.dumps({SERVICES[task_id]: 99})})


def raising(statement, scenario):
    files = {path: re.sub("raise ConnectionError.*", statement, text) for path, text in scenario.files.items()}
    return replace(scenario, files=files)


@pytest.fixture(scope="module")
def days(submission):
    """By the task whose service stays down, and a day on which both come back."""
    scenarios = {task_id: outage(task_id) for task_id in SERVICES} | {"recovery": harbour(scripts=RECOVERING)}
    return {name: submission.play(scenario, show=Timeline()) for name, scenario in scenarios.items()}


def calls_of(attempt):
    return [FUNCTIONS[name] for name in re.findall("Calling the (download|website) ", "\n".join(task_output(attempt)))]


def has_paged(process):
    return any(line.startswith("Paged: ") for line in own_output(process))


def pages_of(day):
    return day.finished().files.get(PAGES, "").splitlines()


def is_choosy(day):
    return day.code_has(CHOOSY) or may_hide_errors(day)


def why_not_set(day, task_id, name):
    """Causes for `seen`: the ways in which a setting in `default_args` fails to reach a task."""
    shared = default_args_of(day.dag(DAG))
    settings = settings_of(day.task(DAG, task_id))
    is_unset = name not in settings and f"has_{name}" not in settings
    near = get_close_matches(name, [key for key in shared if key not in settings and key != name], n=1)
    is_unused = not shared and day.code_has(rf"""["']{name}["']\s*:""")
    return [
        (is_unset and near, f"`default_args` has the key `{''.join(near)}`, but Airflow knows only `{name}`."),
        (is_unset and is_unused, f"Your file has `{name}` in a dictionary, but the DAG has no `default_args`."),
    ]


def require_own_service(day, attempt):
    expected, calls = FUNCTIONS[SERVICES[attempt.task_id]], dict.fromkeys(calls_of(attempt))
    assert list(calls) == [expected], (
        f"Expected `{attempt.task_id}` to call {expected}, as in the starter, but in try {attempt.try_number} it "
        f"called {' and '.join(calls) or 'no service'}.{day.evidence(attempt)}"
    )


def failed_tries(day, task_id):
    day.task(DAG, task_id)
    tries = day.attempts(task_id)
    if not tries or not calls_of(tries[0]):
        day.succeeded(task_id)  # Something other than the outage went wrong, and this says what.
    for attempt in tries:
        require_own_service(day, attempt)
        assert len(calls_of(attempt)) == 1, (
            f"In one try, `{task_id}` called its service {len(calls_of(attempt))} times. A loop of your own holds on "
            "to a worker. Call the service once, and leave the trying again to Airflow."
        )
    require_failure(day, task_id, "With its service down throughout")
    return tries


def require_three_tries(day, task_id):
    tries, retries = failed_tries(day, task_id), day.task(DAG, task_id).retries
    delay = settings_of(day.task(DAG, task_id)).get("retry_delay", 0) if tries[-1].state == "up_for_retry" else 0
    gave_up = tries[-1].error and tries[-1].error.type.endswith("AirflowFailException") and len(tries) <= retries
    assert len(tries) == 3 and tries[-1].state != "up_for_retry", (
        f"With its service down, expected Airflow to try `{task_id}` 3 times and then give up, but it tried "
        f"{count(len(tries), 'time')}."
    ) + seen(
        (gave_up, "It raised `AirflowFailException`, which tells Airflow not to retry."),
        (delay > 3 * 86400, f"A week later it still waited: its `retry_delay` is {delay / 86400:g} days."),
        *why_not_set(day, task_id, "retries"),
        (
            default_args_of(day.dag(DAG)).get("retries") == 2 != retries,
            f"It has its own `retries={retries}`, which wins over `default_args`.",
        ),
        (retries == 0, "Its `retries` is 0, which is also the default."),
        (
            retries != 2,
            f"Its `retries` is {retries}, and that counts the tries after the first.{day.evidence(task_id)}",
        ),
        (day.dag(DAG).serialized.get("dagrun_timeout"), "The DAG's `dagrun_timeout` ended the run before that."),
        otherwise=day.evidence(task_id),
    )
    return tries


def require_recovery(day, task_id):
    timed_out = day.dag(DAG).serialized.get("dagrun_timeout") and all(
        attempt.scripted for attempt in day.attempts(task_id)
    )
    assert not timed_out, (
        f"On a day when each task needed 3 tries, the DAG's `dagrun_timeout` ended the run before "
        f"`{task_id}` had used its own."
    )
    require_independent_runs(day, DAG, task_id)
    require_own_service(day, day.succeeded(task_id)[0])


def advice_on(callback_error):
    if "page_on_call needs a text, but got a dict" in callback_error.text:
        return "That is the context. Write a callback of your own that makes a text from it."
    if "positional" in callback_error.text and not callback_error.frames:
        return "Airflow calls it with one argument, the context."
    if "'task_id'" in callback_error.text:
        return 'The id is in `context["ti"].task_id`.'
    return None


def require_no_silent_callback(day, task_id, how_it_failed):
    last = day.attempts(task_id)[-1]
    for callback in (replace(last, error=last.callback_error), *day.outcome.callbacks):
        assert pages_of(day) or not callback.error, day.explain.crash(
            f"Nobody was paged when `{task_id}` {how_it_failed}. Your callback", callback, advice_on(callback.error)
        )


@pytest.mark.step(1)
def test_fetch_gets_three_tries_and_can_recover(days):
    require_order(days[FETCH], DAG, FETCH, PUBLISH)
    require_three_tries(days[FETCH], FETCH)
    require_recovery(days["recovery"], FETCH)


@pytest.mark.step(2, needs=[1])
def test_both_tasks_wait_ten_minutes(days):
    for task_id in SERVICES:
        day = days[task_id]
        settings = settings_of(day.task(DAG, task_id))
        delay = day.task(DAG, task_id).serialized.get("retry_delay")
        for before, after in pairwise(require_three_tries(day, task_id)):
            waited = (after.started - (before.ended or before.started)).total_seconds()
            assert abs(waited - 600) < 20, (
                f"Expected `{task_id}` to wait 10 minutes before try {after.try_number}, but it waited "
                f"{waited / 60:.1f}."
            ) + seen(
                (settings.get("retry_exponential_backoff"), "`retry_exponential_backoff` changes each wait."),
                *why_not_set(day, task_id, "retry_delay"),
                (delay == 10, "Its `retry_delay` is 10 seconds: a bare number means seconds."),
                (delay == 0, "Its `retry_delay` is zero."),
                (delay == 300, "Its `retry_delay` is 5 minutes, which is also the default."),
                otherwise=day.evidence(task_id),
            )
    require_recovery(days["recovery"], PUBLISH)


@pytest.mark.step(3)
def test_pages_nobody_too_early(days):
    assert not has_paged(days[FETCH].loaded()), (
        "Just reading your file paged someone, so top-level code calls `page_on_call`. "
        "A callback is a function for Airflow to call later: give it without parentheses."
    )
    for task_id in SERVICES:
        day = days[task_id]
        failed_tries(day, task_id)
        for attempt in filter(has_paged, day.outcome.attempts):
            settings = settings_of(day.task(DAG, attempt.task_id)) if attempt.dag_id == DAG else {}
            assert attempt.state != "up_for_retry", (
                f"Someone was paged in try {attempt.try_number} of `{attempt.task_id}`, although a retry followed."
            ) + seen(
                (settings.get("has_on_retry_callback"), "The task has an `on_retry_callback`, which runs just then."),
                otherwise=day.evidence(attempt),
            )
    day = days["recovery"]
    if all(run.states.get(task_id) == "success" for run in day.finished().runs for task_id in SERVICES):
        paging = next(filter(has_paged, day.outcome.attempts), None)
        assert not pages_of(day), (
            f'Both tasks succeeded in the end, yet someone was paged: "{pages_of(day)[0][:200]}".'
        ) + seen(
            (
                day.code_has("on_success_callback") and not day.code_has("on_failure_callback"),
                "An `on_success_callback` runs when all went well.",
            ),
            otherwise=day.evidence(paging) if paging else "",
        )


@pytest.mark.step(3)
def test_pages_once_for_the_last_failure(days):
    named = {}
    for task_id in SERVICES:
        day = days[task_id]
        pages = pages_of(day)
        has_callback = settings_of(day.task(DAG, task_id)).get("has_on_failure_callback")
        dag_has_callback = day.dag(DAG).serialized.get("has_on_failure_callback")
        require_no_silent_callback(day, task_id, "failed for good")
        assert pages, f"`{task_id}` failed for good, but nobody was paged." + seen(
            (has_callback, f"Its `on_failure_callback` did not call `page_on_call`.{day.evidence(task_id)}"),
            *why_not_set(day, task_id, "on_failure_callback"),
            otherwise=" That task has no `on_failure_callback`.",
        )
        texts = ", ".join(f'"{page[:100]}"' for page in pages[:3])
        assert len(pages) == 1, (
            f"`{task_id}` failed for good. Expected 1 page, but there were {len(pages)}: {texts}."
            + seen(
                (has_callback and dag_has_callback, "Both the task and the DAG have an `on_failure_callback`."),
                otherwise=day.evidence(task_id),
            )
        )
        named[task_id] = re.findall("|".join(SERVICES), pages[0])
        assert task_id in named[task_id], (
            f"`{task_id}` failed, but the page said {texts}. Expected a text that holds the id `{task_id}`."
        )
    assert named[FETCH] != named[PUBLISH], f"Whichever task failed, the page named both: {texts}. Say which one it was."


@pytest.mark.step(3)
def test_pages_for_any_error_and_after_a_restart(submission, days):
    """Only code that looks at the error or the try can tell these failures from the others."""
    if not is_choosy(days[FETCH]):
        return
    odd_days = {
        task_id: submission.play(
            twice(raising("raise ValueError('Bad data')", outage(task_id)), DAG, after=timedelta(hours=1))
        )
        for task_id in SERVICES
    }
    for task_id, day in odd_days.items():
        require_failure(day, task_id, "When its service raised a `ValueError`")
        pages = [page for page in pages_of(day) if task_id in page]
        last = day.attempts(task_id)[-1]
        require_no_silent_callback(day, task_id, "failed for good with a `ValueError`")
        assert pages, (
            f"When `{task_id}` failed for good with a `ValueError`, nobody was paged with its id. That worked for a "
            f"`ConnectionError`, but any error must page someone.{day.evidence(task_id)}"
        )
        assert len(pages) == 2, (
            f"`{task_id}` failed for good with a `ValueError`, was started again in the same run, and failed for good "
            f"again. Expected a page each time, but got {count(len(pages), 'page')} in all."
        ) + seen(
            (
                day.code_has("try_number"),
                f"`try_number` goes on counting after a restart: it reached {last.try_number}.",
            ),
            otherwise=day.evidence(task_id),
        )


@pytest.mark.step(3)
def test_pages_for_an_early_error_without_words(submission, days):
    if not is_choosy(days[FETCH]):
        return
    for task_id, day in [(task_id, submission.play(raising(GIVE_UP, outage(task_id)))) for task_id in SERVICES]:
        how = "failed for good with an `AirflowFailException` that had no message"
        require_failure(day, task_id, "When its service raised an `AirflowFailException`")
        require_no_silent_callback(day, task_id, how)
        place = day.code_has("try_number")
        pages = pages_of(day)
        assert any(task_id in page for page in pages), f"When `{task_id}` {how}, nobody was paged with its id." + seen(
            (place, f"That error ends a task at once, though it has tries left. Do not count them:\n  {place}"),
            otherwise=day.evidence(task_id),
        )
        handler = day.code_has(r"except\b.*AirflowFailException")
        assert len(pages) == 1, f"When `{task_id}` {how}, expected 1 page, but there were {len(pages)}." + seen(
            (
                handler and settings_of(day.task(DAG, task_id)).get("has_on_failure_callback"),
                f"`on_failure_callback` runs for that error too, so this needs no page of its own:\n  {handler}",
            ),
            otherwise=day.evidence(task_id),
        )


@pytest.mark.step(3)
def test_remarks_on_a_page_that_needs_a_date(submission, days, remark):
    if place := days[FETCH].code_has(r"\b(?:ds|ts|logical_date|data_interval_\w+)\b"):
        undated = replace(outage(FETCH), latest_midnight=[], scheduled=False, actions=[Trigger(DAG, None)])
        day = submission.play(undated)
        if not day.outcome.limit and not pages_of(day):
            remark(
                f"A run that is started by hand may have no logical date. In such a run, nobody was paged:\n  {place}"
            )
