from datetime import timedelta

import pytest
from msgspec.structs import replace

from daglings.checks.authoring import (
    Scenario,
    Script,
    listed,
    require_independent_runs,
    require_order,
    rule_of,
    seen,
)

DAG, CAKES = "party_plan_b", ["bake_cake", "buy_cake"]
PRINTS = {"bake_cake": "Baked", "buy_cake": "Bought", "party": "Surprise", "tidy_up": "Tidy"}
GOOD, NO_CAKE, FLOP = "nothing fails", "both cakes fail", "`party` fails"
FAILS = Script(states=("failed",))
STAND_INS = {
    "`bake_cake` fails": {"bake_cake": FAILS, "buy_cake": Script(seconds=20)},
    "`buy_cake` fails": {"buy_cake": Script(seconds=20, states=("failed",))},
    NO_CAKE: {"bake_cake": FAILS, "buy_cake": FAILS},
    FLOP: {"party": FAILS},
}


def stand_in(task_id, script):
    """A `BashOperator` leaves its last line as an XCom, which an added task may look for."""
    return replace(script, returns=PRINTS[task_id])


@pytest.fixture(scope="module")
def days(submission):
    """The starter's commands run only on the good day. Tasks that the learner adds always run their own code."""
    scripts = {GOOD: {}} | {
        case: {f"{DAG}.{name}": stand_in(name, special.get(name, Script())) for name in PRINTS}
        for case, special in STAND_INS.items()
    }
    return {
        case: submission.play(Scenario(latest_midnight=[DAG], duration=timedelta(days=2), scripts=scripts[case]))
        for case in scripts
    }


def run_of(day):
    day.dag(DAG)
    runs = [run for run in day.finished().runs if run.dag_id == DAG]
    assert runs, f"Airflow created no run of `{DAG}`. The DAG needs no argument but its id."
    return runs[0]


def upstream_of(day, task_id):
    return [name for name, task in day.dag(DAG).tasks.items() if task_id in task.downstream]


def fate_of(day, task_id):
    """Its state, and all that decided it."""
    states = run_of(day).states
    before = ", ".join(f"`{name}` (`{states.get(name) or 'none'}`)" for name in upstream_of(day, task_id))
    return (
        f"`{task_id}` has the state `{states.get(task_id) or 'none'}`. It follows {before or 'no task'}; "
        f"{rule_of(day.dag(DAG), task_id)}."
    )


def require_start(day, case, task_id):
    """A missing rule may have been put on the task before."""
    before = upstream_of(day, task_id)
    misplaced = [name for name in before if name in CAKES and day.task(DAG, name).trigger_rule != "all_success"]
    assert day.attempts(task_id), f"When {case}, expected `{task_id}` to run. But {fate_of(day, task_id)}" + seen(
        (
            misplaced and day.task(DAG, task_id).trigger_rule == "all_success",
            f"You gave a rule to {listed(misplaced)}, but a rule belongs to the task that waits.",
        ),
        (day.task(DAG, task_id).trigger_rule == "all_success", "That is the default. Choose another from the table."),
    )


def require_own_work(day, task_id):
    assert day.task(DAG, task_id).operator != "EmptyOperator", (
        f"`{task_id}` is now an `EmptyOperator`, which runs nothing. Give it back the starter's command."
    )
    require_independent_runs(day, DAG, task_id)
    require_start(day, GOOD, task_id)
    day.printed(task_id, PRINTS[task_id])


def leaves_of(dag):
    """As Airflow finds them: it looks past teardowns, unless they are set to fail the run."""
    ignored = {
        name
        for name, task in dag.tasks.items()
        if task.serialized.get("is_teardown") and not task.serialized.get("on_failure_fail_dagrun")
    }
    return [name for name, task in dag.tasks.items() if name not in ignored and ignored.issuperset(task.downstream)]


@pytest.mark.step(1)
def test_one_cake_is_enough(days):
    good = days[GOOD]
    good.task(DAG, "party")
    for cake in CAKES:
        assert "party" in good.after(DAG, cake), (
            f"No arrows lead from `{cake}` to `party`, so the party takes no notice of that cake. "
            "Put back the starter's arrow."
        )
    for task_id in (*CAKES, "party"):
        require_own_work(good, task_id)
    for case, day in days.items():
        for cake in CAKES:
            require_start(day, case, cake)
        if case != NO_CAKE:
            require_start(day, case, "party")


@pytest.mark.step(1)
def test_no_party_without_cake(days):
    day = days[NO_CAKE]
    assert not day.attempts("party"), f"When {NO_CAKE}, expected no party. But {fate_of(day, 'party')}" + seen(
        (upstream_of(day, "party") == CAKES, "That rule can be met without any success.")
    )


@pytest.mark.step(2)
def test_tidies_up_after_any_party(days, remark):
    require_order(days[GOOD], DAG, "party", "tidy_up", success=False)
    require_own_work(days[GOOD], "tidy_up")
    for case, day in days.items():
        require_start(day, case, "tidy_up")
    if days[GOOD].task(DAG, "tidy_up").trigger_rule == "none_skipped":
        remark("With `none_skipped`, nobody would tidy up if `party` were ever skipped. `all_done` covers that too.")


@pytest.mark.step(3, needs=[1, 2])
def test_the_run_ends_as_the_party_did(days):
    for case, day in days.items():
        run, leaves = run_of(day), leaves_of(day.dag(DAG))
        expected = "failed" if case in (NO_CAKE, FLOP) else "success"
        added = [name for name in run.states if name not in PRINTS]
        red = [name for name in leaves if run.states.get(name) in ("failed", "upstream_failed")]
        followed = {name for leaf in red or leaves if leaf != "tidy_up" for name in upstream_of(day, leaf)}
        watchers = [name for name in leaves if day.task(DAG, name).trigger_rule in ("one_failed", "all_failed")]
        quiet = [name for name in watchers if run.states.get(name) == "success"]
        assert run.state == expected, (
            f"When {case}, expected the run's state to be `{expected}`, but it was `{run.state}`. "
            f"The leaves decide it. {' '.join(fate_of(day, leaf) for leaf in red or leaves)}"
        ) + seen(
            (red and followed.intersection(CAKES), "A failed cake should not count. Let the leaf follow the party."),
            (red, "".join(day.evidence(leaf) for leaf in red if day.attempts(leaf)).strip()),
            (leaves == ["tidy_up"] and added, f"A task with anything downstream is no leaf, as with {listed(added)}."),
            (leaves == ["tidy_up"], "No leaf cares what became of `party`. Add one that does."),
            ("party" not in followed, "A rule looks only at the tasks directly upstream, and `party` is not there."),
            (quiet, f"The failure started {listed(quiet)}, which then succeeded. Only a failed leaf fails the run."),
            (expected == "failed", "With that rule, the leaf does not fail along with `party`."),
        )
