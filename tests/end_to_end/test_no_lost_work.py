import shutil
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from daglings.course.answers import read_choices
from daglings.errors import DaglingsError
from daglings.workspace import learning
from daglings.workspace.answering import save_answer
from daglings.workspace.cells import save_cell
from daglings.workspace.creating import create
from daglings.workspace.folder import Workspace
from daglings.workspace.progress import read_progress
from daglings.workspace.versions import Versions
from tests.conftest import daglings


def everything(root):
    return {path: path.read_bytes() for path in root.rglob("*") if path.is_file()}


@settings(max_examples=25)
@given(
    st.lists(
        st.tuples(st.sampled_from(["file", "cell", "starter cell", "reset", "init"]), st.integers(0, 3)), max_size=8
    )
)
def test_no_order_of_edits_loses_a_version(small_course, cleanup, actions):
    with tempfile.TemporaryDirectory() as folder:
        workspace, _ = create(Path(folder), small_course)
        path = workspace.file(cleanup)
        for action, version in actions:
            before, text = path.read_bytes(), f"version = {version}\n"
            if action == "file":
                path.write_text(text)
                continue
            if action == "reset":
                copies = learning.reset(workspace, cleanup)
            elif action == "init":
                copies = create(Path(folder))[1]
            else:
                copies = [save_cell(workspace, cleanup, text if action == "cell" else cleanup.starter()).copy]
            kept = [each.read_bytes() for each in (path, *filter(None, copies))]
            assert before in [*kept, cleanup.starter().encode()]


@settings(max_examples=40)
@given(st.lists(st.sampled_from(["editor", "first tab", "second tab", "restart"]), max_size=8))
def test_a_cell_replaces_only_a_version_that_its_tab_has_held(small_course, cleanup, writers):
    with tempfile.TemporaryDirectory() as folder:
        workspace, _ = create(Path(folder), small_course)
        path, last_writer = workspace.file(cleanup), None
        for number, writer in enumerate(["restart", *writers]):
            before, text = path.read_text(), f"version = {number}\n"
            if writer == "restart":
                for tab in ("first tab", "second tab"):
                    Versions(workspace, ("lesson", tab)).open_tab()
            elif writer == "editor":
                path.write_text(text)
            else:
                newer = save_cell(workspace, cleanup, text, tab=("lesson", writer)).newer
                assert bool(newer) == (last_writer not in (None, writer))
                assert path.read_text() == (before if newer else text)
            last_writer = writer if path.read_text() == text else last_writer


def test_a_tab_that_is_opened_later_goes_on_from_the_last_cell(workspace, cleanup):
    save_cell(workspace, cleanup, "first = 1", tab=("lesson", "yesterday"))
    Versions(workspace, ("lesson", "today")).open_tab()
    assert save_cell(workspace, cleanup, "second = 2", tab=("lesson", "today")).copy.read_text() == "first = 1\n"
    save_cell(workspace, cleanup, "third = 3", tab=("scratch", "today"))
    assert save_cell(workspace, cleanup, "second = 2", tab=("lesson", "tomorrow")).newer == b"third = 3\n"


def test_reset_says_where_the_copies_are(workspace, cleanup, course):
    quiz = course.quiz("db-upgrade")
    workspace.file(cleanup).write_text("mine = 1\n")
    workspace.notebook(cleanup).write_text("my notes")
    save_answer(workspace, quiz, quiz.questions[0], ["d"])
    said = "".join(daglings("reset", item.id, cwd=workspace.root).stdout for item in (cleanup, quiz))
    copies = [Path(line.partition(" is in ")[2]).read_text() for line in said.splitlines() if " is in " in line]
    assert copies[:2] == ["mine = 1\n", "my notes"]
    assert '"d"' in copies[2]
    assert '"d"' not in workspace.file(quiz).read_text()


def test_init_after_an_upgrade_adds_and_overwrites_nothing(tmp_path, small_course, cleanup):
    course = shutil.copytree(small_course, tmp_path / "course")
    workspace, _ = create(tmp_path / "work", course)
    workspace.file(cleanup).write_text("mine = 1\n")
    before = everything(workspace.root)
    shutil.copy(course / "quizzes/db-upgrade.toml", course / "quizzes/new.toml")
    (course / "exercises/database/db-cleanup/starter.py").write_text("# another starter\n")
    assert daglings("init", workspace.root).returncode == 0
    after = everything(workspace.root)
    assert before.items() <= after.items()
    assert [path.name for path in after.keys() - before.keys()] == ["new.ipynb"]


def test_a_deleted_notebook_comes_back_with_the_work_in_it(workspace, cleanup):
    save_cell(workspace, cleanup, "mine = 1")
    workspace.notebook(cleanup).unlink()
    create(workspace.root)
    assert "mine = 1" in workspace.notebook(cleanup).read_text()


@pytest.mark.parametrize("syncs_survived", [0, 1])
def test_a_kill_in_the_middle_of_a_save(workspace, cleanup, syncs_survived):
    save_cell(workspace, cleanup, "mine = 1")
    script = f"""
import os
from daglings.workspace.cells import save_cell
from daglings.workspace.folder import Workspace
syncs = iter(range(9))
os.fsync = lambda descriptor: next(syncs) == {syncs_survived} and (os.ftruncate(descriptor, 2), os.kill(os.getpid(), 9))
workspace = Workspace.find()
save_cell(workspace, workspace.course.item("db-cleanup"), "newer = 2")
"""
    assert subprocess.run([sys.executable, "-c", script], cwd=workspace.root).returncode == -9
    assert workspace.file(cleanup).read_text() == "mine = 1\n"
    assert save_cell(workspace, cleanup, "newer = 2").copy.read_text() == "mine = 1\n"


def test_answers_saved_at_once_all_survive(workspace, course):
    quiz = course.quiz("db-upgrade")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda question: save_answer(workspace, quiz, question, ["a"]), quiz.questions))
    assert list(read_choices(workspace.file(quiz).read_text(), quiz).values()) == [["a"]] * len(quiz.questions)


def test_a_broken_answers_file_is_not_overwritten(workspace, course):
    quiz = course.quiz("db-upgrade")
    workspace.file(quiz).write_text("[db-upgrade\n")
    with pytest.raises(DaglingsError, match="line 1"):
        save_answer(workspace, quiz, quiz.questions[0], ["a"])
    assert workspace.file(quiz).read_text() == "[db-upgrade\n"


def test_damaged_progress_is_kept_and_newer_formats_are_refused(workspace):
    progress = workspace.private / "progress.json"
    progress.parent.mkdir(exist_ok=True)
    progress.write_text("{half")
    assert read_progress(workspace).items == {}
    assert b"{half" in everything(workspace.root / "backups").values()
    (workspace.root / "daglings.toml").write_text("format = 2")
    with pytest.raises(DaglingsError, match="Upgrade"):
        Workspace(workspace.root)
