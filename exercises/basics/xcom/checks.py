import json
import re
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

import pytest

from daglings.checks.authoring import (
    WORK,
    Clear,
    Observe,
    Probe,
    Query,
    Scenario,
    Script,
    Trigger,
    count,
    may_hide_errors,
    require_order,
    rows,
    seen,
    swallowing,
    task_output,
)

DAG = "bird_survey"
NOW, DAY = datetime(2035, 6, 18, 14, 5, 0, 271828, tzinfo=UTC), timedelta(days=1)
HOUR = timedelta(hours=1)
LARGEST_XCOM, LATE_REPORTS = 1000, 7
XCOMS = Query("SELECT run_id, ti.task_id, key, value FROM xcom_v2 JOIN task_instance ti ON ti.id = task_instance_id")
ARCHIVE = f"""
from random import Random
from time import sleep

from airflow.sdk import get_current_context

SPECIES = ["robin", "wren", "grey heron", "swift", "puffin", "Bewick's swan", "gull, black-headed"]


def fetch_sightings():
    context = get_current_context()
    number, ti = context["dag_run"].conf["sightings"], context["ti"]
    if number is None:
        raise ConnectionError("The archive is down.")
    if number and (ti.try_number > 1 or ti.task_id == "count_birds"):
        number += {LATE_REPORTS}
    if ti.try_number == 1:
        sleep(5)  # So that the two runs are in the middle of their downloads together.
    return "".join(bird + "\\n" for bird in Random(number).choices(SPECIES, k=number))
"""
FLAKY_ARCHIVE = f"""
from datetime import UTC, datetime

from airflow.sdk import get_current_context


def fetch_sightings():
    conf = get_current_context()["dag_run"].conf
    if datetime.now(UTC).day == {NOW.day} and "error" in conf:
        raise dict(TimeoutError=TimeoutError, RuntimeError=RuntimeError)[conf["error"]]("The archive is down.")
    return "robin\\n" * conf["sightings"]
"""
LOSS = f"""
from pathlib import Path

for path in list(Path("{WORK}").rglob("*")):
    if path.is_file():
        path.unlink()
"""
FORGIVING = r"(?i)exists\(|is_?file\(|touch\(|glob\(|listdir|iterdir|access\(|.a\+"
TIDYING = r"unlink\(|remove\(|rmtree\(|\brm\b|-delete\b"


class Survey(NamedTuple):
    """One pass through the DAG."""

    birds: int
    attempts: dict
    xcoms: dict

    @property
    def counted(self):
        return self.xcoms.get("count_birds", {}).get("return_value")

    @property
    def pushed(self):
        return self.xcoms.get("download", {})


@pytest.fixture(scope="module")
def birds(submission):
    return submission.draw("birds").randint(2100, 2900)


@pytest.fixture(scope="module")
def trial(submission, birds):
    """Two runs at once, of which one finds no birds. A day later the other is cleared. Then the archive is down."""
    return submission.play(
        Scenario(
            now=NOW,
            duration=3 * DAY,
            scheduled=False,
            files={"plugins/bird_archive.py": ARCHIVE},
            scripts={f"{DAG}.announce": Script(states=("own", "success"))},
            actions=[
                Trigger(DAG, NOW, {"sightings": birds}),
                Trigger(DAG, None, {"sightings": 0}),
                Observe("xcoms", XCOMS, after=DAY),
                Clear(DAG, run_id=f"manual__{NOW.isoformat()}", after=DAY),
                Trigger(DAG, NOW + 2 * DAY, {"sightings": None}, after=2 * DAY),
            ],
        )
    )


@pytest.fixture(scope="module")
def surveys(trial, birds):
    for task_id in ("download", "count_birds"):
        trial.task(DAG, task_id)
    outcome = trial.finished()
    assert len(outcome.runs) == 3, f"Airflow would not start `{DAG}` by hand. {' '.join(outcome.refusals[:1])}"
    busy, quiet, down = outcome.runs
    return {
        "busy": survey_of(trial, busy, 0, birds, is_observed=True),
        "quiet": survey_of(trial, quiet, 0, 0, is_observed=True),
        "again": survey_of(trial, busy, 1, birds + LATE_REPORTS),
        "down": survey_of(trial, down, 2, 0),
    }


