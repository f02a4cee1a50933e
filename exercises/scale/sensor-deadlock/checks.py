from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from daglings.checks.authoring import (
    HOME,
    Blocked,
    PastRun,
    Preview,
    Probe,
    Scenario,
    Script,
    Timeline,
    Trigger,
    count,
    failing,
    listed,
    require_order,
    require_schedule,
    require_work,
    rule_of,
    schedule_evidence,
    seen,
    settings_of,
    task_output,
)

WAREHOUSE, POOL = "hotel_warehouse", "hotel_sensors"
REPORTS = {f"hotel_report_{hotel}": hotel for hotel in ("lisbon", "porto")}
EXPORT, LOAD, SENSOR, REPORT = "export_bookings", "load_bookings", "wait_for_bookings", "build_report"
SECOND, DAY, EVENING = timedelta(seconds=1), timedelta(days=1), timedelta(hours=6)
FAILURES = {
    datetime(2026, 12, 30, tzinfo=UTC): {EXPORT: "success", LOAD: "failed"},
    datetime(2026, 12, 31, tzinfo=UTC): {EXPORT: "failed", LOAD: "upstream_failed"},
}
WAITING = ("running", "up_for_reschedule", "deferred")
AIRFLOW = {
    "scheduled": False,
    "parallelism": 2,
    "pools": {POOL: 1},
    "scripts": {f"*.{EXPORT}": Script(), f"*.{LOAD}": Script(15), f"*.{REPORT}": Script()},
}
# A serialized DAG lacks most of a sensor's arguments, and hours of pokes would be slow to play.
READ_SENSORS = f"""
from datetime import timedelta
from airflow.dag_processing.dagbag import DagBag

def read(dag, sensor):
    def given(name):
        value = getattr(sensor, name, None)
        return value.total_seconds() if isinstance(value, timedelta) else value

    def states(kind):
        return [str(getattr(state, "value", state)) for state in given(kind + "_states") or []]

    limits = dict(timeout=given("timeout"), dagrun_timeout=dag.dagrun_timeout and dag.dagrun_timeout.total_seconds())
    if given("deferrable") or not given("reschedule"):
        limits["execution_timeout"] = given("execution_timeout")
    intervals = dict(poke_interval=given("poke_interval"), max_wait=given("exponential_backoff") and given("max_wait"))
    return dict(
        limits=[(seconds, name) for name, seconds in limits.items() if seconds or (seconds, name) == (0, "timeout")],
        intervals=[(seconds, name) for name, seconds in intervals.items() if type(seconds) in (int, float)],
        delta=given("execution_delta") if isinstance(given("execution_delta"), float) else 0,
        works_out_date=bool(given("execution_date_fn")),
        quiet=[name for name in ("soft_fail", "never_fail", "silent_fail") if given(name)],
        **{{kind: states(kind) for kind in ("allowed", "failed", "skipped")}},
    )

dags = DagBag("{HOME}/dags").dags.values()
result = {{dag.dag_id: read(dag, dag.task_dict["{SENSOR}"]) for dag in dags if "{SENSOR}" in dag.task_dict}}
"""


def dates_of(trial, night):
    """The logical date of each DAG's run for that night, by the DAG's own timetable."""

    def first_tick(dag_id, moment):
        ticks = (tick for ticks in trial.dag(dag_id).previews for tick in ticks)
        return next(tick for tick in ticks if tick.run_after >= moment - EVENING)

    warehouse = first_tick(WAREHOUSE, night)
    ticks = {WAREHOUSE: warehouse} | {dag_id: first_tick(dag_id, warehouse.run_after) for dag_id in REPORTS}
    return {dag_id: (tick.logical_date or tick.run_after).astimezone(UTC) for dag_id, tick in ticks.items()}


def failed_run(submission, tasks):
    """The states of the warehouse's tasks and of its run, when the same task fails in the learner's own graph."""
    broken = next(task_id for task_id, state in tasks.items() if state == "failed")
    scenario = Scenario(scheduled=False, actions=[Trigger(WAREHOUSE)], scripts=failing(WAREHOUSE, broken))
    for run in submission.play(scenario).finished().runs:
        if run.dag_id == WAREHOUSE and run.ended:
            return {task_id: state for task_id, state in run.states.items() if state}, run.state
    return tasks, "failed"


