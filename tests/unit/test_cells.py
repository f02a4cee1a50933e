import pytest
from hypothesis import given
from hypothesis import strategies as st
from nbformat import writes
from nbformat.v4 import new_code_cell, new_notebook

from daglings.workspace.cells import exercise_cells, magic_first, plain_cells
from daglings.workspace.notebooks import notebook_for


def notebook(*cells):
    return writes(new_notebook(cells=list(map(new_code_cell, cells)))).encode()


@given(st.lists(st.sampled_from(["", "  ", "# Mine", "  # Indented"]), max_size=4), st.booleans())
def test_what_stands_above_the_magic_moves_no_code(cleanup, above, has_shebang):
    lines = [*above, "%%exercise db-cleanup", *["#!/bin/bash"] * has_shebang, "code", ""]
    moved = magic_first("\n".join(lines)).split("\n")
    assert (moved[0], moved.index("code"), sorted(moved)) == (lines[len(above)], lines.index("code"), sorted(lines))
    assert (moved[1] == "#!/bin/bash") == has_shebang
    assert exercise_cells(notebook("\n".join(lines)), cleanup) == {cleanup.file: ["\n".join(moved[1:])]}


def test_a_cell_that_is_indented_as_a_whole_loses_its_indent():
    assert magic_first("  %%exercise a\n  if 1:\n      pass\n") == "%%exercise a\nif 1:\n    pass\n"


def test_no_lessons_notebook_looks_like_stray_work(course):
    for exercise in (item for item in course.items if item.kind == "exercise"):
        examples = [example.code for example in exercise.examples()]
        assert plain_cells(notebook_for(exercise), examples) == ["%reload_ext daglings.notebook"]
        assert not plain_cells(notebook(*(f"%%play\n{code}# Changed" for code in examples)), examples)


@pytest.mark.parametrize("first_line", ["%%play db-cleanup", "# No magic"])
def test_an_answer_outside_its_cell_is_not_taken_for_an_example(cleanup, first_line):
    cell = f"{first_line}\n{cleanup.solution()}"
    assert plain_cells(notebook(cell), [example.code for example in cleanup.examples()]) == [cell]
