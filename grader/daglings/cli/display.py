"""How results look in a terminal. Rich leaves the styles out when output is piped."""

import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import TypeVar

from rich.console import Console
from rich.padding import Padding
from rich.text import Text

from daglings.checks.result import MARKS, ItemResult, Result, Status

STYLES: dict[Status, str] = {
    "passed": "green",
    "failed": "red",
    "timeout": "red",
    "blocked": "dim",
    "missing": "yellow",
    "error": "magenta",
}
Thing = TypeVar("Thing")

console = Console(markup=False, highlight=False, emoji=False)


def say(text: str, style: str = "", indent: int = 0) -> None:
    styled = Text(text, style)
    styled.highlight_regex(r"`[^`\n]+`", "cyan")
    if console.is_terminal:
        console.print(Padding(styled, (0, 0, 0, indent), expand=False))
    else:
        print(re.sub(r"(?m)^(?=.)", " " * indent, text))


def say_markdown(text: str) -> None:
    if console.is_terminal:
        from rich.markdown import Markdown

        console.print(Markdown(text, code_theme="ansi_dark"), width=min(console.width, 120))
    else:
        print(text)


def show_item(item: ItemResult, *, brief: bool = False) -> None:
    """In brief, work that has earned nothing yet takes one line."""
    say(f"{item.id}: {item.title}  {item.score}/{item.max_score}", "bold")
    if brief and item.kind == "quiz" and not any(step.chosen or step.status != "missing" for step in item.steps):
        return
    said = set()
    for step in item.steps:
        note = "" if step.status == "passed" else f"  {step.status}"
        line = f"{MARKS[step.status]} {step.number}. {step.title}  {step.score}/{step.max_score}{note}"
        say(line, STYLES[step.status], indent=2)
        worth_reading = step is item.first_open or step.status == "error" or item.kind == "quiz"
        if worth_reading and step.status != "passed" and step.message not in said:
            said.add(step.message)
            say(f"\n{step.message}\n", indent=6)
            if brief and not item.score and item.kind == "exercise":
                return


def show_result(result: Result) -> None:
    several = len(result.exercises) > 1
    for item in result.exercises:
        show_item(item, brief=several)
    if several:
        say(f"Total: {result.score}/{result.max_score}", "bold")
    elif result.passed:
        say("All passed.", "bold green")


@contextmanager
def waiting(message: str) -> Iterator[None]:
    """On standard error, so that JSON stays clean."""
    if sys.stderr.isatty():
        with Console(stderr=True).status(message):
            yield
    else:
        print(message, file=sys.stderr)
        yield


def counted(things: Iterable[Thing], total: int, description: str) -> Iterable[Thing]:
    from rich.progress import track

    return track(things, description, total, console=console, transient=True, disable=not console.is_terminal)