@pytest.fixture(scope="module")
def hotels(submission):
    """A summer night when the warehouse is late, and winter nights when it failed."""
    summer = submission.draw("night").day("summer")
    previews = [Preview(summer - 2 * DAY, 9), Preview(min(FAILURES) - 32 * DAY, 38)]

    def play(dates, endings):
        tonight = dates[summer]
        late = [
            *(Trigger(each, tonight[each]) for each in REPORTS),
            Trigger(WAREHOUSE, tonight[WAREHOUSE], after=2 * SECOND),
        ]
        history = [PastRun(WAREHOUSE, dates[night][WAREHOUSE], *ending) for night, ending in endings.items()]
        doomed = [
            Probe("sensors", READ_SENSORS),
            *(Trigger(each, dates[night][each]) for night in FAILURES for each in REPORTS),
        ]
        good = Scenario(**AIRFLOW, now=max(tonight.values()), actions=late, previews=previews, duration=360 * SECOND)
        bad = Scenario(**AIRFLOW, now=max(FAILURES) + 2 * DAY, actions=doomed, history=history, duration=20 * SECOND)
        return SimpleNamespace(
            good=submission.play(good, show=Timeline()),
            bad=submission.play(bad, show=Timeline()),
            dates=dates,
            tonight=tonight,
        )

    endings = {night: (tasks, "failed") for night, tasks in FAILURES.items()}
    played = play({night: dict.fromkeys([WAREHOUSE, *REPORTS], night) for night in (summer, *FAILURES)}, endings)
    for dag_id in (WAREHOUSE, *REPORTS):
        require_schedule(played.good, dag_id, DAY)
    # Only tasks or schedules other than the starter's need a second play.
    dates = {night: dates_of(played.good, night) for night in played.dates}
    if {*played.good.dag(WAREHOUSE).tasks} > {EXPORT, LOAD}:
        return play(dates, {night: failed_run(submission, tasks) for night, tasks in FAILURES.items()})
    return played if dates == played.dates else play(dates, endings)


def sensor_of(hotels, dag_id):
    hotels.bad.task(dag_id, SENSOR)
    found = hotels.bad.probe("sensors").result.get(dag_id)
    assert found, f"`{dag_id}` has its `{SENSOR}` only some of the times that the file is imported."
    return SimpleNamespace(**found)


def pokes_of(trial, dag_id, date):
    runs = [run.run_id for run in trial.finished().runs if (run.dag_id, run.logical_date) == (dag_id, date)]
    return [each for each in trial.attempts(SENSOR) if each.dag_id == dag_id and each.run_id in runs]


def looks_elsewhere(hotels, dag_id, dates):
    """Causes for `seen`, if the sensor watches something other than that night's load."""
    sensor, settings = sensor_of(hotels, dag_id), settings_of(hotels.good.task(dag_id, SENSOR))
    watched_dag, date = settings.get("external_dag_id", WAREHOUSE), dates[dag_id] - sensor.delta * SECOND
    watched = [str(each) for each in settings.get("external_task_ids", [])]
    unknown = [each for each in watched if each not in hotels.good.dag(WAREHOUSE).tasks and "{{" not in each]
    return (
        (
            watched_dag != WAREHOUSE and "{{" not in str(watched_dag),
            f"It watches the DAG `{watched_dag}`, and not `{WAREHOUSE}`.",
        ),
        (unknown, f"It watches {listed(unknown)}, but `{WAREHOUSE}` has no such task."),
        (watched and LOAD not in watched, f"It watches {listed(watched)}, and not `{LOAD}`."),
        (
            not watched
            and any((run.logical_date, run.state) == (date, "success") for run in hotels.bad.scenario.history),
            f"It watches the whole run, which goes by its last tasks, and they succeed though `{LOAD}` did not.",
        ),
        (
            date != dates[WAREHOUSE] and not sensor.works_out_date,
            f"It looks for a run with the logical date {date:%F %R} UTC, but the warehouse's run has "
            f"{dates[WAREHOUSE]:%F %R}. "
            + (
                "Its `execution_delta` does not match the schedules."
                if sensor.delta
                else "Give the DAGs the same schedule."
            ),
        ),
    )


