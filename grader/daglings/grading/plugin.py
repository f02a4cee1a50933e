"""The pytest plugin: collects a course's checks for some work, and keeps the score."""

import importlib.util
import sys
import traceback
from collections.abc import Callable, Generator, Iterator
from contextlib import suppress
from functools import cached_property, partial
from types import ModuleType
from typing import Any

import pytest

from daglings.checks.submission import Submission, text_of
from daglings.checks.verdicts import UNREADABLE, Blocked, Verdict
from daglings.course.answers import read_choices
from daglings.course.model import Exercise, Item, Quiz
from daglings.course.work import Work
from daglings.errors import DaglingsError
from daglings.grading.quizzes import judge_answer
from daglings.grading.result import Result
from daglings.grading.scoring import Sheet

CHECK_SECONDS = 15
"""For one exercise's own code. The built-in checks need a small part of one."""


class ExerciseChecks(pytest.Module):
    def __init__(self, *, exercise: Exercise, submission: Submission, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.name = exercise.id
        self.sheet = Sheet(exercise)
        self.submission = submission

    def collect(self) -> list[pytest.Item | pytest.Collector]:
        try:
            checks = sorted(super().collect(), key=lambda check: _step(check)[0])
            for check in checks:
                self.sheet.expect_check(_step(check)[0])
        except (Exception, SystemExit) as error:
            for step in self.sheet.steps:
                self.sheet.failed(step.number, DaglingsError(_in_words(error)))
            raise self.CollectError(self.sheet.steps[0].message) from None
        return checks

    def _getobj(self) -> ModuleType:
        spec = importlib.util.spec_from_file_location(f"checks_of_{self.name}", self.path)
        assert spec and spec.loader
        module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        return module


class QuizChecks(pytest.Collector):
    def __init__(self, *, quiz: Quiz, work: Work, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.quiz, self._work = quiz, work
        self.sheet = Sheet(quiz)

    @cached_property
    def choices(self) -> dict[str, list[str]]:
        try:
            return read_choices(text_of(self._work) if self._work.content else "", self.quiz)
        except DaglingsError as error:
            raise Verdict(str(error), UNREADABLE) from None

    def collect(self) -> Iterator[pytest.Item]:
        for number, question in enumerate(self.quiz.questions, 1):
            check = QuestionCheck.from_parent(self, name=question.id)
            check.add_marker(pytest.mark.step(number))
            self.sheet.expect_check(number)
            yield check


class QuestionCheck(pytest.Item):
    parent: QuizChecks
    explanation = ""

    def runtest(self) -> None:
        index = _step(self)[0] - 1
        chosen = self.parent.sheet.steps[index].chosen = self.parent.choices[self.name]
        self.explanation = judge_answer(self.parent.quiz.questions[index], chosen)

    def reportinfo(self) -> tuple[str, None, str]:
        return "", None, self.nodeid


class Grading:
    def __init__(self, works: list[tuple[Item, Work]], scenes: bool = False, seed: int = 0) -> None:
        self._works = works
        self._scenes = scenes
        self._seed = seed
        self._collectors: list[ExerciseChecks | QuizChecks] = []

    def result(self) -> Result:
        results = []
        for collector in self._collectors:
            results.append(collector.sheet.result())
            if self._scenes and isinstance(collector, ExerciseChecks):
                with suppress(ValueError, TypeError):  # Rows too odd to draw must not cost the score.
                    results[-1].scene = collector.submission.scene()
        return Result.of(results)

    def pytest_configure(self, config: pytest.Config) -> None:
        config.addinivalue_line("markers", "step(number, points=0, needs=()): the step that a check belongs to")
        config.option.continue_on_collection_errors = True  # One exercise's broken checks cost no other its score.

    @pytest.hookimpl(tryfirst=True)
    def pytest_make_collect_report(self, collector: pytest.Collector) -> pytest.CollectReport | None:
        if not isinstance(collector, pytest.Session):
            return None
        self._collectors = [
            ExerciseChecks.from_parent(
                collector,
                path=item.checks,
                nodeid=item.id,
                exercise=item,
                submission=Submission(item, work, self._seed),
            )
            if isinstance(item, Exercise)
            else QuizChecks.from_parent(collector, name=item.id, nodeid=item.id, quiz=item, work=work)
            for item, work in self._works
        ]
        return pytest.CollectReport(collector.nodeid, "passed", None, list(self._collectors))

    @pytest.fixture(scope="module")
    def submission(self, request: pytest.FixtureRequest) -> Iterator[Submission]:
        submission: Submission = request.node.submission
        yield submission
        submission.cancel_unread()

    @pytest.fixture
    def remark(self, request: pytest.FixtureRequest) -> Callable[[str], None]:
        return partial(_owner(request.node).sheet.remark, _step(request.node)[0])

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        yield
        owner, (number, _, needs) = _owner(item), _step(item)
        if isinstance(owner, ExerciseChecks):
            owner.submission.begin_check()
        if owner.sheet.is_settled(number):
            pytest.skip("An earlier check of this step did not pass.")
        for needed in needs:
            if owner.sheet.is_settled(needed):
                raise Blocked(f"This cannot be judged until step {needed} passes.")

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        owner, (number, points, _) = _owner(item), _step(item)
        # Taken away from pytest, which would spend its time on a traceback that nobody should see.
        failure, call.excinfo = call.excinfo, None
        report = yield
        if failure and owner.sheet.is_settled(number):
            report.outcome, report.longrepr = "skipped", (item.nodeid, 0, "An earlier check did not pass.")
        elif failure:
            step = owner.sheet.failed(number, failure.value)
            if step.status == "blocked":
                report.outcome, report.longrepr = "skipped", (item.nodeid, 0, step.message)
            else:
                report.outcome, report.longrepr = "failed", f"Step {number}, {step.title}: {step.message}"
            if isinstance(owner, ExerciseChecks):
                owner.submission.note_failure()
        elif call.when == "call":
            owner.sheet.passed(number, points, getattr(item, "explanation", ""))
        return report


def _in_words(error: BaseException) -> str:
    """Even an assertion is the author's slip here, since no learner code has run."""
    return str(error) if isinstance(error, DaglingsError) else "".join(traceback.format_exception(error, limit=-2))


def _owner(check: pytest.Item) -> ExerciseChecks | QuizChecks:
    return next(node for node in check.listchain() if isinstance(node, ExerciseChecks | QuizChecks))


def _step(check: pytest.Item | pytest.Collector) -> tuple[int, int, tuple[int, ...]]:
    """Its number, what the check earns by itself, and the steps without which it cannot be judged."""
    if not (marker := check.get_closest_marker("step")):
        raise DaglingsError(f"{check.nodeid} has no @pytest.mark.step(number).")
    return marker.args[0], marker.kwargs.get("points", 0), tuple(marker.kwargs.get("needs", ()))
