import re
from datetime import UTC, datetime, timedelta

import pytest

from daglings.checks.authoring import (
    Blocked,
    Preview,
    Query,
    Scenario,
    Script,
    Timeline,
    default_args_of,
    holding_up,
    listed,
    peak,
    require_apart,
    require_filled_in,
    require_order,
    require_schedule,
    require_work,
    seen,
    settings_of,
    task_output,
    with_value,
)

DAG, POOL = "shop_exports", "shop_replica"
URGENT, HEAVY, FRAUD, JOIN = "export_payments", "export_orders", "check_fraud", "join_tables"
BULK = ["export_customers", HEAVY, "export_products"]
EXPORTS = [*BULK, URGENT]
AIRFLOW = {
    "latest_midnight": [DAG],
    "pools": {POOL: 3},
    "scripts": {"*.export_*": Script(60), "*": Script()},
    "queries": {"weights": Query("SELECT task_id, priority_weight FROM task_instance")},
}
WINTER = Preview(datetime(2025, 11, 28, tzinfo=UTC), 70)


@pytest.fixture(scope="module")
def more_reports(submission):
    draw = submission.draw("reports")
    return draw.mixed(["sales"], draw.words(draw.randint(11, 14)))


@pytest.fixture(scope="module")
def nights(submission, more_reports):
    """Tonight, and a night when the DAG has grown."""
    grown = with_value(submission.text, "REPORTS", more_reports)
    return (
        submission.play(Scenario(**AIRFLOW, previews=[WINTER]), show=Timeline()),
        submission.play(Scenario(**AIRFLOW, duration=timedelta(seconds=1)), text=grown),
    )


def weights(trial):
    for task_id in EXPORTS:
        trial.task(DAG, task_id)
    found = dict(trial.finished().rows["weights"])
    for task_id in EXPORTS:
        if task_id not in found:
            trial.succeeded(task_id)
    return found


def tasks_of(grown):
    """A file that does not load with more reports is explained in step 4."""
    return grown.outcome.dags[DAG].tasks if DAG in grown.outcome.dags else {}


def slots_of(trial, task_id):
    return settings_of(trial.task(DAG, task_id)).get("pool_slots", 1)


def weight_rule_of(trial, task_id):
    rule = str(settings_of(trial.task(DAG, task_id)).get("weight_rule", "downstream")).lower()
    return next((name for name in ("downstream", "upstream", "absolute") if name in rule), rule)


@pytest.mark.step(1)
def test_only_the_exports_share_the_pool(nights):
    night, grown = nights
    tasks = {task_id: night.task(DAG, task_id) for task_id in EXPORTS} | night.dag(DAG).tasks
    for task_id, task in tasks.items():
        assert task.pool in (POOL, "default_pool"), (
            f"`{task_id}` never started: it waits for the pool `{task.pool}`, which does not exist. "
            + (f"Use `{POOL}`." if task_id in EXPORTS else "It needs no pool.")
        )
    outside = [task_id for task_id in EXPORTS if tasks[task_id].pool != POOL]
    busiest = peak(each for each in night.finished().attempts if each.task_id in EXPORTS)
    assert not outside, (
        f"Expected all 4 exports in the pool `{POOL}`, but it lacks {listed(outside)}. This DAG ran {busiest} at once, "
        "and the replica takes 3 from all DAGs together."
    ) + seen(
        (
            any(task.queue == POOL for task in tasks.values()),
            "A `queue` chooses a worker, and limits nothing. Use `pool`.",
        ),
        otherwise=f" {'That task is' if len(outside) == 1 else 'Those tasks are'} in `default_pool`.",
    )
    others = [task_id for task_id, task in tasks.items() if task.pool == POOL and task_id not in EXPORTS]
    assert not others, (
        f"Expected only the exports in `{POOL}`, but it also has {listed(others)}, taking slots from real queries."
    ) + seen(
        (default_args_of(night.dag(DAG)).get("pool") == POOL, "A pool in `default_args` goes to every task."),
        otherwise=" Set the pool on the four exports alone.",
    )
    pooled = [task_id for task_id, task in tasks_of(grown).items() if task.pool == POOL and task_id not in EXPORTS]
    assert not pooled, (
        f"With more names in `REPORTS`, `{POOL}` also has {listed(pooled, 3)}. Keep every report out of the pool."
    )


