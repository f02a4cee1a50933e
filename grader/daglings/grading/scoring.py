"""Turns what the checks of one exercise or quiz found into points."""

import traceback
from pathlib import Path

from daglings.checks.verdicts import Status, Verdict
from daglings.course.model import Item, Quiz, steps_of
from daglings.grading.result import ItemResult, StepResult
from daglings.runtime import blame
from daglings.text import printable

LONGEST_MESSAGE = 4000
REMARK = "This costs no points, but is worth a look."


class Sheet:
    """A step is an error until its checks have all reported: points need positive evidence."""

    def __init__(self, item: Item) -> None:
        self._item = item
        self.steps = [
            StepResult(number, step.title, "error", 0, step.points, f"{blame.OUR_FAULT}\nNo check ran for this step.")
            for number, step in enumerate(steps_of(item), 1)
        ]
        self._checks_left = dict.fromkeys(range(1, len(self.steps) + 1), 0)
        self._settled: set[int] = set()
        self._remarks: dict[str, int] = {}

    def expect_check(self, number: int) -> None:
        self._checks_left[number] += 1

    def is_settled(self, number: int) -> bool:
        return number in self._settled

    def remark(self, number: int, text: str) -> None:
        """It costs no points, and is the step's message if the step passes."""
        self._remarks.setdefault(printable(text)[:LONGEST_MESSAGE], number)

    def passed(self, number: int, points: int, message: str = "") -> None:
        step = self.steps[number - 1]
        self._checks_left[number] -= 1
        step.score = min(step.score + points, step.max_score - 1)
        if self._checks_left[number] == 0:
            remarks = [f"{REMARK} {text}" for text, owner in self._remarks.items() if owner == number]
            step.status, step.score, step.message = "passed", step.max_score, message or "\n\n".join(remarks)

    def failed(self, number: int, error: BaseException) -> StepResult:
        step = self.steps[number - 1]
        status, message, kind = _judge(error)
        if status in ("failed", "timeout") and self._item.kind == "exercise":
            # One mistake gives one message.
            twin = next((other for other in self.steps if other.message == message and other is not step), None)
            if twin:
                status, kind = "blocked", ""
                message = f"This cannot be judged until the problem in step {twin.number} is fixed."
        step.status, step.message, step.kind = status, message, kind
        self._settled.add(number)
        return step

    def result(self) -> ItemResult:
        item, steps = self._item, self.steps
        score, max_score = sum(step.score for step in steps), sum(step.max_score for step in steps)
        is_sealed = isinstance(item, Quiz) and item.is_sealed
        answered = sum(step.status == "blocked" for step in steps) if is_sealed else None
        return ItemResult(item.id, item.kind, item.title, score, max_score, steps, answered=answered)


def faulted(item: Item, error: BaseException) -> ItemResult:
    sheet = Sheet(item)
    for step in sheet.steps:
        sheet.failed(step.number, error)
    return sheet.result()


def _judge(error: BaseException) -> tuple[Status, str, str]:
    """The status, the message and the kind. Only an assertion with a message is a word on the learner's work."""
    if not (isinstance(error, AssertionError) and str(error)):
        return "error", printable(blame.fault_message(error)), ""
    status, kind = (error.status, error.kind) if isinstance(error, Verdict) else ("failed", "")
    if not kind and status in ("failed", "timeout"):
        places = ((Path(frame.f_code.co_filename), line) for frame, line in traceback.walk_tb(error.__traceback__))
        kind = " ".join(f"{path.name}:{line}" for path, line in places if "checks" in (path.stem, path.parent.name))
    return status, printable(str(error))[:LONGEST_MESSAGE], kind
