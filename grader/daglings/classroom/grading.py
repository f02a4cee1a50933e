"""Grades a class on all cores, and keeps each student's result as soon as it is known."""

import os
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from daglings.checks.grading import grade
from daglings.checks.result import ItemResult
from daglings.checks.scoring import Sheet, printable
from daglings.checks.work import Work
from daglings.classroom import records
from daglings.classroom.enrolment import Student, enrol
from daglings.classroom.gradebooks import Gradebook
from daglings.classroom.intake.finding import find_work
from daglings.classroom.intake.layouts import HandIn, last_commit
from daglings.classroom.marks import FINAL, Mark, mark_for, note_lateness
from daglings.classroom.overrides import OVERRIDES_FILE, read_overrides
from daglings.classroom.people import Directory, normal
from daglings.classroom.records import Graded, Origin, Record
from daglings.course.assignment import Assignment
from daglings.course.loading import Course
from daglings.course.model import Item
from daglings.errors import DaglingsError

CODE_KEPT = 20_000


class ClassGrading:
    def __init__(
        self,
        course: Course,
        assignment: Assignment,
        hand_ins: list[HandIn],
        out: Path,
        roster: Directory | None = None,
        gradebook: Gradebook | None = None,
    ) -> None:
        self.course, self.assignment, self.out, self.gradebook = course, assignment, out, gradebook
        self.items = assignment.chosen(course)
        self._digests = {item.id: records.course_digest(item) for item in self.items}
        self._overrides = read_overrides(out)
        self.students = enrol(hand_ins, roster, gradebook.directory if gradebook else None)

    def marks(self, jobs: int | None = None) -> Iterator[Mark]:
        """In the order of `students`."""
        records.grader_digest()
        pool = ThreadPoolExecutor(jobs or len(os.sched_getaffinity(0)))
        try:
            yield from pool.map(self._mark, self.students)
        finally:
            pool.shutdown(cancel_futures=True)

    def loose_ends(self) -> list[str]:
        """Overrides and extensions that fit nobody."""
        names = {student.hand_in.student for student in self.students}
        known = {alias for student in self.students for alias in student.aliases}
        return [
            *(
                f"{OVERRIDES_FILE} names {name}, who is not in this class."
                for name in self._overrides
                if name not in names
            ),
            *(
                f"The extension for {name} fits nobody."
                for name in self.assignment.extensions
                if normal(name) not in known
            ),
        ]

    def _mark(self, student: Student) -> Mark:
        hand_in = student.hand_in
        found = find_work(hand_in.entries(), self.items)
        stored = records.read_record(self.out, hand_in.student)
        record = Record(student=hand_in.student, items=dict(stored.items))
        for item in self.items:
            record.items[item.id] = self._graded(item, found.works[item.id], found.places.get(item.id), stored)
        if record != stored:
            records.write_record(self.out, record)

        mark = mark_for(self.assignment, record, found.doubts + student.doubts, self._overrides.get(record.student, {}))
        mark.name, mark.submitted = student.name, hand_in.submitted
        if hand_in.repository and (commit := last_commit(hand_in.repository)):
            mark.commit, mark.submitted = commit
        aliases = student.aliases
        extension = next((due for name, due in self.assignment.extensions.items() if normal(name) in aliases), None)
        note_lateness(mark, extension or self.assignment.deadline, hand_in.late, bool(extension))
        mark.notes += student.unmatched
        if self.gradebook and student.in_gradebook and mark.status in FINAL and mark.score is not None:
            self.gradebook.enter(student.in_gradebook, mark.score)
        elif student.unmatched and mark.status in FINAL:
            mark.status = "unmatched"
        return mark

    def _graded(self, item: Item, work: Work, place: str | None, stored: Record) -> Graded:
        submission = "" if work.content is None else records.digest([work.content])
        origin = Origin(submission, self._digests[item.id], records.grader_digest())
        earlier = stored.items.get(item.id)
        result = earlier.result if earlier and earlier.origin == origin and not earlier.is_fault else None
        code = (work.content or b"")[:CODE_KEPT].decode("utf-8-sig", "replace") if item.kind == "exercise" else ""
        return Graded(origin, place, printable(code.replace("\r\n", "\n")), result or self._grade(item, work))

    def _grade(self, item: Item, work: Work) -> ItemResult:
        try:
            return grade(self.course, [work], side_by_side=len(self.students) == 1).exercises[0]
        except DaglingsError as fault:
            sheet = Sheet(item)
            sheet.failed(1, fault)
            return sheet.result()
