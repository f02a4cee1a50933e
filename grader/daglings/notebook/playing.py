"""Plays a cell, an answer or a file, ungraded, and shows what happened."""

from collections.abc import Collection
from contextlib import nullcontext
from pathlib import Path

from IPython.display import clear_output

from daglings.course.model import Exercise
from daglings.errors import DaglingsError
from daglings.notebook.cell_lines import in_cell_lines
from daglings.notebook.kernel import show, warming
from daglings.notebook.plain_cells import Code
from daglings.notebook.rendering import render
from daglings.player.experiments import CELL, Experiment
from daglings.player.flags import read_line
from daglings.player.play import Play
from daglings.runtime import AIRFLOW
from daglings.views.report import Report
from daglings.views.report_page import fragment
from daglings.views.terminal import lines
from daglings.workspace.folder import Workspace

PLAIN_WIDTH = 100


def play_cell(workspace: Workspace, line: str, cell: str) -> None:
    names, options = read_line(line)
    file = names.pop().removeprefix("./") if names and "." in names[-1] else CELL
    exercise = _exercise(workspace, names)
    if file.endswith(".py") and (advice := Code(cell, {}).advice_for_a_play()):
        raise DaglingsError(advice)
    answer = workspace.work(exercise) if exercise else None
    _play(Experiment(exercise, file, cell, options, answer), own_place=file)


def play_line(workspace: Workspace, line: str) -> None:
    names, options = read_line(line)
    if len(names) == 1 and names[0] not in workspace.course.ids and (Path(names[0]).exists() or "." in names[0]):
        _play(Play.of_path(Path(names[0]), options, lambda: workspace.course))
    elif exercise := _exercise(workspace, names):
        caption = f"`{exercise.file}`, as last saved. This is not graded."
        _play(
            Experiment.of_answer(exercise, workspace.work(exercise), options), caption, places=exercise.starter_files()
        )
    else:
        raise DaglingsError("Name an exercise or a file to play, as in `%play catchup` or `%play my_dag.py`.")


def _exercise(workspace: Workspace, names: list[str]) -> Exercise | None:
    if names[1:]:
        raise DaglingsError(f"`{names[1]}` belongs to no option. Put quotes around a value that has spaces.")
    return workspace.course.exercise(names[0]) if names else workspace.exercise_here()


def _play(play: Play, caption: str = "", own_place: str | None = None, places: Collection[str] = ()) -> None:
    with nullcontext() if AIRFLOW.is_warm() else warming():
        play.require_confinement()
        with play.stopping_at_ctrl_c():
            report = play.report()
    if own_place or places:
        _speak_of_cells(report, own_place, places)
    clear_output(wait=True)
    plain = "\n".join(" " * line.indent + line.text for line in lines(report, PLAIN_WIDTH, verbose=False))
    show(render("play.html", caption=caption, played=fragment(report)), plain)


def _speak_of_cells(report: Report, own_place: str | None, places: Collection[str]) -> None:
    def named(text: str) -> str:
        return text.replace(CELL, "the cell") if own_place == CELL else text

    for finding in report.findings:
        finding.message = named(in_cell_lines(finding.message, own_place, places))
    for dag in report.dags:
        dag.file = named(dag.file)
    for each in report.printed:
        if each.source.endswith(".sh"):  # Bash's own errors are among what a script prints.
            each.lines = [in_cell_lines(line, own_place, places) for line in each.lines]
        each.source = named(each.source)
