from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import pytest

from daglings.checks.authoring import (
    ALL_YEAR,
    WORK,
    Blocked,
    Clear,
    Probe,
    Scenario,
    Trigger,
    Write,
    count,
    require_independent_runs,
    require_order,
    require_schedule,
    seen,
    settings_of,
    swallowing,
)

DAG, GRADERS = "booking_checks", "graders_row_counts"
HEADER, STALE = "room,nights\n", "left over,0\n"
TEMPLATE = "{{ var.value.hotel }}/{{ logical_date.year // 10 }}0s/{{ (logical_date | ds_nodash) ~ '.csv' }}"
DAY = timedelta(days=1)
SLIPS = ("NameError", "UnboundLocalError", "AttributeError")
"""Errors on the way to the `raise`."""
CONDITION = r"^[ \t]*(?:if|elif|assert)\b.*(?:rows|exists|is_?file)"
USES = """

import sys

import airflow.sdk

graders_opens = 0


def graders_audit(event, arguments):
    global graders_opens
    if event == "open" and str(arguments[0]).endswith("full.csv"):
        graders_opens += 1


sys.addaudithook(graders_audit)

with airflow.sdk.DAG("{dag_id}"):
    RowCountOperator(task_id="full_file", path="full.csv", retries=1, priority_weight=7)  # added by the grader
    RowCountOperator(task_id="one_row", path="one.csv")  # added by the grader
    RowCountOperator(task_id="no_rows", path="empty.csv")  # added by the grader
    RowCountOperator(task_id="no_bytes", path="blank.csv")  # added by the grader
    RowCountOperator(task_id="none_needed", path="empty.csv", min_rows=0)  # added by the grader
    RowCountOperator(task_id="short_file", path="short.csv", min_rows={least})  # added by the grader
    RowCountOperator(task_id="no_file", path="missing.csv", min_rows=0)  # added by the grader
    RowCountOperator(task_id="templated_path", path="{template}", min_rows=2)  # added by the grader
"""


class Inputs(NamedTuple):
    date: datetime
    hotel: str
    full: int
    least: int
    rows: int

    @property
    def templated(self):
        return f"{self.hotel}/{self.date.year // 10}0s/{self.date:%Y%m%d}.csv"

    @property
    def bookings(self):
        return f"bookings_{self.date:%F}.csv"


@pytest.fixture(scope="module")
def given(submission):
    draw = submission.draw("files")
    date = datetime(2025, draw.randint(2, 5), draw.randint(6, 9), tzinfo=UTC)
    hotel = f"Hôtel {draw.words(1)[0].title()}"
    return Inputs(date, hotel, draw.randint(1100, 1900), draw.choice([10, 100]), draw.randint(3, 8))


@pytest.fixture(scope="module")
def trials(submission, given):
    """The learner's DAG for an old date, whose file then loses its rows; and the operator in the grader's DAG."""
    own = Scenario(
        scheduled=False,
        duration=2 * DAY,
        previews=[ALL_YEAR],
        files={f"work/{given.bookings}": HEADER + STALE},
        actions=[
            Trigger(DAG, given.date),
            Probe(
                "saved",
                f"from pathlib import Path\npath = Path('{WORK}/{given.bookings}')\n"
                "result = path.read_text(errors='replace')[:1000] if path.is_file() else None",
                after=DAY,
            ),
            Write({f"work/{given.bookings}": HEADER}, after=DAY),
            Clear(DAG, ["check_bookings"], downstream=False, after=DAY),
        ],
    )
    # All but one of the files arrive after Airflow has read the DAG.
    arrivals = {
        "work/one.csv": HEADER + "101,2",
        "work/empty.csv": HEADER,
        "work/blank.csv": "",
        "work/short.csv": HEADER + "101,2\n" * (given.least - 1),
        f"work/{given.templated}": HEADER + "101,2\n" * given.rows,
    }
    graders = Scenario(
        scheduled=False,
        files={"work/full.csv": HEADER + '"Garden\nsuite",2\n' + "101,\n" + "204,1\n" * (given.full - 2)},
        variables={"hotel": given.hotel},
        actions=[Write(arrivals), Trigger(GRADERS, given.date)],
        collect=["work/full.csv"],
    )
    uses = USES.format(dag_id=GRADERS, template=TEMPLATE, **given._asdict())
    return submission.play(own), submission.play(graders, text=submission.text + uses)


@pytest.fixture(scope="module")
def used(submission, trials):
    """The operator in the grader's DAG."""
    parse = trials[1].outcome.parses.get(submission.file)
    error = parse and parse.error
    assert not (
        error and error.type == "FileNotFoundError" and any(each.function == "__init__" for each in error.frames)
    ), (
        "A DAG that uses `RowCountOperator` fails to load: `__init__` opens the file, which has not arrived yet. "
        "Only store the arguments there, and count the rows in `execute`."
    )
    assert not (error and "required keyword-only argument: 'task_id'" in error.text), (
        "A DAG that uses `RowCountOperator` fails to load: `BaseOperator` never gets the `task_id`. "
        "In `__init__`, pass the other arguments on with `super().__init__(**kwargs)`."
    )
    assert "RowCountOperator" in trials[0].loaded().values, (
        "Expected a class called `RowCountOperator`. Keep that name."
    )
    trials[1].finished()
    return trials[1]


