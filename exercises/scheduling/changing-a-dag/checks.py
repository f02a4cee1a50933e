import re
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest

from daglings.checks.authoring import (
    PastRun,
    Preview,
    Scenario,
    Script,
    Timeline,
    Write,
    listed,
    require_independent_runs,
    require_order,
    require_schedule,
    schedule_evidence,
    seen,
    settings_of,
    task_output,
    zone_of,
)

DAG, COUNT, SEND, LOANS = "library_reminders", "count_overdue", "send_reminders", "library_overdue_loans"
OLD_FILE = Path(__file__).with_name("starter.py").read_text(encoding="utf-8")
LAST_OLD_RUN, DAY = datetime(2025, 6, 18, 2, tzinfo=UTC), timedelta(days=1)
FIRST_NEW_RUN = datetime(2025, 6, 19, 9, tzinfo=UTC)
LATER = datetime(2027, 6, 18, 10, tzinfo=UTC)  # An 18 June on which nothing may be held back.
# A month without a gap, and the start of every month.
PREVIEWS = [Preview(datetime(2026, month, 1, tzinfo=UTC), 32 if month == 1 else 2) for month in range(1, 13)]
MAY_VARY = r"\b(?:if|or|and|max|assert|default)\b(?!_)|(?i:short_?circuit)|skip_on|include_prior_dates"


@pytest.fixture(scope="module")
def started(submission):
    """The DAG by itself; the same with another result from its first task; and the day of the change."""
    draw = submission.draw(submission.text)  # The numbers change with the file, so that typing one in cannot pass.
    loans, counted = draw.sample(range(1001, 10_000), 2)
    machine = submission.draw("machine").machine("east")
    world = {"now": LATER, "latest_midnight": [DAG], "variables": {LOANS: str(loans)}, "environment": machine}
    changeover = Scenario(
        now=LAST_OLD_RUN,
        duration=timedelta(hours=32),
        parallelism=1,
        variables=world["variables"],
        environment=machine,
        scripts={f"*.{task}": Script(seconds=20, returns=loans) for task in (SEND, COUNT, "task1")},
        actions=[Write({f"dags/{submission.file}": submission.text}, after=timedelta(hours=5))],
    )
    return (
        submission.play(Scenario(**world, previews=PREVIEWS)),
        submission.play(Scenario(**world, scripts={f"*.{COUNT}": Script(returns=counted)})),
        submission.play(changeover, text=OLD_FILE, show=Timeline()),
    )


@pytest.fixture(scope="module")
def alone(started):
    trial = started[0]
    trial.loaded()
    ids = trial.outcome.dags
    assert DAG in ids or not ids, (
        f"Your file defines {listed(ids)}, which Airflow takes for a new DAG with no history. "
        f"Keep the id `{DAG}`: Airflow stores your changes as a new version of it."
    )
    return trial


def reminded(attempt):
    return re.findall(r"Reminding (.*?) ?readers", "\n".join(task_output(attempt)))


@pytest.mark.step(1)
def test_the_task_is_renamed(alone):
    alone.task(DAG, SEND)
    tasks = alone.dag(DAG).tasks
    assert "task1" not in tasks, (
        f"Expected `{COUNT}` in place of `task1`, but the DAG's tasks are {listed(tasks)}."
        + seen(
            (COUNT in tasks, "Remove the old task: its past runs keep their records without it."),
            otherwise=" Change that task's `task_id`: Airflow knows it by nothing else.",
        )
    )
    require_order(alone, DAG, COUNT, SEND)


@pytest.mark.step(1)
def test_its_result_still_arrives(started, alone):
    loans = alone.scenario.variables[LOANS]
    alone.succeeded(COUNT)
    results = [task.xcoms for run in alone.outcome.runs for task in run.tasks if task.task_id == COUNT]
    assert re.search(rf"\b{loans}\b", str(results)), (
        f"With the Variable `{LOANS}` at {loans}, expected `{COUNT}` to return that number, but it returned "
        f"{alone.returned(COUNT)[0]!r:.200}. Rename the task, and keep its work."
    )
    alone.all_succeeded()
    numbers = reminded(alone.succeeded(SEND)[0])
    number, pull = next((each for each in numbers if each != loans), ""), alone.code_has("xcom_pull")
    assert set(numbers) == {loans}, (
        f'`{COUNT}` returned {loans}, so expected "Reminding {loans} readers", but `{SEND}` printed '
        + (f'"Reminding {number:.100} readers".' if numbers else "no such line.")
    ) + seen(
        (
            number in ("None", "0", "") and alone.code_has(r"""(?:task_ids\s*=|xcom_pull\()\W*task1\b"""),
            "It still pulls from `task1`: for an id that no task has, `xcom_pull` gives `None`. Use the new id.",
        ),
        (number == "None" and alone.code_has(r"xcom_pull\(\s*\)"), "Tell `xcom_pull` the id of the task."),
        (number == "None" and pull, f"That is what `xcom_pull` gives if the task id or the key is wrong:\n  {pull}"),
        (number == f"[{loans}]", "For a list of ids, `xcom_pull` gives a list. Give it one id."),
        ("{" in number, "That was not filled in. A template needs `{{ }}`, and an f-string halves the braces."),
        otherwise=alone.evidence(SEND),
    )
    handed_over = started[1]
    assert not any(loans in reminded(attempt) for attempt in handed_over.attempts(SEND)), (
        f"When `{COUNT}` returned {handed_over.returned(COUNT)[0]} and the Variable was {loans}, `{SEND}` printed "
        f'"Reminding {loans} readers". It reads the Variable itself. Have it pull the result of `{COUNT}`.'
    )


