"""`check`."""

import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import msgspec
import typer

from daglings.cli.display import show_item, show_total, warming
from daglings.cli.options import (
    CourseOption,
    IdsArgument,
    JsonOption,
    open_course,
    open_workspace,
)
from daglings.course.answers import ANSWERS_FILE
from daglings.course.loading import Course
from daglings.course.model import Item, Quiz
from daglings.course.work import Work
from daglings.errors import DaglingsError
from daglings.grading.client import grade
from daglings.workspace import learning

FileOption = Annotated[Path | None, typer.Option(metavar="PATH", help="Grade this file or folder. Needs no workspace.")]


def check(
    ids: IdsArgument = None, file: FileOption = None, json: JsonOption = False, course: CourseOption = None
) -> None:
    """Grade your work. Exits with 0 if all passed, 1 if not, 2 on wrong usage or a grader fault."""
    workspace = None if file else open_workspace(course)
    opened = workspace.course if workspace else open_course(course)
    items = _items_for_file(opened, ids, file) if file else opened.select(ids)
    show = (lambda _: None) if json else partial(show_item, brief=len(items) > 1)
    if workspace:
        result = learning.check(workspace, items, while_warming=warming, on_result=show)
    elif file:
        works = [Work.read(opened, item, _main_file(item, file)) for item in items]
        result = grade(opened, works, while_warming=warming, on_result=show)
    if json:
        sys.stdout.buffer.write(msgspec.json.encode(result) + b"\n")
    else:
        show_total(result)
    raise typer.Exit(2 if result.has_fault else 0 if result.passed else 1)


def _items_for_file(course: Course, ids: list[str] | None, file: Path) -> list[Item]:
    items = course.select(ids)
    if file.is_dir():
        if items := [item for item in items if ids or _main_file(item, file).is_file()]:
            return items
        raise DaglingsError(f"{file} holds no exercise's main file. Name the file: daglings check ID --file FILE")
    if not ids:
        items = [item for item in items if getattr(item, "file_name", ANSWERS_FILE).lower() == file.name.lower()]
    if not items or (len(items) > 1 and not all(isinstance(item, Quiz) for item in items)):
        raise DaglingsError(f"Name the one exercise that this file is for: daglings check ID --file {file}")
    return items


def _main_file(item: Item, given: Path) -> Path:
    """A folder may be an exercise's, an Airflow project, a workspace, or hold the files side by side."""
    if isinstance(item, Quiz):
        return given / ANSWERS_FILE if given.is_dir() else given
    for place in filter(given.absolute().match, item.starter_files() if item.is_tree else ()):
        return given.absolute().parents[place.count("/")] / item.file  # Any of its files stands for the project.
    if not given.is_dir():
        return given
    places = (item.file, item.main, f"exercises/{item.id}/{item.file}", item.file_name)
    return next((given / place for place in places if (given / place).is_file()), given / item.file)
