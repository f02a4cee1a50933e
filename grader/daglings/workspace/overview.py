"""Where a learner stands, as the home page, `list` and `watch` tell it."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

from daglings.course.answers import read_choices
from daglings.course.assignment import Assignment, number
from daglings.course.loading import Course
from daglings.course.model import Item, Quiz, max_score
from daglings.errors import DaglingsError
from daglings.text import count
from daglings.workspace.folder import Workspace
from daglings.workspace.progress import Progress, Standing, read_progress

BY_PUSH = "Commit and push. If your instructor wants an upload, `daglings hand-in` makes the zip."
BY_UPLOAD = "Run `daglings hand-in`, and upload the zip that it makes."


@dataclass(frozen=True)
class Entry:
    item: Item
    score: int
    is_done: bool
    answered: int | None
    """Of a quiz that is scored only after it is handed in."""
    weight: float | None
    """The points that it is worth in the assignment."""

    @property
    def title(self) -> str:
        return f"Quiz: {self.item.title}" if isinstance(self.item, Quiz) else self.item.title

    @property
    def standing(self) -> str:
        if self.answered is None:
            return f"{self.score}/{max_score(self.item)}"
        return "answered" if self.is_done else f"{self.answered} of {len(self.item.steps)} answered"

    @property
    def worth(self) -> str:
        return "" if self.weight is None else f"worth {_points(self.weight)}"


class Overview:
    def __init__(self, course: Course, workspace: Workspace | None) -> None:
        self._workspace = workspace
        self.assignment = workspace.assignment() if workspace else None
        self.progress = read_progress(workspace) if workspace else Progress()
        self.title = self.assignment.title if self.assignment else course.about.title
        self.entries = list(map(self._entry, course.items))
        self.following = self.progress.next_item(course.items)

    @property
    def done(self) -> int:
        return sum(entry.is_done for entry in self.entries)

    def mark(self, entry: Entry) -> str:
        return "✓" if entry.is_done else "→" if entry.item is self.following else ""

    def terms(self) -> dict[str, str]:
        """An assignment's, by their names."""
        if not (self.assignment and self._workspace):
            return {}
        is_repository = (self._workspace.root / ".github/workflows/grade.yml").exists()
        return {
            "Worth": _points(self.assignment.max_score) + ("" if self.assignment.graded else ", for practice"),
            "Deadline": _deadline(self.assignment),
            "To hand in": BY_PUSH if is_repository else BY_UPLOAD,
        }

    def _entry(self, item: Item) -> Entry:
        answered = self._answered(item) if isinstance(item, Quiz) and item.is_sealed else None
        if answered is not None:  # The file may have been edited since the last check.
            self.progress.items[item.id] = Standing(statuses=["blocked"] * answered)
            if not answered:
                del self.progress.items[item.id]
        standing = self.progress.of(item)
        weight = self.assignment.worth(item.id) if self.assignment and item.id in self.assignment.items else None
        return Entry(item, standing.score, standing.is_done(item), answered, weight)

    def _answered(self, quiz: Quiz) -> int:
        with suppress(DaglingsError, OSError, UnicodeError):  # `check` and `hand-in` say what is wrong with the file.
            if self._workspace:
                choices = read_choices(self._workspace.file(quiz).read_text(encoding="utf-8-sig"), quiz)
                return sum(each.accepts(choices[each.id]) for each in quiz.questions)
        return 0


def _points(points: float) -> str:
    return f"{number(points):,} point{'s' * (number(points) != 1)}"


def _deadline(assignment: Assignment) -> str:
    """In the instructor's zone, since the machine's may be a server's."""
    if not (due := assignment.deadline):
        return "none"
    left = due - datetime.now(UTC)
    unit, length = next(
        (unit, length)
        for unit, length in (("day", timedelta(days=1)), ("hour", timedelta(hours=1)), ("minute", timedelta(minutes=1)))
        if left >= 2 * length or unit == "minute"
    )
    when = f"in {count(left // length, unit)}" if left > timedelta(0) else "which has passed"
    return f"{due:%A} {due.day} {due:%B %Y} at {due:%R %Z}, {when}. Extensions are not shown here."
