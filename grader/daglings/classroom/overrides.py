"""Scores set by hand. Grading only ever reads this file."""

from pathlib import Path
from typing import Annotated

import msgspec
import tomlkit
from msgspec import Meta, Struct

from daglings.classroom.records import read_record
from daglings.documents import read_toml, require_format, write_whole
from daglings.errors import DaglingsError

OVERRIDES_FILE = "overrides.toml"
OVERRIDES_FORMAT = 1
HEADER = f"# The last entry for a student and item counts. Delete an entry to undo it.\nformat = {OVERRIDES_FORMAT}\n"


class Override(Struct, forbid_unknown_fields=True, omit_defaults=True, kw_only=True):
    student: str
    item: str | None = None
    """None for the whole assignment."""
    score: Annotated[float, Meta(ge=0, le=100_000)]
    reason: Annotated[str, Meta(pattern=r"\S")]
    submission: str | None = None
    """The digest of the work that the instructor saw."""


class _Overrides(Struct, forbid_unknown_fields=True):
    format: int
    override: list[Override] = []


def read_overrides(out: Path) -> dict[str, dict[str | None, Override]]:
    """By student, then by item."""
    path = out / OVERRIDES_FILE
    by_student: dict[str, dict[str | None, Override]] = {}
    if path.exists():
        stored = read_toml(path, _Overrides)
        require_format(path, stored.format, OVERRIDES_FORMAT)
        for override in stored.override:
            by_student.setdefault(override.student, {})[override.item] = override
    return by_student


def add_override(out: Path, student: str, item: str | None, score: float, reason: str) -> None:
    record = read_record(out, student)
    if not record.items:
        raise DaglingsError(f"{out} has no result for {student}. Spell the name as grades.csv does.")
    if item and item not in record.items:
        raise DaglingsError(f"{item} was not graded. Choose from: {', '.join(record.items)}")
    fields = {"student": student, "item": item, "score": score, "reason": reason, "submission": record.submission(item)}
    try:
        override = msgspec.convert(fields, Override)
    except msgspec.ValidationError:
        raise DaglingsError("An override needs a score of 0 or more, and a reason.") from None
    read_overrides(out)  # A file that cannot be understood is refused, not added to.
    path = out / OVERRIDES_FILE
    text = path.read_text(encoding="utf-8-sig") if path.exists() else HEADER
    write_whole(path, f"{text}\n{tomlkit.dumps({'override': [msgspec.to_builtins(override)]})}".encode())
