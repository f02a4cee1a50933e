"""A cell's first line is the magic, which its file lacks, so messages count lines anew."""

import re
from collections.abc import Iterable

IN_A_SYNTAX_ERROR = re.compile(r"((?:at|on) line )(\d+)")
IN_CONFIGPARSERS_WORDS = re.compile(r"(\[line +|', line: )(\d+)")


def in_cell_lines(text: str, own_place: str | None, places: Iterable[str] = ()) -> str:
    """`own_place` is the file of the cell that was run. `places` are those of other cells."""

    def located(found: re.Match[str]) -> str:
        return f"Line {int(found[2]) + 1} of the cell" + ("" if found[1] == own_place else f" for {found[1]}")

    files = set(filter(None, {own_place, *places}))
    names = "|".join(map(re.escape, files))
    syntax_error = (
        rf"Loading (?:{names}) failed with (?:Syntax|Indentation|Tab)Error.*|(?:{names}) has a merge conflict.*"
    )
    text = re.sub(syntax_error, lambda found: IN_A_SYNTAX_ERROR.sub(_next_line, found[0]), text)
    if any(f"'{file}'" in text for file in files if file.endswith(".cfg")):
        text = IN_CONFIGPARSERS_WORDS.sub(_next_line, text)
    return re.sub(rf"(?<![\w/.-])(?:config/)?({names})[,:] line (\d+)", located, text)


def _next_line(found: re.Match[str]) -> str:
    return f"{found[1]}{int(found[2]) + 1}"
