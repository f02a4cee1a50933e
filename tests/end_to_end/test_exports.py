"""Each bundle is unpacked in a clean folder, installed, and run as its platform would run it."""

import base64
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pytest
import yaml

from daglings.course.model import Quiz
from tests.conftest import daglings, right_answers, without, write_files
from tests.tiny_course import hello, quiz_text, write_course

ASSIGNMENT = """
title = "Lab 1"
total = 25
items = { db-cleanup = 4, db-upgrade = 1 }
extensions = { private-name = 2027-02-01T00:00:00Z }
"""


def export(kind, folder, practice=False):
    write_files(folder.parent, {"lab.toml": f"graded = {str(not practice).lower()}\n{ASSIGNMENT}"})
    done = daglings("export", kind, folder, "--assignment", folder.parent / "lab.toml")
    assert done.returncode == 0, done.stderr
    return folder


def run(command, cwd, **variables):
    return subprocess.run(command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True)


@pytest.mark.parametrize("kind", ["github", "classroom50", "init"])
def test_students_can_read_no_solution_key_or_late_hint(tmp_path, course, cleanup, kind):
    folder = tmp_path / "out"
    for practice in (True, False):  # The graded edition replaces a practice one.
        export("gift" if kind == "init" else kind, tmp_path / "gift" if kind == "init" else folder, practice)
        if kind == "init":
            assert daglings("init", folder, "--assignment", tmp_path / "lab.toml").returncode == 0
    readable = "".join(path.read_text() for path in folder.rglob("*") if path.is_file())
    question = course.quiz("db-upgrade").questions[0]
    secrets = [
        "right = true",
        "private-name",
        "cutoff)).rowcount",
        cleanup.steps[2].hints[2][:30],
        question.explanation[-30:],
    ]
    assert [secret for secret in secrets if secret in readable] == []
    assert question.text[:30] in readable


def test_github(tmp_path, course, cleanup):
    checkout = shutil.copytree(export("github", tmp_path / "template", practice=True), tmp_path / "student")
    hostile = cleanup.solution().replace("Deleted {", "::error::one\\n::error::two ##[error]``` {")
    answers = right_answers(course.quiz("db-upgrade"))
    write_files(checkout, {"exercises/db-cleanup/db_cleanup.py": hostile, "answers.toml": answers})
    runner = {name: str(tmp_path / name) for name in ("RUNNER_TEMP", "GITHUB_OUTPUT", "GITHUB_STEP_SUMMARY")}
    (job,) = yaml.safe_load((checkout / ".github/workflows/grade.yml").read_text())["jobs"].values()
    assert job["steps"][1]["with"] == {"python-version": "3.13"}
    installed, graded = (run(["bash", "-e", "-c", step["run"]], checkout, **runner) for step in job["steps"][2:])
    assert (installed.returncode, graded.returncode) == (0, 1), installed.stderr + graded.stderr

    assert [line for line in graded.stdout.splitlines() if line.lstrip().startswith("::") or "##[" in line] == [
        "::notice title=Autograding complete::Points 21/25",
        '::notice title=Autograding report::{"totalPoints":21,"maxPoints":25}',
    ]
    result = json.loads(base64.b64decode((tmp_path / "GITHUB_OUTPUT").read_text().removeprefix("result=")))
    assert (result["version"], result["status"], result["max_score"]) == (1, "fail", 25)
    assert sum(test["score"] for test in result["tests"]) == 21
    assert "````text" in (tmp_path / "GITHUB_STEP_SUMMARY").read_text()


@pytest.mark.skipif(not (shutil.which("actionlint") or os.environ.get("CI")), reason="Needs actionlint on the PATH.")
def test_the_workflow_passes_actionlint(tmp_path):
    done = run(["actionlint", ".github/workflows/grade.yml"], export("github", tmp_path / "template"))
    assert done.returncode == 0, done.stdout


