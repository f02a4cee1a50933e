"""The right and wrong answers that prove an exercise's checks."""

from typing import Annotated

from msgspec import Meta, Struct

from daglings.course.model import Exercise
from daglings.course.trees import Tree
from daglings.documents import read_toml
from daglings.errors import DaglingsError

SAMPLES_FILE = "samples.toml"


class Sample(Struct, forbid_unknown_fields=True, kw_only=True):
    name: str
    file: str | None = None
    """A file or a folder among the solutions, which changes the last step's solution."""
    files: dict[str, str] = {}
    """Text by path, to add or to replace."""
    remove: list[str] = []
    edits: list[Annotated[list[str], Meta(min_length=2, max_length=3)]] = []
    """A path, unless it is the main file; a text that occurs exactly once; and what replaces it."""

    def text(self, exercise: Exercise) -> str:
        return self.tree(exercise)[exercise.file].decode()

    def tree(self, exercise: Exercise) -> Tree:
        steps = {exercise.step_path(number): number for number in range(1, len(exercise.steps) + 1)}
        tree = exercise.solution_files()
        if self.file:
            start = exercise.solutions / self.file
            tree = exercise.solution_files(steps[start]) if start in steps else exercise.changed(tree, start)
        tree |= {path: text.encode() for path, text in self.files.items()}
        for path in (*self.remove, *(edit[0] for edit in self.edits if edit[2:])):
            if path not in tree:
                raise DaglingsError(f"{exercise.id}, {self.name}: there is no {path}. It has {', '.join(tree)}.")
        for path, old, new in ([exercise.file, *edit][-3:] for edit in self.edits):
            if (times := tree[path].count(old.encode())) != 1:
                raise DaglingsError(f"{exercise.id}, {self.name}: {old!r} occurs {times} times in {path}.")
            tree[path] = tree[path].replace(old.encode(), new.encode())
        return {path: content for path, content in tree.items() if path not in self.remove}


class RightSample(Sample, kw_only=True):
    remark: str = ""
    """A regular expression for the remark that it gets. Without one, it gets none."""


class WrongSample(Sample, kw_only=True):
    step: int
    """The first step that does not pass."""
    message: str
    """A regular expression, searched for in that step's message, ignoring case."""
    score: int | None = None
    """The whole exercise's score, where it matters."""


class Harmless(Struct, forbid_unknown_fields=True):
    """Mutants of the model solution that keep full marks."""

    reason: Annotated[str, Meta(min_length=1)]
    mutants: list[str]


class Samples(Struct, forbid_unknown_fields=True):
    right: list[RightSample] = []
    wrong: list[WrongSample] = []
    harmless: list[Harmless] = []


def read_samples(exercise: Exercise) -> Samples:
    path = exercise.solutions / SAMPLES_FILE
    return read_toml(path, Samples) if path.exists() else Samples()
