"""Builds the notebooks from the lessons. Nothing depends on cell metadata."""

from urllib.parse import quote

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from daglings.course.model import Example, Exercise, Item
from daglings.course.trees import Tree
from daglings.workspace.cells import PLAY_MAGIC, cell_for, first_line, fits_a_cell

LOAD = "%reload_ext daglings.notebook"
KERNEL = {"name": "python3", "display_name": "Python 3 (ipykernel)", "language": "python"}
HOME_LINK = "[← All exercises and quizzes]({}Home.ipynb)"

YOUR_CELL = """\
## Your file

The cell below is the whole of `{file}`. Add each step to it, and press **Shift+Enter** to save and check it.
"""
YOUR_CELLS = """\
## Your files

Each cell below is the whole of the file that its first line names. Press **Shift+Enter** in each cell that you change:
that saves its file, and checks them all. For a new file, add a cell that starts with `{example}`.
"""
TRY_IT = """\
## Try things out

The cell below plays your answer as last saved, and grades nothing. You can also change and run any example above, or
start a new cell with `%%play` to run code of your own.
"""
TRY_OPTIONS = {
    ".py": """
| Add | To choose |
|---|---|
| `--at 2025-12-31T23:00 --for 3d` | The date, and for how long |
| `--conf '{"key": 1}'`, `--var KEY=VALUE` | The input |
| `--fail TASK`, `--fail TASK=2`, `--slow TASK=10m` | A task that fails, fails twice, or is slow |
""",
    ".sh": "\nAdd `--at 2025-12-31` for a date, `--env NAME=VALUE` for a variable, or `--arg WORD` for an argument.\n",
}
DATA = "\nThe exercise comes with {links}. The checks use their own copy, so changing yours changes nothing.\n"


def notebook_for(item: Item, files: Tree | None = None) -> bytes:
    """`files` go by their place in the exercise's folder."""
    if isinstance(item, Exercise):
        texts = {
            place: content
            for place, content in ({item.file: b""} | (files or {})).items()
            if place == item.file or fits_a_cell(place, content)
        }
        example = first_line(item, item.place("dags/my_module.py"))
        heading = YOUR_CELLS.format(example=example) if item.is_tree or texts.keys() - {item.file} else YOUR_CELL
        links = ", ".join(f"[`{place}`]({quote(place)})" for place in map(item.place, item.supplied()))
        return _notebook(
            ("markdown", HOME_LINK.format("../../")),
            ("code", LOAD),
            *(_lesson_cell(item, passage) for passage in item.passages()),
            ("markdown", heading.format(file=item.file) + (DATA.format(links=links) if links else "")),
            *(("code", cell_for(item, place, content)) for place, content in texts.items()),
            ("markdown", TRY_IT + TRY_OPTIONS.get(item.suffix, "")),
            ("code", f"%play {item.id}"),
        )
    return _notebook(
        ("markdown", f"{HOME_LINK.format('../')}\n\n# {item.title}\n\n{item.intro}"),
        ("code", f"{LOAD}\n%quiz {item.id}"),
    )


def _lesson_cell(exercise: Exercise, passage: str | Example) -> tuple[str, str]:
    if isinstance(passage, str):
        return "markdown", passage
    return "code", f"{PLAY_MAGIC} {exercise.id} {passage.arguments}".strip() + f"\n{passage.code.rstrip()}"


def home_page() -> bytes:
    return _notebook(("code", f"{LOAD}\n%home"))


def _notebook(*cells: tuple[str, str]) -> bytes:
    made = [new_code_cell(source) if kind == "code" else new_markdown_cell(source) for kind, source in cells]
    for index, cell in enumerate(made):
        cell.id = f"cell-{index}"  # Not random, so that an untouched notebook equals a fresh one.
    notebook = new_notebook(cells=made, metadata={"kernelspec": KERNEL})
    return f"{nbformat.writes(notebook)}\n".encode()
