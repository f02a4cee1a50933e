"""What people made with the release at commit 2e17c91 works as it is."""

import json
import shutil
from pathlib import Path

import pytest

from daglings.workspace.cells import save_cell
from daglings.workspace.folder import Workspace
from daglings.workspace.progress import read_progress
from tests.conftest import contents, daglings, rows
from tests.end_to_end.test_notebooks import execute, shown


@pytest.fixture
def released(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "released/2e17c91-workspaces.zip", tmp_path)
    return tmp_path


@pytest.mark.parametrize("name", ["plain", "assigned"])
def test_a_workspace(released, name, cleanup):
    root, before = released / name, contents(released / name)
    workspace = Workspace(root)
    exercise = workspace.course.exercise("db-cleanup")
    standing = read_progress(workspace).of(exercise)
    assert (standing.score, standing.hints) == (8, {4: 1})
    assert daglings("init", root).returncode == 0
    assert before.items() <= contents(root).items()
    assert json.loads(daglings("check", "db-cleanup", "--json", cwd=root).stdout)["score"] == 8
    assert "db-cleanup: 8/10" in shown(execute(workspace, exercise)[0])

    saved = save_cell(workspace, exercise, cleanup.solution())
    assert not saved.newer
    assert len(list(saved.copy.parent.iterdir())) > 1  # It joins the release's backups.
    assert daglings("hand-in", cwd=root).returncode == 0
    (released / "class").mkdir()
    shutil.copy(root / "hand-in.zip", released / "class/a.zip")
    assert daglings("grade", released / "class", "--out", released / "r", "--only", "db-cleanup").returncode == 0
    assert (rows(released / "r")["a"]["score"], rows(released / "r")["a"]["status"]) == ("10", "graded")


def test_the_author_guides_course(released):
    done = daglings("verify", "--course", released / "guide")
    assert done.returncode == 0, done.stdout + done.stderr
