"""One `daglings grade`, from the instructor's files to the results folder."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path

from daglings.classroom import results_folder, upgrading
from daglings.classroom.enrolment import enrol
from daglings.classroom.gradebooks import Gradebook
from daglings.classroom.grading import ClassGrading, GradedStudent
from daglings.classroom.identity import Register, identify
from daglings.classroom.intake.layouts import hand_ins
from daglings.classroom.marking import Marking
from daglings.classroom.people import read_roster, values
from daglings.classroom.publishing import LIST_FILE, Publisher
from daglings.course.assignment import Assignment, read_assignment
from daglings.course.loading import Course
from daglings.course.model import Quiz
from daglings.errors import DaglingsError

Progress = Callable[[Iterable[GradedStudent], int], Iterable[GradedStudent]]


@dataclass(frozen=True, kw_only=True)
class Request:
    submissions: Path
    out: Path
    assignment: Path | None = None
    roster: Path | None = None
    gradebook: Path | None = None
    only: tuple[str, ...] = ()
    regrade: bool = False
    same_assignment: bool = False
    jobs: int | None = None


class Class:
    """Reads and checks all the input, and writes nothing until it is graded."""

    def __init__(self, course: Course, request: Request) -> None:
        self._course, self._request = course, request
        self._file_name = request.assignment.name if request.assignment else ""
        if request.out.resolve() == request.submissions.resolve() or request.out.is_file():
            raise DaglingsError(f"{request.out} cannot hold the results. Name a folder of their own with --out.")
        if all((request.submissions / name).is_file() for name in (results_folder.CLASS_FILE, LIST_FILE)):
            raise DaglingsError(f"{request.submissions} holds results, not submissions. Results go after --out.")
        self.assignment = self._assignment()
        self.items = self.assignment.chosen(course)
        for quiz in (item for item in self.items if isinstance(item, Quiz) and item.is_sealed):
            raise DaglingsError(f"{quiz.id} has no keys in {course.folder}, as in a students' copy. Name your own.")
        self._gradebook = Gradebook(request.gradebook, self.assignment) if request.gradebook else None
        roster = read_roster(request.roster) if request.roster else []
        listed = self._gradebook.people if self._gradebook else []
        canvas_ids = {each for person in (*roster, *listed) for each in values(person.keys, "canvas")}
        known = stored.students if (stored := results_folder.read_class(request.out)) else []
        own_files = filter(None, (request.out, request.assignment, request.roster, request.gradebook))
        self._students, self._left_out = enrol(
            hand_ins(request.submissions, own_files, canvas_ids),
            roster,
            listed,
            known,
            in_groups=self.assignment.groups,
        )

    def grade(self, progress: Progress = lambda graded, _: graded) -> Publisher:
        request, out, students = self._request, self._request.out, self._students
        with results_folder.owning(out):
            stored = results_folder.read_class(out)
            upgraded = None if stored else upgrading.upgrade(out)
            everyone = identify([student.identity for student in students], stored.students if stored else [])
            publisher = Publisher(out, self.assignment, self.items, students, self._gradebook)
            marking = Marking(self.assignment, out, Register(everyone), self._gradebook)
            results_folder.write_class(out, self.assignment, self._file_name, everyone)
            grading = ClassGrading(self._course, self.items, out, request.only, request.regrade)
            graded = progress(grading.graded(students, request.jobs), len(students))
            marks = {mark.student_id: mark for mark in map(marking.mark, graded)}
            marking.save_completed_overrides()
            publisher.marks = [marks[student.identity.id] for student in students]
            publisher.warnings += [*(self._gradebook.remarks if self._gradebook else ()), *marking.warnings]
            if self._left_out:
                publisher.warnings.append(f"These were taken for nobody's work: {', '.join(self._left_out)}.")
            publisher.publish()
            publisher.warnings += filter(None, [upgraded])
        return publisher

    def _assignment(self) -> Assignment:
        request, course = self._request, self._course
        stored = results_folder.read_class(request.out) or upgrading.released_class(request.out)
        asked = read_assignment(request.assignment, course, list(request.only))
        if stored and not request.same_assignment:
            results_folder.require_same(request.out, stored, asked, self._file_name)
        if request.assignment or not stored:
            return asked
        earlier = [part for part in stored.assignment.items if part in course.ids]
        return read_assignment(None, course, [*earlier, *asked.items] if request.only else None)
