import re
from datetime import UTC, datetime, timedelta

import pytest

from daglings.checks.authoring import Blocked, Query, Scenario, Script, Timeline, Trigger, count, listed, own_output

PRICES, STOCK = "supplier_prices", "supplier_stock"
NOW, LATER = datetime(2025, 4, 9, 6, 50, tzinfo=UTC), timedelta(minutes=10)
DATED = ("ds", "ds_nodash", "ts", "logical_date", "data_interval_start", "data_interval_end")
EVENTS = {"events": Query("SELECT name, source_dag_id FROM asset_event JOIN asset ON asset.id = asset_id")}


@pytest.fixture(scope="module")
def trials(submission):
    def play(first, second, scripts):
        actions = [Trigger(first), Trigger(second, after=LATER)]
        return submission.play(Scenario(now=NOW, actions=actions, scripts=scripts, queries=EVENTS), show=Timeline())

    return (
        play("price_import", "stock_import", {}),
        play("stock_import", "price_import", {"*.publish_prices": Script(states=("failed",))}),
    )


@pytest.fixture(scope="module")
def good_day(trials):
    """The prices come first, and the stock later."""
    return trials[0]


@pytest.fixture(scope="module")
def bad_day(trials):
    """The stock comes, but publishing the prices fails."""
    return trials[1]


def announced(trial, dag_id):
    trial.dag(dag_id)
    return [name for name, source in trial.finished().rows["events"] if source == dag_id]


def assert_announces(trial, dag_id, task_id, asset):
    trial.task(dag_id, task_id)
    trial.succeeded(task_id)
    assert asset in announced(trial, dag_id), (
        f"`{task_id}` succeeded, so Airflow should record an event for the asset `{asset}`, but it recorded "
        f"{listed(announced(trial, dag_id))} for `{dag_id}`. List an `Asset` with that name in the task's `outlets`."
    )


def runs(trial, dag_id):
    """Of a consumer, which must have left the clock behind."""
    dag = trial.dag(dag_id)
    assert not dag.first_tick, (
        f"`{dag_id}` still runs by the clock, whether or not the data is there. Make assets its whole `schedule`."
    )
    found = [run for run in trial.finished().runs if run.dag_id == dag_id]
    assert all(run.run_type == "asset_triggered" for run in found), (
        f"A task starts `{dag_id}` directly. Remove that, and give `{dag_id}` assets as its `schedule`."
    )
    return found


@pytest.mark.step(1)
def test_announces_only_published_prices(good_day, bad_day):
    assert PRICES not in announced(bad_day, "price_import"), (
        f"The grader made `publish_prices` fail, but `{PRICES}` was announced all the same. "
        "An event comes from each task that has the asset in its `outlets`: give it to `publish_prices` alone."
    )
    assert_announces(good_day, "price_import", "publish_prices", PRICES)


@pytest.mark.step(2)
def test_alerts_follow_the_prices(good_day):
    found = runs(good_day, "price_alerts")
    if PRICES not in announced(good_day, "price_import"):
        raise Blocked(f"This cannot be judged until `price_import` announces `{PRICES}` (step 1).")
    assert len(found) == 1 and found[0].run_after < NOW + LATER, (
        f"`{PRICES}` was updated once, so `price_alerts` should run once, straight away, but it had "
        f"{count(len(found), 'run')}{', after the stock came' if len(found) == 1 else ''}. "
        "Its `schedule` must hold that asset alone, with the name spelt the same."
    )


@pytest.mark.step(3)
def test_alerts_name_their_moment(good_day):
    good_day.task("price_alerts", "send_alerts")
    found = [run for run in good_day.finished().runs if run.dag_id == "price_alerts"]
    if {run.run_type for run in found} != {"asset_triggered"}:
        raise Blocked("This cannot be judged until an asset starts `price_alerts` (step 2).")
    errors = [attempt.error for attempt in good_day.attempts("send_alerts") if attempt.error]
    assert not any(f"'{name}'" in error.text for error in errors for name in DATED), (
        f"`send_alerts` failed with {errors[-1].type}: {errors[-1].text}\n\n"
        "A run that an asset starts has no logical date, and none of the values that come from it. "
        "Take the date from `dag_run.run_after`."
    )
    output = own_output(good_day.succeeded("send_alerts")[0])
    expected = f"Price alerts for {found[0].run_after:%F %T}"
    assert re.search(expected.replace(" ", "[ T]"), "\n".join(output), re.IGNORECASE), (
        f'Expected "{expected}" in the log of `send_alerts`, but '
        + (f'its last line is "{output[-1][:200]}". ' if output else "it is empty. ")
        + "Print `dag_run.run_after`, not a logical date or the time now, in the format `%Y-%m-%d %H:%M:%S`."
    )


@pytest.mark.step(4, points=1)
def test_announces_the_stock(good_day):
    assert_announces(good_day, "stock_import", "publish_stock", STOCK)


@pytest.mark.step(4)
def test_catalogue_waits_for_both(good_day, bad_day):
    found = runs(good_day, "shop_catalogue")
    if PRICES not in announced(good_day, "price_import"):
        raise Blocked(f"This cannot be judged until `price_import` announces `{PRICES}` (step 1).")
    advice = "Put both assets in a list, or join them with `&`: `|` means either, and Python's `and` keeps only one."
    assert all(run.run_after >= NOW + LATER for run in found), (
        f"`shop_catalogue` ran as soon as the prices came, 10 minutes before the stock. {advice}"
    )
    assert PRICES in announced(bad_day, "price_import") or not runs(bad_day, "shop_catalogue"), (
        f"On a day when the stock came but the prices failed, `shop_catalogue` still ran. {advice}"
    )
    assert found, (
        f"`{PRICES}` and `{STOCK}` were both updated, but `shop_catalogue` did not run. "
        "Its `schedule` must hold just those two assets, with their names spelt the same."
    )
    good_day.succeeded("build_catalogue")
