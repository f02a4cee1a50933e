"""The list of commands."""

from collections.abc import Callable

import typer

from daglings.cli import checking, learning, running, starting, teaching, verifying, watching
from daglings.cli.options import CourseOption, remember_course

app = typer.Typer(
    help="Learn Apache Airflow 3 by doing. Start with: daglings lab",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.callback()
def before_any_command(course: CourseOption = None) -> None:
    remember_course(course)


def add(panel: str, *commands: Callable[..., None]) -> None:
    for command in commands:
        app.command(command.__name__.removesuffix("_items").replace("_", "-"), rich_help_panel=panel)(command)


add("Start", starting.lab, starting.init, starting.airflow, starting.stop)
add("Learn", learning.list_items, learning.lesson, checking.check, watching.watch)
add("Learn", learning.hint, learning.quiz, learning.solution, learning.reset, learning.hand_in)
add("Try your own DAGs", running.run)
add("Teach", teaching.grade, teaching.override, teaching.export, verifying.verify)
app.command(hidden=True)(teaching.autograde)