def missed_file(attempts):
    """The name, if the first try looked for a file that is not there."""
    errors = (error for attempt in attempts[:1] if attempt.error for error in attempt.error.chain())
    texts = (error.text for error in errors if error.type == "FileNotFoundError" or "{{" in error.text)
    return next(texts, "").rpartition(": ")[2].replace(f"{WORK}/", "")[:200]


def require_success(trial, task_id, circumstances, *causes):
    attempts = trial.attempts(task_id)
    if attempts and attempts[-1].error:
        advice = seen(*causes).strip() or None
        subject = f"{circumstances}, expected the task to succeed, but it"
        assert attempts[-1].state == "success", trial.explain.crash(subject, attempts[-1], advice)
    trial.succeeded(task_id)


def require_count(used, task_id, *right):
    (value,), rows = used.returned(task_id), right[0]
    assert value in right and not isinstance(value, bool), (
        f"For a file with a header and {count(rows, 'row')}, expected `execute` to return {rows}, but the task's XCom "
        f"is {value!r:.80}."
        + seen(
            (value is None, "The XCom is what `execute` returns. Return the number."),
            (value == str(rows), "That is a text. Return the number."),
            (not used.code_has(r"(?<!def )count_rows\("), "Count with the given `count_rows`."),
            otherwise=used.evidence(task_id),
        )
    )


@pytest.mark.step(1)
def test_the_constructor_only_stores(used):
    opens = used.loaded().values.get("graders_opens")
    assert not (opens and opens.plain), (
        "When the file is already there, `__init__` opens it, each time Airflow reads the DAG. "
        "Only store the arguments there, and count the rows in `execute`."
    )
    settings = settings_of(used.task(GRADERS, "full_file"))
    for name, value in (("retries", 1), ("priority_weight", 7)):
        assert settings.get(name) == value, (
            f"Your operator was given `{name}={value}`, but `BaseOperator` did not get that. "
            "Pass all of `**kwargs` on to `super().__init__`, unchanged."
        )


@pytest.mark.step(1)
def test_counts_when_it_runs(used, given, remark):
    require_count(used, "full_file", given.full, given.full + 1)
    if used.returned("full_file") == [given.full + 1]:
        # Only a file without a quoted line break tells that from a counted header.
        for task_id, rows in (("one_row", 1), ("short_file", given.least - 1)):
            if used.outcome.runs[0].states[task_id] == "success":
                require_count(used, task_id, rows)
        remark("You count lines, but a quoted value can hold a line break. `count_rows` counts the rows.")
    assert used.outcome.files.get("work/full.csv") == used.scenario.files["work/full.csv"], (
        "After the check, its file was changed or gone. Only read it: the tasks after the check need it."
    )


@pytest.mark.step(2)
def test_fails_below_the_minimum(trials, used, given, remark):
    own = trials[0]  # Without the grader's lines.
    used.succeeded("full_file")
    for task_id, circumstances in (
        ("short_file", f"With {given.least - 1} rows and `min_rows={given.least}`"),
        ("no_rows", "With a header, no rows and the default `min_rows`, which the draft set to 1"),
        ("no_bytes", "With a file of no bytes, not even a header, and the default `min_rows`"),
        ("no_file", "When the file never arrived, and `min_rows` was 0"),
    ):
        if not (attempts := used.attempts(task_id)) or (attempts[-1].error and attempts[-1].error.type in SLIPS):
            used.succeeded(task_id)
        state = attempts[-1].state
        assert state not in ("success", "skipped"), (
            f"{circumstances}, expected the task to fail, but its state is `{state}`."
            + seen(
                (state == "skipped", "A skip tells nobody. Raise an error, such as `ValueError`."),
                (not own.code_has(r"\b(raise|assert)\b"), "A task fails only when `execute` raises an exception."),
                (
                    task_id == "no_file" and used.outcome.runs[0].states["no_rows"] == "failed",
                    f"A missing file is not a file with 0 rows: it always fails. {swallowing(own)}".strip(),
                ),
                (task_id == "no_bytes", f"That file has 0 rows too. {swallowing(own)}".strip()),
                (swallowing(own), swallowing(own)),
                (
                    place := own.code_has(r"def __init__[^)]*min_rows[^=,]*= *0\b"),
                    f"That default lets it through:\n  {place}",
                ),
                (place := own.code_has(CONDITION), f"Follow that case through this line:\n  {place}"),
                otherwise=used.evidence(task_id),
            )
        )
    error = used.attempts("short_file")[-1].error
    if error and not any(str(fact) in error.text for fact in ("short.csv", given.least - 1, given.least)):
        remark("Your error names neither the file nor its number of rows. Whoever reads it at night will want both.")