def survey_of(trial, run, day, birds, *, is_observed=False):
    """With the XComs that the scenario observed, or else those at its end."""
    attempts = (each for each in trial.outcome.attempts if each.run_id == run.run_id and not each.scripted)
    xcoms = {ti.task_id: {} if is_observed else ti.xcoms for ti in run.tasks}
    for row in rows(trial, "xcoms") if is_observed else ():
        if row.run_id == run.run_id:
            xcoms[row.task_id][row.key] = json.loads(row.value) if isinstance(row.value, str) else row.value
    own = {each.task_id: each for each in attempts if (each.started - trial.scenario.now).days == day}
    return Survey(birds, own, xcoms)


def has_a_failure(survey):
    return any(each.state not in ("success", "skipped") for each in survey.attempts.values())


def require_a_failure(trial, survey, error):
    assert has_a_failure(survey), (
        f"When the archive was down, `fetch_sightings` raised a `{error}`. Expected a task to fail, but none did."
        + seen((swallowing(trial), swallowing(trial)), otherwise=trial.evidence("download"))
    )


def succeeded(trial, survey, task_id, circumstances=""):
    return trial.succeeded_among(survey.attempts.values(), task_id, circumstances)[0]


def is_count(found, number):
    return found is not False and found in (number, str(number))


def lacked_a_date(survey):
    errors = (f"{each.error.type} {each.error.text}" for each in survey.attempts.values() if each.error)
    return any(re.search(r"'(ds|ts)(_nodash\w*)?'|logical_date|data_interval|NoneType.*(strf|iso)", e) for e in errors)


def shared_a_file(surveys):
    busy, quiet = surveys["busy"], surveys["quiet"]
    return busy.counted == quiet.counted and (busy.pushed == quiet.pushed or is_count(busy.counted, busy.birds))


def texts_in(value):
    if isinstance(value, dict | list):
        return [text for each in (value.values() if isinstance(value, dict) else value) for text in texts_in(each)]
    return [value] if isinstance(value, str) else []


def file_of(survey):
    return f"{next(iter(texts_in(survey.pushed)), ''):.100}".replace(f"{WORK}/", "")


def is_of_the_moment(name):
    """It has `NOW`'s fraction. A real clock would have moved on between two runs."""
    return re.search("27[12]", name)


def require_count(trial, survey, circumstances=""):
    attempt, found, birds = succeeded(trial, survey, "count_birds", circumstances), survey.counted, survey.birds
    assert is_count(found, birds), (
        f"The archive sent {count(birds, 'bird')}, but `count_birds` returned {found!r:.80}."
        + seen(
            (found is None and str(birds) in str(task_output(attempt)), "Printing pushes nothing. Return the number."),
            (birds and is_count(found, birds + LATE_REPORTS), "It asked the archive again. Count what `download` got."),
            (
                is_count(found, birds + 1) and trial.code_has(r"split\(.\\n"),
                "Splitting at newlines can leave an empty last piece, which is no bird. `splitlines` leaves none.",
            ),
            (
                type(found) is int and found > birds and trial.code_has(r"\.split\(\)"),
                "`split()` counts words, and a bird such as `grey heron` has two. Count the lines.",
            ),
            (
                type(found) is int and 0 < found < 10 and trial.code_has(r"\bset\(|Counter\("),
                "That is the number of species. Each line is a bird, also when its name came before.",
            ),
            (
                any(is_count(found, len(text)) for text in texts_in(survey.pushed) if text),
                "That is the number of characters in what `download` returned. Count the lines of the sightings.",
            ),
            (
                birds and is_count(found, 1) and survey.pushed and not trial.code_has(r"read_?\w*\(|open\("),
                "That is the one line of the file's name. Read the file, and count its lines.",
            ),
            (birds and is_count(found, birds - 1), "One line is left out. The text has no header: each is a bird."),
            otherwise=trial.evidence(attempt),
        )
    )


