import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from daglings.classroom.gradebooks import Gradebook
from daglings.classroom.people import read_roster
from daglings.classroom.tables import csv_text
from daglings.course.assignment import Assignment
from daglings.errors import DaglingsError

LAB = Assignment(title="Lab 1", total=10, items={"db-cleanup": 1})
ROSTER = [["identifier", "github_username", "name"], ["0042", "Login-A", "Muñoz, Zoë"], ["43", "", "Student; B"]]
CANVAS = """Student,ID,SIS User ID,SIS Login ID,Section,Quiz (1),Lab 1 (4711),Final Score
,,,,,Manual Posting,,
    Points Possible,,,,,5.00,10.00,(read only)
"A, Student",501,42,a,S,4.5,,90
"A, Student",502,43,b,S,EX,1,20
"Student, Test",9,,,S,,,
"""


def gradebook(tmp_path, text, assignment=LAB):
    (tmp_path / "export.csv").write_text(text)
    return Gradebook(tmp_path / "export.csv", assignment)


@given(
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from(",;\t"),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.lists(st.sampled_from([[], ["Data engineering, spring"], ["", "", ""], ["Name"]]), max_size=3),
    st.sampled_from([str.lower, str.upper, lambda heading: f" {heading.replace('_', ' ').title()} "]),
)
def test_a_roster_as_spreadsheets_save_it(tmp_path_factory, encoding, delimiter, ending, above, spelling):
    text = io.StringIO()
    rows = [*above, list(map(spelling, ROSTER[0])), ROSTER[1], ["", "", ""], ROSTER[2]]
    csv.writer(text, delimiter=delimiter, lineterminator=ending).writerows(rows)
    path = tmp_path_factory.mktemp("roster") / "roster.csv"
    path.write_bytes(text.getvalue().encode(encoding))
    roster = read_roster(path)
    assert [person.name for person in roster.people] == ["Muñoz, Zoë", "Student; B"]
    assert roster.find([("github", "login-a")]) is roster.find([("id", "42")]) is roster.people[0]


@given(st.text(st.characters(codec="utf-8", exclude_characters="\0")))
def test_no_cell_becomes_a_formula(text):
    for start in "=+-@":
        ((cell,),) = csv.reader(io.StringIO(csv_text([[f"{start}A1{text}"]]), newline=""))
        assert cell == f"'{start}A1{text}"


def test_canvas_gets_its_own_export_back_filled_in(tmp_path):
    book = gradebook(tmp_path, CANVAS)
    assert len(book.directory.people) == 2
    assert book.directory.find([("name", "Student A")]) is None
    assert book.directory.find([("canvas", "999"), ("id", "42")]) is None
    book.enter(book.directory.find([("canvas", "501")]), 7.499)
    assert book.file_name == "canvas.csv"
    assert "a,S,4.5,7.5,90\r\n" in book.content().decode()
    assert "b,S,EX,1,20\r\n" in book.content().decode()


def test_a_new_canvas_column_gets_its_points_possible(tmp_path):
    lines = gradebook(tmp_path, CANVAS.replace("Lab 1", "Lab 10")).content().decode().splitlines()
    assert lines[0].endswith(",Lab 1")
    assert lines[1 + ("Manual" in lines[1])].endswith(",10")


def test_another_maximum_is_refused(tmp_path):
    with pytest.raises(DaglingsError, match="out of 20"):
        gradebook(tmp_path, CANVAS.replace("10.00", "20.00"))


def test_moodle_worksheet_with_decimal_commas(tmp_path):
    book = gradebook(
        tmp_path, "Identifier;Full name;Grade;Maximum Grade;Last modified (grade)\nParticipant 31;A;;10,00;-\n"
    )
    book.enter(book.directory.find([("participant", "31")]), 7.5)
    assert book.content().decode().splitlines()[1] == "Participant 31;A;7,5;10,00;-"


def test_moodle_gradebook_export(tmp_path):
    book = gradebook(
        tmp_path, '"First name","Last name","Email address","Assignment: Lab 1 (Real)"\nStudent,A,a@example.org,-\n'
    )
    book.enter(book.directory.find([("participant", "31"), ("name", "Student A")]), 10)
    assert (book.file_name, book.content().decode().splitlines()[1]) == ("moodle.csv", "Student,A,a@example.org,10")


def test_a_file_that_is_no_roster_names_the_cause(tmp_path):
    (tmp_path / "roster.csv").write_text("a,b\n1,2\n")
    with pytest.raises(DaglingsError, match="no header row"):
        read_roster(tmp_path / "roster.csv")
