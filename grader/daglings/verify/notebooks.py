"""Runs a fresh workspace's notebooks in a real kernel."""

import tempfile
from importlib.util import find_spec
from pathlib import Path

import nbformat

from daglings.course.loading import Course
from daglings.course.model import Item
from daglings.workspace.cells import PLAY_MAGIC
from daglings.workspace.creating import create
from daglings.workspace.folder import HOME_PAGE


def has_lab() -> bool:
    return all(map(find_spec, ("nbclient", "ipykernel", "anywidget")))


def notebooks_problem(course: Course, items: list[Item]) -> str | None:
    from nbclient import NotebookClient
    from nbclient.exceptions import CellExecutionError

    with tempfile.TemporaryDirectory() as folder:
        workspace, _ = create(Path(folder), course.folder)
        paths = [workspace.root / HOME_PAGE, *map(workspace.notebook, items)]
        notebook, *others = (nbformat.read(path, as_version=4) for path in paths)
        # One kernel serves them all. Each example has a claim of its own.
        notebook.cells += [cell for other in others for cell in other.cells if not cell.source.startswith(PLAY_MAGIC)]
        try:
            quiet = ["--IPKernelApp.log_level=ERROR", "--HistoryManager.enabled=False"]
            NotebookClient(notebook, resources={"metadata": {"path": folder}}, extra_arguments=quiet).execute()
        except CellExecutionError as error:
            return str(error)
    return None
