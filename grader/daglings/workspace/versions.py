"""Which version of each file a notebook's cells go back to, so that an old cell cannot replace newer work unasked."""

import hashlib
import shutil
import time
from contextlib import suppress
from itertools import accumulate, pairwise
from pathlib import Path

from daglings.course.model import Exercise
from daglings.documents import write_whole
from daglings.workspace.folder import Workspace

UNUSED_SECONDS = 90 * 86_400
Tab = tuple[str, ...]
"""A notebook, and the browser tab that shows it."""


class Versions:
    """For each file, digests of the last version that any cell held, that this notebook did, and that this tab did."""

    def __init__(self, workspace: Workspace, tab: Tab = ()) -> None:
        self._tabs = workspace.private / "tabs"
        own = (self._tabs / _digest(name.encode())[:16] for name in accumulate(tab))
        self._folders = [workspace.private / "cells", *own]

    def open_tab(self) -> None:
        """A tab that has just been opened holds what its notebook saved last. Later calls change nothing."""
        if not self._folders[1:] or self._folders[-1].exists():
            return
        for other in self._tabs.glob("*"):
            with suppress(FileNotFoundError):
                if time.time() - other.stat().st_mtime > UNUSED_SECONDS:
                    shutil.rmtree(other)
        for wider, folder in pairwise(self._folders):
            if not folder.exists():
                wider.mkdir(parents=True, exist_ok=True)
                shutil.copytree(wider, folder, dirs_exist_ok=True)
                folder.touch()

    def knows(self, exercise: Exercise, place: str, essence: bytes) -> bool:
        self.open_tab()
        return _holds(_path(self._folders[-1], exercise, place), essence)

    def accept(self, exercise: Exercise, place: str, essence: bytes) -> None:
        """This tab may replace that version, though none of its cells has held it."""
        self.open_tab()
        write_whole(_path(self._folders[-1], exercise, place), _digest(essence).encode())

    def note(self, exercise: Exercise, place: str, essence: bytes) -> None:
        self.open_tab()
        for path in (_path(folder, exercise, place) for folder in self._folders):
            if not _holds(path, essence):
                write_whole(path, _digest(essence).encode())


def _holds(path: Path, essence: bytes) -> bool:
    return path.exists() and path.read_bytes() == _digest(essence).encode()


def _path(folder: Path, exercise: Exercise, place: str) -> Path:
    return folder / (exercise.id if place == exercise.file else f"{exercise.id}.{_digest(place.encode())}")


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()
