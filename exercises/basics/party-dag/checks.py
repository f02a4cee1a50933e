import pytest

from daglings.checks.authoring import Scenario, listed, require_apart, require_order, rule_of

DAG = "surprise_party"
JOBS = ["invite_guests", "bake_cake", "decorate"]
FOOD = ["count_replies", "order_pizza"]


@pytest.fixture(scope="module")
def party(submission):
    return submission.play(Scenario(latest_midnight=[DAG]))


def require_done(party, *task_ids):
    """By the run's states, since an `EmptyOperator` succeeds without a worker."""
    states = {name: state for run in party.finished().runs if run.dag_id == DAG for name, state in run.states.items()}
    for task_id in task_ids:
        assert states.get(task_id) != "skipped" or party.task(DAG, task_id).trigger_rule == "all_success", (
            f"Expected `{task_id}` to run, but it was skipped: {rule_of(party.dag(DAG), task_id)}."
        )
        if states.get(task_id) != "success":
            raise party.explain.task_failure(task_id, party.outcome)


@pytest.mark.step(1)
def test_has_a_task_for_each_job(party):
    for task_id in ("pick_date", *JOBS, "shout_surprise"):
        party.task(DAG, task_id)


@pytest.mark.step(2)
def test_the_jobs_wait_for_the_date_only(party):
    require_order(party, DAG, "pick_date", JOBS)
    require_apart(party, DAG, *JOBS)
    at_once = party.dag(DAG).serialized.get("max_active_tasks", len(JOBS))
    assert at_once >= len(JOBS), (
        f"Expected {listed(JOBS)} to run side by side, but the DAG's `max_active_tasks` is {at_once}. "
        "Once the jobs do real work, one would wait for another."
    )
    require_done(party, "pick_date", *JOBS)


@pytest.mark.step(3)
def test_the_surprise_waits_for_every_job(party):
    require_order(party, DAG, JOBS, "shout_surprise")
    require_done(party, "shout_surprise")


@pytest.mark.step(4, needs=[1])
def test_the_pizza_follows_the_replies(party):
    for task_id in FOOD:
        party.task(DAG, task_id)
    assert "invite_guests" not in party.after(DAG, "order_pizza"), (
        "The cycle is gone, but the pizza is now ordered before anyone is invited, so nobody knows how much to order. "
        "Put back the arrow that you removed, and give up the one that is only nice to have."
    )
    require_order(party, DAG, "invite_guests", *FOOD, "shout_surprise")
    for task_id in FOOD:
        others = [job for job in ("bake_cake", "decorate") if task_id in party.after(DAG, job)]
        assert not others, (
            f"`{task_id}` waits for {listed(others)}, which holds up the pizza for nothing. "
            "In your friend's lines, the food waits only for the invitations and their replies."
        )
    require_done(party, *FOOD)
    party.all_succeeded()
