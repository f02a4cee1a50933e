"""The zip that a student uploads."""

import io
import zipfile
from pathlib import Path

from daglings.course.model import Exercise
from daglings.documents import write_whole
from daglings.errors import DaglingsError
from daglings.workspace.cells import essence, exercise_cells
from daglings.workspace.folder import Workspace

HAND_IN = "hand-in.zip"


def hand_in(workspace: Workspace) -> tuple[Path, list[str], list[str]]:
    """The zip, the files in it, and what the student should know before uploading it."""
    items, warnings = workspace.course.items, []
    paths = list(dict.fromkeys(workspace.file(item) for item in items))
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as zipped:
        for path in paths:
            if path.is_file():
                zipped.write(path, workspace.shown(path))
            else:
                warnings.append(f"{workspace.shown(path)} is missing.")
        names = zipped.namelist()
    write_whole(workspace.root / HAND_IN, archive.getvalue())
    for exercise in items:
        if isinstance(exercise, Exercise) and _has_unsaved_cell(workspace, exercise):
            warnings.append(
                f"The cell in {workspace.shown(workspace.notebook(exercise))} differs from {exercise.file}, and only "
                "the file is handed in. If the cell is newer, run it and hand in again."
            )
    return workspace.root / HAND_IN, names, warnings


def _has_unsaved_cell(workspace: Workspace, exercise: Exercise) -> bool:
    try:
        cells = exercise_cells(workspace.notebook(exercise).read_bytes(), exercise)
    except (OSError, DaglingsError):
        return False
    known = (essence(workspace.work(exercise).content or b""), essence(exercise.starter().encode()))
    return bool(cells) and essence(cells[0].encode()) not in known
