"""How results look in a terminal. Piped output is plain."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import cache
from typing import TYPE_CHECKING, TypeVar

from daglings.checks.verdicts import Status
from daglings.grading.client import WARMING
from daglings.grading.result import MARKS, ItemResult, Result

if TYPE_CHECKING:
    from rich.console import Console

STYLES: dict[Status, str] = {
    "passed": "green",
    "failed": "red",
    "timeout": "red",
    "blocked": "dim",
    "missing": "yellow",
    "error": "magenta",
}
Thing = TypeVar("Thing")


@cache
def terminal() -> "Console | None":
    """None when output is piped, which then also saves the time to import Rich."""
    if not sys.stdout.isatty():
        return None
    from rich.console import Console

    return Console(markup=False, highlight=False, emoji=False)


def say(text: str, style: str = "", indent: int = 0) -> None:
    if console := terminal():
        from rich.padding import Padding
        from rich.text import Text

        styled = Text(text, style)
        styled.highlight_regex(r"`[^`\n]+`", "cyan")
        console.print(Padding(styled, (0, 0, 0, indent), expand=False))
    else:
        print(re.sub(r"(?m)^(?=.)", " " * indent, text), flush=True)


def say_markdown(text: str) -> None:
    if console := terminal():
        from rich.markdown import Markdown

        console.print(Markdown(text, code_theme="ansi_dark"), width=min(console.width, 120))
    else:
        print(text)


def say_code(text: str, language: str) -> None:
    if console := terminal():
        from rich.syntax import Syntax

        console.print(Syntax(text, language, theme="ansi_dark", word_wrap=True))
    else:
        print(text, end="")


def show_item(item: ItemResult, *, brief: bool = False) -> None:
    """In brief, work that has earned nothing yet takes one line."""
    if item.answered is not None:
        _show_answered(item)
        return
    say(f"{item.id}: {item.title}  {item.score}/{item.max_score}", "bold")
    if brief and item.kind == "quiz" and not any(step.chosen or step.status != "missing" for step in item.steps):
        return
    said = set()
    for step in item.steps:
        note = "" if step.status == "passed" else f"  {step.status}"
        line = f"{MARKS[step.status]} {step.number}. {step.title}  {step.score}/{step.max_score}{note}"
        say(line, STYLES[step.status], indent=2)
        if step.message in item.remarks:
            say(f"\n{step.message}\n", indent=6)
        worth_reading = step is item.first_open or step.status == "error" or item.kind == "quiz"
        if worth_reading and step.status != "passed" and step.message not in said:
            said.add(step.message)
            say(f"\n{step.message}\n", indent=6)
            if brief and not item.score and item.kind == "exercise":
                return


def _show_answered(quiz: ItemResult) -> None:
    say(f"{quiz.id}: {quiz.title}  {quiz.answered} of {len(quiz.steps)} answered", "bold")
    for step in quiz.steps if any(step.status != "missing" for step in quiz.steps) else ():
        if step.status == "blocked":
            say(f"✓ {step.number}. {step.title}  answered: {', '.join(step.chosen or ())}", indent=2)
        else:
            say(f"{MARKS[step.status]} {step.number}. {step.title}  {step.message}", STYLES[step.status], indent=2)


def show_total(result: Result) -> None:
    scored = result.scored
    if len(scored.exercises) < len(result.exercises):
        total = f"Total so far: {scored.score}/{scored.max_score}. " if scored.exercises else ""
        say(f"{total}Quiz answers are scored after you hand in.", "bold")
    elif len(result.exercises) > 1:
        say(f"Total: {result.score}/{result.max_score}", "bold")
    elif result.passed:
        say("All passed.", "bold green")


@contextmanager
def waiting(message: str) -> Iterator[None]:
    """On standard error, so that JSON stays clean."""
    if sys.stderr.isatty():
        from rich.console import Console

        with Console(stderr=True).status(message):
            yield
    else:
        print(message, file=sys.stderr)
        yield


def warming() -> AbstractContextManager[None]:
    return waiting(WARMING)


def counted(things: Iterable[Thing], total: int, description: str) -> Iterable[Thing]:
    if console := terminal():
        from rich.progress import track

        return track(things, description, total, console=console, transient=True)
    return things
