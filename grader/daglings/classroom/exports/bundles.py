"""Builds each kind of export. All but the quiz formats carry the grader itself."""

import io
import zipfile
from collections.abc import Callable
from contextlib import suppress
from importlib.metadata import metadata
from pathlib import Path

import tomlkit

from daglings.classroom.exports.quiz_formats import gift, qti
from daglings.course.assignment import Assignment
from daglings.course.editions import edition, edition_files, extra_files_notice, write_for_students
from daglings.course.loading import Course
from daglings.course.model import Quiz
from daglings.documents import add_to_zip, write_whole
from daglings.errors import DaglingsError
from daglings.isolation.service import PACKAGE
from daglings.ownership import LIST_FILE, OwnFiles, digest_of
from daglings.workspace.creating import create_for
from daglings.workspace.folder import EDITION, MARKER

TEMPLATES = Path(__file__).with_name("templates")
GITHUB_GRADER = ".daglings/grader"
RELEASED_TEMPLATES = ("6d6011fb9b7275b5", "0364b965007e4095", "88719e722dccab41", "d60f352d0db1404c")
"""Digests of the files that exports wrote, outside their own folders, before they kept a list."""
Files = dict[str, bytes]


def github(course: Course, assignment: Assignment, folder: Path) -> str:
    if not (folder / MARKER).exists() and any(path.name != ".git" for path in folder.glob("*")):
        raise DaglingsError(f"{folder} holds other files, which students would get too. Name a new or empty folder.")
    _require_no_keys(folder)
    files = _under(GITHUB_GRADER, _grader()) | {
        ".github/workflows/grade.yml": _template("grade.yml"),
        ".devcontainer/devcontainer.json": _template("devcontainer.json"),
        ".gitattributes": b"* text=auto eol=lf\n",
    }
    unedited = [name for name in files if _digest(folder / name) in RELEASED_TEMPLATES]
    own = OwnFiles(folder, f"{GITHUB_GRADER}/{LIST_FILE}", [*_grader_files(folder, GITHUB_GRADER), *unedited])
    own.require_room(files)
    create_for(folder, course, assignment)
    own.replace(files)
    if not (folder / "README.md").exists():
        write_whole(folder / "README.md", f"# {assignment.title}\n\n".encode() + _template("student-readme.md"))
    return f"Push {folder} to GitHub, and mark the repository as a template.{extra_files_notice(course, assignment)}"


def classroom50(course: Course, assignment: Assignment, folder: Path) -> str:
    files, earlier = (
        _under("grader", _grader()) | {"autograder.py": _template("autograder.py")},
        _grader_files(folder, "grader"),
    )
    unedited = ["autograder.py"] if _digest(folder / "autograder.py") in RELEASED_TEMPLATES else []
    is_from_a_release = earlier and not (folder / "grader" / LIST_FILE).exists()
    _require_no_keys(folder)
    own = OwnFiles(folder, f"grader/{LIST_FILE}", [*earlier, *unedited])
    own.require_room(files)
    own_course = edition_files(folder / "course") if is_from_a_release else OwnFiles(folder / "course")
    write_for_students(folder / "course", course, assignment, own_course)  # The bundle is served publicly.
    own.replace(files)
    place = "<classroom>/autograders/<slug>/ of your classroom50 repository"
    return f"Put what is in {folder} into {place}.{extra_files_notice(course, assignment)}"


def gradescope(course: Course, assignment: Assignment, folder: Path) -> str:
    files = _under("grader", _grader()) | _under("course", edition(course, assignment, with_keys=True))
    scripts = {name: _template(name) for name in ("setup.sh", "run_autograder")}
    _add(folder, {"autograder.zip": _zipped(files | scripts, executable=set(scripts))})
    return f"Upload {folder / 'autograder.zip'} as the autograder, with {assignment.max_score:g} points."


def gift_files(course: Course, assignment: Assignment, folder: Path) -> str:
    quizzes = _quizzes(course, assignment)
    _add(folder, {f"{quiz.id}.txt": gift(quiz).encode() for quiz in quizzes})  # Moodle refuses some under `.gift`.
    weighty = [f"{quiz.id}/{each.id} ({each.points})" for quiz in quizzes for each in quiz.questions if each.points > 1]
    points = f"\nGIFT carries no points, so set these in Moodle's quiz: {', '.join(weighty)}." if weighty else ""
    return f"Import the files in {folder} into Moodle's question bank, as GIFT. They hold the keys.{points}"


def qti_files(course: Course, assignment: Assignment, folder: Path) -> str:
    _add(folder, {f"{quiz.id}.zip": _zipped(qti(quiz)) for quiz in _quizzes(course, assignment)})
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


def _add(folder: Path, files: Files) -> None:
    """Several exports may share a folder, so earlier ones stay."""

    for place in (folder.absolute(), *folder.absolute().parents):
        if (place / EDITION).is_dir() or _grader_files(place, "grader"):
            raise DaglingsError(
                f"Students get what is in {place}, and this export holds the keys. Name another folder."
            )
    unlisted = [path.name for path in folder.glob("*.zip") if _holds_keys(path)]
    OwnFiles(folder, unlisted=unlisted).replace(files, others_stay=True)


def _holds_keys(path: Path) -> bool:
    """Whether it is from a `gradescope`, `qti` or `gift` export."""
    with suppress(OSError, zipfile.BadZipFile):
        if path.suffix == ".zip":
            with zipfile.ZipFile(path) as archive:
                return any(name.startswith(("grader/daglings/", "daglings-")) for name in archive.namelist())
        with path.open("rb") as file:
            return file.read(20) == b"$CATEGORY: daglings/"
    return False


def _require_no_keys(folder: Path) -> None:
    nearby = (*folder.glob("*"), *folder.glob("*/*"))
    for path in (each for each in nearby if each.suffix in (".zip", ".txt", ".gift") and _holds_keys(each)):
        raise DaglingsError(f"{path} holds the keys, and students would get it too. Move it, or name another folder.")


def _grader_files(folder: Path, place: str) -> list[str]:
    """Those of a grader that an export left there. A clone of daglings has no `install.sh`."""
    if not (folder / place / "install.sh").is_file():
        return []
    sources = (
        path.relative_to(folder).as_posix() for path in (folder / place / "daglings").rglob("*") if path.is_file()
    )
    return [f"{place}/install.sh", f"{place}/pyproject.toml", *sources]


def _digest(path: Path) -> str | None:
    return digest_of([path.read_bytes()]) if path.is_file() else None


def _zipped(files: Files, executable: set[str] | None = None) -> bytes:
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in files.items():
            add_to_zip(archive, name, data, name in (executable or ()))
    return content.getvalue()
