"""Writes a graded class's files. It holds one student's details at a time."""

import fcntl
import zipfile
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from daglings.checks.result import MARKS
from daglings.classroom.grading import ClassGrading
from daglings.classroom.marks import FINAL, Mark
from daglings.classroom.records import Graded, file_stem, read_record
from daglings.classroom.statistics import ItemStatistics, distribution
from daglings.classroom.tables import csv_text
from daglings.documents import DRAFT_ENDING, add_to_zip, write_whole, writing_whole
from daglings.errors import DaglingsError
from daglings.pages import templates

COLUMNS = ("student", "name", "score", "max_score", "status", "late", "hours_late", "submitted", "commit")

_templates = templates(Path(__file__).with_name("templates"))
_templates.globals.update(MARKS=MARKS, FINAL=FINAL)


@contextmanager
def owning(out: Path) -> Iterator[None]:
    (out / "results").mkdir(parents=True, exist_ok=True)
    with (out / "results" / ".lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise DaglingsError(f"Another `daglings grade` is writing to {out}.") from None
        for draft in (*out.glob(f".*{DRAFT_ENDING}"), *out.glob(f"*/.*{DRAFT_ENDING}")):
            draft.unlink()
        yield


def publish(grading: ClassGrading, marks: list[Mark]) -> list[str]:
    """Returns the names of the files."""
    written = {"grades.csv": _grades_csv(grading, marks)}
    if grading.gradebook:
        written[grading.gradebook.file_name] = grading.gradebook.content()
    for name, content in written.items():
        write_whole(grading.out / name, content)
    _grades_json(grading, marks)
    _feedback(grading, marks)
    _report(grading, marks)
    return [*written, "grades.json", "report.html", "feedback.zip"]


def _details(grading: ClassGrading, marks: list[Mark]) -> Iterator[tuple[Mark, list[Graded]]]:
    for mark in marks:
        record = read_record(grading.out, mark.student)
        yield mark, [record.items[item.id] for item in grading.items]


def _grades_csv(grading: ClassGrading, marks: list[Mark]) -> bytes:
    def row(mark: Mark) -> list[object]:
        fields = msgspec.to_builtins(mark) | {"late": {True: "yes", False: "no", None: ""}[mark.late]}
        return [*(fields[column] for column in COLUMNS), *mark.items.values(), " ".join(mark.notes + mark.adjustments)]

    return csv_text([[*COLUMNS, *grading.assignment.items, "notes"], *map(row, marks)]).encode()


def _grades_json(grading: ClassGrading, marks: list[Mark]) -> None:
    with writing_whole(grading.out / "grades.json") as file:
        file.write(b'{"schema": "daglings/grades/v1", "students": [\n')
        for index, (mark, graded) in enumerate(_details(grading, marks)):
            exercises = [
                msgspec.to_builtins(each.result) | {"origin": each.origin, "found_in": each.found_in} for each in graded
            ]
            file.write(b",\n" * bool(index) + msgspec.json.encode(msgspec.to_builtins(mark) | {"exercises": exercises}))
        file.write(b"\n]}\n")


def _feedback(grading: ClassGrading, marks: list[Mark]) -> None:
    template = _templates.get_template("feedback.html")
    with writing_whole(grading.out / "feedback.zip") as file, zipfile.ZipFile(file, "w") as archive:
        for student, (mark, graded) in zip(grading.students, _details(grading, marks), strict=True):
            page = template.render(assignment=grading.assignment, mark=mark, graded=graded).encode()
            name = f"{file_stem(mark.student)}.html"
            write_whole(grading.out / "feedback" / name, page)
            if student.hand_in.sources:
                add_to_zip(archive, student.hand_in.feedback_name or name, page)


def _report(grading: ClassGrading, marks: list[Mark]) -> None:
    statistics = {item.id: ItemStatistics() for item in grading.items}
    for _, graded in _details(grading, marks):
        for each in graded:
            if not (each.is_missing or each.is_fault):
                statistics[each.result.id].add(each.result)
    page = _templates.get_template("report.html").generate(
        assignment=grading.assignment,
        items=grading.items,
        marks=marks,
        standings=Counter(mark.status for mark in marks),
        distribution=distribution(marks),
        statistics=statistics,
        details=_details(grading, marks),
    )
    with writing_whole(grading.out / "report.html") as file:
        file.writelines(piece.encode() for piece in page)
