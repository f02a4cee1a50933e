from datetime import UTC, datetime, timedelta

import pytest

from daglings.checks.authoring import Blocked, Scenario, Trigger, Write, listed

DAG, GRADERS = "booking_checks", "graders_row_counts"
DATES = [datetime(2025, 5, 9, tzinfo=UTC), datetime(2025, 6, 2, tzinfo=UTC)]
TEMPLATE = "{{ params.hotel }}_{{ ds_nodash }}.csv"
ROWS = {"full.csv": 6, "short.csv": 4, "exact.csv": 3, "seaview_20250509.csv": 9}
USES = f"""

import airflow.sdk

with airflow.sdk.DAG("{GRADERS}", params={{"hotel": "seaview"}}):
    RowCountOperator(task_id="full_file", path="full.csv")  # added by the grader
    RowCountOperator(task_id="short_file", path="short.csv", min_rows=5)  # added by the grader
    RowCountOperator(task_id="exact_file", path="exact.csv", min_rows=3)  # added by the grader
    RowCountOperator(task_id="templated_path", path="{TEMPLATE}")  # added by the grader
"""


@pytest.fixture(scope="module")
def trials(submission):
    # The files arrive after Airflow has read the DAG.
    arrival = Write({f"work/{name}": "room,nights\n" + "101,2\n" * rows for name, rows in ROWS.items()})
    # The first run's file is cleared away before the second run.
    later = timedelta(minutes=30)
    runs = [Trigger(DAG, DATES[0]), Write({f"work/bookings_{DATES[0]:%F}.csv": None}, after=later)]
    return (
        submission.play(Scenario(scheduled=False, actions=[*runs, Trigger(DAG, DATES[1], after=later)])),
        submission.play(
            Scenario(scheduled=False, actions=[arrival, Trigger(GRADERS, DATES[0])]), text=submission.text + USES
        ),
    )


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


def returned(trial, task_id):
    trial.succeeded(task_id)
    return [
        task.xcoms.get("return_value") for run in trial.outcome.runs for task in run.tasks if task.task_id == task_id
    ]


def missed_file(trial, task_id):
    """The error, if the task looked for a file that is not there."""
    errors = (attempt.error for attempt in trial.attempts(task_id) if attempt.error)
    return next((error.text for error in errors if error.type == "FileNotFoundError"), "")


@pytest.mark.step(1)
def test_counts_when_it_runs(used):
    (value,) = returned(used, "full_file")
    assert value == 6, (
        f"For a file with a header and 6 rows, expected `execute` to return 6, but the task's XCom is {value!r}. "
        "Return what `count_rows` gives for `self.path`."
    )


@pytest.mark.step(2)
def test_fails_below_the_minimum(used):
    used.succeeded("full_file")
    short, exact = (used.outcome.runs[0].states[task_id] for task_id in ("short_file", "exact_file"))
    assert short == "failed", (
        f"With 4 rows and `min_rows=5`, expected the task to fail, but its state is `{short}`. "
        "Raise an error, such as `ValueError`, when the count is below `self.min_rows`."
    )
    error = used.attempts("short_file")[-1].error
    if error and error.type in ("NameError", "AttributeError"):  # A slip on the way to the `raise`.
        used.succeeded("short_file")
    assert exact == "success", (
        f"With 3 rows and `min_rows=3`, expected the task to succeed, but its state is `{exact}`. "
        "Exactly `self.min_rows` is enough: fail only below it."
    )


@pytest.mark.step(3)
def test_renders_the_path(used):
    assert "{{" not in missed_file(used, "templated_path"), (
        f'Given `path="{TEMPLATE}"`, expected the task to read seaview_20250509.csv, but it looked for a file with '
        "the braces still in its name. List the attribute in `template_fields`, and store it as plain text: "
        "Airflow does not render a `Path`, or a copy that `__init__` made."
    )
    (value,) = returned(used, "templated_path")
    # Returning nothing at all costs step 1 only.
    assert value == 9 or [value] == returned(used, "full_file") == [None], (
        f'Given `path="{TEMPLATE}"`, expected the 9 rows of seaview_20250509.csv, but the task returned {value!r}. '
        "Count the file that `self.path` names, and list that attribute in `template_fields`."
    )


@pytest.mark.step(4)
def test_checks_each_runs_file(trials, used):
    trial = trials[0]
    assert "check_bookings" in trial.dag(DAG).tasks, (
        f"Expected a task `check_bookings` in `{DAG}`, but it has only {listed(trial.dag(DAG).tasks)}. "
        "Create a `RowCountOperator` with that id inside the `with` block."
    )
    operator = trial.task(DAG, "check_bookings").operator
    assert operator == "RowCountOperator", f"`check_bookings` is a `{operator}`. Make it a `RowCountOperator`."
    assert "check_bookings" in trial.after(DAG, "download_bookings"), (
        "`check_bookings` does not wait for `download_bookings`, so it may look before the file is there. "
        "Join them with `>>`."
    )
    missed = missed_file(trial, "check_bookings")
    if "{{" in missed and missed_file(used, "templated_path"):
        raise Blocked("This cannot be judged until `path` can be a template (step 3).")
    assert not missed, (
        f"In runs for {DATES[0]:%F} and {DATES[1]:%F}, `check_bookings` should read the file of each date, but it "
        f"looked for {missed.rpartition(': ')[2]}. Put `{{{{ ds }}}}` in the name, in a plain string, not an f-string."
    )
    trial.succeeded("check_bookings")
