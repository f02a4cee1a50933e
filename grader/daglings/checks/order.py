"""Which tasks wait for which, by their arrows and their trigger rules together."""

from collections.abc import Sequence
from graphlib import TopologicalSorter
from itertools import pairwise, permutations, product

from daglings.checks.trial import Trial
from daglings.checks.verdicts import Verdict
from daglings.diagnosis.evidence import rule_of
from daglings.runtime.outcome import Dag
from daglings.text import listed

STOPPED_BY_ONE_FAILURE = ("all_success", "none_failed", "none_failed_min_one_success", "all_skipped")
NEED_ONE_SUCCESS = ("one_success", "all_done_min_one_success")
WAIT_FOR_THE_FIRST = ("one_success", "one_failed", "one_done")


def require_order(trial: Trial, dag_id: str, *stages: str | Sequence[str], success: bool = True) -> None:
    """As `a >> [b, c] >> d`: each task starts only after those of the stage before, perhaps through other tasks.

    They must have succeeded, or with `success=False` only have ended.
    """
    groups = [[stage] if isinstance(stage, str) else stage for stage in stages]
    for task_id in (task_id for group in groups for task_id in group):
        trial.task(dag_id, task_id)
    dag = trial.dag(dag_id)
    for first, then in (pair for before, after in pairwise(groups) for pair in product(before, after)):
        expected = f"Expected `{then}` to wait for `{first}`"
        if path := _path(dag, then, first):
            raise Verdict(
                f"{expected}, but it is the other way round: {_arrows(path)}. In `a >> b`, `a` runs first.",
                f"reversed-arrow: {then}",
            )
        if not (path := _path(dag, first, then)):
            awaited = listed(upstream) if (upstream := _upstream(dag)[then]) else "nothing"
            raise Verdict(
                f"{expected}, but no arrows lead from `{first}` to it. It waits for {awaited}. Join them with `>>`.",
                f"missing-arrow: {then}",
            )
        if success and dag.tasks[then].trigger_rule == "all_skipped":
            raise Verdict(f"{expected}, but it never runs after a success: {rule_of(dag, then)}.", "trigger-rule")
        for held, risk in (
            (held_while_running(dag, first), f"could start before `{first}` has ended"),
            *([(held_by_failure(dag, first), f"would run even if `{first}` failed")] if success else []),
        ):
            if then not in held:
                loose = next(task_id for task_id in path if task_id not in held)
                raise Verdict(
                    f"{expected}. The arrows are there, but `{then}` {risk}: {rule_of(dag, loose)}.",
                    f"trigger-rule: {loose}",
                )


def require_apart(trial: Trial, dag_id: str, *task_ids: str) -> None:
    """None of them waits for another, so that they can run side by side."""
    for task_id in task_ids:
        trial.task(dag_id, task_id)
    for one, other in permutations(task_ids, 2):
        if path := _path(trial.dag(dag_id), one, other):
            raise Verdict(
                f"Expected {listed(task_ids)} to run side by side, but `{other}` waits for `{one}`: {_arrows(path)}."
            )


def held_by_failure(dag: Dag, first: str) -> set[str]:
    """That task, and those that never run if it fails and all others succeed."""
    held, upstream = {first}, _upstream(dag)
    for task_id in TopologicalSorter(upstream).static_order():
        rule, before = dag.tasks[task_id].trigger_rule, upstream[task_id]
        needs_one = rule in NEED_ONE_SUCCESS or (rule == "one_done" and first not in before)
        if held.intersection(before) and (rule in STOPPED_BY_ONE_FAILURE or (needs_one and held.issuperset(before))):
            held.add(task_id)
    return held


def held_while_running(dag: Dag, first: str) -> set[str]:
    """That task, and those that cannot start before it has ended."""
    held, upstream = {first}, _upstream(dag)
    for task_id in TopologicalSorter(upstream).static_order():
        rule, before = dag.tasks[task_id].trigger_rule, upstream[task_id]
        if held.intersection(before) and rule != "always" and (rule not in WAIT_FOR_THE_FIRST or held >= {*before}):
            held.add(task_id)
    return held


def _upstream(dag: Dag) -> dict[str, list[str]]:
    upstream: dict[str, list[str]] = {task_id: [] for task_id in dag.tasks}
    for task_id, task in dag.tasks.items():
        for following in task.downstream:
            upstream[following].append(task_id)
    return upstream


def _path(dag: Dag, start: str, goal: str) -> list[str]:
    """The shortest along the arrows, or an empty one."""
    came_from, reached = {start: start}, [start]
    for task_id in reached:
        ahead = [each for each in dag.tasks[task_id].downstream if each not in came_from]
        came_from |= dict.fromkeys(ahead, task_id)
        reached += ahead
    path = [goal] if goal in came_from else []
    while path and path[-1] != start:
        path.append(came_from[path[-1]])
    return path[::-1]


def _arrows(path: list[str]) -> str:
    return f"`{' >> '.join(path)}`"