@pytest.mark.step(1)
def test_keeps_the_work_the_arrows_and_the_schedule(nights):
    night, _ = nights
    reports = [task_id for task_id in night.dag(DAG).tasks if task_id.startswith("report_")] or ["report_sales"]
    require_work(night, DAG, *EXPORTS, FRAUD, JOIN, *reports)
    require_order(night, DAG, URGENT, FRAUD)
    require_order(night, DAG, BULK, JOIN, reports)
    require_apart(night, DAG, *BULK)
    require_schedule(night, DAG, timedelta(days=1))
    schedule = night.dag(DAG).schedule
    assert not any(
        hour.isdigit() and 8 <= int(hour) < 18 for hour in schedule.split()[1:2] if schedule.count(" ") == 4
    ), f"`{DAG}` should run at night, but its schedule is `{schedule}`. Keep the starter's."


@pytest.mark.step(1)
def test_each_task_keeps_its_table_or_report(submission, nights, more_reports):
    reports = more_reports[:2]
    subjects = {task_id: task_id.partition("_")[2] for task_id in [*EXPORTS, *(f"report_{name}" for name in reports)]}
    # Only a task whose command does not show its subject has to run.
    unclear = {
        f"*.{task_id}": Script(states=("own",))
        for task_id, task in tasks_of(nights[1]).items()
        if subjects.get(task_id, "") not in str(task.serialized.get("bash_command"))
    }
    if not unclear:
        return
    scenario = Scenario(**AIRFLOW | {"scripts": unclear | {"*": Script()}})
    trial = submission.play(scenario, text=with_value(submission.text, "REPORTS", reports))
    for attempt in trial.finished().attempts:
        if attempt.task_id in subjects and not attempt.scripted:
            trial.succeeded(attempt.task_id)
            require_filled_in(trial, attempt, subjects[attempt.task_id])
            words = re.findall("[a-z]+", " ".join(task_output(attempt)).lower())
            subject, named = subjects[attempt.task_id], [name for name in subjects.values() if name in words]
            assert not named or subject in named, (
                f"Expected `{attempt.task_id}` to work on `{subject}`, as in the starter, but it works on "
                f"{listed(named)}.{trial.evidence(attempt)}"
            )


@pytest.mark.step(1)
def test_the_pool_is_the_limit(nights, remark):
    night, _ = nights
    if any(slots_of(night, task_id) not in (1, 2 if task_id == HEAVY else 1) for task_id in EXPORTS):
        return  # Step 2 explains what that does to the night.
    for task_id in (*EXPORTS, FRAUD, JOIN):
        night.succeeded(task_id)
    night.all_succeeded()
    limit = night.dag(DAG).serialized.get("max_active_tasks", 16)
    assert peak(each for each in night.finished().attempts if each.task_id in EXPORTS) > 1, (
        "The exports ran one at a time, though the replica takes 3."
    ) + seen(
        (limit == 1, "The DAG's `max_active_tasks` is 1. Let the pool be the only limit."),
        otherwise=night.evidence(HEAVY),
    )
    if limit == 2:
        remark("With `max_active_tasks` at 2, this DAG never runs the 3 ordinary queries that the replica can take.")


@pytest.mark.step(2)
def test_orders_count_twice(nights):
    night, _ = nights
    for task_id in [HEAVY, *EXPORTS]:
        slots, expected = slots_of(night, task_id), 2 if task_id == HEAVY else 1
        doubled = [name for name in night.dag(DAG).tasks if slots_of(night, name) == 2]
        assert slots == expected, (
            f"Expected `{task_id}` to take {expected} of the pool's slots, but it asks for {slots!r}."
        ) + seen(
            (isinstance(slots, int) and slots > 3, "The pool has only 3, so it can never start."),
            (
                "pool_slots" in default_args_of(night.dag(DAG)),
                "`pool_slots` in `default_args` goes to every task.",
            ),
            (task_id != HEAVY, f"Only `{HEAVY}` counts for more than one."),
            (doubled, f"The `pool_slots` of 2 is on {listed(doubled)}."),
            (slots == 1, "`pool_slots` says how many slots a task takes."),
        )


