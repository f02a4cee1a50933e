"""What running an exercise's notebook cell does to the plain file, which is what gets graded."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

from daglings.course.model import Exercise
from daglings.documents import write_whole
from daglings.workspace.folder import Workspace


@dataclass(frozen=True)
class Saved:
    copy: Path | None = None
    replaced_other_work: bool = False
    """The file had been changed by something other than a cell."""
    kept_file: bool = False
    """The cell held nothing of the learner's, so the file stayed as it was."""


def save_cell(workspace: Workspace, exercise: Exercise, cell: str) -> Saved:
    path, starter = workspace.file(exercise), _essence(exercise.starter().encode())
    content = f"{cell.rstrip()}\n".encode()
    present = _essence(path.read_bytes()) if path.exists() else None
    if present == _essence(content):
        return Saved()
    if present and _essence(content) in (starter, b""):
        return Saved(kept_file=True)
    last_saved = workspace.private / "cells" / exercise.id
    from_a_cell = last_saved.exists() and last_saved.read_bytes() == _digest(present or b"")
    copy = workspace.replace(path, content)
    write_whole(last_saved, _digest(_essence(content)))
    if present in (None, starter):
        return Saved()
    return Saved(copy, replaced_other_work=not from_a_cell)


def _essence(content: bytes) -> bytes:
    return content.replace(b"\r\n", b"\n").strip()


def _digest(content: bytes) -> bytes:
    return hashlib.sha256(content).hexdigest().encode()