def test_classroom50(tmp_path, cleanup):
    bundle, checkout = export("classroom50", tmp_path / "bundle"), tmp_path / "student"
    assert sum(path.stat().st_size for path in bundle.rglob("*")) < 10 * 2**20
    forger = (
        f"{cleanup.solution(3)}import contextlib\nwith contextlib.suppress(OSError):\n    "
        f"open({str(checkout / 'forged')!r}, 'w')\n"
    )
    write_files(checkout, {"db_cleanup.py": forger, "venv.py": "raise SystemExit(1)", "uv.toml": "broken"})
    (checkout / "release-body.md").symlink_to(bundle / "autograder.py")
    platform = {"CLASSROOM": "de", "ASSIGNMENT": "lab-1", "SUBMISSION_TAG": "submit/1", "USERNAME": "s"}
    done = run([sys.executable, bundle / "autograder.py"], checkout, **platform, COMMIT_URL="c", RELEASE_URL="r")
    assert done.returncode == 0, done.stderr

    result = json.loads((checkout / "result.json").read_text())
    allowed = (
        "schema classroom assignment submission commit release review score max-score tests owner "
        "assignment_type datetime"
    )
    assert result.keys() == set(allowed.split())
    assert (result["schema"], result["score"], result["max-score"]) == ("classroom50/result/v1", 16, 20)
    assert {type(row[key]) for row in (result, *result["tests"]) for key in ("score", "max-score")} == {int}
    assert "Deleted" in (checkout / "release-body.md").read_text()
    assert "Classroom 50 runs" in (bundle / "autograder.py").read_text()
    assert not (checkout / "forged").exists()


@pytest.mark.skipif(os.geteuid() != 0, reason="Gradescope runs its autograders as root.")
def test_gradescope_without_landlock(tmp_path, course, cleanup):
    with (
        tempfile.TemporaryDirectory(dir="/tmp") as name,
        zipfile.ZipFile(export("gradescope", tmp_path / "out") / "autograder.zip") as bundle,
    ):
        root = Path(name)
        root.chmod(0o755)
        source = root / "autograder/source"
        bundle.extractall(source)
        for script in ("setup.sh", "run_autograder"):
            assert bundle.getinfo(script).external_attr >> 16 & 0o111
            # The same scripts under another root, and without changing this machine's packages.
            moved = re.sub(r"(?<=[ =])/(autograder|opt)", rf"{root}/\1", (source / script).read_text())
            (source / script).write_text(moved.replace("apt-get", ":"))
        installed = run(["bash", source / "setup.sh"], source)
        assert installed.returncode == 0, installed.stderr

        attempts = f"open('{root}/autograder/results/forged', 'w')", f"open('{source}/course/quizzes/db-upgrade.toml')"
        forger = cleanup.solution() + "".join(
            f"try:\n    {attempt}\n    retention_days = None\nexcept PermissionError:\n    pass\n"
            for attempt in attempts
        )
        work = {"db_cleanup.py": f"{forger}import kit.helper\n", "kit/helper.py": ""}
        work |= {"answers.toml": right_answers(course.quiz("db-upgrade"))}
        write_files(root / "autograder/submission", work)
        (root / "autograder/results").mkdir()
        done = run([*without("landlock"), "bash", source / "run_autograder"], root / "autograder", TMPDIR=name)
        assert done.returncode == 0, done.stderr
        result = json.loads((root / "autograder/results/results.json").read_text())
    assert result["score"] == sum(test["score"] for test in result["tests"]) == 25
    assert [test["visibility"] for test in result["tests"]] == ["visible"] * 4 + ["after_published"] * 10


def test_gift_keeps_its_markup_out_of_the_text(tmp_path, course):
    assert daglings("export", "gift", tmp_path).returncode == 0
    for quiz in (item for item in course.items if isinstance(item, Quiz)):
        blocks = (tmp_path / f"{quiz.id}.txt").read_text().split("\n\n")[1:]
        for question, block in zip(quiz.questions, blocks, strict=True):
            opening, *answers, feedback, closing = re.sub(r"\\.", "", block).splitlines()
            assert re.fullmatch(r"::[^:]+::\[html\][^:#={}~]+\{", opening)
            marks = [
                re.fullmatch(r"  (=|~%[\d.]+%)?(?:~|~%-100%)?[^:#={}~]+(?:#[^:#={}~]+)?", each)[1] for each in answers
            ]
            assert [bool(mark) for mark in marks] == [option.right for option in question.options]
            assert (feedback[:6], closing) == ("  ####", "}")


