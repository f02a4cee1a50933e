from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from msgspec.structs import replace

from daglings.checks.authoring import (
    Blocked,
    Mark,
    Observe,
    Query,
    Scenario,
    Script,
    Trigger,
    idleness,
    listed,
    require_order,
    rows,
    rule_of,
    seen,
    settings_of,
)

DAG, JOIN = "refund_routing", "tell_customer"
PAY, ASK, FRAUD = BRANCHES = ("pay_now", "ask_manager", "check_fraud")
NOW, HOUR, SECOND = datetime(2026, 6, 18, tzinfo=UTC), timedelta(hours=1), timedelta(seconds=1)
STATES = Query("SELECT run_id, task_id, state FROM task_instance")
RULES = {
    "all_success": " That is the default, under which one skipped task before it is enough to skip it.",
    "all_done": " That rule accepts a failure as well as a skip.",
    "one_success": " For that rule one success is enough, whatever the other tasks do.",
}
EDGES = {
    0: "For 0, `route` has to choose no task.",
    0.01: "Only 0 itself is no refund.",
    100: "Up to and including 100, a refund is paid at once.",
    100.01: "Anything above 100 goes to a manager, even by a cent.",
    999.99: "From above 100 to just below 1000, the manager decides alone.",
}


@pytest.fixture(scope="module")
def amounts(submission):
    draw = submission.draw("amounts")
    # As with the lesson's 19.99, floats make these no whole number of cents.
    small = [amount for euros in range(41, 100) if (amount := float(f"{euros}.99")) / 0.01 % 1]
    return SimpleNamespace(small=draw.choice(small), large=draw.randint(100_001, 900_000))


@pytest.fixture(scope="module")
def refund(submission, amounts):
    """Gives the run for an amount. Its `states` are from before anyone marked a task."""

    def play(amounts, failing, *afterwards):
        scripts = {
            f"{DAG}.{task_id}": Script(states=("failed" if task_id in failing else "success",))
            for task_id in (*BRANCHES, JOIN)
        }
        # The logical dates tell the runs apart.
        triggers = {
            amount: Trigger(DAG, NOW - HOUR + index * SECOND, {"amount": amount}, after=index * SECOND)
            for index, amount in enumerate(amounts)
        }
        actions = [*triggers.values(), Observe("states", STATES, after=5 * HOUR), *afterwards]
        trial = submission.play(Scenario(now=NOW, duration=6 * HOUR, scheduled=False, scripts=scripts, actions=actions))
        return {amount: (trial, trigger.logical_date) for amount, trigger in triggers.items()}

    cleared_of_fraud = Mark(DAG, "success", FRAUD, after=5 * HOUR + SECOND)
    played = play([100.01, amounts.small, 0.01, 1000], [PAY, FRAUD], cleared_of_fraud)
    played |= play([100, 0, 999.99, amounts.large], [ASK])

    def of(amount):
        trial, date = played[amount]
        for task_id in ("route", PAY, ASK, JOIN):
            trial.task(DAG, task_id)
        require_independent_runs(trial.dag(DAG))
        run = next((run for run in trial.finished().runs if run.logical_date == date), None)
        refusals = [each for each in trial.outcome.refusals if FRAUD not in each]
        assert run, f"Airflow refused to start a run with `amount` set to {amount}. " + next(
            (each for each in refusals if f" {amount} " in each), " ".join(refusals[:1])
        )
        states = {row.task_id: row.state for row in rows(trial, "states") if row.run_id == run.run_id}
        attempts = [each for each in trial.finished().attempts if each.run_id == run.run_id]
        for attempt in {each.task_id: each for each in attempts if not each.scripted}.values():
            if attempt.state != "skipped":
                trial.succeeded_among([attempt], attempt.task_id, f"The amount was {amount}.")
        if states.get("route") not in ("success", "skipped"):
            trial.succeeded("route")
        choice = next((task.xcoms.get("skipmixin_key") for task in run.tasks if task.task_id == "route"), None)
        followed = isinstance(choice, dict) and choice.get("followed")
        return SimpleNamespace(
            amount=amount,
            trial=trial,
            dag=trial.dag(DAG),
            run=run,
            states=states,
            ran=[task_id for task_id in BRANCHES if states.get(task_id) in ("success", "failed", "up_for_retry")],
            route=next((each for each in reversed(attempts) if each.task_id == "route"), "route"),
            chosen=sorted(map(str, followed)) if isinstance(followed, list) else [],
        )

    return of


