"""An exercise's notebook cells, and what running one does to its plain file, which is what gets graded."""

import codecs
import re
from collections.abc import Collection
from dataclasses import dataclass
from difflib import get_close_matches
from pathlib import Path, PurePosixPath

import msgspec

from daglings.course.model import Exercise
from daglings.course.trees import RESERVED, as_on_linux, as_text, may_be_work
from daglings.errors import DaglingsError
from daglings.workspace.folder import Workspace
from daglings.workspace.versions import Tab, Versions

CELL_MAGIC, PLAY_MAGIC = "%%exercise", "%%play"
CELL_BYTES = 100_000
BEFORE_THE_CODE = re.compile(rf"((?:[ \t]*(?:#[^\n]*|\r)?\n)*)([ \t]*)((?:{CELL_MAGIC}|{PLAY_MAGIC})\b.*)\n?(#!.*\n)?")
DAG_ID = re.compile(r"""\bDAG\(\s*(?:dag_id\s*=\s*)?["']([^"']*)""")


class _Cell(msgspec.Struct):
    cell_type: str = "code"
    source: str | list[str] = ""
    execution_count: int | None = None


class _Notebook(msgspec.Struct):
    cells: list[_Cell]


@dataclass(frozen=True)
class Saved:
    copy: Path | None = None
    newer: bytes | None = None
    """Work in the file that the cell does not go back to. Nothing was saved."""
    kept_file: bool = False
    """The cell held nothing of the learner's, so the file stayed as it was."""
    is_new: bool = False


def first_line(exercise: Exercise, place: str) -> str:
    is_the_only_file = place == exercise.file and not exercise.is_tree
    return f"{CELL_MAGIC} {exercise.id}" if is_the_only_file else f"{CELL_MAGIC} {exercise.id} {place}"


def fits_a_cell(place: str, content: bytes) -> bool:
    is_package_mark = place.endswith("__init__.py") and not content.strip()
    return not is_package_mark and len(content) <= CELL_BYTES and as_text(content) is not None


def cell_place(exercise: Exercise, typed: str) -> str:
    """The path in the exercise's folder that a cell's first line names."""
    place = _normal(exercise, typed)
    if place in map(exercise.place, exercise.supplied()):
        raise DaglingsError(f"{place} comes with the exercise, and the checks use their own copy. Name another file.")
    if not may_be_work(place):
        problem = "is not the path of a file in this exercise's folder"
    elif exercise.is_tree and ("/" not in place or place.partition("/")[0] in RESERVED):
        problem = "is not in a folder for your files, such as dags/ or plugins/"
    else:
        return place
    example = similar_file(exercise, place) or exercise.place("dags/helpers.py")
    raise DaglingsError(f"{typed} {problem}, so the cell was not saved. Try: {first_line(exercise, example)}")


def similar_file(exercise: Exercise, place: str) -> str | None:
    """The starter's file that a mistyped path may mean."""
    known = list(exercise.starter_files())
    namesakes = [each for each in known if PurePosixPath(each).name == PurePosixPath(place).name != "__init__.py"]
    return None if place in known else next(iter(namesakes or get_close_matches(place, known, cutoff=0.85)), None)


def save_cell(workspace: Workspace, exercise: Exercise, cell: str, place: str | None = None, tab: Tab = ()) -> Saved:
    place, versions = place or exercise.file, Versions(workspace, tab)
    path, starter = workspace.folder(exercise) / place, essence(exercise.starter_files().get(place, b""))
    content = f"{cell.rstrip()}\n".encode()
    present = path.read_bytes() if path.exists() else None
    before, after = None if present is None else essence(present), essence(content)
    if before and before != after and after in (starter, b""):
        versions.note(exercise, place, before)
        return Saved(kept_file=True)
    if before and before not in (after, starter) and not versions.knows(exercise, place, before):
        return Saved(newer=present)
    # Blank lines at the start are no change of the work, but they move the lines that messages name.
    is_the_same = present is not None and as_on_linux(present).rstrip() == content.rstrip()
    copy = None if is_the_same else workspace.replace(path, content)
    versions.note(exercise, place, after)
    return Saved(None if before in (starter, after) else copy, is_new=present is None)


