"""`list`, `lesson`, `hint`, `quiz`, `solution`, `reset` and `hand-in`."""

import sys
from itertools import groupby
from typing import Annotated

import msgspec
import typer

from daglings.cli.display import say, say_code, say_markdown, warming
from daglings.cli.options import (
    CourseOption,
    IdArgument,
    JsonOption,
    open_course,
    open_workspace,
)
from daglings.course.loading import Course
from daglings.course.model import Exercise, Item, max_score
from daglings.course.trees import language_of
from daglings.text import count, listed
from daglings.workspace import learning
from daglings.workspace.folder import Workspace, locate
from daglings.workspace.learning import chosen_item
from daglings.workspace.overview import Entry, Overview
from daglings.workspace.progress import read_progress

MARK_STYLES = {"✓": "green", "→": "cyan"}
StepOption = Annotated[int | None, typer.Option(metavar="N", help="By default, the first that has not passed.")]


def list_items(json: JsonOption = False, course: CourseOption = None) -> None:
    """Show the exercises and quizzes, with your progress."""
    opened = open_course(course)
    overview = Overview(opened, open_workspace(course) if locate() else None)
    if json:
        sys.stdout.buffer.write(msgspec.json.encode(list(map(_row, overview.entries))) + b"\n")
    else:
        show_overview(opened, overview)


def _row(entry: Entry) -> dict[str, object]:
    item = entry.item
    about = {"id": item.id, "kind": item.kind, "track": item.track, "steps": len(item.steps), "title": item.title}
    standing = {"score": entry.score, "max_score": max_score(item), "done": entry.is_done}
    return {**about, **standing, "answered": entry.answered, "weight": entry.weight}


def show_overview(course: Course, overview: Overview) -> None:
    if overview.assignment:
        say(overview.title, "bold underline")
        for name, text in overview.terms().items():
            say(f"{name}: {text}")
        say("")
    columns = [(entry.item.id, entry.standing, entry.worth) for entry in overview.entries]
    ids, standings, worths = (max(map(len, column)) for column in zip(*columns, strict=True))
    for track, entries in groupby(overview.entries, lambda entry: entry.item.track):
        say(course.track_title(track), "bold")
        for entry in entries:
            mark, worth = overview.mark(entry), f"{entry.worth:{worths}}  " if worths else ""
            line = f"{mark:1} {entry.item.id:{ids}}  {entry.standing:>{standings}}  {worth}{entry.title}"
            say(line, MARK_STYLES.get(mark, ""), indent=1)


def lesson(item_id: IdArgument = None, course: CourseOption = None) -> None:
    """Read an exercise's lesson."""
    exercise = (
        open_course(course).exercise(item_id) if item_id else chosen_item(open_workspace(course), None, "exercise")
    )
    assert isinstance(exercise, Exercise)
    folder, places = f"exercises/{exercise.id}/", list(exercise.starter_files())
    ending = f"Write your answer in `{folder}{exercise.file}`."
    if places[1:]:
        ending = f"Write your answer in `{folder}`, which starts with {listed(places)}."
    if data := list(map(exercise.place, exercise.supplied())):
        ending += f" To read, it also has {listed(data)}."
    if exercise.examples():
        ending += f" To play an example: `daglings run {exercise.id} --example 1`, and so on."
    say_markdown("\n\n".join([*exercise.lesson(), ending]))


def hint(item_id: IdArgument = None, step: StepOption = None, course: CourseOption = None) -> None:
    """Take the next hint for the step that you are on."""
    workspace = open_workspace(course)
    show_hint(workspace, chosen_item(workspace, item_id), step, again="run this again")


def show_hint(workspace: Workspace, item: Item, step: int | None, again: str) -> None:
    if (number := learning.open_step(workspace, item, warming) if step is None else step) is None:
        say(f"You have done every step of {item.id}.")
        return
    hints = learning.hints(workspace, item, number, one_more=True)
    say(f"{item.id}, step {number}: {item.steps[number - 1].title}", "bold")
    for index, text in enumerate(hints.shown, 1):
        say(f"Hint {index}: {text}", indent=2)
    say(
        f"{count(hints.left, 'more hint')}: {again}." if hints.left else "There are no more hints.",
        "dim",
    )


def quiz(
    item_id: IdArgument = None,
    again: Annotated[bool, typer.Option("--all", help="Also ask what you have answered rightly.")] = False,
    course: CourseOption = None,
) -> None:
    """Take a quiz. Each answer is saved at once."""
    from daglings.cli.asking import ask_quiz

    workspace = open_workspace(course)
    ask_quiz(workspace, workspace.course.quiz(chosen_item(workspace, item_id, "quiz").id), again)


def solution(
    item_id: IdArgument = None,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Show it though you have not passed yet.")] = False,
    course: CourseOption = None,
) -> None:
    """Show an exercise's model solution. Your files stay as they are."""
    workspace = open_workspace(course)
    progress = read_progress(workspace)
    latest = next(
        (item.id for item in workspace.course.items if (item.id, item.kind) == (progress.latest, "exercise")),
        None,
    )
    exercise = workspace.course.exercise(chosen_item(workspace, item_id or latest, "exercise").id)
    files = learning.model_solution(exercise)
    if not (yes or progress.of(exercise).is_done(exercise)):
        say(f"You have not passed {exercise.id} yet. `daglings hint` gives less away.")
        if not (sys.stdin.isatty() and typer.confirm("Show the solution anyway?")):
            say(f"To see it: `daglings solution {exercise.id} --yes`")
            raise typer.Exit(1)
    show_files(files)


def show_files(files: dict[str, str]) -> None:
    for place, text in files.items():
        if len(files) > 1:
            say(f"\n==> {place} <==", "bold")
        say_code(text, language_of(place))


def reset(item_id: Annotated[str, typer.Argument(metavar="ID")], course: CourseOption = None) -> None:
    """Start an exercise or a quiz again. A copy of your work is kept."""
    workspace = open_workspace(course)
    copies = learning.reset(workspace, workspace.course.item(item_id))
    print(f"{item_id} is back at its start.")
    for copy in copies:
        print(f"A copy of your work is in {copy}")


def hand_in(course: CourseOption = None) -> None:
    """Zip your files and answers for upload."""
    from daglings.workspace import handing_in

    path, names, warnings = handing_in.hand_in(open_workspace(course))
    print("\n".join([f"Upload {path}. It holds {count(len(names), 'file')}.", *warnings]))
