"""Where things are in a workspace, and the one way in which anything there is replaced."""

import hashlib
from contextlib import AbstractContextManager
from datetime import datetime
from pathlib import Path

from msgspec import Struct

from daglings.course.answers import ANSWERS_FILE
from daglings.course.assignment import ASSIGNMENT_FILE, Assignment, read_assignment
from daglings.course.loading import Course
from daglings.course.model import Exercise, Item
from daglings.course.work import Work, gather_around
from daglings.documents import locked, read_toml, require_format, write_whole
from daglings.errors import DaglingsError

MARKER = "daglings.toml"
WORKSPACE_FORMAT = 1
DEFAULT_FOLDER = Path("workspace")
HOME_PAGE = "Home.ipynb"
EDITION = ".daglings/course"


class Settings(Struct, omit_defaults=True):
    format: int
    course: str | None = None
    """A folder, absolute or from the workspace. By default, the built-in course."""


def locate(start: Path | None = None) -> Path | None:
    """The workspace that holds this folder, or else the default one just below it."""
    start = (start or Path.cwd()).absolute()
    return next((each for each in (start, *start.parents, start / DEFAULT_FOLDER) if (each / MARKER).is_file()), None)


class Workspace:
    def __init__(self, root: Path, course_folder: Path | None = None) -> None:
        self.root = root.absolute()
        settings = read_toml(self.root / MARKER, Settings)
        require_format(self.root / MARKER, settings.format, WORKSPACE_FORMAT)
        self.course = Course(course_folder or (self.root / settings.course if settings.course else None))
        self.private = self.root / ".daglings"

    @classmethod
    def find(cls, course_folder: Path | None = None) -> "Workspace":
        if not (root := locate()):
            raise DaglingsError("There is no workspace here. Go into yours, or make one with: daglings init workspace")
        return cls(root, course_folder)

    def assignment(self) -> Assignment | None:
        """The one that this workspace was made for."""
        path = self.root / EDITION / ASSIGNMENT_FILE
        return read_assignment(path, self.course) if path.parent.resolve() == self.course.folder else None

    def exercise_here(self) -> Exercise | None:
        """The one whose folder this process is in, as a notebook's kernel is."""
        here, exercises = Path.cwd(), (self.root / "exercises").resolve()
        item_id = here.relative_to(exercises).parts[0] if exercises in here.parents else ""
        return self.course.exercise(item_id) if item_id in self.course.ids else None

    def folder(self, exercise: Exercise) -> Path:
        return self.root / "exercises" / exercise.id

    def file(self, item: Item) -> Path:
        """An exercise's main file, or the quiz answers."""
        return self.folder(item) / item.file if isinstance(item, Exercise) else self.root / ANSWERS_FILE

    def files(self, exercise: Exercise) -> dict[str, Path]:
        """Those that are graded, by path in the home, the main file first."""
        others = gather_around(self.course, exercise, self.file(exercise)).found_at
        return {exercise.main: self.file(exercise)} | {name: Path(path) for name, path in others.items()}

    def data_files(self, exercise: Exercise) -> dict[Path, Path]:
        """The course's file, by the place of the learner's copy."""
        return {self.folder(exercise) / exercise.place(name): path for name, path in exercise.supplied().items()}

    def notebook(self, item: Item) -> Path:
        folder = self.folder(item) if isinstance(item, Exercise) else self.root / "quizzes"
        return folder / f"{item.id}.ipynb"

    def work(self, item: Item) -> Work:
        return Work.read(self.course, item, self.file(item))

    def shown(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()

    def locked(self) -> AbstractContextManager[None]:
        """Several kernels and terminals may save at once."""
        return locked(self.root / MARKER)

    def replace(self, path: Path, content: bytes) -> Path | None:
        """Returns the copy of what was there, if that was anything else."""
        with self.locked():
            if path.exists() and path.read_bytes() == content:
                return None
            copy = self.keep_copy(path) if path.exists() else None
            write_whole(path, content)
            return copy

    def remove(self, path: Path) -> Path:
        """Returns its copy."""
        with self.locked():
            copy = self.keep_copy(path)
            path.unlink()
            return copy

    def keep_copy(self, path: Path, content: bytes | None = None) -> Path:
        """Of the file, or of another version of it."""
        content = path.read_bytes() if content is None else content
        ending = f"{hashlib.sha256(content).hexdigest()[:12]}{path.suffix}"
        folder = self.root / "backups" / self._backup_name(path)
        copy = next(folder.glob(f"*-{ending}"), folder / f"{datetime.now():%Y%m%d-%H%M%S}-{ending}")
        write_whole(copy, content)
        return copy

    def _backup_name(self, path: Path) -> str:
        """A main file's name is its own in the course. Other files can share theirs, so they go by their path."""
        top, *inside = path.relative_to(self.root).parts
        if top != "exercises" or path in (self.file(item := self.course.item(inside[0])), self.notebook(item)):
            return path.stem
        return "/".join(inside)
