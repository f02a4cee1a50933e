"""Makes plain `pytest` grade a workspace: all of it, or the exercises under the paths that it is given."""

import signal
from collections.abc import Generator
from pathlib import Path

import pytest

from daglings.course.model import Exercise, Item
from daglings.errors import DaglingsError
from daglings.grading.plugin import CHECK_SECONDS, Grading
from daglings.workspace.folder import Workspace

GRADING = pytest.StashKey[Grading]()


def pytest_configure(config: pytest.Config) -> None:
    try:
        workspace = Workspace(config.rootpath)
        asked = [Path(config.invocation_params.dir, argument.split("::")[0]).resolve() for argument in config.args]
        items = [item for item in workspace.course.items if any(_is_under(workspace, item, path) for path in asked)]
    except DaglingsError as error:
        raise pytest.UsageError(str(error)) from None
    config.stash[GRADING] = Grading([(item, workspace.work(item)) for item in items])
    config.pluginmanager.register(config.stash[GRADING], "daglings")


def _is_under(workspace: Workspace, item: Item, path: Path) -> bool:
    if isinstance(item, Exercise) and path.is_relative_to(workspace.folder(item).resolve()):
        return True
    return any(file.resolve().is_relative_to(path) for file in (workspace.file(item), workspace.notebook(item)))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol() -> Generator[None, object, object]:
    """The checks run in this process, so no warm process can end one that loops."""

    def give_up(*_: object) -> None:
        raise DaglingsError(f"The checks were still busy after {CHECK_SECONDS} seconds.")

    signal.signal(signal.SIGPROF, give_up)
    signal.setitimer(signal.ITIMER_PROF, CHECK_SECONDS)
    try:
        return (yield)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter, config: pytest.Config) -> None:
    if not (config.option.keyword or config.option.collectonly or config.option.maxfail):
        result = config.stash[GRADING].result()
        for remark in (remark for item in result.exercises for remark in item.remarks):
            terminalreporter.write_line(remark)
        for quiz in (item for item in result.exercises if item.answered is not None):
            terminalreporter.write_line(f"{quiz.id}: {quiz.answered} of {len(quiz.steps)} answered")
        terminalreporter.write_line(f"daglings: {result.scored.score} of {result.scored.max_score} points")
