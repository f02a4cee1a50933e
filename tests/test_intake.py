import io
import json
import subprocess
import zipfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from daglings.classroom.intake.finding import find_work
from daglings.classroom.intake.layouts import hand_ins, last_commit
from daglings.workspace.notebooks import notebook_for
from tests.conftest import write_files, zipped

GRADESCOPE = """
submission_11:
  :submitters:
  - {":name": Student A, ":sid": '007', ":email": a@example.org}
  - {":name": Student B, ":sid": , ":email": b@example.org}
  :created_at: 2027-01-04 09:00:00.000000000 Z
  :score: 0.0
"""
DOWNLOADS = {
    "folders": (
        {"a/deep/er/DB_Cleanup.PY": "A", "b/db-cleanup (1).py.txt": "B", "notes.txt": ""},
        {"a": "A", "b": "B"},
    ),
    "hand-ins": ({"a.zip": zipped({"exercises/db-cleanup/db_cleanup.py": "A"})}, {"a": "A"}),
    "classroom": ({"lab-1-submissions/lab-1-a-x/db_cleanup.py": "A"}, {"a-x": "A"}),
    "classroom50": (
        {"de-lab_submissions_2027_01_04_T_09_00_00/" + name: "A" for name in ("de-lab-a/db_cleanup.py", "scores.csv")},
        {"a": "A"},
    ),
    "canvas": (
        {
            "studenta_501_900_db_cleanup.py": "old",
            "studenta_LATE_501_1000_db_cleanup-1.py": "A",
            "student_b_502_901_hand-in.zip": zipped({"x/db_cleanup.py": "B"}),
            "studentc_503_text.html": "",
            "LATE_anon_x7Yz_902_db_cleanup.py": "D",
        },
        {"studenta": "A", "student_b": "B", "studentc": None, "anon_x7Yz": "D"},
    ),
    "moodle": (
        {
            "Student Á_31_assignsubmission_file/db_cleanup.py": "A",
            "Student B_32_assignsubmission_file_/db_cleanup.py": "B",
            "Student B_33_assignsubmission_file_db_cleanup.py": "C",
        },
        {"Student Á": "A", "Student B (32)": "B", "Student B (33)": "C"},
    ),
    "gradescope": (
        {"export/submission_metadata.yml": GRADESCOPE, "export/submission_11/db_cleanup.py": "A"},
        {"Student A": "A", "Student B": "A"},
    ),
}


def search(download, cleanup):
    return {each.student: find_work(each.entries(), [cleanup]) for each in hand_ins(download, download / "out")}


def search_one(tmp_path, cleanup, files):
    found = search(write_files(tmp_path / "class" / "s", files).parent, cleanup)["s"]
    return found.works[cleanup.id].content, " ".join(found.doubts)


@pytest.mark.parametrize("as_zip", [False, True])
@pytest.mark.parametrize("platform", DOWNLOADS)
def test_each_platforms_download(tmp_path, cleanup, platform, as_zip):
    files, expected = DOWNLOADS[platform]
    download = write_files(tmp_path, {"d.zip": zipped(files)}) / "d.zip" if as_zip else write_files(tmp_path, files)
    found = search(download, cleanup)
    contents = {student: each.works[cleanup.id].content for student, each in found.items()}
    assert contents == {student: text and text.encode() for student, text in expected.items()}
    assert not any(each.doubts for each in found.values())


def test_a_zipped_class_folder_is_not_one_student(tmp_path, cleanup):
    write_files(tmp_path, {"d.zip": zipped({"week 1/a/db_cleanup.py": "A", "week 1/b/db_cleanup.py": "B"})})
    assert list(search(tmp_path / "d.zip", cleanup)) == ["a", "b"]


def test_the_plain_file_wins_and_a_notebook_stands_in(tmp_path, cleanup):
    files = {"n.ipynb": notebook_for(cleanup, "in_cell"), ".ipynb_checkpoints/db_cleanup.py": "stale"}
    assert search_one(tmp_path, cleanup, files) == (b"in_cell\n", "")
    assert search_one(tmp_path, cleanup, {"db_cleanup.py": "plain"}) == (b"plain", "")
    assert "untouched starter" in search_one(tmp_path, cleanup, {"db_cleanup.py": cleanup.starter()})[1]


@pytest.mark.parametrize(
    ("files", "content", "doubt"),
    [
        ({"db_cleanup.py": "1", "old/db_cleanup.py": "2"}, b"1", "different version"),
        ({"db_cleanup.py": "1\n", "copy/db_cleanup.py": "1\r\n"}, b"1\n", ""),
        ({"attempt 2/db_cleanup.py": "old", "attempt 10/db_cleanup.py": "new"}, b"new", ""),
        ({"homework.py": "1"}, b"1", "so homework.py was graded"),
        ({"n.ipynb": '{"cells": [{'}, None, "not a notebook"),
        ({"n.ipynb": json.dumps({"cells": 3})}, None, "not a notebook"),
        ({"work.zip": b"PK\x03\x04 half"}, None, "not a zip"),
        ({"work.rar": b""}, None, "only zip"),
        ({"work.zip": zipped({"../b/db_cleanup.py": "1", "/db_cleanup.py": "2"})}, None, ""),
        ({"work.zip": zipped({str(number): "" for number in range(20_001)})}, None, "more than 20,000"),
    ],
)
def test_conflicts_and_unreadable_files_are_marked(tmp_path, cleanup, files, content, doubt):
    found, doubts = search_one(tmp_path, cleanup, files)
    assert found == content
    assert doubt in doubts if doubt else not doubts


def test_links_do_not_lead_outside(tmp_path, cleanup):
    student = write_files(tmp_path / "class" / "s", {"readme": ""})
    (student / "db_cleanup.py").symlink_to(cleanup.solutions / "step4.py")
    (student / "folder").symlink_to(write_files(tmp_path / "other", {"db_cleanup.py": "theirs"}))
    link, archive = zipfile.ZipInfo("db_cleanup.py"), io.BytesIO()
    link.external_attr = 0o120777 << 16
    with zipfile.ZipFile(archive, "w") as writing:
        writing.writestr(link, str(cleanup.solutions / "step4.py"))
    content, doubts = search_one(tmp_path, cleanup, {"work.zip": archive.getvalue()})
    assert content is None
    assert "leads outside" in doubts


@given(st.data())
def test_a_damaged_zip_never_stops_the_class(tmp_path_factory, cleanup, data):
    content = bytearray(zipped({"x/db_cleanup.py": "work " * 20}))
    for place in data.draw(st.lists(st.integers(0, len(content) - 1), min_size=1, max_size=4)):
        content[place] = data.draw(st.integers(0, 255))
    found, _ = search_one(tmp_path_factory.mktemp("zip"), cleanup, {"work.zip": bytes(content)})
    assert found in (None, b"work " * 20) or (b"work " * 20).startswith(found)


def test_reading_a_commit_runs_nothing_of_the_students(tmp_path):
    def git(*arguments):
        subprocess.run(
            ["git", "-C", tmp_path, "-c", "user.name=s", "-c", "user.email=s@example.org", *arguments], check=True
        )

    git("init", "-q")
    git("commit", "-q", "--allow-empty", "-m", "work")
    for setting in ("core.fsmonitor", "core.pager", "gpg.program"):
        git("config", setting, f"touch {tmp_path}/ran")
    commit, when = last_commit(tmp_path / ".git")
    assert (len(commit), when.tzname()) == (40, "UTC")
    assert not (tmp_path / "ran").exists()
