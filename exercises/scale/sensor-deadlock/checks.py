from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from daglings.checks.authoring import PastRun, Scenario, Script, Timeline, Trigger, count

WAREHOUSE, REPORTS = "hotel_warehouse", ["hotel_report_lisbon", "hotel_report_porto"]
EXPORT, LOAD, SENSOR, REPORT = "export_bookings", "load_bookings", "wait_for_bookings", "build_report"
TONIGHT, YESTERDAY = datetime(2025, 6, 18, tzinfo=UTC), datetime(2025, 6, 17, tzinfo=UTC)
SECOND = timedelta(seconds=1)
AIRFLOW = {
    "scheduled": False,
    "parallelism": 2,
    "pools": {"hotel_sensors": 1},
    "scripts": {f"*.{EXPORT}": Script(), f"*.{LOAD}": Script(15), f"*.{REPORT}": Script()},
}
FAILURES = [
    PastRun(WAREHOUSE, YESTERDAY, {EXPORT: "success", LOAD: "failed"}, "failed"),
    PastRun(WAREHOUSE, TONIGHT, {EXPORT: "failed", LOAD: "upstream_failed"}, "failed"),
]


@pytest.fixture(scope="module")
def nights(submission):
    late = [*(Trigger(dag_id, TONIGHT) for dag_id in REPORTS), Trigger(WAREHOUSE, TONIGHT, after=2 * SECOND)]
    doomed = [Trigger(dag_id, run.logical_date) for dag_id, run in zip(REPORTS, FAILURES, strict=True)]
    return (
        submission.play(Scenario(**AIRFLOW, actions=late, duration=360 * SECOND), show=Timeline()),
        submission.play(Scenario(**AIRFLOW, actions=doomed, history=FAILURES, duration=20 * SECOND), show=Timeline()),
    )


def sensors_of(trial):
    """Each report's attempts at its sensor."""
    for dag_id in REPORTS:
        trial.task(dag_id, REPORT)
        trial.task(dag_id, SENSOR)
    if not (attempts := trial.attempts(SENSOR)):
        trial.succeeded(SENSOR)
    return {dag_id: [each for each in attempts if each.dag_id == dag_id] for dag_id in REPORTS}


@pytest.mark.step(1)
def test_warehouse_gets_a_slot(nights):
    night, _ = nights
    pools = {night.task(WAREHOUSE, task_id).pool for task_id in (EXPORT, LOAD)}
    stuck = [each for attempts in sensors_of(night).values() for each in attempts if not each.ended]
    if stuck and not night.attempts(LOAD):
        assert len(stuck) < 2, (
            f"Deadlock: after 6 minutes, 2 sensors still hold both of Airflow's slots, and `{LOAD}`, which they wait "
            "for, has not started. Limit how many sensors can run at once."
        )
        assert "hotel_sensors" not in pools, (
            f"Deadlock: a sensor holds the 1 slot of `hotel_sensors`, and `{LOAD}` has not started, because the "
            "warehouse needs that pool too. Put only the sensors in it."
        )
    night.succeeded(LOAD)


@pytest.mark.step(1)
def test_reports_follow_the_load(nights):
    night, _ = nights
    loaded = night.succeeded(LOAD)[0].ended
    for report in night.attempts(REPORT):
        assert report.started >= loaded, (
            f"`{report.dag_id}` built its report {(loaded - report.started).seconds} seconds before the bookings were "
            f"loaded. Keep the sensor before `{REPORT}`, and let it wait for `{LOAD}` to succeed."
        )
    for dag_id, attempts in sensors_of(night).items():
        assert not attempts or attempts[-1].state not in ("running", "up_for_reschedule", "deferred"), (
            f"`{LOAD}` succeeded in the first minute, but after 6 minutes the sensor of `{dag_id}` is still waiting. "
            "Check its `poke_interval`, and that it names the warehouse's DAG and task, for the same logical date."
        )
        assert not attempts or attempts[-1].state != "skipped", (
            f"The sensor of `{dag_id}` gave up and was skipped, so no report was built. It has to wait for as long as "
            "the warehouse takes: put the `timeout` back, and leave out `soft_fail`."
        )
    night.succeeded(SENSOR)
    night.succeeded(REPORT)


@pytest.mark.step(2)
def test_sensors_wait_without_a_slot(nights):
    night, _ = nights
    end = night.scenario.now + night.scenario.duration
    for dag_id, attempts in sensors_of(night).items():
        held = sum(((each.ended or end) - each.started).seconds for each in attempts)
        assert held < 5, (
            f"The sensor of `{dag_id}` held a slot for {held} seconds while it waited. Expected it to leave the "
            "worker between pokes. Choose another way of waiting from the table in step 2."
        )
        for poke, following in pairwise(attempts):
            pause = (following.started - poke.started).seconds
            assert poke.state != "up_for_reschedule" or pause >= 29, (
                f"The sensor of `{dag_id}` was started {count(len(attempts), 'time')}, as little as "
                f"{count(pause, 'second')} apart. Each start costs a new process: keep `poke_interval` at 30 or more."
            )
    if not any(each.state in ("up_for_reschedule", "deferred") for each in night.attempts(SENSOR)):
        test_reports_follow_the_load(nights)  # No sensor waited at all, and step 1 says why.


@pytest.mark.step(3)
def test_sensors_fail_with_the_warehouse(nights):
    _, night = nights
    for (dag_id, attempts), run in zip(sensors_of(night).items(), FAILURES, strict=True):
        state = attempts[-1].state if attempts else "scheduled"
        expected = f"On a night when `{LOAD}` ended as `{run.tasks[LOAD]}`, expected the sensor of `{dag_id}` to fail"
        assert state != "success", (
            f"{expected}, but it succeeded. Let it watch `{LOAD}`, with only `success` in `allowed_states`."
        )
        assert state != "skipped", (
            f"{expected}, but it was skipped, and its run looks healthy. Use `failed_states`, without `soft_fail`."
        )
        assert state in ("failed", "up_for_retry"), (
            f"{expected} at once, but it went on waiting. Tell it that this state of `{LOAD}` means failure."
        )
    assert not night.attempts(REPORT), (
        f"The sensors failed, but `{REPORT}` ran without its bookings. Keep it after the sensor, with the default "
        "trigger rule."
    )
