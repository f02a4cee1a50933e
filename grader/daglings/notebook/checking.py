"""Saves a cell, checks the exercise, and shows the verdict."""

from typing import Any

from IPython.core.getipython import get_ipython
from IPython.display import display

from daglings.course.model import Exercise
from daglings.grading.result import MARKS, ItemResult
from daglings.notebook.cell_lines import in_cell_lines
from daglings.notebook.kernel import show, tab, warming
from daglings.notebook.panels import ChoicePanel, HelpPanel
from daglings.notebook.rendering import render
from daglings.workspace import learning
from daglings.workspace.cells import Saved, cell_for, save_cell, similar_file
from daglings.workspace.folder import Workspace
from daglings.workspace.progress import read_progress


def run_cell(workspace: Workspace, item: Exercise, place: str, cell: str) -> None:
    saved = save_cell(workspace, item, cell, place, tab())
    if saved.newer is not None:
        notice = (
            f"Nothing was saved or checked: `{workspace.shown(workspace.folder(item) / place)}` was changed outside "
            "this cell, in an editor or another tab. Which do you want to keep?"
        )
        show(render("notice.html", text=notice), notice)
        display(ChoicePanel(workspace, item, place, cell, saved.newer))
        return
    if saved.kept_file and (shell := get_ipython()):
        shell.set_next_input(cell_for(item, place, (workspace.folder(item) / place).read_bytes()), replace=True)
    check(workspace, item, saved, place)


def check(workspace: Workspace, item: Exercise, saved: Saved, place: str | None) -> None:
    """`place` is that of the cell's file, if a cell was run."""
    result = learning.check(workspace, [item], scenes=True, while_warming=warming).exercises[0]
    logs = result.scene.logs if result.scene else []
    if place:
        for step in result.steps:
            step.message = in_cell_lines(step.message, place, item.starter_files())
        for log in logs if place.endswith(".sh") else ():  # Bash's own errors are among what a script prints.
            log.printed = in_cell_lines(log.printed, place, item.starter_files())
    following = None if result.first_open else read_progress(workspace).next_item(workspace.course.items)
    context: dict[str, Any] = {"workspace": workspace, "item": item, "result": result}
    context |= {"place": place or item.file, "remark": (remark := _remark(workspace, item, saved, place))}
    show(render("verdict.html", saved=saved, following=following, **context), remark + _plain(result, saved))
    display(HelpPanel(workspace, item, result.first_open.number if result.first_open else None))
    if result.scene and (result.scene.graphs or logs or result.scene.ages):
        show(render("scene.html", scene=result.scene), "\n\n".join(log.printed for log in logs if log.printed))


def _remark(workspace: Workspace, item: Exercise, saved: Saved, place: str | None) -> str:
    """On a cell whose file is new, or is not graded. Its path may be mistyped."""
    if place is None or place == item.file:
        return ""
    guess = f" Did you mean `{meant}`?" if (meant := similar_file(item, place)) else ""
    if workspace.folder(item) / place not in workspace.files(item).values():
        return f"`{place}` is saved, but is not graded until your code imports or names it.{guess}\n"
    return f"`{place}` is a new file.{guess}\n" if saved.is_new else ""


def _plain(result: ItemResult, saved: Saved) -> str:
    lines = [f"{result.id}: {result.score}/{result.max_score}"]
    lines += [f"{MARKS[step.status]} Step {step.number}, {step.title}: {step.status}" for step in result.steps]
    lines += [*result.remarks, result.first_open.message if result.first_open else "All passed."]
    return "\n".join(lines + ([f"The version before is in {saved.copy}"] if saved.copy else []))
