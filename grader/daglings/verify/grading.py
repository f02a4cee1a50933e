"""Grades an answer for `verify`, and says how the result differs from what is expected of it."""

import re
from dataclasses import dataclass

from daglings.course.loading import Course
from daglings.course.model import Exercise
from daglings.course.trees import Tree
from daglings.course.work import Work
from daglings.grading.client import grade
from daglings.grading.job import Proof
from daglings.grading.result import ItemResult, StepResult


@dataclass(frozen=True)
class Grader:
    course: Course
    exercise: Exercise
    seed: int = 0

    def result(self, tree: Tree, *, stops_early: bool = False) -> ItemResult:
        work, proof = Work.of_tree(self.course, self.exercise, tree), Proof(stops_early)
        return grade(self.course, [work], side_by_side=False, seed=self.seed, proof=proof).exercises[0]

    def passes(self, tree: Tree, remark: str = "") -> str | None:
        result = self.result(tree)
        if found := result.fault or result.first_open:
            return f"Expected every step to pass, but {told(found)}"
        remarks = "\n".join(result.remarks)
        if bool(remarks) != bool(remark) or not _matches(remark, remarks):
            wanted = f"a remark that matches {remark!r}" if remark else "no remark"
            return f"Expected {wanted}, but {f'it gets this one:{chr(10)}{remarks}' if remarks else 'it gets none.'}"
        return None

    def fails(self, tree: Tree, step: int, message: str = "", score: int | None = None) -> str | None:
        """With the default seed the later steps are judged too, since none may be an error."""
        stops_early = bool(self.seed) and score is None
        result = self.result(tree, stops_early=stops_early)
        found = result.first_open if stops_early else result.fault or result.first_open
        if not found or found.number != step or found.status == "error":
            return f"Expected step {step} to fail first, but {told(found) if found else 'every step passed.'}"
        if not _matches(message, found.message):
            return f"Expected a message that matches {message!r}, but {told(found)}"
        return None if score in (None, result.score) else f"Expected {score} points, but it earns {result.score}."


def told(step: StepResult) -> str:
    return f"step {step.number} is {step.status}:\n{step.message}"


def _matches(pattern: str, text: str) -> bool:
    return bool(re.search(pattern, text, re.IGNORECASE | re.DOTALL))
