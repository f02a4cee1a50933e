"""Each platform's result, in its own format. docs/platforms.md has their rules."""

import base64
import json
import os
import re
from collections.abc import Callable
from datetime import UTC, datetime
from itertools import groupby
from pathlib import Path
from typing import Any

from daglings.classroom.exports.autograding import Autograded, Line, autograde, fault_note, quoted
from daglings.course.assignment import number
from daglings.course.loading import Course
from daglings.documents import write_whole
from daglings.grading.result import MARKS, ItemResult


def github(course: Course, submission: Path) -> int:
    graded = autograde(course, submission)
    passed = all(line.passed for line in graded.lines)
    tests = [
        {"name": line.name, "status": "pass" if line.passed else "fail", "score": number(line.score), "line_no": 0}
        | ({"message": line.step.message} if not line.passed or line.step.message in line.item.remarks else {})
        for line in graded.lines
    ]
    tests += [
        {"name": each.id, "status": "error", "score": 0, "line_no": 0, "message": fault_note(each)}
        for each in graded.faults
    ]
    status = "error" if graded.faults else "pass" if passed else "fail"
    result = {"version": 1, "status": status, "max_score": graded.max_score, "tests": tests}
    _append("GITHUB_OUTPUT", f"result={base64.b64encode(json.dumps(result).encode()).decode()}\n")
    _append("GITHUB_STEP_SUMMARY", _markdown(graded))
    print(quoted(_markdown(graded)))
    points = json.dumps({"totalPoints": graded.score, "maxPoints": graded.max_score}, separators=(",", ":"))
    print(f"::notice title=Autograding complete::Points {graded.score}/{graded.max_score}")
    print(f"::notice title=Autograding report::{points}")
    return 2 if graded.faults else 0 if passed else 1


def classroom50(course: Course, submission: Path) -> int:
    graded, given = autograde(course, submission), os.environ
    tests = _whole_point_tests(graded.lines) or [
        # An empty list would be shown as a pass with no explanation.
        {"test-name": "Quiz answers are scored by your instructor", "passed": True, "score": 0, "max-score": 0}
    ]
    tests += [{"test-name": _not_scored(each), "passed": False, "score": 0, "max-score": 0} for each in graded.faults]
    result = {
        "schema": "classroom50/result/v1",
        "classroom": given["CLASSROOM"],
        "assignment": given["ASSIGNMENT"],
        "assignment_type": given.get("ASSIGNMENT_TYPE", "individual"),
        "owner": given.get("OWNER") or given["USERNAME"],
        "submission": given["SUBMISSION_TAG"],
        "commit": given["COMMIT_URL"],
        "release": given["RELEASE_URL"],
        "review": given.get("REVIEW_URL") or given["COMMIT_URL"],
        "datetime": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        "score": sum(test["score"] for test in tests),
        "max-score": sum(test["max-score"] for test in tests),
        "tests": tests,
    }
    for name, text in {"result.json": json.dumps(result, indent=1), "release-body.md": _markdown(graded)}.items():
        (submission / name).unlink(missing_ok=True)  # The student may have committed a link of that name.
        write_whole(submission / name, text.encode())
    print(quoted(_markdown(graded)))
    return 0


def gradescope(course: Course, submission: Path) -> int:
    graded = autograde(course, submission, as_nobody=os.geteuid() == 0)
    tests: list[dict[str, Any]] = []
    for line in graded.lines:
        is_secret = line.item.kind == "quiz" and graded.assignment.graded
        tests.append(
            {
                "name": line.name,
                "score": round(line.score, 4),
                "max_score": round(line.max_score, 4),
                "status": "passed" if line.passed else "failed",
                "output": _choice(line) if is_secret and line.step.chosen is not None else line.step.message,
                "output_format": "text",
                "visibility": "after_published" if is_secret else "visible",
            }
        )
    tests += [
        {"name": _not_scored(each), "status": "failed", "output": fault_note(each), "output_format": "text"}
        for each in graded.faults
    ]
    answered = sum(bool(line.step.chosen) for line in graded.lines)
    questions = sum(line.item.kind == "quiz" for line in graded.lines)
    notes = [f"THIS SCORE IS INCOMPLETE. {_not_scored(each)}." for each in graded.faults]
    notes += [*graded.notes, *([f"{answered} of {questions} quiz questions are answered."] if questions else [])]
    result = {"score": graded.score, "output": "\n".join(notes), "output_format": "text", "tests": tests}
    write_whole(submission.parent / "results" / "results.json", json.dumps(result, indent=1).encode())
    return 0


AUTOGRADERS: dict[str, Callable[[Course, Path], int]] = {
    "github": github,
    "classroom50": classroom50,
    "gradescope": gradescope,
}


def _not_scored(result: ItemResult) -> str:
    return f"{result.id}: not scored, because the grader failed"


def _choice(line: Line) -> str:
    return f"You chose {', '.join(line.step.chosen)}." if line.step.chosen else "Not answered."


def _whole_point_tests(lines: list[Line]) -> list[dict[str, Any]]:
    """A row for each step, or for each exercise and quiz where the weights give its steps fractions."""
    tests: list[dict[str, Any]] = []
    for item_id, found in groupby(lines, lambda line: line.item.id):
        steps = list(found)
        is_whole = all(isinstance(number(points), int) for line in steps for points in (line.score, line.max_score))
        for name, group in [(line.name, [line]) for line in steps] if is_whole else [(item_id, steps)]:
            score, most = round(sum(line.score for line in group)), round(sum(line.max_score for line in group))
            tests.append(
                {"test-name": name, "passed": all(line.passed for line in group), "score": score, "max-score": most}
            )
    return tests


def _markdown(graded: Autograded) -> str:
    parts = [f"## {graded.score} of {graded.max_score} points", *(_fenced(fault_note(each)) for each in graded.faults)]
    for _, found in groupby(graded.lines, lambda line: line.item.id):
        lines = list(found)
        item, first_open = lines[0].item, lines[0].item.first_open
        rows = (
            f"- {MARKS[line.step.status]} {line.step.title}: {number(line.score)}/{number(line.max_score)}"
            for line in lines
        )
        messages = [*item.remarks, *([first_open.message] if first_open else [])]
        parts += [f"### {item.title}", "\n".join(rows), *map(_fenced, messages)]
    return "\n\n".join([*parts, *map(_fenced, graded.notes)]) + "\n"


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"


def _append(variable: str, text: str) -> None:
    if path := os.environ.get(variable):
        with Path(path).open("a", encoding="utf-8") as file:
            file.write(text)
