import json
import re
from datetime import timedelta
from itertools import pairwise

import pytest

from daglings.checks.authoring import (
    WORK,
    Blocked,
    Scenario,
    Script,
    Timeline,
    Write,
    require_independent_runs,
    require_order,
    seen,
    task_output,
)

DAG, SENSOR, LOAD = "flower_prices", "wait_for_prices", "load_prices"
PRICES = "flower_prices.csv"
MINUTE = timedelta(minutes=1)
WAITING = ("running", "up_for_reschedule", "up_for_retry", "deferred", "scheduled", "queued")
OTHER_FILES = [
    "flower_orders.csv",
    "flower_prices_last_year.csv",
    "old_flower_prices.csv",
    "flower_prices.csv.part",
    "archive/flower_prices.csv",
]


def morning(minutes, **settings):
    return Scenario(
        latest_midnight=[DAG],
        duration=minutes * MINUTE,
        files={f"work/{name}": "tulip,170\n" for name in OTHER_FILES},
        connections={"flower_inbox": {"conn_type": "fs", "extra": json.dumps({"path": WORK})}},
        collect=[f"work/{PRICES}"],
        **settings,
    )


def arrival(flowers, minutes):
    return Write({f"work/{PRICES}": "".join(f"{flower},150\n" for flower in flowers)}, after=minutes * MINUTE)


@pytest.fixture(scope="module")
def flowers(submission):
    draw = submission.draw("flowers")
    return draw.words(draw.randint(61, 99))


@pytest.fixture(scope="module")
def mornings(submission, flowers):
    """The file is late, and the file never comes."""
    late = morning(25, actions=[arrival(flowers, 2.5)])
    return [submission.play(each, show=Timeline()) for each in (late, morning(45))]


def sensor_state(trial):
    is_written = list(trial.dag(DAG).tasks) != [LOAD] or trial.code_has(SENSOR)
    assert is_written, f"`{DAG}` has no sensor yet. Add one with the id `{SENSOR}`."
    trial.task(DAG, SENSOR)
    return next((run.states.get(SENSOR) for run in trial.finished().runs if run.dag_id == DAG), None)


def minutes_waited(trial):
    """Until the sensor's last stay in a worker ended."""
    ends = [poke.ended for poke in trial.attempts(SENSOR) if poke.ended]
    return (max(ends, default=trial.scenario.now) - trial.scenario.now) / MINUTE


def is_about(minutes, expected):
    return expected - 0.1 < minutes < expected + 0.6


def setting(trial, name, default):
    """The end of a message: the learner's line that sets it. Airflow does not serialize a sensor's own settings."""
    line = trial.code_has(rf"""\b{name}["']?\s*[=:]""")
    if not line:
        return f" Your file sets no `{name}`, and the default is {default}."
    is_bare = trial.code_has(rf"""\b{name}["']?\s*[=:]\s*[1-9]\d?\s*(?:[,)}}]|$)""")
    in_days = trial.code_has(rf"""\b{name}["']?\s*[=:]\s*timedelta\(\d""")
    unit = seen((is_bare, "A bare number means seconds."), (in_days, "`timedelta` takes an unnamed number as days."))
    return f"{unit} Its `{name}` is set here:\n  {line}"


def why_another_interval(trial):
    return seen(
        (trial.code_has(r"exponential_backoff\W+True"), "`exponential_backoff` changes each wait. Leave it out."),
        otherwise=setting(trial, "poke_interval", "60 seconds"),
    )


def succeeded_too_soon(trial):
    return (
        f"The sensor succeeded although {PRICES} had not come. The folder held only {', '.join(OTHER_FILES)}. "
        f"It must wait for that exact name.{trial.evidence(SENSOR)}"
    )


def require_no_crash(trial):
    """A sensor that gave up, or is between pokes, has not crashed."""
    for poke in trial.attempts(SENSOR)[-1:]:
        if poke.error and "Timeout" not in poke.error.type and poke.state in ("failed", "up_for_retry"):
            trial.succeeded(SENSOR)


@pytest.mark.step(1)
def test_loads_at_the_first_poke_after_the_file_arrives(mornings):
    late, never = mornings
    state = sensor_state(late)
    require_order(late, DAG, SENSOR, LOAD)
    waited, arrived = minutes_waited(late), f"{PRICES} arrived after 2.5 minutes"
    if state != "success":
        require_no_crash(late)
    is_rare = late.task(DAG, SENSOR).serialized.get("filepath") == PRICES and len(late.attempts(SENSOR)) == 1
    assert state not in WAITING, f"{arrived}, but after 25 the sensor was still waiting." + (
        why_another_interval(late) if is_rare else late.evidence(SENSOR)
    )
    assert state == "success" or not late.attempts(SENSOR), (
        f"{arrived}, but the sensor ended as `{state}` after {waited:.1f}, without having found it."
        + (setting(late, "timeout", "seven days") if waited < 9 and late.code_has("timeout") else "")
        + late.evidence(SENSOR)
    )
    late.succeeded(SENSOR)
    assert waited > 2.4, succeeded_too_soon(late)
    assert 9.5 < waited < 11, (
        f"{arrived}, so a poke every 10 minutes finds it after 10. But the sensor found it after {waited:.1f}."
        + why_another_interval(late)
    )
    assert sensor_state(never) != "success", succeeded_too_soon(never)
    pokes = pairwise(never.attempts(SENSOR))
    gaps = [(then.started - poke.started) / MINUTE for poke, then in pokes if poke.state == "up_for_reschedule"]
    gap = max(gaps, key=lambda gap: abs(gap - 10), default=10)
    assert is_about(gap, 10), (
        f"Expected a poke every 10 minutes, but two were {gap:.1f} apart.{why_another_interval(never)}"
    )
    assert not never.attempts(LOAD), f"`{LOAD}` started although {PRICES} never came.{never.evidence(LOAD)}"


