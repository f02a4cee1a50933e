"""Makes a workspace, or adds what is new to one. It overwrites nothing."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import tomlkit

from daglings.course.answers import ANSWERS_FILE
from daglings.course.assignment import Assignment
from daglings.course.editions import edition_files, write_for_students
from daglings.course.loading import Course
from daglings.course.model import Exercise, Item, Quiz
from daglings.documents import read_toml, write_whole
from daglings.errors import DaglingsError
from daglings.workspace.answering import blank_answers
from daglings.workspace.cells import essence
from daglings.workspace.folder import EDITION, HOME_PAGE, MARKER, WORKSPACE_FORMAT, Settings, Workspace
from daglings.workspace.notebooks import home_page, notebook_for
from daglings.workspace.versions import Versions

PYTEST_INI = """\
# Makes plain `pytest` grade this workspace.
[pytest]
addopts = -p daglings.workspace.pytest_plugin -p no:cacheprovider --disable-plugin-autoload
"""
GIT_IGNORE = """\
.daglings/*
!.daglings/course/
!.daglings/grader/
.ipynb_checkpoints/
.venv/
__pycache__/
backups/
hand-in.zip
"""


def create(root: Path, course_folder: Path | None = None) -> tuple[Workspace, list[Path]]:
    """Also returns the files that it added."""
    root = root.absolute()
    if root.is_file():
        raise DaglingsError(f"{root} is a file. Name a folder for the workspace.")
    if not (root / MARKER).exists():
        folder = Course(course_folder).folder
        if folder == root.resolve():
            raise DaglingsError("That is the course's own folder. Name another for the workspace.")
        place = folder.relative_to(root.resolve()) if folder.is_relative_to(root.resolve()) else folder
        settings = {"format": WORKSPACE_FORMAT} | ({"course": str(place)} if course_folder else {})
        write_whole(root / MARKER, f"# This folder is a daglings workspace.\n{tomlkit.dumps(settings)}".encode())
    workspace = Workspace(root)
    if course_folder and course_folder.resolve() != workspace.course.folder:
        raise DaglingsError(f"{root} is a workspace for another course. Name a new folder for this one.")
    items = workspace.course.items
    wanted: dict[Path, Callable[[], bytes]] = {
        root / HOME_PAGE: home_page,
        root / "pytest.ini": PYTEST_INI.encode,
        root / ".gitignore": GIT_IGNORE.encode,
        root / ANSWERS_FILE: lambda: blank_answers([item for item in items if isinstance(item, Quiz)]).encode(),
    }
    for item in items:
        if isinstance(item, Exercise):
            wanted |= {copy: original.read_bytes for copy, original in workspace.data_files(item).items()}
            # The main file goes last. Once it is there, a file that is missing was removed on purpose.
            for name, content in () if workspace.file(item).exists() else reversed(item.starter_files().items()):
                wanted[workspace.folder(item) / name] = partial(bytes, content)
        wanted[workspace.notebook(item)] = partial(_notebook, workspace, item)
    with workspace.locked():
        added = [path for path in wanted if not (path.exists() or path.is_symlink())]
        for path in added:
            write_whole(path, wanted[path]())
    return workspace, added


def create_for(root: Path, course: Course, assignment: Assignment) -> tuple[Workspace, list[Path]]:
    """The workspace carries its own edition of the course, so it can be handed to students as it is."""
    folder = root.absolute() / EDITION
    if (root / MARKER).exists() and read_toml(root / MARKER, Settings).course != EDITION:
        raise DaglingsError(f"{root} is already a workspace without an assignment. Name a new folder for this one.")
    write_for_students(folder, course, assignment, edition_files(folder))
    return create(root, folder)


def _notebook(workspace: Workspace, item: Item) -> bytes:
    if not isinstance(item, Exercise):
        return notebook_for(item)
    paths = filter(Path.is_file, workspace.files(item).values())
    files = {path.relative_to(workspace.folder(item)).as_posix(): path.read_bytes() for path in paths}
    for place, content in files.items() - item.starter_files().items():
        Versions(workspace).note(item, place, essence(content))
    return notebook_for(item, files)