@pytest.mark.step(2)
def test_the_minimum_is_enough(used):
    for task_id, circumstances in (
        ("one_row", "With 1 row, no line end after it, and the draft's default `min_rows` of 1"),
        ("none_needed", "With no rows and `min_rows=0`"),
    ):
        require_success(
            used,
            task_id,
            circumstances,
            (used.code_has(r"<=\s*self\.min_rows|min_rows\s*>="), "Exactly `min_rows` is enough: fail only below it."),
            (used.code_has(r"min_rows\s+or\b"), "`or` takes a `min_rows` of 0 for one that was not given."),
        )
    if used.returned("full_file") != [None]:  # Returning nothing at all costs step 1 only.
        require_count(used, "one_row", 1)
        require_count(used, "none_needed", 0)


@pytest.mark.step(3)
def test_renders_the_path(used, given):
    attempts = used.attempts("templated_path")
    missed = missed_file(attempts)
    tidied = (
        any(f"/{given.date.year / 10}0s/" in f"{each.rendered} {each.error and each.error.text}" for each in attempts),
        "The template's `//` became `/` before it was filled in. Store `path` as it is, and tidy it only in `execute`.",
    )
    assert not missed, (
        f'Given `path="{TEMPLATE}"`, expected the task to read {given.templated}, but it looked for {missed}.'
        + seen(
            (
                "{{" in missed and not attempts[0].rendered,
                "Airflow renders only the attributes in `template_fields`, and your class lists none.",
            ),
            (
                "{{" in missed and used.code_has(r"self\.\w+ *= *(pathlib\.)?Path\("),
                "Airflow does not render a `Path`. Store the text, and convert it in `execute`.",
            ),
            (
                given.templated in str(attempts[0].rendered) and "{{" in missed,
                "Airflow filled in the listed attribute, but not a copy that `__init__` made. Use it in `execute`.",
            ),
            tidied,
            otherwise=used.evidence("templated_path"),
        )
    )
    require_success(
        used,
        "templated_path",
        f'With `path="{TEMPLATE}"`, {given.rows} rows and `min_rows=2`',
        (
            used.code_has(r"\bjinja2\b") and any(each.error and "Template" in each.error.type for each in attempts),
            "Plain Jinja lacks Airflow's filters. List the attribute in `template_fields`, and Airflow renders it.",
        ),
        tidied,
    )
    if used.returned("full_file") != [None]:
        require_count(used, "templated_path", given.rows)


@pytest.mark.step(4)
def test_checks_each_runs_file(trials, used, given):
    trial = trials[0]
    operator = trial.task(DAG, "check_bookings").operator
    assert operator == "RowCountOperator", f"`check_bookings` is a `{operator}`. Make it a `RowCountOperator`."
    require_order(trial, DAG, "download_bookings", "check_bookings")
    require_schedule(trial, DAG, DAY)
    first_day = [each for each in trial.finished().attempts if each.started < trial.scenario.now + DAY]
    checks = [each for each in first_day if each.task_id == "check_bookings"]
    missed = missed_file(checks)
    if "{{" in missed and missed_file(used.attempts("templated_path")):
        raise Blocked("This cannot be judged until `path` can be a template (step 3).")
    assert not missed, (
        f"In a run for {given.date:%F}, started on {trial.scenario.now:%F}, expected `check_bookings` to read "
        f"{given.bookings}, but it looked for {missed}."
        + seen(
            (f"{trial.scenario.now:%F}" in missed, "That is the day it ran on. `{{ ds }}` is the date it is for."),
            (
                "{" in missed and trial.code_has(r"\bf[\"'].*\{\{"),
                "An f-string turns `{{` into `{`, so Airflow saw no template. Use a plain string.",
            ),
            ("{" in missed and "{{" not in missed, "A template needs two braces on each side."),
            otherwise=trial.evidence(checks[0]),
        )
    )
    trial.succeeded_among(first_day, "check_bookings")
    saved = trial.probe("saved").result
    assert saved is None or STALE not in saved, (
        f"When {given.date:%F} was run again, {given.bookings} still held the rows from before. "
        "`download_bookings` should replace that file, as it did in the draft."
    )


@pytest.mark.step(4)
def test_goes_on_after_a_bad_night(trials):
    require_independent_runs(trials[0], DAG)


@pytest.mark.step(4)
def test_stops_a_night_without_bookings(trials, used):
    if used.outcome.runs[0].states["no_rows"] != "failed":
        return  # That costs step 2 only.
    attempt = trials[0].attempts("check_bookings")[-1]
    assert attempt.state not in ("success", "skipped"), (
        f"When the run's file had a header and no rows, expected `check_bookings` to fail, but its state is "
        f"`{attempt.state}`."
        + seen(
            (place := trials[0].code_has(r"min_rows *= *0\b"), f"This lets it through:\n  {place}"),
            otherwise=trials[0].evidence(attempt),
        )
    )