@pytest.mark.step(1)
def test_keeps_the_tasks_and_the_arrows(hotels):
    require_work(hotels.good, WAREHOUSE, EXPORT, LOAD)
    require_order(hotels.good, WAREHOUSE, EXPORT, LOAD)
    for dag_id in REPORTS:
        require_work(hotels.good, dag_id, REPORT)
        require_order(hotels.good, dag_id, SENSOR, REPORT)


@pytest.mark.step(1)
def test_each_hotel_gets_its_own_report(submission, hotels):
    commands = {dag_id: str(hotels.good.task(dag_id, REPORT).serialized.get("bash_command")) for dag_id in REPORTS}
    if all(hotel in commands[dag_id] for dag_id, hotel in REPORTS.items()):
        return
    triggers = [Trigger(dag_id, hotels.tonight[dag_id]) for dag_id in REPORTS]
    now, scripts = hotels.good.scenario.now, {f"*.{SENSOR}": Script()}
    trial = submission.play(Scenario(now=now, scheduled=False, pools={POOL: 1}, actions=triggers, scripts=scripts))
    # A report that never starts is explained below.
    for dag_id, attempt in {each.dag_id: each for each in trial.attempts(REPORT) if each.dag_id in REPORTS}.items():
        trial.succeeded(REPORT)
        named = [hotel for hotel in REPORTS.values() if hotel in " ".join(task_output(attempt)).lower()]
        assert not named or REPORTS[dag_id] in named, (
            f"`{REPORT}` in `{dag_id}` builds the report for {listed(named)}, and not for its own hotel."
            f"{trial.evidence(attempt)}"
        )


@pytest.mark.step(1)
def test_logical_dates_agree_all_year(hotels):
    for dag_id in REPORTS:
        dag, winter, summer = hotels.good.dag(dag_id), hotels.dates[max(FAILURES)], hotels.tonight
        if sensor_of(hotels, dag_id).works_out_date:
            continue
        for each in (WAREHOUSE, dag_id):
            assert hotels.good.dag(each).timetable != "DeltaTriggerTimetable", (
                f"With a `timedelta` as its schedule, the logical dates of `{each}` depend on the moment when it was "
                "switched on, so they would not match those of the other DAG. Keep the starter's schedule."
            )
        assert winter[dag_id] - winter[WAREHOUSE] == summer[dag_id] - summer[WAREHOUSE], (
            f"The logical date of `{dag_id}` is {winter[dag_id]:%R} UTC in winter and {summer[dag_id]:%R} in summer, "
            f"but that of `{WAREHOUSE}` is {winter[WAREHOUSE]:%R} and {summer[WAREHOUSE]:%R}. For part of the year, "
            f"the sensor would wait for a run that never comes. Give the DAGs the same time zone."
            f"{schedule_evidence(dag)}"
        )


@pytest.mark.step(1)
def test_warehouse_gets_a_slot(hotels, remark):
    night = hotels.good
    tasks = [(task_id, task) for dag in night.finished().dags.values() for task_id, task in dag.tasks.items()]
    pooled = [task_id for task_id in (EXPORT, LOAD) if night.task(WAREHOUSE, task_id).pool == POOL]
    for task_id, task in tasks:
        assert task.pool in (POOL, "default_pool"), (
            f"`{task_id}` never starts: it waits for the pool `{task.pool}`, which does not exist. "
            f"The sensors' pool is `{POOL}`."
        )
        assert task.pool != POOL or settings_of(task).get("pool_slots", 1) == 1, (
            f"`{task_id}` never starts: its `pool_slots` is {settings_of(task)['pool_slots']}, and `{POOL}` has 1 slot."
        )
    stuck = [each for each in night.attempts(SENSOR) if not each.ended]
    if stuck and not night.attempts(LOAD):
        outside = [each.dag_id for each in stuck if each.pool != POOL]
        assert len(stuck) < 2, (
            f"Deadlock: after 6 minutes, 2 sensors still hold both of Airflow's slots, and `{LOAD}`, which they wait "
            "for, has not started."
        ) + seen(
            (len(outside) == 1, f"The sensor of {listed(outside)} is not in the pool."),
            (pooled, f"The pool `{POOL}` has {listed(pooled)} in it, but not the sensors."),
            (
                any(settings_of(task).get("priority_weight", 1) != 1 for _, task in tasks),
                "A priority never takes a slot back. Limit how many sensors can run at once.",
            ),
            otherwise=" Neither is in a pool, so nothing limits how many run at once.",
        )
        assert not pooled, (
            f"Deadlock: a sensor holds the 1 slot of `{POOL}`, and `{LOAD}` has not started, because the warehouse "
            "needs that pool too. Put only the sensors in it."
        )
    night.succeeded(LOAD)
    if pooled:
        remark(f"With {listed(pooled)} in `{POOL}`, one sensor in poke mode would bring the deadlock back.")


