import re
from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from daglings.checks.authoring import (
    Blocked,
    Clear,
    Query,
    Scenario,
    Script,
    Timeline,
    Trigger,
    count,
    failing,
    idleness,
    listed,
    require_order,
    require_work,
    rows,
    rule_of,
    seen,
    task_output,
)

PRICES, STOCK = "supplier_prices", "supplier_stock"
PRODUCERS = {PRICES: ("price_import", "publish_prices"), STOCK: ("stock_import", "publish_stock")}
ALERTS, CATALOGUE = "price_alerts", "shop_catalogue"
LATER = timedelta(minutes=10)
DATED = ("ds", "ds_nodash", "ts", "ts_nodash", "logical_date", "data_interval_start", "data_interval_end")
EVENTS = {
    "events": Query(
        "SELECT name, source_dag_id AS dag_id, source_task_id AS task_id, timestamp "
        "FROM asset_event JOIN asset ON asset.id = asset_id ORDER BY timestamp"
    )
}


@pytest.fixture(scope="module")
def days(submission):
    draw = submission.draw("days")
    afternoon = draw.day("summer") + timedelta(hours=draw.randint(13, 21), minutes=draw.randint(13, 29), seconds=17)
    morning = datetime(2026, draw.randint(1, 2), draw.randint(3, 9), draw.randint(7, 9), 43, tzinfo=UTC)
    good = Scenario(
        now=afternoon,
        environment=draw.machine("east"),
        actions=[Trigger("price_import"), Trigger("stock_import", after=LATER), Clear(ALERTS, after=2.3 * LATER)],
        queries=EVENTS,
    )
    bad = Scenario(
        now=morning,
        actions=[
            Trigger("stock_import"),
            Clear("stock_import", after=LATER, only_failed=True),
            Trigger("price_import", after=1.5 * LATER),
            Clear("price_import", after=2 * LATER + timedelta(seconds=90), only_failed=True),
        ],
        scripts={
            "*.publish_*": Script(states=("failed", "own")),
            "*.download_prices": Script(),
            "*.build_catalogue": Script(),
        },
        queries=EVENTS,
    )
    limits = replace(good.limits, task_attempts=40)  # A consumer that announces its own asset never stops.
    played = [submission.play(replace(day, limits=limits), show=Timeline()) for day in (good, bad)]
    for dag_id, dag in played[0].outcome.dags.items():
        for task_id, task in dag.tasks.items():
            looping = names_in(task.serialized.get("outlets")) & names_in(dag.serialized["timetable"])
            assert not looping, (
                f"`{task_id}` has {listed(sorted(looping))} in its `outlets`, so `{dag_id}` announces what it waits "
                "for itself. Only the task that publishes the data gets the outlet."
            )
    return played


@pytest.fixture(scope="module")
def good_day(days):
    """The prices come first, and the stock later. Then someone clears the alerts."""
    return days[0]


@pytest.fixture(scope="module")
def bad_day(days):
    """The stock comes first. Publishing fails in both DAGs, and works at the second try."""
    return days[1]


def assets_in(serialized):
    """The name and the URI of each asset, however deep. A reference has only one of them."""
    if isinstance(serialized, dict) and ("name" in serialized or "uri" in serialized):
        return {(serialized.get("name"), serialized.get("uri"))}
    parts = serialized.values() if isinstance(serialized, dict) else serialized if isinstance(serialized, list) else ()
    return {asset for part in parts for asset in assets_in(part)}


def names_in(serialized):
    return {name or uri for name, uri in assets_in(serialized)}


def clash(trial, name):
    """Why Airflow would leave that asset inactive, or an empty text."""
    dags = trial.outcome.dags.values()
    outlets = [task.serialized.get("outlets") for dag in dags for task in dag.tasks.values()]
    assets = sorted(filter(all, assets_in([outlets, [dag.serialized["timetable"] for dag in dags]])))
    uris = [uri for each, uri in assets if each == name]
    names = [each for each, uri in assets if uri in uris]
    if len(uris) > 1:
        return (
            f"Your file defines `{name}` with different URIs: {listed(uris)}. Without a `uri`, the name is the URI. "
            "Those are different assets, and Airflow uses only one of them. Define the asset once."
        )
    return f"{listed(names)} have the same URI, and Airflow uses only one of them. Give each its own." * (
        len(names) > 1
    )