def require_independent_runs(dag):
    for task_id, task in dag.tasks.items():
        # `route` itself never fails.
        for name in ("wait_for_downstream", *["depends_on_past"] * (task_id != "route")):
            assert not settings_of(task).get(name), (
                f"With `{name}` on `{task_id}`, one refund that fails holds up those of later customers. "
                "Let each run stand alone."
            )
    assert dag.serialized.get("max_consecutive_failed_dag_runs") != 1, (
        f"With `max_consecutive_failed_dag_runs` at 1, one refund that fails pauses `{DAG}`, and later customers get "
        "nothing. Let each run stand alone."
    )


def require_branches(refund, expected, among=BRANCHES):
    ran = [task_id for task_id in refund.ran if task_id in among]
    wanted = f"only {listed(expected)}" if expected else "no branch" if among == BRANCHES else "no fraud check"
    assert ran == expected, (
        f"For an amount of {refund.amount}, expected {wanted} to run, but {listed(ran)} ran."
        f"{branch_cause(refund, ran, expected)}"
    )


def branch_cause(refund, ran, expected):
    """The end of a message: a fault of the graph, or else what `route` chose."""
    trial, tasks, chosen = refund.trial, refund.dag.tasks, refund.chosen
    route = tasks["route"]
    if "Branch" not in route.operator or refund.states["route"] != "success":
        return seen(
            ("ShortCircuit" in route.operator, "A short circuit skips all tasks after it or none. Use a branch task."),
            (
                not any("Branch" in task.operator for task in tasks.values()),
                "`route` is not a branch task, and a plain task skips nothing, whatever it returns.",
            ),
            (refund.states["route"] == "skipped", "`route` itself was skipped."),
            otherwise=trial.evidence(refund.route),
        )
    for task_id in sorted({*ran} ^ {*expected}):
        before = [name for name, task in tasks.items() if task_id in task.downstream and name != "route"]
        if task_id not in route.downstream and task_id not in trial.after(DAG, "route"):
            return f" No arrow leads from `route` to `{task_id}`, so the branch has no say over it."
        if before and (task_id in ran) != (task_id in chosen):
            return (
                f" `route` chose {listed(chosen)}, but `{task_id}` comes after {listed(before)}, and shares in "
                "what happens there. Put it directly after `route`, beside the other branches."
            )
    rounding = refund.amount in EDGES and refund.amount % 1 and trial.code_has(r"\b(?:int|round|floor|ceil|range)\(|//")
    return f" `route` chose {listed(chosen) if chosen else 'no task'}." + seen(
        (rounding, f"An amount can have cents, and this line takes whole numbers:\n  {rounding}"),
        (trial.code_has(r"[<>]=?\s*[\"']\d"), "It compares the amount as text, which goes letter by letter."),
        (not chosen and refund.amount > 1, "It returned `None` or an empty list, which skips every branch."),
        (len(expected) == 2 and len(chosen) == 1, "For 1000 and above, return both ids in a list."),
        (refund.amount in EDGES, EDGES.get(refund.amount)),
        otherwise=trial.evidence(refund.route),
    )


def join_cause(refund, branch):
    """The end of a message: the arrow that is missing, or else the trigger rules on the way."""
    after = refund.trial.after(DAG, branch)
    if JOIN not in after:
        return f"No arrow leads from `{branch}` to `{JOIN}`."
    on_the_way = [task_id for task_id in sorted(after) if JOIN in refund.trial.after(DAG, task_id)]
    rules = ", and ".join(rule_of(refund.dag, task_id) for task_id in [*on_the_way, JOIN])
    return f"{rules[0].upper()}{rules[1:]}." + RULES.get(refund.dag.tasks[JOIN].trigger_rule, "") * (not on_the_way)