def test_qti_scores_exactly_the_key(tmp_path, course):
    assert daglings("export", "qti", tmp_path).returncode == 0
    for quiz in (item for item in course.items if isinstance(item, Quiz)):
        with zipfile.ZipFile(tmp_path / f"{quiz.id}.zip") as package:
            listed = ElementTree.fromstring(package.read("imsmanifest.xml")).find(".//{*}file").get("href")
            items = ElementTree.fromstring(package.read(listed)).findall(".//{*}item")
        for question, item in zip(quiz.questions, items, strict=True):
            condition = item.find(".//{*}respcondition[@continue='No']/{*}conditionvar")
            wanted = condition.findall("{*}varequal") + condition.findall("{*}and/{*}varequal")
            assert [each.text[-1] for each in wanted] == question.key
            assert re.match(r"[\w ]+", quiz.intro.strip("`\n"))[0] in item.find(".//{*}mattext").text


def test_qti_ids_hold_no_word_by_which_canvas_routes_feedback(tmp_path):
    quiz = quiz_text({"wrong-turn": "a", "correct-solution": "b", "general": "a"}, points=2)
    course = write_files(tmp_path / "c", {"quizzes/solutions.toml": quiz})
    assert daglings("export", "qti", tmp_path, "--course", course).returncode == 0
    with zipfile.ZipFile(tmp_path / "solutions.zip") as package:
        found = ElementTree.fromstring(package.read(package.namelist()[1])).iterfind(".//{*}itemfeedback")
    own = [each.get("ident") for each in found if each.get("ident") != "general_fb"]
    assert len(set(own)) == 3
    assert [each for each in own if re.search("wrong|correct|solution|general", each)] == []
    assert "solutions/wrong-turn (2)" in daglings("export", "gift", tmp_path, "--course", course).stdout


@pytest.mark.parametrize("platform", ["github", "classroom50", "gradescope"])
def test_one_exercises_fault_costs_no_other_its_score(tmp_path, platform, fresh_grader):
    course = write_course(tmp_path / "c")
    broken = shutil.copytree(course / "exercises/t/hello", course / "exercises/t/broken")
    (broken / "exercise.toml").write_text((broken / "exercise.toml").read_text().replace("hello.py", "other.py"))
    (broken / "checks.py").write_text("import os; os._exit(0)")
    (course / "assignment.toml").write_text("items = { broken = 5, hello = 2 }")
    work = write_files(tmp_path / "submission", {"hello.py": hello("Hello"), "other.py": hello("Hello")})
    names = ("CLASSROOM", "ASSIGNMENT", "SUBMISSION_TAG", "USERNAME", "COMMIT_URL", "RELEASE_URL")
    as_a_user = "import os, runpy; os.geteuid = lambda: 1; runpy.run_module('daglings', run_name='__main__')"
    command = [sys.executable, "-c", as_a_user, "autograde", platform, work, "--course", course]
    done = run(command, tmp_path, **dict.fromkeys(names, "x"), **fresh_grader)
    if platform == "github":
        assert (done.returncode, "Points 2/2" in done.stdout, "broken is not scored" in done.stdout) == (2, True, True)
        return
    result = json.loads(next(tmp_path.glob("*/result*.json")).read_text())
    assert (done.returncode, result["score"], result.get("max-score", 2)) == (0, 2, 2)
    assert "broken: not scored" in json.dumps(result["tests"][-1])
    assert platform != "gradescope" or ("INCOMPLETE" in result["output"] and "score" not in result["tests"][-1])