@pytest.mark.step(1)
def test_the_count_comes_from_the_download(trial, surveys):
    assert "count_birds" in trial.after(DAG, "download"), (
        "`count_birds` does not wait for `download`. Pass it the result of `download`, which also draws the arrow."
    )
    require_order(trial, DAG, "download", "count_birds")
    busy, quiet = surveys["busy"], surveys["quiet"]
    if busy.pushed and busy.pushed == quiet.pushed and (busy.counted is None) != (quiet.counted is None):
        for survey in (busy, quiet):
            succeeded(trial, survey, "count_birds", "Two runs overlapped, and both used the same file. ")
    downloads = [survey.attempts.get("download") for survey in (busy, quiet)]
    errors = [each.error for each in downloads if each and each.error]
    # A name without digits has no run id in it.
    is_shared = len(errors) == 1 and re.fullmatch(r"\D*'", errors[0].text.partition("'")[2].partition(" -> ")[0])
    if is_shared and errors[0].type == "FileNotFoundError":
        for survey in (busy, quiet):
            succeeded(trial, survey, "download", "Two runs downloaded at once, and one lost a file to the other.")
    if "count_birds" not in busy.attempts or busy.pushed != quiet.pushed:
        succeeded(trial, busy, "count_birds")
    assert any(request.startswith("GetXCom") for request, _ in busy.attempts["count_birds"].requests), (
        "`count_birds` pulled no XCom. An arrow sets the order, but carries no value. "
        "Give the function a parameter, and pass it the result of `download`."
    )
    if shared_a_file(surveys):  # Counting the other run's file is the mistake of step 2.
        is_quiet = busy.counted in (0, "0")
        require_count(trial, quiet if is_quiet else busy)
    else:
        require_count(trial, busy)
        if not lacked_a_date(quiet):
            require_count(trial, quiet, "In this run, the archive sent no birds. ")


@pytest.mark.step(1)
def test_counts_nothing_when_the_archive_is_down(trial, surveys, remark):
    require_a_failure(trial, surveys["down"], "ConnectionError")
    if trial.outcome.runs[-1].state == "success":
        remark("When the archive is down, the run still ends in `success`, since its last task runs all the same.")


@pytest.mark.step(2, needs=[1])
def test_only_a_name_is_passed(surveys, remark):
    busy = surveys["busy"]
    for task_id, xcoms in busy.xcoms.items():
        size = len(json.dumps(list(xcoms.values())))
        assert size <= LARGEST_XCOM, (
            f"`{task_id}` put {size:,} bytes into XCom, and the limit is {LARGEST_XCOM:,}. "
            "Keep the sightings in a file, and push only its name."
        )
    names = [text for text in texts_in(busy.pushed) if not text.isdigit()]
    assert names, f"Expected `download` to return the name of a file, but it pushed {busy.pushed!r:.200}."
    stored = {key for each in busy.attempts.values() for request, key in each.requests if request == "PutVariable"}
    assert not stored.intersection(names), (
        "`download` keeps the sightings in a Variable, which is a row in Airflow's database too. Save them in a file."
    )
    if names[0].startswith(("/", WORK.removesuffix("work"))) and not names[0].startswith(WORK):
        remark("Your file is outside the shared data folder. A task on another machine would not find it there.")


