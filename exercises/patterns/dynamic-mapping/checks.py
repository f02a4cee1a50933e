import re
from datetime import UTC, datetime, timedelta

import pytest

from daglings.checks.authoring import Blocked, Scenario, Script, Trigger, Write, count, listed, own_output

DAG = "meter_readings"
MANY, ONE = {"docks": [14, 9], "hill": [120], "park": [31, 2, 8]}, {"airport": [55, 12]}
FIRST, SECOND = datetime(2025, 6, 16, tzinfo=UTC), datetime(2025, 6, 17, tzinfo=UTC)


def delivery(districts, date=FIRST, after=timedelta(0)):
    """Files that arrive after Airflow has read the DAG, and then a run."""
    files = {
        f"work/meter_inbox/{name}.csv": "meter,kwh\n" + "".join(f"M{kwh},{kwh}\n" for kwh in readings)
        for name, readings in districts.items()
    }
    return [Write(files, after=after), Trigger(DAG, date, after=after)]


@pytest.fixture(scope="module")
def trials(submission):
    def play(actions, **more):
        notes = {"work/meter_inbox/notes.txt": "Not a CSV file.\nLeave it alone.\n"}
        return submission.play(Scenario(scheduled=False, files=notes, actions=actions, **more))

    return {
        "many": play(delivery(MANY)),
        "one": play(delivery(ONE)),
        "none, then a failure": play(
            delivery({}) + delivery(ONE, SECOND, timedelta(minutes=30)),
            scripts={f"{DAG}.sum_file": Script(states=("failed",))},
        ),
    }


def sums(trial):
    assert trial.dag(DAG).tasks, (
        "The inbox was empty when Airflow read your file, so the DAG has no tasks, and the files that came later were "
        "missed. List them in a task `list_files`, and map `sum_file` over its result."
    )
    assert "list_files" in trial.dag(DAG).tasks, (
        f"Expected a task `list_files`, but the DAG has only {listed(trial.dag(DAG).tasks)}. A list that is made "
        "outside a task is fixed when Airflow reads the file. Make it in that task, and expand over its result."
    )
    assert trial.task(DAG, "sum_file").mapped, (
        "`sum_file` is a single task, not one copy for each file. Do not call it: use `partial` and `expand`."
    )
    trial.succeeded("list_files")
    assert trial.attempts("sum_file"), (
        "Files arrived just before the run, but `sum_file` got none of them. Expand it over the result of "
        "`list_files()`, and look in `meter_inbox` inside that task, not when Airflow reads the file."
    )
    missed = [
        each.error.text for each in trial.attempts("sum_file") if each.error and "No such file" in each.error.text
    ]
    assert not missed or "meter_inbox" in missed[0], (
        f"`sum_file` looked for {missed[0].rpartition(': ')[2]}, which is not in the tasks' working folder. "
        "Let `list_files` return each path with its folder, as `str(path)` gives it, and not the name alone."
    )
    trial.succeeded("sum_file")
    return [task.xcoms.get("return_value") for task in trial.outcome.runs[0].tasks if task.task_id == "sum_file"]


def assert_total(trial, districts):
    attempts = [each for each in trial.attempts("report") if each.run_id == trial.outcome.runs[0].run_id]
    error = attempts[-1].error if attempts else None
    assert not (error and len(districts) < 2 and "not iterable" in error.text), (
        f"With {count(len(districts), 'file')}, `report` failed: {error.text}. `xcom_pull` gives a bare value for one "
        "copy, and `None` for none. Pass the result of `expand` as an argument, which is always a sequence."
    )
    if not attempts or attempts[-1].state != "success":
        trial.succeeded("report")
    output, total = own_output(attempts[-1]), sum(map(sum, districts.values()))
    assert re.search(rf"total:?\s+{total}(\.0+)?\s*kwh", "\n".join(output), re.IGNORECASE), (
        f'With {count(len(districts), "file")}, expected "Total: {total} kWh" in the log of `report`, but '
        + (f'its last line is "{output[-1][:200]}". ' if output else "it is empty. ")
        + "Add up what the copies of `sum_file` returned, and print that line."
    )


@pytest.mark.step(1)
def test_sums_each_file_in_its_own_task(trials):
    for name, districts in (("many", MANY), ("one", ONE)):
        trials[name].dag(DAG)
        copies = {each.map_index for each in trials[name].attempts("sum_file")}
        assert len(copies) <= len(districts), (
            f"With {count(len(districts), 'CSV file')} and notes.txt in the inbox, `sum_file` ran {len(copies)} "
            "copies. Expected one for each CSV file: list only `*.csv`, and expand over nothing else."
        )
        found, expected = sums(trials[name]), [sum(readings) for readings in districts.values()]
        assert len(found) == len(expected) and all(each in found for each in expected), (
            f"With {count(len(districts), 'CSV file')}, expected the copies of `sum_file` to return {expected}, but "
            f"they returned {found}. List every file, and return the sum of its column `kwh`."
        )


@pytest.mark.step(2, needs=[1])
def test_reports_the_total(trials):
    assert not trials["many"].task(DAG, "report").mapped, (
        "`report` is mapped, so it runs once for each file and never sees them all. Call it without `expand`."
    )
    assert_total(trials["many"], MANY)
    assert_total(trials["one"], ONE)


@pytest.mark.step(3, needs=[1])
def test_reports_nothing_but_not_too_little(trials):
    trial = trials["none, then a failure"]
    if trial.task(DAG, "report").mapped:
        raise Blocked("This cannot be judged until `report` is a single task (step 2).")
    empty, *later = trial.finished().runs
    assert empty.states["report"] != "skipped", (
        'With no files, expected "Total: 0 kWh", but `report` was skipped along with `sum_file`. '
        "Give it a trigger rule that runs it even if everything before it was skipped."
    )
    assert_total(trial, {})
    assert all(run.states["report"] in ("upstream_failed", "skipped", None) for run in later), (
        "The grader made `sum_file` fail, but `report` still ran, with a file's readings missing. "
        "Choose a trigger rule that accepts a skip but not a failure."
    )
