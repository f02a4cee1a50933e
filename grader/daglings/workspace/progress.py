"""What a learner has passed, and which hints they have seen. It never affects a grade."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct

from daglings.checks.verdicts import Status
from daglings.course.model import Item, Quiz
from daglings.course.work import Work
from daglings.documents import read_json, write_json
from daglings.errors import DamagedFile
from daglings.grading.result import Result
from daglings.workspace.folder import Workspace

PROGRESS_FORMAT = 1


class Standing(Struct):
    score: int = 0
    statuses: list[Status] = []
    hints: dict[int, int] = {}
    """How many have been shown, by step."""
    checked: str = ""
    """A digest of the work that the statuses are for."""

    def open_step(self, item: Item) -> int | None:
        """A graded quiz's question is done when its answer is recorded, since nothing here can score it."""
        statuses = dict(enumerate(self.statuses, 1))
        done = "blocked" if isinstance(item, Quiz) and item.is_sealed else "passed"
        return next((number for number in range(1, len(item.steps) + 1) if statuses.get(number) != done), None)

    def is_done(self, item: Item) -> bool:
        return self.open_step(item) is None


class Progress(Struct):
    format: int = PROGRESS_FORMAT
    latest: str | None = None
    items: dict[str, Standing] = {}

    def of(self, item: Item) -> Standing:
        return self.items.get(item.id, Standing())

    def next_item(self, items: list[Item]) -> Item | None:
        """The first unfinished one from where the learner last worked."""
        start = next((index for index, item in enumerate(items) if item.id == self.latest), 0)
        return next((item for item in items[start:] + items[:start] if not self.of(item).is_done(item)), None)


def read_progress(workspace: Workspace) -> Progress:
    path = _path(workspace)
    try:
        return read_json(path, Progress, PROGRESS_FORMAT)
    except FileNotFoundError:
        return Progress()
    except DamagedFile:  # The next check works it out again.
        workspace.keep_copy(path)
        return Progress()


@contextmanager
def changing_progress(workspace: Workspace) -> Iterator[Progress]:
    with workspace.locked():
        progress = read_progress(workspace)
        yield progress
        write_json(_path(workspace), progress)


def record(workspace: Workspace, works: list[Work], result: Result) -> None:
    with changing_progress(workspace) as progress:
        for work, item in zip(works, result.exercises, strict=True):
            if not item.fault:
                standing = progress.items.setdefault(item.id, Standing())
                standing.score, standing.statuses = item.score, [step.status for step in item.steps]
                standing.checked = work.digest
        if len(result.exercises) == 1:
            progress.latest = result.exercises[0].id


def _path(workspace: Workspace) -> Path:
    return workspace.private / "progress.json"
