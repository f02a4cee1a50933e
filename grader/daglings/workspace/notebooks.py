"""Builds the notebooks from the lessons. Nothing depends on cell metadata."""

import nbformat
from nbformat.v4 import new_code_cell, new_markdown_cell, new_notebook

from daglings.course.model import Exercise, Item
from daglings.workspace.cells import CELL_MAGIC

LOAD = "%reload_ext daglings.notebook"
KERNEL = {"name": "python3", "display_name": "Python 3 (ipykernel)", "language": "python"}
HOME_LINK = "[← All exercises and quizzes]({}Home.ipynb)"

YOUR_CELL = """\
## Your file

The cell below is the whole of `{file}`. Add each step to it, and press **Shift+Enter** to save and check it.
"""


def notebook_for(item: Item, file_text: str = "") -> bytes:
    if isinstance(item, Exercise):
        return _notebook(
            ("markdown", HOME_LINK.format("../../")),
            ("code", LOAD),
            *(("markdown", part) for part in item.lesson()),
            ("markdown", YOUR_CELL.format(file=item.file)),
            ("code", f"{CELL_MAGIC} {item.id}\n{file_text.rstrip()}\n"),
        )
    return _notebook(
        ("markdown", f"{HOME_LINK.format('../')}\n\n# {item.title}\n\n{item.intro}"),
        ("code", f"{LOAD}\n%quiz {item.id}"),
    )


def home_page() -> bytes:
    return _notebook(("code", f"{LOAD}\n%home"))


def _notebook(*cells: tuple[str, str]) -> bytes:
    made = [new_code_cell(source) if kind == "code" else new_markdown_cell(source) for kind, source in cells]
    for index, cell in enumerate(made):
        cell.id = f"cell-{index}"  # Not random, so that an untouched notebook equals a fresh one.
    notebook = new_notebook(cells=made, metadata={"kernelspec": KERNEL})
    return f"{nbformat.writes(notebook)}\n".encode()
