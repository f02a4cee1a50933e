import csv
import re
import shutil
from collections import Counter

from daglings.course.model import Exercise, Quiz
from daglings.course.samples import read_samples
from tests.conftest import daglings, right_answers, write_files


def test_the_built_in_course_is_sound():
    done = daglings("verify")
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_built_in_course_is_complete(course):
    assert Counter(item.kind for item in course.items) == {"exercise": 30, "quiz": 8}
    exercises = [item for item in course.items if isinstance(item, Exercise)]
    assert len({exercise.file for exercise in exercises}) == len(exercises)
    for exercise in exercises:
        samples = read_samples(exercise)
        wrong = Counter(sample.step for sample in samples.wrong)
        assert len(samples.right) >= 2, exercise.id
        assert all(len(step.hints) == 3 and wrong[n] >= 2 for n, step in enumerate(exercise.steps, 1)), exercise.id


def test_every_example_of_every_lesson_is_one_that_verify_runs(course):
    """Only the lines that `party-dag` gives the learner to paste are code without being an example."""
    for exercise in (item for item in course.items if isinstance(item, Exercise)):
        prose = "\n".join(passage for passage in exercise.passages() if isinstance(passage, str))
        languages = set(re.findall(r"^ *```(\w+)", prose, re.MULTILINE)) - {"text", "json", "yaml"}
        assert languages == ({"py"} if exercise.id == "party-dag" else set()), exercise.id


def test_most_questions_have_a_proof(course):
    proofs = "".join(path.read_text() for path in course.folder.glob("quizzes/proofs/test_*.py"))
    asked = {(item.id, each.id) for item in course.items if isinstance(item, Quiz) for each in item.questions}
    assert len(asked & set(re.findall(r'proves\("([\w-]+)", "([\w-]+)"\)', proofs))) / len(asked) >= 0.6


def test_verify_notices_an_unsound_course(small_course, tmp_path):
    course = shutil.copytree(small_course, tmp_path / "course")
    solutions = course / "solutions/database/db-cleanup"
    (solutions / "samples.toml").write_text('[[wrong]]\nname = "in fact right"\nstep = 3\nmessage = "x"\n')
    shutil.copy(solutions / "step4.py", solutions / "step1.py")
    lesson = course / "exercises/database/db-cleanup/lesson.md"
    blocks = ("python\n1 / 0", "bash a.sh\nairflow no-such-command", "ini airflow.cfg\nx = 1", "bash\nnot an example")
    lesson.write_text(lesson.read_text() + "".join(f"\n```{block}\n```\n" for block in blocks))
    done = daglings("verify", "db-cleanup", "--course", course)
    assert done.returncode == 1
    unsound = ["example 3", "example 4", "example 5", "step1", "in fact right"]
    assert re.findall(r"✗ db-cleanup: (.*)", done.stdout) == unsound


def test_the_authors_guide_makes_a_course_that_teaches_grades_and_exports(course, tmp_path):
    guide = (course.folder / "docs/author.md").read_text()
    files = dict(
        re.findall(r"^`((?:exercises|solutions|quizzes)/\S+)`(?:[^`]|`(?!``))*?```\w+\n(.*?)^```", guide, re.M | re.S)
    )
    own = write_files(tmp_path / "my-course", files)
    verified = daglings("verify", "--course", own)
    assert verified.returncode == 0, verified.stdout + verified.stderr

    student = tmp_path / "class" / "s1"
    assert daglings("init", student, "--course", own).returncode == 0
    assert "Variables hold settings" in daglings("lesson", cwd=student).stdout
    answers = right_answers(type(course)(own).quiz("first-steps"))
    write_files(student, {"exercises/hello/hello.py": files["solutions/intro/hello/step1.py"], "answers.toml": answers})
    assert daglings("check", cwd=student).returncode == 0
    assert daglings("grade", student.parent, "--out", tmp_path / "out", "--course", own).returncode == 0
    (row,) = csv.DictReader((tmp_path / "out/grades.csv").read_text().splitlines())
    assert (row["student"], row["score"], row["max_score"]) == ("s1", "3", "3")
    for kind in ("github", "classroom50", "gradescope", "gift", "qti"):
        assert daglings("export", kind, tmp_path / kind, "--course", own).returncode == 0
