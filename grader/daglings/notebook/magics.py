"""The commands that notebooks use."""

from collections.abc import Callable
from contextlib import suppress
from functools import wraps

from IPython.core.getipython import get_ipython
from IPython.core.inputtransformer2 import cell_magic
from IPython.core.magic import no_var_expand
from IPython.display import display

from daglings.course.model import Item
from daglings.errors import DaglingsError
from daglings.notebook import checking
from daglings.notebook.kernel import Stop, show, tab, warming
from daglings.notebook.panels import HandInPanel, HelpPanel, QuizPanel
from daglings.notebook.plain_cells import Code
from daglings.notebook.rendering import render
from daglings.workspace import learning
from daglings.workspace.cells import CELL_MAGIC, PLAY_MAGIC, Saved, cell_place, magic_first
from daglings.workspace.folder import Workspace
from daglings.workspace.overview import Overview
from daglings.workspace.progress import read_progress
from daglings.workspace.versions import Versions


def _magic(function: Callable[..., None]) -> Callable[..., None]:
    @no_var_expand  # IPython would evaluate JSON's braces.
    @wraps(function)
    def run(line: str, *cell: str) -> None:
        try:
            function(Workspace.find(), line.strip(), *cell)
        except (DaglingsError, OSError) as error:
            raise Stop(str(error)) from None
        except KeyboardInterrupt:
            raise Stop("Interrupted. Nothing is lost: run the cell to try again.") from None

    return run


@_magic
def exercise(workspace: Workspace, line: str, cell: str | None = None) -> None:
    """%%exercise ID [PATH]: save the rest of the cell as that file, or the main one, and check the exercise."""
    item_id, _, typed = line.partition(" ")
    if not item_id or cell is None:
        meant = item_id or _item(workspace, "", "exercise").id
        raise DaglingsError(f"Nothing was saved. The cell's first line must be: {CELL_MAGIC} {meant}")
    item = workspace.course.exercise(item_id)
    checking.run_cell(workspace, item, cell_place(item, typed), cell)


@_magic
def check(workspace: Workspace, item_id: str) -> None:
    """%check [ID]: check the exercise's files as they are."""
    checking.check(workspace, workspace.course.exercise(_item(workspace, item_id, "exercise").id), Saved(), None)


@_magic
def play(workspace: Workspace, line: str, cell: str | None = None) -> None:
    """%play [ID or PATH] [OPTIONS]: play your answer, or a file, without being graded.

    %%play [ID] [NAME] [OPTIONS]: play the cell in that exercise's world. A NAME such as try.sh or airflow.cfg says that
    it is no DAG file.

    Options: --at MOMENT, --for SPAN, --trigger DAG_ID, --conf JSON, --fail TASK[=N], --slow TASK=SPAN,
    --stand-in TASK[=JSON], --answer TASK=OPTION, --var KEY=VALUE, --conn ID=URI, --pool NAME=SLOTS, --env NAME=VALUE,
    --arg WORD, --seed N, --limit NAME=N.
    """
    from daglings.notebook import playing

    if cell is None:
        playing.play_line(workspace, line)
    else:
        playing.play_cell(workspace, line, cell)


@_magic
def hint(workspace: Workspace, item_id: str) -> None:
    """%hint [ID]: take the next hint for the step that your file is on."""
    item = _item(workspace, item_id)
    if (step := learning.open_step(workspace, item, warming)) is None:
        print(f"You have passed every step of {item.id}.")
    else:
        hints = learning.hints(workspace, item, step, one_more=True)
        show(render("hints.html", item=item, hints=hints), "\n".join(hints.shown) or "This step has no hints.")


@_magic
def solution(workspace: Workspace, item_id: str) -> None:
    """%solution [ID]: show the model solution."""
    files = learning.model_solution(workspace.course.exercise(_item(workspace, item_id, "exercise").id))
    for place, text in files.items():
        print(f"==> {place} <==\n{text}" if len(files) > 1 else text)


@_magic
def quiz(workspace: Workspace, item_id: str) -> None:
    """%quiz [ID]: take a quiz."""
    display(QuizPanel(workspace, workspace.course.quiz(_item(workspace, item_id, "quiz").id)))


@_magic
def home(workspace: Workspace, _: str) -> None:
    """%home: show the tracks and your progress."""
    overview = Overview(workspace.course, workspace)
    page = render("home.html", workspace=workspace, overview=overview)
    show(page, f"Go on with: {overview.following.id}" if overview.following else "All done.")
    if overview.assignment:
        display(HandInPanel(workspace))


@_magic
def buttons(workspace: Workspace, item_id: str) -> None:
    """The lab calls this for a result whose buttons belonged to an earlier kernel."""
    item = workspace.course.exercise(item_id)
    display(HelpPanel(workspace, item, read_progress(workspace).of(item).open_step(item)))


def open_tab() -> None:
    """As a kernel starts, no tab has asked yet."""
    with suppress(DaglingsError, OSError):
        if (asking := tab())[-1]:
            Versions(Workspace.find(), asking).open_tab()


def take_as_typed(lines: list[str]) -> list[str]:
    """Sees each cell before IPython does, which would strip whatever looks like a prompt out of the learner's file."""
    cell = magic_first("".join(lines))
    return cell_magic(cell.splitlines(keepends=True)) if cell.startswith((CELL_MAGIC, PLAY_MAGIC)) else lines


def refuse_airflow(lines: list[str]) -> list[str]:
    """Sees each cell once IPython has made it plain Python."""
    shell = get_ipython()
    if shell and (advice := Code("".join(lines), shell.user_ns).advice_for_a_plain_cell()):
        return [f"raise __import__('importlib').import_module({Stop.__module__!r}).Stop({advice!r})\n"]
    return lines


def _item(workspace: Workspace, item_id: str, kind: str | None = None) -> Item:
    here = workspace.exercise_here() if kind != "quiz" else None
    return learning.chosen_item(workspace, item_id or (here.id if here else None), kind)
