"""Findings about the runs: those that failed, those still open, and those that never came."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from daglings.diagnosis import expected
from daglings.diagnosis.explainer import Explainer, first_lines
from daglings.diagnosis.finding import Finding, Place
from daglings.moments import moment_text
from daglings.runtime.outcome import Attempt, Dag, DagRun, Outcome, TaskInstance
from daglings.runtime.scenario import MADE_TO_FAIL, Scenario, Trigger
from daglings.text import count, listed

OPEN = ("queued", "running")
LONGER = "Play for longer with `--for`."
NEEDS_THE_OUTSIDE = (
    *("no-network", "not-permitted", "package-install", "no-virtualenv", "missing-dag", "sensor-timeout"),
    *("missing-connection", "missing-provider", "missing-library", "missing-command", "missing-file", "missing-table"),
)
Key = tuple[str, str, str, int]


def run_findings(explainer: Explainer, outcome: Outcome) -> Iterator[Finding]:
    last = {(each.dag_id, each.run_id, each.task_id, each.map_index): each for each in outcome.attempts}
    refused = list(_refusals(explainer.scenario, outcome))
    yield from refused
    failures = list(_failures(explainer, outcome, last))
    yield from failures
    told = {(each.evidence, each.places) for each in failures}
    for logged in _logged_errors(explainer, outcome):
        if logged.kind != "trigger-error" or (logged.evidence, logged.places) not in told:
            yield logged
    if outcome.limit:
        return
    yield from _open_runs(explainer, outcome, last)
    accounted_for = {run.dag_id for run in outcome.runs} | {each.dag_id for each in refused}
    for dag_id, dag in outcome.dags.items():
        if dag.schedule_error:
            yield replace(expected.impossible_schedule(dag_id, dag), level="warning")
        elif dag_id not in accounted_for and not ((parse := outcome.parses.get(dag.file)) and parse.import_error):
            kind, reason, advice = _why_no_run(explainer.scenario, dag_id, dag)
            place = Place(explainer.name(f"dags/{dag.file}"))
            yield Finding(
                kind, f"`{dag_id}` got no run: {reason}", advice, places=(place,), level="note", dag_id=dag_id
            )
        elif dag.is_paused and (limit := _failures_that_paused(outcome, dag_id)):
            summary = f"Airflow paused `{dag_id}` after {count(limit, 'failed run')} in a row, so it gets no more."
            advice = "Its `max_consecutive_failed_dag_runs` does that."
            yield Finding("paused-itself", summary, advice, level="warning", dag_id=dag_id)


def _failures_that_paused(outcome: Outcome, dag_id: str) -> int:
    limit: int = outcome.dags[dag_id].serialized.get("max_consecutive_failed_dag_runs", 0)
    return limit if sum(run.dag_id == dag_id and run.state == "failed" for run in outcome.runs) >= limit else 0


def _refusals(scenario: Scenario, outcome: Outcome) -> Iterator[Finding]:
    """A refusal does not name its DAG. If all are of triggers, it is the next that got no manual run."""
    manual = {run.dag_id for run in outcome.runs if run.run_type == "manual"}
    actions = sorted(scenario.actions, key=lambda action: action.after)
    untriggered = [each.dag_id for each in actions if isinstance(each, Trigger) and each.dag_id not in manual]
    for index, refusal in enumerate(map(first_lines, outcome.refusals)):
        if "has an import error" in refusal and any(parse.import_error for parse in outcome.parses.values()):
            continue  # That has its own finding.
        if len(untriggered) == len(outcome.refusals):
            advice = "Give its `params` valid values with `--conf`." if "param" in refusal else ""
            dag_id = untriggered[index]
            yield Finding("refused-action", f"Airflow refused to trigger `{dag_id}`", advice, refusal, dag_id=dag_id)
        else:
            yield Finding("refused-action", "Airflow refused what was asked of it", "", refusal)


def _failures(explainer: Explainer, outcome: Outcome, last: dict[Key, Attempt]) -> Iterator[Finding]:
    """One finding for each way in which a task failed, however often."""
    failed_runs = {(run.dag_id, run.run_id): run for run in outcome.runs if run.state == "failed"}
    alike: dict[object, list[tuple[Finding, Attempt]]] = defaultdict(list)
    for attempt in last.values():
        has_failed = attempt.state in ("failed", "up_for_retry", "unreported", "vanished")
        if has_failed and not attempt.limit and (attempt.scripted or attempt.error or attempt.exit_code is not None):
            found = _attempt_failure(explainer, outcome, attempt)
            alike[found.dag_id, found.task_id, found.kind, found.topic, found.place].append((found, attempt))
    explained = set()
    for group in alike.values():
        runs = {(attempt.dag_id, attempt.run_id) for _, attempt in group}
        explained |= runs
        found = replace(group[0][0], times=len(group))
        yield found if runs & failed_runs.keys() else replace(found, level="warning")
    for run in {run.dag_id: run for key, run in failed_runs.items() if key not in explained}.values():
        yield _failed_run(run, outcome.dags[run.dag_id])


def _attempt_failure(explainer: Explainer, outcome: Outcome, attempt: Attempt) -> Finding:
    subject, ids = explainer.subject(attempt), {"dag_id": attempt.dag_id, "task_id": attempt.task_id}
    dag = outcome.dags.get(attempt.dag_id)
    task = dag.tasks.get(attempt.task_id) if dag else None
    # A stand-in can also fail of itself: its templates are still rendered, and its time-out still runs.
    if attempt.scripted and (not attempt.error or MADE_TO_FAIL in attempt.error.text):
        return replace(Finding("failed-on-request", f"{subject} failed, as you asked."), **ids)
    if task and task.serialized.get("run_as_user"):
        summary = f"{subject} has `run_as_user`, which daglings does not play: confined code cannot use `sudo`."
        return replace(Finding("run-as-user", summary, "Leave it out to play the task."), **ids)
    found = explainer.attempt_failure(attempt, outcome)
    if found.kind not in NEEDS_THE_OUTSIDE or attempt.scripted:
        return found
    stand_in = f"To go on without the task's code, add `--stand-in {attempt.task_id}`, with `=JSON` for a result."
    return replace(found, advice=f"{found.advice} {stand_in}")


def _failed_run(run: DagRun, dag: Dag) -> Finding:
    timeout = dag.serialized.get("dagrun_timeout")
    subject = f"The run `{run.run_id}` of `{run.dag_id}` failed"
    if timeout and run.started and run.ended and (run.ended - run.started).total_seconds() >= timeout:
        return Finding(
            "run-timeout", f"{subject}: it passed its `dagrun_timeout` of {timeout:,g} seconds.", dag_id=run.dag_id
        )
    if failed := [task.task_id for task in run.tasks if task.state == "failed"]:
        summary = f"{subject}: Airflow failed {listed(dict.fromkeys(failed))} from outside a worker."
        advice = "It does so when a wait times out, or with `fail_fast`."
        return Finding("run-failed", summary, advice, dag_id=run.dag_id)
    return Finding("run-failed", f"{subject}, though no task did.", "Check its trigger rules.", dag_id=run.dag_id)


def _logged_errors(explainer: Explainer, outcome: Outcome) -> Iterator[Finding]:
    """Airflow only logs these, and goes on."""
    found = [
        replace(
            explainer.raised(f"A callback of `{attempt.task_id}` in `{attempt.dag_id}`", attempt.callback_error),
            kind="callback-error",
            dag_id=attempt.dag_id,
            task_id=attempt.task_id,
        )
        for attempt in outcome.attempts
        if attempt.callback_error
    ]
    for kind, processes in (("callback", outcome.callbacks), ("trigger", outcome.triggers)):
        for process in processes:
            if (error := process.error or process.callback_error) and not process.limit:
                subject = process.name or f"A {kind}"
                found.append(replace(explainer.raised(subject, error), kind=f"{kind}-error"))
    for error in outcome.scheduler_errors:
        found.append(replace(explainer.raised("In the scheduler, a plugin", error), kind="scheduler-error"))
    alike: dict[object, list[Finding]] = defaultdict(list)
    for each in found:
        alike[each.summary, each.place].append(each)
    return (replace(group[0], level="warning", times=len(group)) for group in alike.values())


def _open_runs(explainer: Explainer, outcome: Outcome, last: dict[Key, Attempt]) -> Iterator[Finding]:
    by_dag = defaultdict(list)
    for run in outcome.runs:
        if run.state in OPEN:
            by_dag[run.dag_id].append(run)
    for dag_id, runs in by_dag.items():
        dag, opening = outcome.dags[dag_id], f"`{dag_id}` still had {count(len(runs), 'open run')} at the end"
        waits = {
            task.task_id: wait
            for run in runs
            for task in run.tasks
            if (
                wait := _wait(
                    explainer.scenario, dag, task, last.get((dag_id, run.run_id, task.task_id, task.map_index))
                )
            )
        }
        for task_id, (kind, reason, advice) in waits.items():
            summary = f"{opening}: `{task_id}` {reason}"
            yield Finding(kind, summary, advice, level="warning", dag_id=dag_id, task_id=task_id)
        parse = outcome.parses.get(dag.file)
        if waits or (parse and parse.import_error):  # The import error is the cause, and has its own finding.
            continue
        if not any(run.started for run in outcome.runs if run.dag_id == dag_id):
            advice = "The scheduler never started one. Check `max_active_runs`."
        elif any(task.serialized.get("depends_on_past") for task in dag.tasks.values()):
            advice = "With `depends_on_past`, a task waits until it has succeeded in the run before."
        else:
            advice = LONGER
        yield Finding("open-run", f"{opening}.", advice, level="warning", dag_id=dag_id)


def _wait(scenario: Scenario, dag: Dag, instance: TaskInstance, attempt: Attempt | None) -> tuple[str, str, str] | None:
    """The kind, the reason and the advice."""
    task, name, state = dag.tasks.get(instance.task_id), instance.task_id, instance.state
    if not task:
        return None
    if state == "awaiting_input":
        return "waits-for-person", "waits for a person.", f"Answer it with `--answer {name}=OPTION`."
    if state == "up_for_retry":
        return "waits-for-retry", "waits for its next try.", LONGER
    if state == "scheduled" and task.pool not in ("default_pool", *scenario.pools):
        reason = f"waits for the pool `{task.pool}`, which does not exist."
        return "missing-pool", reason, f"Create it with `--pool {task.pool}=SLOTS`."
    if state == "scheduled":
        reason = (
            f"waits for a slot: in the pool `{task.pool}`, under Airflow's `parallelism` of {scenario.parallelism}, "
            "or under another limit on how many tasks run at once."
        )
        return "waits-for-slot", reason, "See what holds the slots."
    if state not in ("running", "deferred", "up_for_reschedule"):
        return None
    if state == "running" and ((attempt and attempt.scripted) or not task.serialized.get("_is_sensor")):
        return "still-running", "is still running.", LONGER
    advice = f"{LONGER} If it waits for the outside world, let `--stand-in {name}` take its place."
    if task.serialized.get("_is_sensor"):
        return "waits-for-sensor", f"is a sensor ({task.operator}) whose condition is not met yet.", advice
    return "waits-for-trigger", "is deferred, and its trigger has not fired.", advice


def _why_no_run(scenario: Scenario, dag_id: str, dag: Dag) -> tuple[str, str, str]:
    trigger = f"Start one with `--trigger {dag_id}`."
    if dag.is_paused:
        return "paused", "it is paused.", "Airflow creates no run of a paused DAG."
    if assets := _awaited_assets(dag_id, dag):
        advice = f"Play it together with the DAGs that update them, or start a run with `--trigger {dag_id}`."
        return "waits-for-assets", f"the updates of {listed(assets)} that it waits for did not come.", advice
    if tick := next(iter(dag.upcoming), dag.first_tick):
        due = moment_text(tick.run_after)
        return "not-due", f"its first is due at {due}.", f"Go there with `--at {due}`, or use `--trigger {dag_id}`."
    if dag.timetable == "NullTimetable":
        return "no-schedule", "it has no schedule.", trigger
    if dag.end_date and dag.end_date <= scenario.now + scenario.duration:
        advice = "Choose an earlier moment with `--at`."
        return "past-end-date", f"its `end_date`, {moment_text(dag.end_date)}, has passed.", advice
    return "no-tick", f"its schedule, `{dag.schedule}`, names no moment to run at.", trigger


def _awaited_assets(dag_id: str, dag: Dag) -> list[str]:
    return list(
        dict.fromkeys(
            edge["label"]
            for edge in dag.serialized.get("dag_dependencies", [])
            if edge["target"] == dag_id and edge["dependency_type"].startswith("asset")
        )
    )