@pytest.mark.step(1)
def test_sensors_wait_for_a_late_warehouse(hotels, remark):
    for dag_id in REPORTS:
        for seconds, name in sensor_of(hotels, dag_id).limits:
            assert seconds >= 30 * 60, (
                f"With `{name}` at {seconds:g} seconds, the sensor of `{dag_id}` gives up when the warehouse is only a "
                "little late, and no report is built. Let it wait for at least 30 minutes: the starter waits 6 hours."
            )
    if (
        patience := min((limit[0] for each in REPORTS for limit in sensor_of(hotels, each).limits), default=3600)
    ) < 3600:
        remark(
            f"If the warehouse is over {patience / 60:.0f} minutes late, a sensor gives up. The starter waits 6 hours."
        )


@pytest.mark.step(1)
def test_no_report_without_its_bookings(hotels):
    for dag_id in REPORTS:
        sensor = sensor_of(hotels, dag_id)
        too_early = [state for state in sensor.allowed if state != "success"]
        assert not too_early, (
            f"The sensor of `{dag_id}` has {listed(too_early)} in `allowed_states`, so `{REPORT}` would start though "
            f"`{LOAD}` had not succeeded. Allow only `success`."
        )
        assert not (sensor.skipped and hotels.good.task(dag_id, REPORT).trigger_rule == "none_failed"), (
            f"When the sensor of `{dag_id}` is skipped, the report would be built without its bookings: "
            f"{rule_of(hotels.good.dag(dag_id), REPORT)}."
        )
        for night, tasks in FAILURES.items():
            for poke in pokes_of(hotels.bad, dag_id, hotels.dates[night][dag_id]):
                assert poke.state != "success", (
                    f"On a night when `{LOAD}` ended as `{tasks[LOAD]}`, the sensor of `{dag_id}` succeeded, and let "
                    "the report start."
                ) + seen(*looks_elsewhere(hotels, dag_id, hotels.dates[night]), otherwise=hotels.bad.evidence(poke))


@pytest.mark.step(1)
def test_reports_follow_the_load(hotels):
    night = hotels.good
    loaded = night.succeeded(LOAD)[0].ended
    for dag_id in REPORTS:
        sensor = sensor_of(hotels, dag_id)
        unfinished = [
            state
            for state in sensor.failed + sensor.skipped
            if state not in ("failed", "upstream_failed", "skipped", "removed")
        ]
        assert not unfinished, (
            f"The sensor of `{dag_id}` gives up when `{LOAD}` is in the state {listed(unfinished)}, and no report is "
            "built. That state does not mean that the load has ended badly: take it out of the list."
        )
        for poke in pokes_of(night, dag_id, hotels.tonight[dag_id])[-1:]:
            interval = min(sensor.intervals, default=[0])[0]
            assert poke.state not in (*WAITING, "skipped"), (
                f"`{LOAD}` succeeded in the first minute, but after 6 minutes the sensor of `{dag_id}` "
                f"{'was skipped' if poke.state == 'skipped' else 'is still waiting'}."
            ) + seen(
                *looks_elsewhere(hotels, dag_id, hotels.tonight),
                (interval > 300, f"Its `poke_interval` is {interval:g} seconds. Keep it to 5 minutes or less."),
                otherwise=night.evidence(poke),
            )
            assert poke.state != "success" or poke.ended >= loaded, (
                f"The sensor of `{dag_id}` let the report start {(loaded - poke.ended).seconds} seconds before the "
                f"bookings were loaded.{night.evidence(poke)}"
            )
    night.succeeded(SENSOR)
    night.succeeded(REPORT)


