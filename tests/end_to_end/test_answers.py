"""Answers from outside the course's own samples get their verdicts."""

import json
import re
import zipfile
from pathlib import Path

import pytest

from daglings.course.work import Work
from daglings.grading.client import grade
from daglings.grading.job import Proof

TESTS = Path(__file__).parents[1]
SUBMISSIONS = {
    f"{path.parent.name}/{name}": expected
    for path in sorted(TESTS.glob("submissions/*/expected.json"))
    for name, expected in json.loads(path.read_text()).items()
}
RELEASED = zipfile.ZipFile(TESTS / "released/2e17c91-answers.zip")
NOW_WRONG = ("fast-parsing/classic operators that remember the last listing",)
"""The changelog says why."""


def graded(course, name, content):
    item = course.item(name.partition("/")[0])
    work = Work(item.id, getattr(item, "file", "answers.toml"), content)
    result = grade(course, [work], proof=Proof()).exercises[0]
    assert not result.fault, result.fault.message
    return result.first_open


@pytest.mark.parametrize("name", SUBMISSIONS)
def test_a_submission_gets_its_verdict_and_its_cause(course, name):
    expected, found = SUBMISSIONS[name], graded(course, name, (TESTS / "submissions" / name).read_bytes())
    if expected["first_failing_step"] is None:
        assert not found, found.message
    else:
        assert found, f"It passes, but: {expected.get('why')}"
        assert re.search(expected.get("message_matches", ""), found.message, re.IGNORECASE), found.message
        assert not name.startswith("db-cleanup/") or found.number == expected["first_failing_step"]


@pytest.mark.parametrize("name", RELEASED.namelist())
def test_an_answer_that_met_a_released_lesson_still_passes(course, name):
    found = graded(course, name, RELEASED.read(name))
    assert bool(found) == (name in NOW_WRONG), found and found.message
