"""Options that several commands share, and what they lead to."""

from pathlib import Path
from typing import Annotated

import typer

from daglings.course.loading import Course
from daglings.workspace.folder import Workspace, locate

CourseOption = Annotated[
    Path | None,
    typer.Option("--course", metavar="DIR", help="A course of your own, in place of the built-in one."),
]
AssignmentOption = Annotated[
    Path | None,
    typer.Option(metavar="FILE", help="An assignment file: which exercises and quizzes, and their weights."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON and nothing else.")]
IdArgument = Annotated[str | None, typer.Argument(metavar="[ID]", help="By default, where you left off.")]
IdsArgument = Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="By default, all.")]

_leading_course: Path | None = None


def remember_course(folder: Path | None) -> None:
    """`--course` may stand before the command as well as after it."""
    global _leading_course
    _leading_course = folder


def course_folder(given: Path | None) -> Path | None:
    return given or _leading_course


def open_workspace(given: Path | None) -> Workspace:
    return Workspace.find(course_folder(given))


def open_course(given: Path | None) -> Course:
    """The one named, or this workspace's, or the built-in one."""
    return open_workspace(given).course if locate() else Course(course_folder(given))