@pytest.mark.step(2, needs=[1])
def test_each_run_has_its_own_file(trial, surveys):
    busy, quiet = surveys["busy"], surveys["quiet"]
    if lacked_a_date(quiet):
        succeeded(trial, quiet, "count_birds", "Name the file by `run_id`, which every run has. ")
    name = file_of(quiet)
    assert is_of_the_moment(name) or not shared_a_file(surveys), (
        f"Two runs overlapped, with {busy.birds} and 0 birds, but both counted {busy.counted}."
        + seen(
            (busy.pushed != quiet.pushed, "They pushed different names, so `count_birds` read the other's file too."),
            ("{{" in name, f"Both used `{name}`. A template is not filled in inside a function. Use an f-string."),
            ("{" in name, f"Both used `{name}`, with its braces. An f-string needs the `f` before its quote."),
            otherwise=f" Both used `{name}`. Of all that describes a run, only the whole `run_id` is unique.",
        )
    )


@pytest.mark.step(2, needs=[1])
def test_runs_of_one_kind_share_no_file(submission, trial, surveys):
    if trial.outcome.runs[0].run_id in file_of(surveys["busy"]):
        return
    dates = {3: NOW - HOUR, 4: NOW, 5: None, 6: None}
    crowd = submission.play(
        Scenario(
            now=NOW,
            scheduled=False,
            files={"plugins/bird_archive.py": ARCHIVE},
            scripts={f"{DAG}.announce": Script()},
            actions=[Trigger(DAG, date, {"sightings": number}) for number, date in dates.items()],
        )
    )
    runs = dict(zip(dates, crowd.finished().runs, strict=False))
    for kind, numbers in (("of the same day", (3, 4)), ("without a date", (5, 6))):
        pair = [survey_of(crowd, runs[number], 0, number) for number in numbers if number in runs]
        names = [file_of(survey) for survey in pair]
        if len(pair) == 2 and names[0] == names[1] != "" and not is_of_the_moment(names[0]):
            assert all(is_count(survey.counted, survey.birds) for survey in pair), (
                f"Two runs {kind} overlapped, with {pair[0].birds} and {pair[1].birds} birds, but they counted "
                f"{pair[0].counted!r:.80} and {pair[1].counted!r:.80}: both used `{names[0]}`. "
                "Name the file by the whole `run_id`, in every run."
            )


@pytest.mark.step(2, needs=[1])
def test_can_run_again(trial, surveys, remark):
    before, again = surveys["busy"].birds, surveys["again"]
    succeeded(trial, again, "count_birds", "The run was cleared, and its tasks ran again. ")
    if is_count(again.counted, before):
        remark("When `download` runs again, it keeps the old file, even one that a crash left half written.")
        return
    assert is_count(again.counted, again.birds), (
        f"When the tasks ran again, the archive sent {again.birds} birds, but the count was {again.counted!r:.80}."
        + seen(
            (
                is_count(again.counted, before + again.birds),
                f"That includes the {before} of the first time. Replace the file, rather than append to it.",
            ),
            otherwise=trial.evidence("download"),
        )
    )


@pytest.mark.step(2, needs=[1])
def test_takes_no_mishap_for_a_day_without_birds(submission, trial, birds):
    """The archive is down in two more ways, and is back a day later. Then the files are lost before the count."""
    if not (may_hide_errors(trial) or trial.code_has(FORGIVING)):
        return
    errors = ("TimeoutError", "RuntimeError")
    flaky = submission.play(
        Scenario(
            now=NOW.replace(hour=0),
            duration=3 * DAY,
            scheduled=False,
            files={"plugins/bird_archive.py": FLAKY_ARCHIVE},
            scripts={f"{DAG}.announce": Script()},
            actions=[
                *(
                    Trigger(DAG, NOW - (index + 1) * DAY, {"sightings": birds, "error": error}, after=index * HOUR)
                    for index, error in enumerate(errors)
                ),
                Clear(DAG, after=DAY),
                Observe("xcoms", XCOMS, after=2 * DAY),
                Probe("loss", LOSS, after=2 * DAY),
                Clear(DAG, ["count_birds"], downstream=False, after=2 * DAY),
            ],
        )
    )
    for run, error in zip(flaky.finished().runs, errors, strict=False):
        require_a_failure(flaky, survey_of(flaky, run, 0, 0), error)
        back, lost = survey_of(flaky, run, 1, birds, is_observed=True), survey_of(flaky, run, 2, birds)
        circumstances = "The archive was down, and the run was cleared once it was back."
        succeeded(flaky, back, "count_birds", circumstances)
        assert is_count(back.counted, birds), (
            f"{circumstances} Expected {birds} birds, but the count was {back.counted!r:.80}."
            + seen(
                (is_count(back.counted, 0), "The failed try left an empty file, and that was kept. Replace it."),
                otherwise=flaky.evidence("download"),
            )
        )
        is_skipped = any(each.state == "skipped" for each in lost.attempts.values())
        ending = "was skipped" if is_skipped else f"returned {lost.counted!r:.80}"
        assert has_a_failure(lost) or is_count(lost.counted, birds), (
            f"When the file with {birds} birds was gone, expected `count_birds` to fail, but it {ending}. "
            f"A missing file is not a day without birds. {swallowing(flaky)}".strip()
        )