def events(trial, name):
    return [event for event in rows(trial, "events") if event.name == name]


def require_announced(submission, good_day, bad_day, name):
    dag_id, task_id = PRODUCERS[name]
    task, dag = good_day.task(dag_id, task_id), good_day.dag(dag_id)
    assert dag.timetable == "NullTimetable", (
        f"`{dag_id}` has the schedule `{dag.schedule}`, so it would announce data that the supplier never sent. "
        "The supplier starts it: leave its `schedule` out."
    )
    for event in events(good_day, name):
        assert event.dag_id == dag_id, (
            f"`{event.task_id}` in `{event.dag_id}` announces `{name}`, though it does not publish that data. "
            "Take the asset out of its `outlets`."
        )
        if event.task_id != task_id:
            assert event.task_id in good_day.after(dag_id, task_id), (
                f"`{event.task_id}` announces `{name}` without waiting for `{task_id}`, so it would be announced all "
                "the same if publishing failed. Every task with the asset in its `outlets` makes an event."
            )
            require_order(good_day, dag_id, task_id, event.task_id)
    if not events(good_day, name):
        assert not clash(good_day, name), f"Airflow recorded no event for `{name}`. {clash(good_day, name)}"
    good_day.succeeded(task_id)
    found, outlets = events(good_day, name), task.serialized.get("outlets")
    others = [event.name for event in rows(good_day, "events") if event.dag_id == dag_id]
    assert found, (
        f"`{task_id}` succeeded, so Airflow should record an event for the asset `{name}`, but it recorded "
        f"{listed(others)} for `{dag_id}`."
    ) + seen(
        (others, "The asset's name must be just that."),
        (
            name in names_in(task.serialized.get("inlets")),
            "The asset is in its `inlets`, which are what a task reads. Use `outlets`.",
        ),
        (outlets and not assets_in(outlets), "Its `outlets` must hold an `Asset`, and not just a name."),
        (not outlets, "The task has no `outlets`."),
        otherwise=good_day.evidence(task_id),
    )
    assert len(found) == 1, (
        f"One run of `{dag_id}` announced `{name}` {len(found)} times, from {listed(each.task_id for each in found)}, "
        "so a consumer could run for each. Let one task announce it."
    )
    published = min((each.ended for each in bad_day.attempts(task_id) if each.state == "success"), default=None)
    for event in events(bad_day, name):
        assert published and event.timestamp >= published, (
            f"The grader made `{task_id}` fail, but `{event.task_id}` announced `{name}` all the same."
            f"{bad_day.evidence(event.task_id)}"
        )
    if (announcer := found[0].task_id) != task_id and any(
        dag.tasks[each].trigger_rule != "all_success" for each in good_day.after(dag_id, task_id)
    ):
        scripts = {f"*.{task_id}": Script(states=("skipped",))}
        skipped = submission.play(Scenario(scheduled=False, actions=[Trigger(dag_id)], scripts=scripts, queries=EVENTS))
        assert not events(skipped, name), (
            f"When `{task_id}` was skipped, `{announcer}` announced `{name}` all the same: {rule_of(dag, announcer)}."
        )


def require_consumer(trial, dag_id):
    dag = trial.dag(dag_id)
    assert not dag.first_tick and "Time" not in dag.timetable.removesuffix("Timetable"), (
        f"`{dag_id}` still runs by the clock, whether or not the data is there. Make assets its whole `schedule`."
    )
    assert all(run.run_type == "asset_triggered" for run in runs(trial, dag_id)), (
        f"A task starts `{dag_id}` directly, so the producer has to know its id. Let only assets start it."
    )


def require_prices(trial):
    if [event.dag_id for event in events(trial, PRICES)] != ["price_import"]:
        raise Blocked(f"This cannot be judged until `price_import` alone announces `{PRICES}`, and once (step 1).")


def runs(trial, dag_id):
    return [run for run in trial.finished().runs if run.dag_id == dag_id]