@pytest.mark.step(3)
def test_payments_go_first(nights):
    night, _ = nights
    for urgent in (URGENT, FRAUD):
        for other in night.dag(DAG).tasks:
            if other in (*BULK, JOIN) or other.startswith("report_"):
                for first, then in ((urgent, other), (other, urgent)):
                    assert then not in night.after(DAG, first), (
                        f"`{then}` now waits for `{first}`, and in the starter it does not. Put the arrows back, and "
                        "use weights: an arrow makes a task wait even when there are free slots."
                    )
    weight = weights(night)
    rival, rule = max(BULK, key=weight.get), weight_rule_of(night, URGENT)
    own = {task_id: settings_of(night.task(DAG, task_id)).get("priority_weight", 1) for task_id in (URGENT, rival)}
    assert weight[URGENT] > weight[rival], (
        f"Expected `{URGENT}` to have the highest effective weight, but it has {weight[URGENT]} and `{rival}` has "
        f"{weight[rival]}. The higher one goes first, and a tie promises nothing."
    ) + seen(
        (weight[rival] == 2**31 - 1, "Airflow cuts every larger weight down to that number."),
        (
            weight_rule_of(night, rival) == "downstream" and weight[rival] != own[rival],
            f"The weight of `{rival}` is its own {own[rival]} plus those of all tasks after it"
            + (f", while the rule `{rule}` adds none of those to `{URGENT}`." if rule != "downstream" else "."),
        ),
        otherwise=f" The `priority_weight` of `{URGENT}` is {own[URGENT]}.",
    )
    starts = {each.task_id: each.started for each in reversed(night.finished().attempts) if each.task_id in EXPORTS}
    ahead = [task_id for task_id, start in starts.items() if start < starts.get(URGENT, start)]
    awaited = [task_id for task_id, task in night.dag(DAG).tasks.items() if URGENT in task.downstream]
    assert not ahead or starts[URGENT] - min(starts.values()) < timedelta(seconds=30), (
        f"`{URGENT}` has the highest weight, but {listed(ahead)} took the slots first."
    ) + seen(
        (awaited, f"It was still waiting for {listed(awaited)}, and a weight orders only the tasks that are ready."),
        otherwise=night.evidence(URGENT),
    )


@pytest.mark.step(4)
def test_weights_ignore_new_reports(nights, more_reports):
    night, grown = nights
    today, later = map(weights, nights)
    reports = [f"report_{name}" for name in more_reports]
    missing = [task_id for task_id in reports if task_id not in grown.dag(DAG).tasks]
    assert not missing, (
        f"With {len(reports)} names in `REPORTS`, the DAG lacks {listed(missing, 3)}. Keep that list at the top level "
        "of the file, and make a task for each name in it."
    )
    if not any(task_id.startswith("report_") for task_id in night.after(DAG, JOIN)):
        raise Blocked(f"This cannot be judged until the reports come after `{JOIN}` again (step 1).")
    require_order(grown, DAG, JOIN, reports)
    for task_id in reports:
        awaiting = [each for each in reports if each in grown.after(DAG, task_id)]
        assert not awaiting, (
            f"With {len(reports)} names in `REPORTS`, {listed(awaiting, 3)} would wait for `{task_id}`. In the "
            f"starter, the reports run side by side after `{JOIN}`."
        )
    adding = [task_id for task_id in BULK if weight_rule_of(grown, task_id) == "downstream"]
    for task_id in EXPORTS:
        assert later[task_id] == today[task_id], (
            f"With {len(reports)} reports, the effective weight of `{task_id}` went from {today[task_id]} to "
            f"{later[task_id]}. Expected no change."
        ) + seen(
            (
                task_id in adding,
                f"The `weight_rule` of {listed(adding)} is `downstream`, which adds up all later tasks.",
            ),
            (
                settings_of(grown.task(DAG, task_id)) != settings_of(night.task(DAG, task_id)),
                "Its own `priority_weight` changes with the reports. Make it a fixed number.",
            ),
            otherwise=grown.evidence(task_id),
        )


@pytest.mark.step(4)
def test_remarks_on_runs_that_hold_up_later_ones(nights, remark):
    if risk := holding_up(nights[0], DAG):
        remark(risk)
