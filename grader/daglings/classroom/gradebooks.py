"""Fills scores into a gradebook that the instructor exported from Canvas or Moodle."""

import re
from pathlib import Path

from daglings.classroom.people import Directory, Person, is_identity_heading, normal
from daglings.classroom.tables import Table, csv_text, heading_key, read_table
from daglings.course.assignment import Assignment, number
from daglings.errors import DaglingsError

CANVAS_NOT_STUDENTS = ("points possible", "student, test", "test student")
DECORATION = re.compile(r"^\w+: (?=.* \(Real\)$)| \((?:\d+|Real)\)$", re.IGNORECASE)
"""Canvas writes `Lab 1 (4711)`, and Moodle `Assignment: Lab 1 (Real)`."""


class Gradebook:
    def __init__(self, path: Path, assignment: Assignment) -> None:
        self._table = table = read_table(path, is_identity_heading, "students as Canvas or Moodle does, in English")
        identifier, canvas_id = table.column("Identifier"), table.column("ID")
        is_canvas = table.column("Student") is not None and canvas_id is not None
        self.file_name = "canvas.csv" if is_canvas else "moodle.csv"
        self._decimal_comma = table.delimiter != "," and any(
            re.fullmatch(r"\d+,\d+", cell) for row in table.rows for cell in row
        )
        people = table.rows
        if is_canvas:
            student = table.column("Student") or 0
            kinds = {canvas_id or 0: "canvas"}
            people = [row for row in table.rows if normal(row[student]) not in CANVAS_NOT_STUDENTS]
            self._column = self._own_column(assignment)
            maxima = [(row, self._column) for row in table.rows if normal(row[student]) == "points possible"]
        elif identifier is not None and (grade := table.column("Grade")) is not None:
            kinds, self._column = {identifier: "participant"}, grade
            maxima = [(row, most) for row in table.rows if (most := table.column("Maximum grade")) is not None]
        else:
            kinds, self._column, maxima = {}, self._own_column(assignment), []
        for row, index in maxima:
            self._agree_on_maximum(row, index, assignment.max_score)
        self.directory = Directory(Table(path, table.header, people, table.delimiter), kinds)

    def enter(self, person: Person, score: float) -> None:
        person.row[self._column] = self._written(score)

    def content(self) -> bytes:
        return csv_text([self._table.header, *self._table.rows], self._table.delimiter).encode()

    def _own_column(self, assignment: Assignment) -> int:
        table, title = self._table, assignment.column or assignment.title
        bare = [DECORATION.sub("", heading.strip()) for heading in table.header]
        for headings in (table.header, bare):
            fitting = [index for index, heading in enumerate(headings) if heading_key(heading) == heading_key(title)]
            if len(fitting) > 1:
                raise DaglingsError(
                    f"{table.path} has several columns called {title}. Set `column` to one whole heading."
                )
            if fitting:
                return fitting[0]
        for row in table.rows:
            row.insert(len(table.header), "")
        table.header.append(title)
        return len(table.header) - 1

    def _agree_on_maximum(self, row: list[str], index: int, total: float) -> None:
        stated = row[index].strip().replace(",", ".")
        if not stated:
            row[index] = self._written(total)
        elif re.fullmatch(r"\d+(\.\d+)?", stated) and number(float(stated)) != number(total):
            raise DaglingsError(
                f"In {self._table.path} this assignment is out of {number(float(stated))}, but here it is out of "
                f"{number(total)}. Set `total` in the assignment file to match."
            )

    def _written(self, score: float) -> str:
        return str(number(score)).replace(".", "," if self._decimal_comma else ".")
