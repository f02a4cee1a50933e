"""An author finds the gaps in their checks, and remarks reach the learner."""

import json
import re

from tests.conftest import daglings, grade_class, write_files
from tests.tiny_course import CHECKS, hello, write_course

SOLUTIONS = "solutions/t/hello"
GAP = "greet: drop print('Bye')"
DRAWING = """
import pytest

from daglings.checks.authoring import *


@pytest.mark.step(1)
def test_greets(submission, remark):
    (name,) = submission.draw().words(1)
    trial = submission.play(Scenario(variables={"name": name}, actions=[Trigger("hello")]))
    trial.printed("greet", name)
    if place := trial.code_has("eval"):
        remark(f"`eval` runs <anything>.\\n  {place}")
"""
BY_NAME = hello("", "from airflow.sdk import Variable; print(Variable.get('name'))")


def verify(course, *options):
    done = daglings("verify", "hello", "--course", course, *options)
    return done, re.findall(r"✗ (.*)", done.stdout)


def test_mutants_find_a_gap_until_it_is_listed_as_harmless(tmp_path):
    course = write_files(write_course(tmp_path, CHECKS), {f"{SOLUTIONS}/step1.py": hello("Hello", "print('Bye')")})
    done, problems = verify(course, "--mutants")
    assert (done.returncode, problems) == (1, [f"hello: {GAP}"]) and "hello.py, line 7" in done.stdout

    def harmless(*names):
        write_files(course, {f"{SOLUTIONS}/samples.toml": f'[[harmless]]\nreason = "Chat."\nmutants = {list(names)}'})
        return verify(course, "--mutants")

    done, problems = harmless(GAP)
    assert done.returncode == 0 and "4 mutants, 1 listed as harmless, and 3 rewrites." in done.stdout
    done, problems = harmless(GAP, "greet: empty the task", "no such")
    assert problems == ["hello: list of harmless mutants", "hello: greet: empty the task"] and "no such" in done.stdout


def test_mutants_prove_nothing_if_the_model_or_a_rewrite_fails(tmp_path):
    fussy = CHECKS.replace('"Hello" in output', '["Hello"] == output')
    assert verify(write_course(tmp_path / "a", fussy), "--mutants")[1] == ["hello: rewritten: documented and talkative"]
    course = write_files(write_course(tmp_path / "b"), {f"{SOLUTIONS}/step1.py": hello("Hullo")})
    assert "hello: model solution" in verify(course, "--mutants")[1]
    write_files(course, {f"{SOLUTIONS}/step1.py": hello("Hello", "if")})
    assert verify(course, "--mutants")[1] == ["hello: model solution"]


def test_other_seeds_fail_an_answer_that_is_fitted_to_the_default_one(tmp_path):
    course = write_course(tmp_path / "c", DRAWING)
    told = daglings("check", "hello", "--course", course, "--file", course / "exercises/t/hello/starter.py").stdout
    write_files(course, {f"{SOLUTIONS}/step1.py": hello(re.search(r'Expected "(\w+)"', told)[1])})
    assert verify(course)[1] == []
    assert verify(course, "--seeds", 3)[1] == ["hello, seed 1: step1", "hello, seed 2: step1"]
    write_files(course, {f"{SOLUTIONS}/step1.py": BY_NAME})
    assert verify(course, "--seeds", 3)[0].returncode == 0


def test_a_remark_costs_nothing_and_is_shown_everywhere(tmp_path):
    course, risky = write_course(tmp_path / "c", DRAWING), BY_NAME.replace("print('')", "eval('1')")
    check = (
        "check",
        "hello",
        "--course",
        course,
        "--file",
        write_files(tmp_path / "s/ada", {"hello.py": risky}) / "hello.py",
    )
    done = daglings(*check)
    assert done.returncode == 0 and "costs no points" in done.stdout and "hello.py, line 8: eval('1')" in done.stdout
    (step,) = json.loads(daglings(*check, "--json").stdout)["exercises"][0]["steps"]
    assert (step["status"], step["score"]) == ("passed", 2) and "`eval`" in step["message"]
    grade_class(tmp_path)
    assert "runs &lt;anything&gt;" in next((tmp_path / "r/feedback").glob("*.html")).read_text()

    write_files(course, {f"{SOLUTIONS}/step1.py": risky})
    assert "Expected no remark" in verify(course)[0].stdout
