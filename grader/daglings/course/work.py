"""A learner's files for one exercise or quiz, on its way to the checks."""

import hashlib
import re
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

import msgspec
from msgspec import Struct

from daglings.course.loading import Course
from daglings.course.model import Exercise, Item
from daglings.course.trees import Tree
from daglings.isolation.limits import SOURCE_BYTES

if TYPE_CHECKING:
    from daglings.course.gathering import Gathering


class Work(Struct):
    item_id: str
    name: str
    content: bytes | None
    """Of the main file. None if there is no such file. Cut off just past the size limit."""
    files: Tree = {}
    """The others, by path in the home."""
    refusal: str = ""
    """Why they are not all there."""

    @property
    def digest(self) -> str:
        return hashlib.sha256(msgspec.json.encode([self.content, self.files], order="sorted")).hexdigest()[:16]

    @classmethod
    def read(cls, course: Course, item: Item, main: Path) -> "Work":
        name = item.file if isinstance(item, Exercise) and main.match(item.file) else main.name
        if (content := _start_of(main)) is None or not isinstance(item, Exercise):
            return cls(item.id, name, content)
        gathered = gather_around(course, item, main)
        return cls(item.id, name, content, gathered.files, gathered.refusal)

    @classmethod
    def of_tree(cls, course: Course, exercise: Exercise, tree: Tree) -> "Work":
        """As if a learner's folder held these files."""
        from daglings.course.gathering import Gathering
        from daglings.course.sources import InMemory

        content = tree.get(exercise.file)
        gathered = Gathering(course, exercise, InMemory(tree), PurePosixPath(exercise.file), content or b"")
        return cls(exercise.id, exercise.file, content, gathered.files, gathered.refusal)


def gather_around(course: Course, exercise: Exercise, main: Path) -> "Gathering":
    from daglings.course.gathering import Gathering
    from daglings.course.sources import Disk

    return Gathering(course, exercise, Disk(), PurePosixPath(main.absolute()), _start_of(main) or b"")


def _start_of(path: Path) -> bytes | None:
    if not path.is_file():
        return None
    with path.open("rb") as file:
        return file.read(SOURCE_BYTES + 1)


def merge_conflict(content: bytes) -> int | None:
    """The line on which git's marks of a conflict start."""
    opening = re.search(rb"(?m)^<{7}(?: |\r?$)", content)
    if opening and all(re.search(mark, content[opening.end() :]) for mark in (rb"\n={7}\r?\n", rb"\n>{7}")):
        return content.count(b"\n", 0, opening.start()) + 1
    return None
