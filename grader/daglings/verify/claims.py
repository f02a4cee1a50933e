"""What must hold for a course to be sound. Each claim does its own work, and says what is wrong."""

import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from daglings.checks.worlds import world_of
from daglings.course.assignment import Assignment
from daglings.course.editions import write_for_students
from daglings.course.loading import Course
from daglings.course.model import STEP_HEADING, Example, Exercise, Item, Quiz
from daglings.course.samples import read_samples
from daglings.course.trees import MOST_BYTES, RESERVED, Tree, may_be_work
from daglings.course.work import Work
from daglings.errors import DaglingsError
from daglings.isolation.limits import MEGABYTE
from daglings.ownership import OwnFiles
from daglings.player.experiments import Experiment
from daglings.verify.grading import Grader


@dataclass(frozen=True)
class Claim:
    subject: str
    name: str
    test: Callable[[], str | None]
    kind: str = ""
    """What the summary counts it as."""

    def problem(self) -> str | None:
        try:
            return self.test()
        except (AssertionError, DaglingsError, OSError) as error:
            return str(error)


def layout_claim(item: Item) -> Claim:
    return Claim(item.id, "layout", partial(_quiz_layout, item) if isinstance(item, Quiz) else partial(_layout, item))


def claims_about(course: Course, item: Item) -> Iterator[Claim]:
    """Those that no seed changes."""
    yield (layout := layout_claim(item))
    if isinstance(item, Exercise) and not layout.problem():
        yield Claim(item.id, "as students get it", partial(_in_an_edition, course, item))
        for number, example in enumerate(item.examples(), 1):
            yield Claim(item.id, f"example {number}", partial(_example, course, item, example))


def answer_claims(grader: Grader) -> Iterator[Claim]:
    """The starter, each step's solution and each sample get their verdicts."""
    exercise = grader.exercise
    if layout_claim(exercise).problem():
        return

    def claim(name: str, tree: Callable[[], Tree], judge: Callable[..., str | None], *expected: object) -> Claim:
        return Claim(exercise.id, name, lambda: judge(tree(), *expected))

    last = len(exercise.steps)
    yield claim("starter", exercise.starter_files, grader.fails, 1)
    for number in range(1, last):
        yield claim(f"step{number}", partial(exercise.solution_files, number), grader.fails, number + 1)
    yield claim(f"step{last}", exercise.solution_files, grader.passes)
    samples = read_samples(exercise)
    for right in samples.right:
        yield claim(right.name, partial(right.tree, exercise), grader.passes, right.remark)
    for wrong in samples.wrong:
        yield claim(wrong.name, partial(wrong.tree, exercise), grader.fails, wrong.step, wrong.message, wrong.score)


def proofs_claim(course: Course, quizzes: list[Quiz]) -> Iterator[Claim]:
    files = [course.folder / "quizzes" / "proofs" / f"test_{quiz.id.replace('-', '_')}.py" for quiz in quizzes]
    if present := [str(file) for file in files if file.exists()]:
        yield Claim("quizzes", "proofs", partial(_proofs, present))


def _layout(exercise: Exercise) -> str | None:
    numbers = list(range(1, len(exercise.steps) + 1))
    missing = [str(path) for name in ("lesson.md", "checks.py") if not (path := exercise.folder / name).exists()]
    ending = "/" if exercise.is_tree else exercise.suffix
    missing += [f"{exercise.solutions}/step{number}{ending}" for number in numbers if not exercise.step_path(number)]
    if missing:
        return f"Missing: {', '.join(missing)}"
    if list(map(int, STEP_HEADING.findall((exercise.folder / "lesson.md").read_text(encoding="utf-8-sig")))) != numbers:
        return f"lesson.md needs the headings `## Step 1` to `## Step {numbers[-1]}`, in order."
    if not all(step.hints for step in exercise.steps):
        return "Every step needs a hint."
    world_of(exercise, to_play=True)
    read_samples(exercise)
    return _misplaced_file(exercise)


def _misplaced_file(exercise: Exercise) -> str | None:
    supplied = exercise.supplied()
    if sum(path.stat().st_size for path in supplied.values()) > MOST_BYTES:
        return f"world/ holds more than {MOST_BYTES // MEGABYTE} MB, which is the limit."
    for name in supplied:
        if "/" not in name or name.partition("/")[0] in set(RESERVED) - {"work"}:
            return f"world/{name} must be in a folder of the Airflow home, such as include/, work/ or plugins/."
    trees = [exercise.starter_files(), *map(exercise.solution_files, range(1, len(exercise.steps) + 1))]
    for place in (place for tree in trees for place in tree):
        if place in map(exercise.place, supplied):
            return f"{place} is both in world/ and among the learner's files. Keep one."
        if exercise.is_tree and ("/" not in place or place.partition("/")[0] in RESERVED or not may_be_work(place)):
            return (
                f"{place} would never be graded. A learner's files go in folders such as dags/, plugins/ or include/."
            )
    return None


def _quiz_layout(quiz: Quiz) -> str | None:
    if len({question.id for question in quiz.questions}) < len(quiz.questions):
        return "Two questions have the same id."
    for question in quiz.questions:
        if not 1 <= len(question.key) <= (len(question.options) - 1 if question.multiple else 1):
            return f"{question.id}: one option must be right; with `multiple`, some but not all."
        if not (question.hint and question.explanation and all(each.right or each.why for each in question.options)):
            return f"{question.id}: it needs a hint, an explanation, and a `why` for each wrong option."
    return None


def _in_an_edition(course: Course, exercise: Exercise) -> str | None:
    """The checks need no file that an export leaves behind."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        write_for_students(folder, course, Assignment(items={exercise.id: 1}), OwnFiles(folder))
        problem = Grader(Course(folder), exercise).passes(exercise.solution_files())
    return problem and f"Exports carry only an exercise's own folder, without its hidden files. {problem}"


def _example(course: Course, exercise: Exercise, example: Example) -> str | None:
    """It plays as in a new notebook, beside the starter. Only a task that it asks to fail may do so."""
    starter = Work.of_tree(course, exercise, exercise.starter_files())
    found = Experiment.of_example(exercise, example, starter).report().findings
    errors = [each.message for each in found if each.level == "error" and each.kind != "failed-on-request"]
    return "\n\n".join(errors) or None


def _proofs(files: list[str]) -> str | None:
    command = [sys.executable, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider", *files]
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    return (done.stdout + done.stderr)[-4000:] if done.returncode else None
