from datetime import UTC, datetime, timedelta

import pytest

from daglings.checks.authoring import Blocked, Scenario, Script, Trigger, listed

DAG, JOIN = "refund_routing", "tell_customer"
BRANCHES = ("pay_now", "ask_manager", "check_fraud")
DATE = datetime(2025, 6, 17, tzinfo=UTC)


def date_of(amount):
    """Tells the runs apart."""
    return DATE - timedelta(minutes=amount)


@pytest.fixture(scope="module")
def states(submission):
    """Gives the state of each task in the run for an amount."""

    def play(amounts, failing):
        scripts = {
            f"{DAG}.{task_id}": Script(states=("failed" if task_id == failing else "success",))
            for task_id in (*BRANCHES, JOIN)
        }
        # A manual run is named for the second in which it starts.
        triggers = [
            Trigger(DAG, date_of(amount), {"amount": amount}, after=timedelta(seconds=second))
            for second, amount in enumerate(amounts)
        ]
        return dict.fromkeys(amounts, submission.play(Scenario(scheduled=False, scripts=scripts, actions=triggers)))

    trials = play([100, 1000, 100.5], failing="check_fraud") | play([999.5, 2500, 0], failing="ask_manager")

    def of(amount, *also):
        trial = trials[amount]
        for task_id in ("route", "pay_now", "ask_manager", JOIN, *also):
            trial.task(DAG, task_id)
        run = next((run for run in trial.finished().runs if run.logical_date == date_of(amount)), None)
        assert run, f"Airflow refused to start a run with `amount` set to {amount}. {' '.join(trial.outcome.refusals)}"
        if run.states.get("route") not in ("success", "skipped"):
            trial.succeeded("route")
        return run.states

    return of


def ran(states):
    return [task_id for task_id in BRANCHES if states.get(task_id) in ("success", "failed")]


@pytest.mark.step(1)
def test_takes_one_branch(states):
    for amount, expected in ((100, "pay_now"), (100.5, "ask_manager"), (999.5, "ask_manager")):
        found = [task_id for task_id in ran(states(amount)) if task_id != "check_fraud"]
        advice = {
            0: "`route` must return the task's id, as text.",
            1: "Check the comparison: 100 itself is paid at once, and anything above it is not.",
            2: "Make `route` a branch task, directly before both, that returns one id: a plain task skips nothing.",
        }[len(found)]
        assert found == [expected], (
            f"For an amount of {amount}, expected only `{expected}` to run, but {listed(found)} ran. {advice}"
        )


@pytest.mark.step(2)
def test_joins_after_either_branch(states):
    for amount in (100, 100.5):
        if ran(states(amount)) not in (["pay_now"], ["ask_manager"]):
            raise Blocked("This cannot be judged until `route` chooses one branch (step 1).")
        assert states(amount)[JOIN] == "success", (
            f"For an amount of {amount}, {listed(ran(states(amount)))} succeeded, so `{JOIN}` should run, but its "
            f"state is `{states(amount)[JOIN]}`. Give it a trigger rule that accepts a skipped task before it."
        )
    assert states(999.5)["ask_manager"] != "failed" or states(999.5)[JOIN] != "success", (
        f"The grader made `ask_manager` fail, but `{JOIN}` still ran, for a refund that nobody is handling. "
        "Keep it after the branches, with a trigger rule that accepts a skip but not a failure."
    )


@pytest.mark.step(3, points=1)
def test_checks_large_refunds_for_fraud(states):
    for amount in (1000, 2500, 999.5, 100):
        found = ran(states(amount, "check_fraud"))
        if amount < 1000:
            assert "check_fraud" not in found, (
                f"`check_fraud` ran for an amount of {amount}, but is only for 1000 or more. "
                "Put it directly after `route`, and check the comparison."
            )
        else:
            assert found == ["ask_manager", "check_fraud"], (
                f"For an amount of {amount}, expected `ask_manager` and `check_fraud` to run, but {listed(found)} "
                "ran. From 1000 upwards, return both ids in a list."
            )


@pytest.mark.step(3)
def test_tells_only_of_real_refunds(states):
    assert not ran(states(0)), (
        f"For an amount of 0, expected no branch to run, but {listed(ran(states(0)))} ran. "
        "Return `None` for 0, before you test for small amounts."
    )
    if states(999.5)[JOIN] == "success" or states(100.5)[JOIN] != "success":
        raise Blocked("The right branches run. The rest cannot be judged until they join (step 2).")
    assert states(0)[JOIN] == "skipped", (
        f"For an amount of 0, every branch was skipped, but `{JOIN}` was not: its state is `{states(0)[JOIN]}`. "
        "Its trigger rule must also ask for at least one success."
    )
    for amount, failing in ((1000, "check_fraud"), (2500, "ask_manager")):
        assert states(amount)[failing] != "failed" or states(amount)[JOIN] != "success", (
            f"For an amount of {amount} the grader made `{failing}` fail, but `{JOIN}` still ran. It must come after "
            "both chosen tasks, with a trigger rule for which one success is not enough."
        )
