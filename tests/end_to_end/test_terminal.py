import json
import subprocess
import sys
import zipfile

import pytest

from tests.conftest import DAGLINGS, daglings, right_answers


@pytest.fixture
def run(workspace):
    return lambda *arguments, **options: daglings(*arguments, cwd=workspace.root, **options)


def test_check_prints_the_result_contract(run, workspace, cleanup):
    workspace.file(cleanup).write_text(cleanup.solution(2))
    done = run("check", "db-cleanup", "--json")
    result = json.loads(done.stdout)
    assert (done.returncode, result["schema"], result["score"], result["max_score"]) == (1, "daglings/result/v1", 3, 10)
    third = result["exercises"][0]["steps"][2]
    assert (third["number"], third["status"], third["score"], third["max_score"]) == (3, "failed", 0, 5)
    listed = json.loads(run("list", "--json").stdout)[0]
    assert (
        listed.items() >= {"id": "db-cleanup", "kind": "exercise", "track": "database", "steps": 4, "score": 3}.items()
    )


def test_piped_output_is_plain(run):
    for command in ("check", "list", "lesson", "hint", "--help"):
        output = run(command).stdout
        assert output
        assert "\x1b" not in output


def test_a_terminal_without_unicode(run):
    assert "db-cleanup" in run("list", env={"PYTHONIOENCODING": "ascii"}).stdout


def test_wrong_usage_exits_with_2(run, tmp_path):
    mistyped = run("check", "db-clenup")
    assert (mistyped.returncode, mistyped.stdout) == (2, "")
    assert "Did you mean db-cleanup?" in mistyped.stderr
    outside = daglings("hint", cwd=tmp_path)
    assert (outside.returncode, "daglings init" in outside.stderr) == (2, True)


def test_hints_climb_and_follow_the_open_step(run, workspace, cleanup):
    assert cleanup.steps[0].hints[1] not in run("hint").stdout
    assert cleanup.steps[0].hints[1] in run("hint").stdout
    workspace.file(cleanup).write_text(cleanup.solution(1))
    assert cleanup.steps[1].hints[0] in run("hint").stdout
    workspace.file(cleanup).write_text(cleanup.starter())
    assert cleanup.steps[0].hints[2] in run("hint").stdout


def test_run_plays_an_answer_or_an_example_by_the_exercises_id(run, workspace, cleanup):
    workspace.file(cleanup).write_text(cleanup.solution())
    assert "Deleted 180 old task instances" in run("run", "db-cleanup", "--for", "1h").stdout
    assert "After: ['report_title']" in run("run", "db-cleanup", "--example", "2").stdout
    assert "has 2 examples" in run("run", "db-cleanup", "--example", "3").stderr
    assert json.loads(run("list", "--json").stdout)[0]["score"] == 0


def test_the_solution_comes_after_passing_or_on_request(run, workspace, cleanup):
    assert "rowcount" not in run("solution", stdin=subprocess.DEVNULL).stdout
    assert run("solution", "--yes").stdout == cleanup.solution()
    workspace.file(cleanup).write_text(cleanup.solution())
    assert run("check", "db-cleanup").returncode == 0
    assert run("solution").stdout == cleanup.solution()


def test_a_quiz_saves_each_answer_and_resumes(run, course):
    first, second = course.quiz("db-upgrade").questions[:2]
    wrong = next(letter for letter in second.lettered if letter not in second.key)
    output = run("quiz", input=f"zz\n?\n{first.key[0].upper()}\n{wrong}\n").stdout
    assert all(text in output for text in (first.hint, first.explanation, second.lettered[wrong].why, "1/10"))
    assert "Question 1 " not in run("quiz", input="q\n").stdout


def test_watch_in_a_pipe_rechecks_on_save_and_moves_on(workspace, cleanup):
    with subprocess.Popen([*DAGLINGS, "watch"], cwd=workspace.root, stdout=subprocess.PIPE, text=True) as watch:
        try:
            assert any("and save" in line for line in watch.stdout)
            workspace.replace(workspace.file(cleanup), cleanup.solution().encode())
            output = watch.communicate(timeout=90)[0]
        finally:
            watch.kill()
    assert "10/10" in output
    assert "Every exercise is done" in output


def test_plain_pytest_grades_a_workspace(workspace, course, cleanup):
    def pytest_in(folder):
        return subprocess.run([sys.executable, "-m", "pytest"], cwd=folder, capture_output=True, text=True)

    started = pytest_in(workspace.file(cleanup).parent)
    assert started.returncode == 1
    assert "Airflow found no DAG" in started.stdout
    assert "0 of 10 points" in started.stdout
    workspace.file(cleanup).write_text(cleanup.solution())
    quizzes = [course.quiz("db-upgrade"), course.quiz("pool-tuning")]
    workspace.file(quizzes[0]).write_text("".join(map(right_answers, quizzes)))
    finished = pytest_in(workspace.root)
    assert (finished.returncode, "30 of 30 points" in finished.stdout) == (0, True)


def test_hand_in_zips_the_files_and_warns_of_an_unsaved_cell(run, workspace, cleanup):
    notebook = workspace.notebook(cleanup)
    assert "differs" not in run("hand-in").stdout
    notebook.write_text(notebook.read_text().replace("# Step 1: create the DAG.", "unsaved = 1"))
    assert "differs" in run("hand-in").stdout
    names = zipfile.ZipFile(workspace.root / "hand-in.zip").namelist()
    assert names == ["exercises/db-cleanup/db_cleanup.py", "answers.toml"]