def cell_for(exercise: Exercise, place: str, content: bytes) -> str:
    return f"{first_line(exercise, place)}\n{as_on_linux(content).decode(errors='replace').rstrip()}\n"


def loaded_from_files(workspace: Workspace, exercise: Exercise, cells: list[str], only: str | None = None) -> list[str]:
    """The cells, with the exercise's own showing its files as they are. A copy is kept of what they held."""
    loaded = []
    for cell in cells:
        place, text = _saved_by(cell, exercise) or ("", "")
        if place and may_be_work(place) and only in (None, place):
            path = workspace.folder(exercise) / place
            content = path.read_bytes() if path.is_file() else b""
            if essence(text.encode()) not in (essence(content), b""):
                workspace.keep_copy(path, f"{text.rstrip()}\n".encode())
            cell = cell_for(exercise, place, content) if path.is_file() else ""
        loaded.append(cell)
    return loaded


def magic_first(cell: str) -> str:
    """IPython takes a cell's magic only on its first line. Comments above ours move below it, so no code moves."""
    if not (found := BEFORE_THE_CODE.match(cell)):
        return cell
    above, indent, magic, shebang = found.groups("")
    code = re.sub(rf"(?m)^{indent}", "", cell[found.end() :])
    return f"{magic}\n" + (f"{shebang}{above}{code}" or "\n")  # IPython refuses a cell with nothing below its magic.


def exercise_cells(notebook: bytes, exercise: Exercise) -> dict[str, list[str]]:
    """The text of each cell that saves a file for this exercise, by the file's place, the one run last first."""
    cells: dict[str, list[str]] = {}
    for cell in sorted(_cells(notebook), key=lambda cell: cell.execution_count or 0)[::-1]:
        if saved := _saved_by("".join(cell.source), exercise):
            cells.setdefault(saved[0], []).append(saved[1])
    return {place: texts for place, texts in cells.items() if may_be_work(place)}


def _saved_by(cell: str, exercise: Exercise) -> tuple[str, str] | None:
    """The file's place and text."""
    magic = rf"\s*(?:{CELL_MAGIC} +{re.escape(exercise.id)}( .*)?|%%writefile +(\S+)[ \t]*)\r?\n"
    if not (found := re.match(magic, cell := magic_first(cell))):
        return None
    place = _normal(exercise, found[1] or found[2] or "")
    is_main = found[2] and PurePosixPath(place).name == exercise.file_name
    return exercise.file if is_main else place, cell[found.end() :]


def _normal(exercise: Exercise, typed: str) -> str:
    place = typed.strip().strip("'\"").replace("\\", "/").removeprefix("./")
    return exercise.place(place.removeprefix(f"exercises/{exercise.id}/")) or exercise.file


def plain_cells(notebook: bytes, examples: Collection[str]) -> list[str]:
    """The code that was typed outside the cells that save a file. The lessons' `examples` are left out."""
    sources = (magic_first("".join(cell.source)) for cell in _cells(notebook) if cell.cell_type == "code")
    typed = [source for source in sources if not source.startswith((CELL_MAGIC, "%play"))]
    return [each for each in typed if not (each.startswith(PLAY_MAGIC) and _is_an_example(each, examples))]


def _is_an_example(cell: str, examples: Collection[str]) -> bool:
    """Learners are asked to change them. One with another DAG's id may be an answer, however alike they are."""
    lines, dag_ids = set(map(str.strip, cell.splitlines())), set(DAG_ID.findall(cell))
    for example in examples:
        own = set(filter(None, map(str.strip, example.splitlines())))
        if dag_ids == set(DAG_ID.findall(example)) and (
            dag_ids or 2 * len(own & lines) >= max(len(own), len(lines) - 2)
        ):
            return True
    return False


def _cells(notebook: bytes) -> list[_Cell]:
    try:
        return msgspec.json.decode(notebook.removeprefix(codecs.BOM_UTF8), type=_Notebook).cells
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        raise DaglingsError("it is not a notebook that can be read") from None


def essence(content: bytes) -> bytes:
    return as_on_linux(content).strip()
