"""What the blocks for checks say of a DAG is what Airflow does with it."""

from datetime import UTC, datetime, timedelta
from random import Random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from daglings.checks.authoring import (
    ALL_YEAR,
    Preview,
    Query,
    Scenario,
    Script,
    Trial,
    Trigger,
    changes,
    failing,
    refusing,
    require_apart,
    require_failure,
    require_independent_runs,
    require_order,
    require_rows,
    require_schedule,
    require_work,
    rows,
    table,
    timing_out,
    twice,
)
from daglings.checks.order import held_by_failure, held_while_running
from tests.playing import HEADER, tasks_dag

RULES = (
    "all_success all_done none_failed none_failed_min_one_success one_success one_done all_done_min_one_success always"
)
INSERT = "from airflow.sdk import BaseHook\nBaseHook.get_hook('shop').run('INSERT INTO notes VALUES (2, NULL)')"
SHOP = {"latest_midnight": ["d"], "queries": {"notes": Query("SELECT * FROM notes", "shop")}}


def trial(code, **fields):
    return Trial(Scenario(files={"dags/d.py": HEADER + code}, **fields), {"dags/d.py": "d.py"}, None)


def graph(rules, arrows, options=""):
    tasks = "".join(
        f"    {name} = BashOperator(task_id='{name}', bash_command='', {f'trigger_rule={rule!r}' * bool(rule)})\n"
        for name, rule in rules.items()
    )
    return f"with DAG('d', {options}):\n{tasks}    {arrows}\n"


@pytest.mark.parametrize("seed", range(6))
def test_the_tasks_that_wait_for_one_are_those_that_the_scheduler_holds(seed):
    chance, names = Random(seed), [f"t{number}" for number in range(12)]
    arrows = [
        f"{before} >> {name}" for at, name in enumerate(names[2:], 2) for before in chance.choices(names[:at], k=2)
    ]
    code = graph({name: chance.choice(RULES.split()) for name in names}, "; ".join(dict.fromkeys(arrows)))
    broken = trial(code, actions=[Trigger("d")], scripts=failing("d", "t0"))
    slow = trial(code, actions=[Trigger("d")], scripts={"d.t0": Script(seconds=600), "*": Script()})
    never_ran = set(names) - {attempt.task_id for attempt in broken.finished().attempts}
    assert held_by_failure(broken.dag("d"), "t0") == never_ran | {"t0"}
    late = {each.task_id for each in slow.finished().attempts if each.started >= slow.attempts("t0")[0].ended}
    assert held_while_running(slow.dag("d"), "t0") == late | {"t0"}


def test_a_wrong_order_is_told_with_its_cause():
    rules = {"a": "all_success", "b": "all_success", "c": "", "d": "one_success", "e": "all_success"}
    made = trial(graph(rules, "a >> b >> c; [b, e] >> d", "default_args={'trigger_rule': 'all_done'}"))
    require_order(made, "d", "a", "b")
    require_order(made, "d", "a", "c", success=False)
    require_apart(made, "d", "c", "d")
    for stages, cause in {
        ("a", "c"): "even if `a` failed: the trigger rule of `c` is `all_done` .from `default_args`",
        ("c", "a"): "the other way round: `a >> b >> c`",
        ("e", "c"): "no arrows lead from `e` to it. It waits for `b`",
        (("b", "e"), "d"): "could start before `b` has ended.*`one_success`",
    }.items():
        with pytest.raises(AssertionError, match=cause):
            require_order(made, "d", *stages)
    with pytest.raises(AssertionError, match="`c` waits for `a`: `a >> b >> c`"):
        require_apart(made, "d", "c", "a")


SCHEDULES = {
    "schedule='@daily'": None,
    "schedule='0 0 * * 0-6', start_date=datetime(2024, 5, 5, 7)": None,
    "schedule=CronDataIntervalTimetable('0 0 * * *', 'UTC'), start_date=START": None,
    "start_date=START": "no `schedule`",
    "schedule='@once', start_date=START": "does not repeat",
    "schedule='0 0 1-30 * *'": "Friday 2025-01-31",
    "schedule='0 0 2 * 1'": "Both day fields",
    "schedule=timedelta(days=1)": "keeps the gap",
    "schedule='@daily', start_date=pendulum.datetime(2024, 1, 1, tz='Europe/London')": "zone Europe/London",
    "schedule='@daily', start_date=START, catchup=True": "`catchup` on",
    "schedule='@daily', end_date=datetime(2040, 1, 1)": "stops for good",
    "schedule='@daily', start_date=datetime(2040, 1, 1)": "no run before",
}


@pytest.fixture(scope="module")
def schedules():
    start = "import pendulum\nfrom airflow.sdk import CronDataIntervalTimetable\nSTART = datetime(2024, 1, 1)\n"
    dags = "".join(f"d{number} = DAG('d{number}', {options})\n" for number, options in enumerate(SCHEDULES))
    return trial(start + dags, previews=[ALL_YEAR], duration=timedelta(0))


@pytest.mark.parametrize(("number", "cause"), list(enumerate(SCHEDULES.values())))
def test_a_schedule_is_judged_by_its_ticks(schedules, number, cause):
    if cause:
        with pytest.raises(AssertionError, match=cause):
            require_schedule(schedules, f"d{number}", "@daily")
    else:
        require_schedule(schedules, f"d{number}", "@daily")


def test_a_gap_allows_any_time_of_day_and_a_zone_follows_its_clocks(schedules):
    require_schedule(schedules, "d7", timedelta(days=1))
    require_schedule(schedules, "d8", timedelta(days=1))
    require_schedule(schedules, "d8", "0 0 * * *", zone="Europe/London")
    with pytest.raises(AssertionError, match="should run every 24 hours, but after Thu 2025-01-30"):
        require_schedule(schedules, "d5", timedelta(days=1))


