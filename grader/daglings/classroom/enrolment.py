"""Joins submissions to a roster and a gradebook."""

from collections import Counter
from dataclasses import dataclass, field

from daglings.classroom.intake.layouts import HandIn
from daglings.classroom.people import Directory, Key, Person, normal


@dataclass
class Student:
    hand_in: HandIn
    keys: list[Key]
    name: str = ""
    in_gradebook: Person | None = None
    unmatched: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)

    @property
    def aliases(self) -> set[str]:
        """Everything by which an extension may name this student."""
        return {normal(self.hand_in.student), *(normal(value) for _, value in self.keys)}


def enrol(hand_ins: list[HandIn], roster: Directory | None, gradebook: Directory | None) -> list[Student]:
    """Everyone who handed in, then everyone listed who did not."""
    students = [Student(hand_in, list(hand_in.keys)) for hand_in in hand_ins]
    for directory in filter(None, (roster, gradebook)):
        matches = [directory.find(student.keys) for student in students]
        claims = Counter(matches)
        for student, person in zip(students, matches, strict=True):
            if person is None:
                student.unmatched.append(f"No single row of {directory.table.path.name} fits.")
                continue
            if claims[person] > 1:
                student.doubts.append(f"Another submission also belongs to {person.name}.")
            # A name is the weakest key, so the listed ids go before it.
            student.keys = sorted([*student.keys, *person.keys], key=lambda key: key[0] == "name")
            student.name = student.name or person.name
            student.in_gradebook = person if directory is gradebook else None
        taken = {student.hand_in.student for student in students}
        for person in (person for person in directory.people if person not in claims):
            label = next((value for kind, value in person.keys if kind == "github"), person.name)
            label = f"{label} ({person.keys[0][1]})" if label in taken else label
            taken.add(label)
            in_gradebook = person if directory is gradebook else None
            students.append(Student(HandIn(label, person.keys, []), person.keys, person.name, in_gradebook))
    return students