def why_not_just(trial, dag_id, *names):
    """The end of a message about a consumer that should wait for these assets."""
    dag = trial.dag(dag_id)
    awaited = sorted(names_in(dag.serialized["timetable"]))
    chooses = trial.code_has(r"schedule\s*=.*\w\)?\s+(?:and|or)\s") and len(awaited) < len(names)
    return seen(
        (not awaited, "Its `schedule` has no asset."),
        (chooses, f"Its `schedule` holds only {listed(awaited)}: Python's `and` and `or` keep just one side."),
        (awaited != sorted(names), f"Its `schedule` holds {listed(awaited)}. It should hold {listed(names)}."),
        (
            "asset_any" in str(dag.serialized["timetable"]),
            "Its `schedule` asks for either asset, as `|` does, and not for both.",
        ),
        *((clash(trial, name), clash(trial, name)) for name in names),
        (dag.is_paused, "It is paused."),
        otherwise=f" Its timetable is a `{dag.timetable}` on {listed(awaited)}.",
    )


@pytest.mark.step(1)
def test_announces_only_published_prices(submission, good_day, bad_day):
    require_order(good_day, "price_import", "download_prices", "publish_prices")
    require_announced(submission, good_day, bad_day, PRICES)


@pytest.mark.step(2)
def test_alerts_follow_the_prices(good_day, bad_day):
    require_consumer(good_day, ALERTS)
    require_prices(good_day)
    for day, order in ((good_day, "before"), (bad_day, "after")):
        found, updates = runs(day, ALERTS), events(day, PRICES)
        assert len(found) == len(updates), (
            f"On a day when the prices came once, {order} the stock, expected one run of `{ALERTS}`, but it had "
            f"{count(len(found), 'run')}.{why_not_just(day, ALERTS, PRICES)}"
        )
        for run, update in zip(found, updates, strict=True):
            assert abs(run.run_after - update.timestamp) < timedelta(minutes=1), (
                f"The prices came at {update.timestamp:%R}, so `{ALERTS}` should run straight away, but it ran at "
                f"{run.run_after:%R}.{why_not_just(day, ALERTS, PRICES)}"
            )


@pytest.mark.step(3)
def test_alerts_name_their_moment(good_day, bad_day):
    good_day.task(ALERTS, "send_alerts")
    if {run.run_type for run in runs(good_day, ALERTS)} != {"asset_triggered"}:
        raise Blocked(f"This cannot be judged until an asset starts `{ALERTS}` (step 2).")
    for day in (good_day, bad_day) if runs(bad_day, ALERTS) else (good_day,):
        for attempt in day.attempts("send_alerts"):
            error = attempt.error
            assert not (error and any(f"'{name}'" in error.text for name in DATED)), (
                f"`send_alerts` failed with {error.type}: {error.text}\n\n"
                "A run that an asset starts has no logical date, and none of the values that come from it. "
                "Take the date from `dag_run.run_after`."
            )
            assert not (
                error and "NoneType" in error.text and (place := day.code_has(r"\.(?:logical_date|data_interval_)"))
            ), (
                f"`send_alerts` failed with {error.type}: {error.text}\n  {place}\n\n"
                "A run that an asset starts has no logical date, and no data interval: they are None."
            )
        day.succeeded("send_alerts")
        for run in runs(day, ALERTS):
            attempts = [
                each for each in day.attempts("send_alerts") if each.run_id == run.run_id and each.state == "success"
            ]
            for attempt in attempts:
                require_moment(day, attempt, run.run_after.astimezone(UTC), is_rerun=attempt is not attempts[0])


@pytest.mark.step(3)
def test_alerts_go_by_the_run_and_not_the_event(submission, good_day):
    """The two moments agree in a run that one event starts."""
    if good_day.code_has("run_after"):
        return
    by_hand = submission.play(Scenario(scheduled=False, actions=[Trigger(ALERTS)]))
    attempts = by_hand.succeeded_among(
        by_hand.attempts("send_alerts"),
        "send_alerts",
        "This run was started by hand: it has a `run_after`, but no event.",
    )
    require_moment(by_hand, attempts[-1], runs(by_hand, ALERTS)[0].run_after.astimezone(UTC), is_rerun=False)


