"""The result of grading, as `check --json` prints it."""

from msgspec import Struct

from daglings.checks.verdicts import Status
from daglings.views.scene_data import Scene

MARKS: dict[Status, str] = {
    "passed": "✓",
    "failed": "✗",
    "timeout": "✗",
    "blocked": "·",
    "missing": "○",
    "error": "!",
}


class StepResult(Struct):
    number: int
    title: str
    status: Status
    score: int
    max_score: int
    message: str
    chosen: list[str] | None = None
    """A quiz question's letters."""
    kind: str = ""
    """The same for everyone who made the same mistake, whatever their numbers and names."""


class ItemResult(Struct):
    id: str
    kind: str
    title: str
    score: int
    max_score: int
    steps: list[StepResult]
    scene: Scene | None = None
    answered: int | None = None
    """How many answers are recorded, of a quiz that is scored only after it is handed in."""

    @property
    def first_open(self) -> StepResult | None:
        return next((step for step in self.steps if step.status != "passed"), None)

    @property
    def remarks(self) -> list[str]:
        """On steps of an exercise that passed, but in a risky way."""
        passed = [step for step in self.steps if step.status == "passed" and self.kind == "exercise"]
        return [step.message for step in passed if step.message]

    @property
    def fault(self) -> StepResult | None:
        return next((step for step in self.steps if step.status == "error"), None)


class Result(Struct):
    schema: str
    score: int
    max_score: int
    exercises: list[ItemResult]

    @classmethod
    def of(cls, items: list[ItemResult]) -> "Result":
        return cls(
            "daglings/result/v1",
            sum(item.score for item in items),
            sum(item.max_score for item in items),
            items,
        )

    @property
    def passed(self) -> bool:
        return not any(item.first_open for item in self.exercises)

    @property
    def scored(self) -> "Result":
        """Without the quizzes that cannot be scored yet."""
        return Result.of([item for item in self.exercises if item.answered is None])

    @property
    def has_fault(self) -> bool:
        return any(item.fault for item in self.exercises)
