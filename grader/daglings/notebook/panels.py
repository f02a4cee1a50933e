"""The parts of a page that answer clicks. Each click goes through the kernel, which saves it and says that it has."""

from difflib import unified_diff
from typing import Any

import anywidget
import msgspec
import traitlets

from daglings.course.model import Exercise, Quiz
from daglings.errors import DaglingsError
from daglings.notebook.kernel import tab
from daglings.notebook.rendering import STATIC, render
from daglings.text import excerpt
from daglings.views.pages import STYLE
from daglings.workspace import learning
from daglings.workspace.answering import save_answer
from daglings.workspace.cells import essence, loaded_from_files
from daglings.workspace.folder import Workspace
from daglings.workspace.handing_in import hand_in
from daglings.workspace.progress import read_progress
from daglings.workspace.versions import Versions

MOST_DIFF_LINES = 120


class Click(msgspec.Struct):
    id: str
    action: str
    number: int
    letters: list[str]
    cells: list[str]
    """The source of each code cell of the notebook. Only our own JupyterLab can tell."""


class Rerun(msgspec.Struct):
    """The notebook's code cells are to be replaced, and the panel's own is to be run."""

    cells: list[str]
    by_hand: str
    """What to do instead, in a notebook that we cannot steer."""


class Panel(anywidget.AnyWidget):
    _esm = (STATIC / "panel.js").read_text(encoding="utf-8")
    _css = STYLE
    parts = traitlets.List(traitlets.Unicode()).tag(sync=True)
    """HTML. The browser redraws only the parts that change."""

    def __init__(self) -> None:
        super().__init__(parts=self.draw())
        self.on_msg(self._receive)

    def draw(self) -> list[str]:
        raise NotImplementedError

    def act(self, click: Click) -> Rerun | None:
        raise NotImplementedError

    def _receive(self, _panel: Any, content: dict[str, Any], _buffers: Any) -> None:
        click = msgspec.convert(content, Click)
        try:
            rerun = self.act(click)
            self.parts = self.draw()
        except (DaglingsError, OSError) as error:
            self.send({"id": click.id, "problem": f"That was not saved. {error}"})
        else:
            self.send({"id": click.id, "parts": self.parts, "rerun": msgspec.to_builtins(rerun)})


class HelpPanel(Panel):
    def __init__(self, workspace: Workspace, exercise: Exercise, open_step: int | None) -> None:
        self._workspace, self._exercise, self._step = workspace, exercise, open_step
        self._stage = "hidden"
        super().__init__()

    def draw(self) -> list[str]:
        hints = learning.hints(self._workspace, self._exercise, self._step, one_more=False) if self._step else None
        solution = learning.model_solution(self._exercise) if self._stage == "shown" else {}
        return [render("help.html", exercise=self._exercise, hints=hints, stage=self._stage, solution=solution)]

    def act(self, click: Click) -> Rerun | None:
        if click.action == "hint":
            learning.hints(self._workspace, self._exercise, click.number, one_more=True)
        elif click.action == "reset":
            learning.reset(self._workspace, self._exercise, with_notebook=False)
            self._stage, self._step = "hidden", 1
            cells = loaded_from_files(self._workspace, self._exercise, click.cells)
            return Rerun(cells, "The files are back at their start. Empty each cell below its first line, and run it.")
        else:
            self._stage = click.action
        return None


class ChoicePanel(Panel):
    """Between a cell and its file, which holds newer work."""

    def __init__(self, workspace: Workspace, exercise: Exercise, place: str, cell: str, newer: bytes) -> None:
        self._workspace, self._exercise, self._place, self._cell, self._newer = workspace, exercise, place, cell, newer
        self._tab = tab()
        super().__init__()

    def draw(self) -> list[str]:
        sides = (essence(each).decode(errors="replace").splitlines() for each in (self._cell.encode(), self._newer))
        changes = list(unified_diff(next(sides), next(sides), lineterm="", n=2))[2:]
        return [render("choice.html", changes=excerpt(changes, MOST_DIFF_LINES).splitlines())]

    def act(self, click: Click) -> Rerun | None:
        if click.action == "cell":
            # Only the version that was shown may go, and not a still newer one.
            Versions(self._workspace, self._tab).accept(self._exercise, self._place, essence(self._newer))
            return Rerun(click.cells, "Now run the cell again.")
        self._workspace.keep_copy(self._workspace.folder(self._exercise) / self._place, self._cell.encode())
        cells = loaded_from_files(self._workspace, self._exercise, click.cells, only=self._place)
        return Rerun(cells, "Now empty the cell below its first line, and run it. That loads the file.")


class QuizPanel(Panel):
    def __init__(self, workspace: Workspace, quiz: Quiz) -> None:
        self._workspace, self._quiz = workspace, quiz
        super().__init__()

    def draw(self) -> list[str]:
        workspace, quiz = self._workspace, self._quiz
        result = learning.check(workspace, [quiz]).exercises[0]
        progress = read_progress(workspace)
        standing, context = progress.of(quiz), {"workspace": workspace, "quiz": quiz}
        questions = [
            render("question.html", question=question, step=step, hinted=step.number in standing.hints, **context)
            for question, step in zip(quiz.questions, result.steps, strict=True)
        ]
        following = progress.next_item(workspace.course.items) if standing.is_done(quiz) else None
        return [*questions, render("quiz_end.html", result=result, following=following, **context)]

    def act(self, click: Click) -> None:
        if click.action == "hint":
            learning.hints(self._workspace, self._quiz, click.number, one_more=True)
        else:
            save_answer(self._workspace, self._quiz, self._quiz.questions[click.number - 1], click.letters)


class HandInPanel(Panel):
    def __init__(self, workspace: Workspace) -> None:
        self._workspace = workspace
        self._made: dict[str, object] = {"zip": None}
        super().__init__()

    def draw(self) -> list[str]:
        return [render("hand_in.html", **self._made)]

    def act(self, click: Click) -> None:
        path, names, warnings = hand_in(self._workspace)
        self._made = {"zip": self._workspace.shown(path), "names": names, "warnings": warnings}