@pytest.mark.step(1)
def test_a_quiet_day_after_others(submission, alone):
    if not alone.code_has(MAY_VARY):
        return
    before = PastRun(DAG, LATER - 3 * DAY, dict.fromkeys(alone.dag(DAG).tasks, "success"))
    quiet = submission.play(Scenario(now=LATER, latest_midnight=[DAG], variables={LOANS: "0"}, history=[before]))
    attempts = quiet.finished().attempts
    failed = [attempt for attempt in attempts if attempt.state == "failed"]
    numbers = [number for attempt in quiet.attempts(SEND) for number in reminded(attempt)]
    assert set(numbers) == {"0"}, (
        f'With an earlier run behind it and the Variable at 0, expected "Reminding 0 readers", but `{SEND}` '
        + (f'printed "Reminding {numbers[0]:.100} readers".' if numbers else "printed no such line.")
    ) + seen(
        (failed, f"`{failed and failed[0].task_id}` failed, though 0 is a count like any other."),
        (not quiet.attempts(SEND), "It was skipped, though 0 is a count like any other."),
        (".csv" in str(numbers), "That holds an earlier run's result. Pull only this run's."),
        otherwise=quiet.evidence(COUNT) + quiet.evidence(SEND),
    )


@pytest.mark.step(2)
def test_runs_daily_at_nine(alone):
    dag = alone.scheduled(DAG)
    assert "Delta" not in dag.timetable, "A `timedelta` keeps a gap, not a time of day. Use a cron expression."
    minute, hour, _, _, weekday = fields if len(fields := dag.schedule.split()) == 5 else ["0", "9", "*", "*", "*"]
    advice = seen(
        ((minute, hour) == ("9", "0"), "The minute comes before the hour."),
        (minute == "*", "A `*` in the first field means every minute."),
        (weekday != "*", "The fifth field limits the day of the week. Readers are reminded every day."),
        (zone_of(dag) not in ("UTC", ""), "The reminders go by UTC, all year."),
        (hour == "2", "The hour is still the old one."),
    )
    # Step 3 judges the start date.
    require_schedule(alone, DAG, "0 9 * * *", catchup=None, may_start_later=True, advice=advice)
    require_independent_runs(alone, DAG)


@pytest.mark.step(3, needs=[2])
def test_one_reminder_on_each_day(started, alone):
    alone.task(DAG, SEND)
    dag, changeover = alone.dag(DAG), started[2]
    start = dag.start_date
    assert not dag.catchup, (
        "Your DAG has `catchup` on. After an outage it would make up for every missed day, and readers would get "
        "several reminders at once. Leave it off."
    )
    assert start == changeover.dag(DAG).start_date, (
        "Your `start_date` moves each time that Airflow reads the file, and can pass a run before it starts. "
        "Write out a fixed date."
    )
    sent = [attempt for attempt in changeover.attempts(SEND) if attempt.state == "success"]
    senders = sorted({attempt.dag_id for attempt in sent})
    begins = f"Your DAG starts at {start.astimezone(UTC):%F %R} UTC." if start else "Your DAG has no `start_date`."
    for day in (LAST_OLD_RUN, FIRST_NEW_RUN):
        hours = [f"{attempt.started:%H}:00" for attempt in sent if attempt.started.date() == day.date()]
        assert len(hours) < 2, (
            f"Expected one reminder on {day:%F}, but readers got {len(hours)}, from the runs at {listed(hours)}."
        ) + seen(
            (len(senders) > 1, f"The DAGs {listed(senders)} each send them. Keep only `{DAG}`."),
            (
                not start or start <= FIRST_NEW_RUN - DAY,
                f"{begins} Make it start after 09:00 on 18 June, so that the new schedule begins on the next day.",
            ),
            otherwise=schedule_evidence(dag),
        )
        interval = dag.previews[0][0].interval
        late = [name for name, task in dag.tasks.items() if settings_of(task).get("start_date", 0) > day.timestamp()]
        assert hours, f"Expected one reminder on {day:%F}, but readers got none." + seen(
            (start and start > FIRST_NEW_RUN, f"{begins} It must start no later than that day's run at 09:00."),
            (late, f"A run leaves out each task whose own `start_date` is later, here {listed(late)}."),
            (
                interval and interval[0] != interval[1],
                f"{begins} Its timetable has data intervals: the first one begins after that, and gets its run only "
                "when it is over. Start a day earlier, or use a plain cron expression.",
            ),
            otherwise=changeover.evidence(COUNT) + changeover.evidence(SEND),
        )
