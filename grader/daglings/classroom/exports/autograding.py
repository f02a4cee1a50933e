"""Grades one student's work inside a platform's disposable machine."""

import os
import pwd
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import msgspec

from daglings.classroom.intake.entries import folder_entries
from daglings.classroom.intake.finding import Finder
from daglings.classroom.marks import weighted
from daglings.course.assignment import ASSIGNMENT_FILE, Assignment, number, read_assignment
from daglings.course.loading import Course
from daglings.course.model import Quiz
from daglings.course.work import Work
from daglings.errors import DaglingsError
from daglings.grading import client
from daglings.grading.result import ItemResult, Result, StepResult
from daglings.grading.scoring import faulted


@dataclass(frozen=True)
class Line:
    item: ItemResult
    step: StepResult
    score: float
    max_score: float

    @property
    def name(self) -> str:
        return f"{self.item.id} {self.step.number}: {self.step.title}"

    @property
    def passed(self) -> bool:
        return self.step.status == "passed"


@dataclass(frozen=True)
class Autograded:
    assignment: Assignment
    lines: list[Line]
    notes: list[str]
    faults: list[ItemResult]
    """What the grader failed on. It has no lines, and is no part of the score or the maximum."""

    @property
    def score(self) -> float:
        return number(sum(line.score for line in self.lines))

    @property
    def max_score(self) -> float:
        return number(sum(line.max_score for line in self.lines))


def autograde(course: Course, submission: Path, *, as_nobody: bool = False) -> Autograded:
    """No learner code is left running when this returns, so none can touch the result."""
    assignment = read_assignment(course.folder / ASSIGNMENT_FILE, course)
    items = assignment.chosen(course)
    found = Finder(course, items).find(folder_entries(submission))
    try:
        results = client.grade(course, [found[item.id].work for item in items if item.kind == "quiz"]).exercises
        exercises = [found[item.id].work for item in items if item.kind == "exercise"]
        results += _as_nobody(course, exercises) if as_nobody else client.grade(course, exercises).exercises
    finally:
        client.stop()
    faults = [result for result in results if result.fault]
    by_id, lines = {result.id: result for result in results if not result.fault}, []
    for result in (result for result in results if result.first_open):
        found[result.id].doubt_gaps()
    notes = list(dict.fromkeys(note for each in found.values() for note in (*each.doubts, *each.notes)))
    for item in (item for item in items if item.id in by_id):
        result = by_id[item.id]
        if isinstance(item, Quiz) and item.is_sealed:
            notes.append(
                f"{item.id}: {result.answered} of {len(result.steps)} answers are recorded. "
                "Your instructor scores them."
            )
            continue
        for step in result.steps:
            earned, most = (weighted(assignment, result, points) for points in (step.score, step.max_score))
            lines.append(Line(result, step, earned, most))
    if faults and not lines:
        raise DaglingsError("The grader failed, so there is no score.\n" + quoted(fault_note(faults[0])))
    return Autograded(assignment, lines, notes, faults)


def fault_note(result: ItemResult) -> str:
    cause = result.fault.message if result.fault else ""
    return f"{result.id} is not scored, and is left out of the points. Tell your instructor.\n{cause}"


def quoted(text: str) -> str:
    """For a job's log, where a line that starts with `::`, or holds `##[`, would be a command."""
    return "\n".join(f"| {line}" for line in text.replace("##[", "## [").splitlines())


def _as_nobody(course: Course, works: list[Work]) -> list[ItemResult]:
    """Without Landlock, only another user's rights keep learner code from root's quiz keys and result file."""
    if not works:
        return []
    nobody = pwd.getpwnam("nobody")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        folder.chmod(0o755)
        shutil.copytree(course.folder / "exercises", folder / "exercises")
        (folder / "tmp").mkdir()
        os.chown(folder / "tmp", nobody.pw_uid, nobody.pw_gid)
        done = subprocess.run(
            [sys.executable, "-P", "-m", "daglings.grading", folder],
            input=msgspec.json.encode(works),
            user=nobody.pw_uid,
            group=nobody.pw_gid,
            extra_groups=[],
            cwd=folder,
            env={"TMPDIR": str(folder / "tmp")},
            capture_output=True,
            check=False,
        )
    if done.stdout:
        return msgspec.json.decode(done.stdout, type=Result).exercises
    return [faulted(course.item(work.item_id), DaglingsError(done.stderr.decode(errors="replace"))) for work in works]