@pytest.mark.step(2)
def test_sensors_wait_without_a_slot(hotels):
    night = hotels.good
    end = night.scenario.now + night.scenario.duration
    for dag_id in REPORTS:
        sensor, pokes = sensor_of(hotels, dag_id), pokes_of(night, dag_id, hotels.tonight[dag_id])
        held = sum(((each.ended or end) - each.started).seconds for each in pokes)
        assert held < 5, (
            f"The sensor of `{dag_id}` held a slot for {held} seconds while it waited. Expected it to leave the "
            "worker between pokes."
        ) + seen(
            (
                not any(each.state in ("up_for_reschedule", "deferred") for each in pokes),
                "It sleeps on the worker, as in poke mode. Choose another way of waiting from the table in step 2.",
            ),
            otherwise=night.evidence(pokes[-1]) if pokes else "",
        )
        for seconds, name in sensor.intervals if any(each.state == "up_for_reschedule" for each in pokes) else ():
            assert seconds >= 30, (
                f"The sensor of `{dag_id}` is in reschedule mode with a `{name}` of {seconds:g} seconds, and was "
                f"started {count(len(pokes), 'time')}. Each start costs a new process: keep it at 30 or more."
            )
    if not any(each.state in ("up_for_reschedule", "deferred") for each in night.attempts(SENSOR)):
        raise Blocked("This cannot be judged until the sensors wait for the warehouse (step 1).")


@pytest.mark.step(3)
def test_sensors_fail_with_the_warehouse(hotels, remark):
    lasts = {}
    for night, tasks in FAILURES.items():
        for dag_id in REPORTS:
            sensor, state, dates = sensor_of(hotels, dag_id), tasks[LOAD], hotels.dates[night]
            for poke in pokes_of(hotels.bad, dag_id, dates[dag_id])[-1:]:
                lasts[night, dag_id] = poke
                if poke.state == "success":
                    raise Blocked("This cannot be judged until only a successful load lets a report start (step 1).")
                expected = f"On a night when `{LOAD}` ended as `{state}`, expected the sensor of `{dag_id}` to fail"
                assert poke.state != "skipped", f"{expected}, but it was skipped, and its run looks healthy." + seen(
                    (state in sensor.skipped, f"`{state}` is in its `skipped_states`, and belongs in `failed_states`."),
                    (sensor.quiet, f"Leave out {listed(sensor.quiet)}, which hides the failure."),
                    otherwise=hotels.bad.evidence(poke),
                )
                assert poke.state in ("failed", "up_for_retry"), f"{expected} at once, but it went on waiting." + seen(
                    *looks_elsewhere(hotels, dag_id, dates),
                    (state not in sensor.failed, f"`{state}` is not in its `failed_states`."),
                    ("silent_fail" in sensor.quiet, "With `silent_fail`, it only logs the failure. Leave that out."),
                    otherwise=hotels.bad.evidence(poke),
                )
    if not lasts:
        raise Blocked("This cannot be judged until the sensors start (step 1).")
    if any(poke.state == "up_for_retry" for poke in lasts.values()):
        remark("The sensors have `retries`, so nobody hears of a failed warehouse until the last try has failed too.")


@pytest.mark.step(3)
def test_reports_go_on_after_a_bad_night(hotels, remark):
    for dag_id in (*REPORTS, WAREHOUSE):
        dag = hotels.good.dag(dag_id)
        held = [task_id for task_id, task in dag.tasks.items() if settings_of(task).get("depends_on_past")]
        failures = dag.serialized.get("max_consecutive_failed_dag_runs")
        assert not held or dag_id == WAREHOUSE, (
            f"After a night when the warehouse failed, `{dag_id}` would build no more reports: with `depends_on_past`, "
            f"{listed(held)} cannot start until the night before is mended. Let each night stand alone."
        )
        assert failures != 1, (
            f"After a night when the warehouse failed, Airflow would pause `{dag_id}`, and its nightly runs would "
            "stop: its `max_consecutive_failed_dag_runs` is 1."
        )
        if held or failures:
            name = "depends_on_past" if held else "max_consecutive_failed_dag_runs"
            remark(f"With `{name}`, failed nights can stop `{dag_id}` until someone steps in.")