@pytest.mark.step(1)
def test_loads_the_new_list(submission, mornings, flowers, remark):
    late, _ = mornings
    report = f"{task_output(late.succeeded(LOAD)[0])} {late.returned(LOAD)}"
    if not re.search(rf"\b({len(flowers)}|{'|'.join(flowers)})\b", report):
        # It may load them without a word. Then it cannot do without the file.
        unguarded = submission.play(morning(1, scripts={f"{DAG}.{SENSOR}": Script()}))
        assert all(attempt.state != "success" for attempt in unguarded.attempts(LOAD)), (
            f"`{LOAD}` does not load {PRICES}: its log shows nothing of the {len(flowers)} prices, and it succeeds "
            f"even without the file. Give it back the starter's work.{late.evidence(LOAD)}"
        )
    if f"work/{PRICES}" in late.outcome.files and not late.code_has("mtime"):
        remark(
            f"{PRICES} is still there after the run. Tomorrow the sensor would find it at once, and the old prices "
            "would be loaded. Move the file away once it is loaded."
        )


@pytest.mark.step(1)
def test_loads_on_other_mornings(submission, mornings, flowers):
    late, _ = mornings
    require_independent_runs(late, DAG, SENSOR, LOAD)
    helpers = [task_id for task_id in late.dag(DAG).tasks if SENSOR in late.after(DAG, task_id)]
    if late.task(DAG, SENSOR).operator == "FileSensor" and not helpers and not late.code_has(r"unlink|remove|_execute"):
        return  # Nothing here can miss a file for being early.
    punctual = submission.play(morning(5, actions=[arrival(flowers, 0)]), show=Timeline())
    circumstances = f"{PRICES} was already there when the run began."
    assert sensor_state(punctual) == "success", f"{circumstances} Yet the sensor did not find it at once." + seen(
        (
            f"work/{PRICES}" not in punctual.outcome.files,
            "Your code removed or moved the file before the sensor looked.",
        ),
        otherwise=punctual.evidence(SENSOR),
    )
    punctual.succeeded_among(punctual.attempts(LOAD), LOAD, circumstances)


@pytest.mark.step(2)
def test_fails_after_half_an_hour(mornings, remark):
    late, never = mornings
    if sensor_state(late) != "success" or (state := sensor_state(never)) == "success":
        raise Blocked("This cannot be judged until the sensor waits for the right file (step 1).")
    expected, waited = "The file never came. Expected the sensor to fail after 30 minutes", minutes_waited(never)
    assert state != "skipped", f"{expected}, but it was skipped, so nobody would be told." + seen(
        (never.code_has(r"soft_fail\W+True"), "`soft_fail` does that. Remove it."),
        (never.code_has(r"never_fail\W+True"), "`never_fail` does that. Remove it."),
        (
            never.dag(DAG).serialized.get("dagrun_timeout"),
            "The DAG's `dagrun_timeout` does that. Use the sensor's own.",
        ),
        otherwise=never.evidence(SENSOR),
    )
    is_retried = any(poke.state == "up_for_retry" for poke in never.attempts(SENSOR))
    if state != "failed" or not is_about(waited, 30):
        require_no_crash(never)
    assert state == "failed", f"{expected}, but after 45 its state was `{state}`." + seen(
        (
            is_retried,
            f"It failed, but was retried. Only a sensor's `timeout` ends it for good.{never.evidence(SENSOR)}",
        ),
        (
            never.task(DAG, SENSOR).serialized.get("execution_timeout") and not never.code_has(r"\btimeout\b"),
            "An `execution_timeout` starts again with each stay in a worker. Give the sensor a `timeout`.",
        ),
        otherwise=setting(never, "timeout", "seven days"),
    )
    if not is_about(waited, 30) and not is_about(minutes_waited(late), 10):
        raise Blocked("A sensor gives up only at a poke, so this cannot be judged until it pokes on time (step 1).")
    assert is_about(waited, 30), f"{expected}, but it failed after {waited:.1f}." + seen(
        (is_retried, f"It had failed before, and was retried.{never.evidence(SENSOR)}"),
        otherwise=setting(never, "timeout", "seven days"),
    )
    if any(run.state == "success" for run in never.outcome.runs if run.dag_id == DAG):
        remark(
            "When the sensor failed, the run still succeeded, since its last tasks did. The failure is easy to miss."
        )


@pytest.mark.step(3, needs=[1])
def test_holds_no_slot_between_pokes(mornings):
    for trial in mornings:
        for poke in trial.attempts(SENSOR):
            held = ((poke.ended or trial.outcome.ended) - poke.started) / MINUTE
            is_rescheduled = trial.task(DAG, SENSOR).serialized.get("reschedule")
            assert held < 0.5, f"The sensor held a worker slot for {held:.1f} minutes on end." + seen(
                (trial.code_has(r"\bsleep\b"), "Sleeping keeps the slot. Look once, and leave the waiting to Airflow."),
                (
                    not is_rescheduled,
                    "In the mode `poke`, it keeps its slot between pokes. Choose another way to wait.",
                ),
                otherwise=trial.evidence(poke),
            )
