"""One student's line in the gradebook."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from daglings.checks.result import ItemResult
from daglings.classroom.overrides import Override
from daglings.classroom.records import Record
from daglings.course.assignment import Assignment, number

Standing = Literal["graded", "incomplete", "overridden", "review", "unmatched", "missing", "fault"]
FINAL: tuple[Standing, ...] = ("graded", "incomplete", "overridden")


class Mark(Struct, kw_only=True):
    student: str
    name: str = ""
    score: float | None = None
    max_score: float
    status: Standing = "graded"
    items: dict[str, float | None] = {}
    late: bool | None = None
    hours_late: float | None = None
    submitted: datetime | None = None
    commit: str | None = None
    notes: list[str] = []
    adjustments: list[str] = []
    """The reasons for overrides, which the student may read."""


def weighted(assignment: Assignment, result: ItemResult, points: int | None = None) -> float:
    return assignment.worth(result.id) * (result.score if points is None else points) / result.max_score


def mark_for(assignment: Assignment, record: Record, doubts: list[str], overrides: dict[str | None, Override]) -> Mark:
    graded = {item_id: record.items[item_id] for item_id in assignment.items}
    first_steps = (each.result.steps[0] for each in graded.values() if each.result.kind == "quiz")
    unreadable = {step.message for step in first_steps if step.status == "failed" and step.chosen is None}
    doubts = [*doubts, *sorted(unreadable)]
    mark = Mark(student=record.student, max_score=number(assignment.max_score), notes=list(doubts))
    points = {
        item_id: None if each.is_fault or each.is_missing else weighted(assignment, each.result)
        for item_id, each in graded.items()
    }
    in_force = {item_id: each for item_id, each in overrides.items() if item_id is None or item_id in graded}
    points |= {item_id: override.score for item_id, override in in_force.items() if item_id}
    faults = [item_id for item_id, each in graded.items() if each.is_fault and item_id not in in_force]
    missing = [item_id for item_id, each in graded.items() if each.is_missing and item_id not in in_force]
    mark.items = {item_id: None if each is None else number(each) for item_id, each in points.items()}
    mark.notes += [f"The grader failed on {item_id}." for item_id in faults]
    if missing:
        mark.notes.append(
            "Nothing was handed in." if len(missing) == len(graded) else f"Missing: {', '.join(missing)}."
        )

    if None in in_force:
        mark.score, mark.status = number(in_force[None].score), "overridden"
    elif faults:
        mark.status = "fault"
    elif len(missing) == len(graded):
        mark.status = "review" if doubts else "missing"
    else:
        mark.score = number(sum(filter(None, points.values())))
        mark.status = "review" if doubts else "incomplete" if missing else "overridden" if in_force else "graded"
    for item_id, override in in_force.items():
        mark.adjustments.append(f"{item_id or 'The total'} was set to {number(override.score)}: {override.reason}")
        if override.submission not in (None, record.submission(item_id)):
            mark.status = "fault" if mark.status == "fault" else "review"
            mark.notes.append("The submission has changed since it was overridden.")
    return mark


def note_lateness(mark: Mark, deadline: datetime | None, flagged: bool | None, extended: bool) -> None:
    """Lateness is reported, and costs nothing."""
    if deadline and mark.submitted:
        hours = (mark.submitted - deadline).total_seconds() / 3600
        mark.late, mark.hours_late = hours > 0, number(max(hours, 0))
    elif flagged and extended:
        mark.notes.append("The platform calls it late, but gives no time to hold against the extension.")
    else:
        mark.late = flagged