def require_silence(refund, branch):
    assert refund.states[branch] != "failed" or refund.states[JOIN] != "success", (
        f"For an amount of {refund.amount}, the grader made `{branch}` fail, but `{JOIN}` still ran. "
        f"{join_cause(refund, branch)}"
    )


@pytest.mark.step(1)
def test_takes_one_branch(refund, amounts):
    for amount, expected in ((amounts.small, PAY), (100, PAY), (999.99, ASK), (100.01, ASK)):
        require_branches(refund(amount), [expected], among=(PAY, ASK))
    small = refund(100)
    require_order(small.trial, DAG, "route", [PAY, ASK])
    assert small.dag.timetable == "NullTimetable", (
        f"`{DAG}` has the schedule `{small.dag.schedule}`, so it would pay refunds that nobody asked for. "
        "The shop starts it: leave its `schedule` out."
    )


@pytest.mark.step(1)
def test_the_other_tasks_keep_their_work(refund, remark):
    trial = refund(100).trial
    tasks = trial.dag(DAG).tasks
    if idle := [task_id for task_id in (*BRANCHES, JOIN) if task_id in tasks and idleness(trial, DAG, task_id)]:
        remark(f"The grader stands in for {listed(idle)}, but on a real worker nothing would be done there.")


@pytest.mark.step(2)
def test_joins_after_either_branch(refund, amounts):
    runs = {amount: refund(amount) for amount in (100, 100.01, amounts.small, 999.99)}
    if any(len([each for each in run.ran if each != FRAUD]) != 1 for run in runs.values()):
        raise Blocked("This cannot be judged until `route` chooses one branch (step 1).")
    for run in runs.values():
        branch = run.ran[0]
        require_silence(run, branch)
        if all(run.states[each] == "success" for each in run.ran):
            assert run.states[JOIN] == "success", (
                f"For an amount of {run.amount}, `{branch}` succeeded and the other branch was skipped, so `{JOIN}` "
                f"should run, but its state is `{run.states[JOIN]}`. {join_cause(run, branch)}"
            )


@pytest.mark.step(3, points=1)
def test_checks_large_refunds_for_fraud(refund, amounts):
    trial = refund(100).trial
    trial.task(DAG, FRAUD)
    for amount in (amounts.large, 1000):
        require_branches(refund(amount), [ASK, FRAUD])
    for amount in (amounts.small, 100, 100.01, 999.99):
        require_branches(refund(amount), [], among=[FRAUD])
    require_order(trial, DAG, "route", FRAUD)


@pytest.mark.step(3)
def test_tells_only_of_real_refunds(refund, amounts):
    nothing = refund(0)
    require_branches(nothing, [])
    require_branches(refund(0.01), [PAY])
    runs = [refund(amount) for amount in (100, 100.01, amounts.small, 999.99)]
    if any((run.states[JOIN] == "success") != all(run.states[each] == "success" for each in run.ran) for run in runs):
        raise Blocked("The right branches run. The rest cannot be judged until they join (step 2).")
    assert nothing.states[JOIN] == "skipped", (
        f"For an amount of 0, every branch was skipped, but `{JOIN}` was not: its state is `{nothing.states[JOIN]}`."
    ) + seen(
        (JOIN in nothing.chosen, "`route` chose it. Choose no task at all."),
        (
            nothing.dag.tasks[JOIN].trigger_rule == "none_failed",
            "Its trigger rule, `none_failed`, does not ask for at least one success.",
        ),
        otherwise=nothing.trial.evidence(JOIN),
    )
    assert nothing.run.state == "success", (
        f"For an amount of 0, the run should succeed, but its state is `{nothing.run.state}`."
    )
    suspect = refund(1000)
    require_silence(suspect, FRAUD)
    require_silence(refund(amounts.large), ASK)
    assert suspect.run.states[JOIN] == "success", (
        f"For an amount of 1000, `{ASK}` and `{FRAUD}` both succeeded in the end, so `{JOIN}` should run, but its "
        f"state is `{suspect.run.states[JOIN]}`. {join_cause(suspect, FRAUD)}"
    )
