"""`lab`, `init`, `airflow` and `stop`."""

from pathlib import Path
from typing import Annotated

import typer

from daglings.cli.options import CourseOption, course_folder
from daglings.course.model import count
from daglings.workspace.folder import DEFAULT_FOLDER, locate

LabFolder = Annotated[
    Path | None,
    typer.Argument(metavar="[DIR]", help="By default, the workspace that you are in, or ./workspace."),
]
PortOption = Annotated[int, typer.Option(min=0, max=65535, help="If it is busy, another is used.")]


def lab(
    folder: LabFolder = None,
    port: PortOption = 8888,
    browser: Annotated[bool, typer.Option(help="Open a browser.")] = True,
    course: CourseOption = None,
) -> None:
    """Open JupyterLab on your workspace, and make the workspace if need be."""
    from daglings.checks.grading import start_warming
    from daglings.notebook.lab import become_lab, require_lab
    from daglings.workspace.creating import create

    require_lab()
    start_warming()
    workspace, _ = create(folder or locate() or DEFAULT_FOLDER, course_folder(course))
    print(f"Opening JupyterLab on {workspace.root}. Press Ctrl-C here to close it.", flush=True)
    become_lab(workspace, port, browser)


def init(folder: Annotated[Path, typer.Argument(metavar="DIR")], course: CourseOption = None) -> None:
    """Make a workspace, or add new exercises to one. Nothing is overwritten."""
    from daglings.workspace.creating import create

    workspace, added = create(folder, course_folder(course))
    print(f"Added {count(len(added), 'file')} to {workspace.root}." if added else f"{workspace.root} is up to date.")
    print("In that folder, run `daglings lab` for JupyterLab, or `daglings watch` for your own editor.")


def airflow(port: PortOption = 8080, course: CourseOption = None) -> None:
    """Start a real Airflow, with its UI, over your DAGs."""


def stop() -> None:
    """End the grader's warm processes. They start again when needed."""
    from daglings.checks import grading

    print("The grader has stopped." if grading.stop() else "The grader was not running.")