@pytest.mark.parametrize("zone", ["Europe/Berlin", "America/New_York"])
def test_a_cron_expression_meets_itself_when_the_clocks_change(zone):
    crons = ["30 1 * * *", "30 2 * * *", "15 * * * *"]
    start = f"import pendulum\nSTART = pendulum.datetime(2024, 1, 1, tz={zone!r})\n"
    dags = "".join(f"d{at} = DAG('d{at}', schedule={cron!r}, start_date=START)\n" for at, cron in enumerate(crons))
    changes_of_clocks = [Preview(datetime(2025, *day, tzinfo=UTC), 240) for day in ((3, 8), (3, 29), (10, 25))]
    parsed = trial(start + dags, previews=changes_of_clocks, duration=timedelta(0))
    for at, cron in enumerate(crons):
        require_schedule(parsed, f"d{at}", cron, zone=zone)


@settings(max_examples=5)
@given(
    st.lists(
        st.tuples(
            st.integers(-9, 9) | st.integers(-900, 900).map(lambda cents: cents / 100),
            st.none() | st.text(st.characters(min_codepoint=1, codec="utf-8")),
        )
    )
)
def test_rows_come_back_as_they_went_in(notes):
    played = trial("", databases={"shop": table("notes", "number, note", notes)}, **SHOP)
    assert [(row.number, row.note) for row in rows(played, "notes")] == notes


def test_a_rerun_shows_appending():
    once = trial(tasks_dag({"add": INSERT}), databases={"shop": table("notes", "id, note", [(1, "it's")])}, **SHOP)
    again = Trial(twice(once.scenario, "d"), {"dags/d.py": "d.py"}, None)
    require_rows(once, "notes", [(2, None), (1, "it's")], "The table", "add")
    with pytest.raises(AssertionError, match=r"(?s)has 1 row too many: \(2, None\).*INSERT INTO notes"):
        require_rows(again, "notes", [(2, None), (1, "it's")], "The table", "add")
    changed = changes(again, "notes")
    assert (changed.gone, changed.kept, changed.added) == ([], [(1, "it's")], [(2, None)] * 2)


def test_a_refusal_shows_a_swallowed_error():
    hushed = "try:\n    " + INSERT.replace("\n", "; ") + "\n# except for this\nexcept Exception:\n    pass"
    shop = table("notes", "id, note") + refusing("INSERT", "notes", "NEW.id = 2")
    played = trial(tasks_dag({"honest": INSERT, "hushed": hushed}), databases={"shop": shop}, **SHOP)
    require_failure(played, "honest", "When refused")
    with pytest.raises(AssertionError, match=r"(?s)ended in `success`.*d.py, line \d+: except Exception:"):
        require_failure(played, "hushed", "When refused")


def test_a_time_out_is_an_operational_error():
    shop = table("notes", "id, note") + timing_out("INSERT", "notes")
    played = trial(tasks_dag({"add": INSERT}), databases={"shop": shop}, **SHOP)
    with pytest.raises(AssertionError, match="OperationalError"):
        played.succeeded("add")


@pytest.mark.parametrize(
    ("option", "named"),
    [
        ("default_args={'depends_on_past': False}", None),
        ("default_args={'depends_on_past': True}", "`depends_on_past`.*`default_args`"),
        ("default_args={'wait_for_downstream': True}", "`wait_for_downstream`"),
        ("max_consecutive_failed_dag_runs=2", "is 2, so failed runs pause"),
    ],
)
def test_runs_are_independent_if_the_scheduler_goes_on_after_failures(option, named):
    code = graph({"a": ""}, "", f"schedule='@daily', start_date=datetime(2025, 1, 1), {option}")
    played = trial(code, scripts=failing("d", "a"), scheduled=True, duration=timedelta(days=3))
    assert (len(played.attempts("a")) < 4) == bool(named)
    if named:
        with pytest.raises(AssertionError, match=named):
            require_independent_runs(played, "d")
    else:
        require_independent_runs(played, "d")


def test_a_task_without_work_is_seen_without_running_it():
    bodies = {"empty": "'To do.'\nreturn None", "busy": "print(1)", "giving": "return 1"}
    code = tasks_dag(bodies) + "    BashOperator(task_id='idle', bash_command='true ')\n"
    parsed = trial(code, duration=timedelta(0))
    require_work(parsed, "d", "busy", "giving")
    for task_id, reason in (("empty", "its function is empty"), ("idle", "its command is only 'true '")):
        with pytest.raises(AssertionError, match=reason):
            require_work(parsed, "d", task_id)


def test_moments_in_the_metadata_database_are_datetimes():
    played = trial(tasks_dag({"t": "pass"}), latest_midnight=["d"], queries={"runs": Query("SELECT * FROM dag_run")})
    assert [run.logical_date for run in changes(played, "runs").added] == [datetime(2025, 6, 18, tzinfo=UTC)]


def test_evidence_shows_dates_and_durations_as_people_write_them():
    options = "default_args={'start_date': datetime(2025, 6, 19, 12), 'retry_delay': timedelta(minutes=10)}"
    evidence = trial(graph({"a": ""}, "a", f"start_date=datetime(2025, 1, 1), {options}")).evidence("a")
    assert "start_date = 2025-06-19 12:00 UTC (from `default_args`)" in evidence
    assert "retry_delay = timedelta(seconds=600) (from `default_args`)" in evidence
