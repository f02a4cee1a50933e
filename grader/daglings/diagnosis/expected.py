"""Says why a DAG or a task that someone expects is not there, or did not succeed."""

import re
from difflib import get_close_matches

from daglings.diagnosis.definitions import why_no_dag, why_no_task
from daglings.diagnosis.evidence import rule_of, schedule_evidence
from daglings.diagnosis.explainer import Explainer
from daglings.diagnosis.finding import Finding, Place
from daglings.runtime.outcome import Dag, Outcome
from daglings.text import listed


def not_imported(explainer: Explainer, path: str) -> Finding:
    return Finding(
        "not-a-dag-file",
        f"Airflow found no DAG in {explainer.name(path)}.",
        "It does not even import a file unless the words `airflow` and `dag` are in it. Import `DAG` from "
        "`airflow.sdk`, and create one.",
        places=(Place(explainer.name(path)),),
    )


def no_dag(explainer: Explainer, path: str, dag_id: str | None = None) -> Finding:
    name, named = explainer.name(path), f" with the id `{dag_id}`" if dag_id else ""
    kind, advice = why_no_dag(explainer.source(path)) or (
        "no-dag",
        f"Create one{named} at the top level of the file: in a variable, or in a `with` block.",
    )
    return Finding(kind, f"Airflow found no DAG in {name}.", advice, places=(Place(name),), dag_id=dag_id)


def missing_dag(explainer: Explainer, outcome: Outcome, path: str, dag_id: str) -> Finding:
    others = [name for name, dag in outcome.dags.items() if f"dags/{dag.file}" == path]
    if not others:
        return no_dag(explainer, path, dag_id)
    name = explainer.name(path)
    summary = f"Expected a DAG with the id `{dag_id}`, but {name} defines {listed(others)}."
    return Finding("wrong-dag-id", summary, "Change the id.", places=(Place(name),), topic=dag_id, dag_id=dag_id)


def missing_task(explainer: Explainer, dag_id: str, dag: Dag, task_id: str, starter: str) -> Finding:
    # A task that the starter names is no misspelling. Of the others, a DAG's only one is the likely one.
    own = [name for name in dag.tasks if not re.search(rf"""(?:def |["']){re.escape(name)}["'(]""", starter)]
    near = get_close_matches(task_id, own, n=1, cutoff=0.3 if len(dag.tasks) == 1 else 0.8)
    if grouped := next((name for name in dag.tasks if name.endswith(f".{task_id}")), None):
        advice = (
            f"The task group `{grouped.rpartition('.')[0]}` puts its id before those of its tasks. "
            "Take the task out of the group, or give the group `prefix_group_id=False`."
        )
    else:
        advice = why_no_task(explainer.source(f"dags/{dag.file}"), task_id)
        advice = advice or (f'If `{near[0]}` is the one, give it `task_id="{task_id}"`.' if near else "")
    found = f"its tasks are {listed(dag.tasks)}" if dag.tasks else "it has no tasks"
    summary = f"Expected a task with the id `{task_id}` in `{dag_id}`, but {found}."
    return Finding("missing-task", summary, advice, topic=task_id, dag_id=dag_id, task_id=task_id)


def impossible_schedule(dag_id: str, dag: Dag) -> Finding:
    return Finding(
        "impossible-schedule",
        f"Airflow cannot work out when the schedule `{dag.schedule}` of `{dag_id}` is due, so it would never "
        f"create a run ({dag.schedule_error}).",
        "No date fits it. Check its day against its month." if "BadDate" in (dag.schedule_error or "") else "",
        dag_id=dag_id,
    )


def own_scheduler_error(explainer: Explainer, outcome: Outcome) -> Finding | None:
    """The first error that the learner's timetable or listener raised in the scheduler."""
    for error in outcome.scheduler_errors:
        if any(frame.path in explainer.own_files for frame in error.frames):
            return explainer.raised("In the scheduler, your plugin", error)
    return None


def task_failure(explainer: Explainer, outcome: Outcome, task_id: str) -> Finding:
    """Blames the task itself if it ran, or else the first task that went wrong."""
    last = {(each.dag_id, each.task_id, each.run_id, each.map_index): each for each in outcome.attempts}.values()
    troubled = [attempt for attempt in last if attempt.state not in ("success", "skipped")]
    if culprit := min(troubled, key=lambda attempt: attempt.task_id != task_id, default=None):
        return explainer.attempt_failure(culprit, outcome)
    states = [task.state for run in outcome.runs for task in run.tasks if task.task_id == task_id]
    task = next((dag.tasks[task_id] for dag in outcome.dags.values() if task_id in dag.tasks), None)

    def found(kind: str, reason: str, advice: str = "") -> Finding:
        return Finding(kind, f"The task `{task_id}` {reason}", advice, topic=task_id, task_id=task_id)

    if not task:
        summary = f"Expected a task with the id `{task_id}`, but there is none."
        return Finding("missing-task", summary, topic=task_id, task_id=task_id)
    if "skipped" in states:
        if any(each.task_id == task_id and each.state == "skipped" for each in last):
            return found("task-skipped", "started, but then skipped itself.")
        return found("task-skipped", f"was skipped.{_waits(outcome, task_id, 'skipped')}")
    if set(states) == {"success"}:
        advice = "Use an operator that runs your code."
        return found("empty-task", f"has nothing to run: it is an {task.operator}.", advice)
    if task.pool not in ("default_pool", *explainer.scenario.pools):
        return found("missing-pool", f"never started: it waits for the pool `{task.pool}`, which does not exist.")
    if in_scheduler := own_scheduler_error(explainer, outcome):
        return in_scheduler
    if not states:
        dag = next(dag for dag in outcome.dags.values() if task_id in dag.tasks)
        return found("no-run", f"never started: no run included it.{_why_no_run(dag)}")
    state = next((state for state in states if state != "success"), None)
    return found(
        "task-not-started", f"never started: its state stayed `{state or 'none'}`.{_waits(outcome, task_id, state)}"
    )


def _why_no_run(dag: Dag) -> str:
    if dag.is_paused:
        return " The DAG is paused."
    return " The DAG has no `schedule`." if dag.timetable == "NullTimetable" else schedule_evidence(dag)


def _waits(outcome: Outcome, task_id: str, state: str | None) -> str:
    """What became of the tasks before it, in the first run in which it had that state."""
    run = next((run for run in outcome.runs if run.states.get(task_id, "") == state), None)
    if not run or task_id not in (dag := outcome.dags[run.dag_id]).tasks:
        return ""
    for limit in ("max_active_runs", "max_active_tasks"):
        if dag.serialized.get(limit) == 0:
            return f" The DAG's `{limit}` is 0, which lets nothing start."
    before = [name for name, task in dag.tasks.items() if task_id in task.downstream]
    ends = ", ".join(f"`{name}` ({run.states.get(name) or 'none'})" for name in before[:8])
    return f" It waits for {ends}, and {rule_of(dag, task_id)}." if before else ""
