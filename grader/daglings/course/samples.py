"""The right and wrong answers that prove an exercise's checks."""

from msgspec import Struct

from daglings.course.model import Exercise
from daglings.documents import read_toml
from daglings.errors import DaglingsError

SAMPLES_FILE = "samples.toml"


class Sample(Struct, forbid_unknown_fields=True, kw_only=True):
    name: str
    file: str | None = None
    """In the solutions folder. By default, the solution after the last step."""
    edits: list[tuple[str, str]] = []
    """Each first text, which must occur exactly once, is replaced by the second."""

    def text(self, exercise: Exercise) -> str:
        path = exercise.solutions / (self.file or f"step{len(exercise.steps)}{exercise.suffix}")
        text = path.read_text(encoding="utf-8-sig")
        for old, new in self.edits:
            if text.count(old) != 1:
                raise DaglingsError(
                    f"{exercise.id}, {self.name}: {old!r} occurs {text.count(old)} times in {path.name}."
                )
            text = text.replace(old, new)
        return text


class WrongSample(Sample, kw_only=True):
    step: int
    """The first step that does not pass."""
    message: str
    """A regular expression, searched for in that step's message, ignoring case."""
    score: int | None = None
    """The whole exercise's score, where it matters."""


class Samples(Struct, forbid_unknown_fields=True):
    right: list[Sample] = []
    wrong: list[WrongSample] = []


def read_samples(exercise: Exercise) -> Samples:
    path = exercise.solutions / SAMPLES_FILE
    return read_toml(path, Samples) if path.exists() else Samples()
