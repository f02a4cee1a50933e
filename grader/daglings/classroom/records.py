"""What is stored for each student, so that grading can resume, and can tell what has changed."""

import hashlib
import re
from collections.abc import Iterable
from functools import cache
from importlib.metadata import version
from pathlib import Path

import msgspec
from msgspec import Struct

from daglings.checks.result import ItemResult
from daglings.course.model import Exercise, Item
from daglings.documents import require_format, write_whole
from daglings.warm.service import PACKAGE

RECORD_FORMAT = 1


class Origin(Struct):
    """Digests of the three things that decide a result."""

    submission: str
    course: str
    grader: str


class Graded(Struct):
    origin: Origin
    found_in: str | None
    code: str
    result: ItemResult

    @property
    def is_fault(self) -> bool:
        return any(step.status == "error" for step in self.result.steps)

    @property
    def is_missing(self) -> bool:
        return all(step.status == "missing" for step in self.result.steps)


class Record(Struct, kw_only=True):
    format: int = RECORD_FORMAT
    student: str
    items: dict[str, Graded] = {}

    def submission(self, item_id: str | None = None) -> str:
        """A digest of one item's file, or of them all."""
        chosen = (graded for each, graded in sorted(self.items.items()) if item_id in (None, each))
        return digest(graded.origin.submission.encode() for graded in chosen)


def digest(parts: Iterable[bytes]) -> str:
    return hashlib.sha256(b"".join(hashlib.sha256(part).digest() for part in parts)).hexdigest()[:16]


def course_digest(item: Item) -> str:
    if isinstance(item, Exercise):
        return digest(path.read_bytes() for path in sorted(item.folder.iterdir()) if path.is_file())
    return digest([msgspec.json.encode(item)])


@cache
def grader_digest() -> str:
    sources = digest(path.read_bytes() for path in sorted(PACKAGE.rglob("*.py")))
    return f"daglings {version('daglings')} ({sources}), Airflow {version('apache-airflow-core')}"


def file_stem(student: str) -> str:
    """Safe on any file system, and different for different students."""
    if re.fullmatch(r"[a-z0-9][a-z0-9_-]{0,80}", student):
        return student
    return f"{re.sub(r'[^A-Za-z0-9]+', '-', student).strip('-')[:60] or 'student'}.{digest([student.encode()])[:8]}"


def read_record(out: Path, student: str) -> Record:
    path = _path(out, student)
    try:
        document = msgspec.json.decode(path.read_bytes(), type=dict)
        require_format(path, document.get("format"), RECORD_FORMAT)
        return msgspec.convert(document, Record)
    except (FileNotFoundError, msgspec.DecodeError):
        return Record(student=student)


def write_record(out: Path, record: Record) -> None:
    write_whole(_path(out, record.student), msgspec.json.format(msgspec.json.encode(record)))


def _path(out: Path, student: str) -> Path:
    return out / "results" / f"{file_stem(student)}.json"