def require_moment(day, attempt, moment, is_rerun):
    output, expected = "\n".join(task_output(attempt)), f"Price alerts for {moment:%F %T}"
    printed = re.search(r"\d{4}-\d\d-\d\d[ T]\d\d:\d\d:\d\d", output.partition("alerts for")[2])
    text = printed[0].replace("T", " ") if printed else ""
    when = "When the task ran again 23 minutes later, expected" if is_rerun else "Expected"

    def shows(moments, pattern="%F %T"):
        return text in (f"{each:{pattern}}" for each in moments)

    assert re.search(expected.replace(" ", "[ T]"), output, re.IGNORECASE), (
        f'{when} "{expected}" in the log of `send_alerts`, but ' + (f"it has {text}." if text else "it is not there.")
    ) + seen(
        (shows([moment], "%F %I:%M:%S"), "That is a 12-hour clock, as from `%I`. `%H` counts to 23."),
        (shows([moment], "%F %H:%m:%S") or shows([moment], "%Y-%M-%d %T"), "`%m` is the month, and `%M` the minute."),
        (shows([moment], "%Y-%d-%m %T"), "The day and the month are the wrong way round."),
        (
            shows(moment + timedelta(minutes=minutes) for minutes in range(-720, 841, 30) if minutes),
            "That is the right moment in another time zone. Print it in UTC, which `run_after` is in already.",
        ),
        (
            shows(
                attempt.started.astimezone(UTC) + timedelta(minutes=minutes, seconds=seconds)
                for minutes in range(-720, 841, 30)
                for seconds in range(-3, 4)
            ),
            "That is when this try or its run started, which changes with each rerun. `dag_run.run_after` does not.",
        ),
        (
            "alerts for None" in output,
            'It printed "Price alerts for None": a run that an asset starts has no logical date.',
        ),
        otherwise=day.evidence(attempt),
    )


@pytest.mark.step(4, points=1)
def test_announces_the_stock(submission, good_day, bad_day):
    require_announced(submission, good_day, bad_day, STOCK)


@pytest.mark.step(4)
def test_the_tasks_keep_their_work(good_day, remark):
    for dag_id, task_id in (("price_import", "download_prices"), *PRODUCERS.values(), (CATALOGUE, "build_catalogue")):
        if good_day.task(dag_id, task_id).operator != "BashOperator":
            require_work(good_day, dag_id, task_id)
        elif idleness(good_day, dag_id, task_id):  # Someone who moves to Bash must write each command anew.
            remark("Some of your Bash tasks have only a placeholder for a command, so they would publish nothing.")


@pytest.mark.step(4)
def test_catalogue_waits_for_both(good_day, bad_day):
    good_day.task(CATALOGUE, "build_catalogue")
    require_consumer(good_day, CATALOGUE)
    require_prices(good_day)
    for day, first, last in ((good_day, "prices", "stock"), (bad_day, "stock", "prices")):
        found, why = runs(day, CATALOGUE), why_not_just(day, CATALOGUE, PRICES, STOCK)
        updates = events(day, f"supplier_{last}")
        assert all(updates and run.run_after >= updates[0].timestamp - timedelta(minutes=1) for run in found), (
            f"`{CATALOGUE}` ran as soon as the {first} came, before the {last}.{why}"
        )
        assert found or day is bad_day, (
            f"`{PRICES}` and `{STOCK}` were both updated, but `{CATALOGUE}` did not run.{why}"
        )
    good_day.succeeded("build_catalogue")


@pytest.mark.step(4)
def test_catalogue_does_not_wait_for_the_alerts(submission, good_day):
    announced = names_in([task.serialized.get("outlets") for task in good_day.dag(ALERTS).tasks.values()])
    if announced & names_in(good_day.dag(CATALOGUE).serialized["timetable"]):
        imports = [Trigger(dag_id) for dag_id, _ in PRODUCERS.values()]
        day = submission.play(Scenario(actions=imports, scripts=failing(ALERTS, "send_alerts")))
        assert runs(day, CATALOGUE), (
            f"On a day when `send_alerts` failed, `{PRICES}` and `{STOCK}` were both updated, but `{CATALOGUE}` did "
            f"not run.{why_not_just(day, CATALOGUE, PRICES, STOCK)}"
        )
