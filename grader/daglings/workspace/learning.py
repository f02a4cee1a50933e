"""The learner's loop: check, take a hint, answer, start again. Both front ends call these."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from pathlib import Path

from daglings.course.model import Exercise, Item, Quiz
from daglings.course.trees import as_text
from daglings.errors import DaglingsError
from daglings.grading.client import grade
from daglings.grading.result import ItemResult, Result
from daglings.workspace.folder import Workspace
from daglings.workspace.progress import Standing, changing_progress, read_progress, record

Waiting = Callable[[], AbstractContextManager[object]]


@dataclass(frozen=True)
class Hints:
    step: int
    shown: list[str]
    left: int


def check(
    workspace: Workspace,
    items: list[Item],
    *,
    scenes: bool = False,
    while_warming: Waiting = nullcontext,
    on_result: Callable[[ItemResult], object] = lambda _: None,
) -> Result:
    works = list(map(workspace.work, items))
    result = grade(workspace.course, works, scenes=scenes, while_warming=while_warming, on_result=on_result)
    record(workspace, works, result)
    return result


def chosen_item(workspace: Workspace, item_id: str | None, kind: str | None = None) -> Item:
    """The one named, or else where the learner left off."""
    course = workspace.course
    if item_id:
        return course.exercise(item_id) if kind == "exercise" else course.item(item_id)
    if item := read_progress(workspace).next_item([item for item in course.items if kind in (None, item.kind)]):
        return item
    raise DaglingsError("Nothing is left to do. Name an exercise or quiz to go back to it.")


def open_step(workspace: Workspace, item: Item, while_warming: Waiting = nullcontext) -> int | None:
    """The first that the work does not pass as it is now. It is checked only if it has changed."""
    work, standing = workspace.work(item), read_progress(workspace).of(item)
    if standing.checked != work.digest:
        if isinstance(item, Exercise) and not item.is_tree and work.content == item.starter_files()[item.file]:
            return 1
        if fault := check(workspace, [item], while_warming=while_warming).exercises[0].fault:
            raise DaglingsError(fault.message)
        standing = read_progress(workspace).of(item)
    return standing.open_step(item)


def hints(workspace: Workspace, item: Item, step: int, *, one_more: bool) -> Hints:
    if not 1 <= step <= len(item.steps):
        raise DaglingsError(f"{item.id} has steps 1 to {len(item.steps)}.")
    ladder = item.steps[step - 1].hints
    seen = read_progress(workspace).of(item).hints.get(step, 0)
    if one_more and seen < len(ladder):
        with changing_progress(workspace) as progress:
            seen = progress.items.setdefault(item.id, Standing()).hints[step] = seen + 1
    return Hints(step, ladder[:seen], len(ladder[seen:]))


def model_solution(exercise: Exercise) -> dict[str, str]:
    """Text by place. Of the other files, it has those that differ from the starter's."""
    if exercise.solution() is None:
        raise DaglingsError("This assignment comes without solutions.")
    starter, solution = exercise.starter_files(), exercise.solution_files()
    changed = {place: each for place, each in solution.items() if place == exercise.file or each != starter.get(place)}
    shown = {
        place: as_text(each) or f"({'A binary' if each else 'An empty'} file.)\n" for place, each in changed.items()
    }
    return shown | {place: "(Removed.)\n" for place in starter if place not in solution}


def reset(workspace: Workspace, item: Item, *, with_notebook: bool = True) -> list[Path]:
    """Returns the copies of what was replaced."""
    from daglings.workspace.answering import clear_answers
    from daglings.workspace.notebooks import notebook_for

    if isinstance(item, Quiz):
        copies = [clear_answers(workspace, item)]
    else:
        folder, starter = workspace.folder(item), item.starter_files()
        fresh = {folder / place: content for place, content in starter.items()}
        fresh |= {copy: original.read_bytes() for copy, original in workspace.data_files(item).items()}
        added = [path for path in dict.fromkeys(workspace.files(item).values()) if path not in fresh]
        # What lies behind a link may be another exercise's too.
        copies = [workspace.remove(path) for path in added if path.parent.resolve().is_relative_to(folder.resolve())]
        copies += [workspace.replace(path, content) for path, content in fresh.items()]
        if with_notebook:
            copies.append(workspace.replace(workspace.notebook(item), notebook_for(item, starter)))
    with changing_progress(workspace) as progress:
        progress.items.pop(item.id, None)
    return [copy for copy in copies if copy]
