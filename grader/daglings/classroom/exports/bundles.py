"""Builds each kind of export. All but the quiz formats carry the grader itself."""

import io
import zipfile
from collections.abc import Callable
from importlib.metadata import metadata
from pathlib import Path

import tomlkit

from daglings.classroom.exports.quiz_formats import gift, qti
from daglings.course.assignment import Assignment
from daglings.course.editions import edition, write_for_students
from daglings.course.loading import Course
from daglings.course.model import Quiz
from daglings.documents import add_to_zip, write_whole
from daglings.errors import DaglingsError
from daglings.warm.service import PACKAGE
from daglings.workspace.creating import create_for
from daglings.workspace.folder import MARKER

TEMPLATES = Path(__file__).with_name("templates")
Files = dict[str, bytes]


def github(course: Course, assignment: Assignment, folder: Path) -> str:
    if not (folder / MARKER).exists() and any(path.name != ".git" for path in folder.glob("*")):
        raise DaglingsError(f"{folder} holds other files, which students would get too. Name a new or empty folder.")
    create_for(folder, course, assignment)
    files = _under(".daglings/grader", _grader()) | {
        ".github/workflows/grade.yml": _template("grade.yml"),
        ".devcontainer/devcontainer.json": _template("devcontainer.json"),
        ".gitattributes": b"* text=auto eol=lf\n",
    }
    if not (folder / "README.md").exists():
        files["README.md"] = f"# {assignment.title}\n\n".encode() + _template("student-readme.md")
    _write(folder, files)
    return f"Push {folder} to GitHub, and mark the repository as a template."


def classroom50(course: Course, assignment: Assignment, folder: Path) -> str:
    write_for_students(folder / "course", course, assignment)  # The bundle is served publicly.
    _write(folder, _under("grader", _grader()) | {"autograder.py": _template("autograder.py")})
    return f"Put what is in {folder} into <classroom>/autograders/<slug>/ of your classroom50 repository."


def gradescope(course: Course, assignment: Assignment, folder: Path) -> str:
    files = _under("grader", _grader()) | _under("course", edition(course, assignment, with_keys=True))
    scripts = {name: _template(name) for name in ("setup.sh", "run_autograder")}
    write_whole(folder / "autograder.zip", _zipped(files | scripts, executable=set(scripts)))
    return f"Upload {folder / 'autograder.zip'} as the autograder, with {assignment.max_score:g} points."


def gift_files(course: Course, assignment: Assignment, folder: Path) -> str:
    _write(folder, {f"{quiz.id}.gift": gift(quiz).encode() for quiz in _quizzes(course, assignment)})
    return f"Import the files in {folder} into Moodle's question bank, as GIFT. They hold the keys."


def qti_files(course: Course, assignment: Assignment, folder: Path) -> str:
    _write(folder, {f"{quiz.id}.zip": _zipped(qti(quiz)) for quiz in _quizzes(course, assignment)})
    return f"Import the files in {folder} into Canvas, as QTI .zip files. They hold the keys."


EXPORTS: dict[str, Callable[[Course, Assignment, Path], str]] = {
    "github": github,
    "classroom50": classroom50,
    "gradescope": gradescope,
    "gift": gift_files,
    "qti": qti_files,
}


def _grader() -> Files:
    """This package as a source tree, with the same pinned dependencies and without the built-in course."""
    installed = metadata("daglings")
    needs = [line for line in installed.get_all("Requires-Dist", []) if "extra == 'test'" not in line.replace('"', "'")]
    project = {
        "name": "daglings",
        "version": installed["Version"],
        "description": installed["Summary"],
        "requires-python": installed["Requires-Python"],
        "scripts": {"daglings": "daglings.cli:main"},
        "dependencies": needs,
        "optional-dependencies": {"lab": []},
    }
    build = {"requires": ["flit_core>=3.9,<4"], "build-backend": "flit_core.buildapi"}
    sources = (path for path in sorted(PACKAGE.rglob("*")) if path.is_file() and "__pycache__" not in path.parts)
    return {f"daglings/{path.relative_to(PACKAGE)}": path.read_bytes() for path in sources} | {
        "pyproject.toml": tomlkit.dumps({"build-system": build, "project": project}).encode(),
        "install.sh": _template("install.sh"),
    }


def _quizzes(course: Course, assignment: Assignment) -> list[Quiz]:
    if not (quizzes := [item for item in assignment.chosen(course) if isinstance(item, Quiz)]):
        raise DaglingsError("There is no quiz to export.")
    return quizzes


def _template(name: str) -> bytes:
    return (TEMPLATES / name).read_bytes()


def _under(folder: str, files: Files) -> Files:
    return {f"{folder}/{name}": content for name, content in files.items()}


def _write(folder: Path, files: Files) -> None:
    for name, content in files.items():
        write_whole(folder / name, content)


def _zipped(files: Files, executable: set[str] | None = None) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            add_to_zip(archive, name, data, name in (executable or ()))
    return content.getvalue()