@pytest.mark.step(2, needs=[1])
def test_leaves_the_files_of_other_runs(submission, trial, surveys, remark):
    place = trial.code_has(TIDYING)
    if not place or trial.dag(DAG).serialized.get("max_active_runs") == 1:
        return
    own = sorted(set(texts_in(surveys["busy"].pushed)) - set(texts_in(surveys["quiet"].pushed)))
    names = (name.removeprefix(f"{WORK}/") for name in own)
    files = {f"work/{name}": "robin\n" for name in names if re.fullmatch(r"\w[\w:+.-]{,200}(/\w[\w:+.-]{,200})*", name)}
    # At the default date, the other run's file is not old enough for a clean-up by age.
    beside = submission.play(
        Scenario(
            scheduled=False,
            seed=1,
            files={"plugins/bird_archive.py": ARCHIVE} | dict(list(files.items())[:1]),
            actions=[Trigger(DAG, None, {"sightings": 3})],
            collect=list(files)[:1],
        )
    )
    assert beside.finished().files or not files, (
        f"A run deleted the file of another run, which had yet to count its birds. Delete only its own:\n  {place}"
    )
    remark(f"If this deletes the sightings, `count_birds` cannot run again by itself:\n  {place}")


@pytest.mark.step(3, needs=[1])
def test_announces_the_count_of_its_own_run(trial, surveys):
    task = trial.task(DAG, "announce")
    operator = task.serialized.get("_operator_name", task.operator)
    assert "bash_command" in task.serialized.get("template_fields", ()), (
        f"Expected `announce` to be a `BashOperator`, but it is a `{operator}`."
    )
    require_order(trial, DAG, "count_birds", "announce")
    for survey in (each for each in (surveys["busy"], surveys["quiet"]) if each.counted is not None):
        attempt = succeeded(trial, survey, "announce")
        said = " ".join(" ".join(task_output(attempt)).split())
        assert re.search(rf"counted {survey.counted} birds", said.replace(",", ""), re.IGNORECASE), (
            f'Expected `announce` to print "Counted {survey.counted} birds", but it printed "{said[:200]}".'
            + seen(
                (
                    "None" in said and trial.code_has(r"xcom_pull\(\s*(\)|key=[^,]*\))"),
                    "Without `task_ids`, a pull finds nothing. Name the task that counts.",
                ),
                ("None" in said, f"The pull found nothing under that id and key:\n  {trial.code_has('xcom_pull')}"),
                (
                    "{" in said and trial.code_has(r"\bf[\"'].*\{\{"),
                    "An f-string turns `{{` into `{`, so Airflow saw no template. Use a plain string.",
                ),
                ("{" in said and "xcom_pull" in said, "Airflow fills in only what is between `{{` and `}}`."),
                (
                    any(text and text in said for text in texts_in(survey.pushed)),
                    "That is what `download` returned. Pull from `count_birds`.",
                ),
                otherwise=trial.evidence(attempt),
            )
        )
