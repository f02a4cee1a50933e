"""CSV files, as spreadsheets save them and as spreadsheets can safely open them."""

import csv
import io
import re
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from charset_normalizer import from_bytes

from daglings.errors import DaglingsError
from daglings.runtime.limits import MEGABYTE

TABLE_BYTES = 50 * MEGABYTE
ROWS_ABOVE_HEADER = 20
FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
HARMLESS = re.compile(r"-|[+-]?\d+([.,]\d+)?")


@dataclass
class Table:
    path: Path
    header: list[str]
    rows: list[list[str]]
    delimiter: str

    def column(self, *names: str) -> int | None:
        headings = [heading_key(heading) for heading in self.header]
        return next((headings.index(key) for key in map(heading_key, names) if key in headings), None)


def heading_key(heading: str) -> str:
    return re.sub(r"[\W_]+", "", heading.casefold())


def read_table(path: Path, is_heading: Callable[[str], bool], expected: str) -> Table:
    """The header is the row with the most known headings, under the separator that gives the most."""
    if path.stat().st_size > TABLE_BYTES:
        raise DaglingsError(f"{path} is larger than {TABLE_BYTES // MEGABYTE} MB. Is it the right file?")
    decoded = from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    if decoded is None or path.suffix.lower() in (".xlsx", ".xls", ".ods", ".numbers"):
        raise DaglingsError(f"{path} is not a CSV file. Save it as CSV UTF-8.")
    try:
        readings = {mark: list(csv.reader(io.StringIO(str(decoded), newline=""), delimiter=mark)) for mark in ",;\t|"}
    except csv.Error as error:
        raise DaglingsError(f"{path} cannot be read as CSV: {error}.") from None
    known, _, delimiter, start = max(
        (
            (sum(map(is_heading, row)), -index, mark, index)
            for mark, rows in readings.items()
            for index, row in enumerate(rows[:ROWS_ABOVE_HEADER])
        ),
        key=lambda found: found[:2],
        default=(0, 0, ",", 0),
    )
    if not known:
        raise DaglingsError(f"{path} has no header row that names {expected}.")
    header, *rows = readings[delimiter][start:]
    filled = [row + [""] * (len(header) - len(row)) for row in rows if any(map(str.strip, row)) and row != header]
    return Table(path, header, filled, delimiter)


def csv_text(rows: Iterable[Sequence[object]], delimiter: str = ",") -> str:
    text = io.StringIO()
    csv.writer(text, delimiter=delimiter).writerows(map(_as_text, row) for row in rows)
    return text.getvalue()


def _as_text(value: object) -> str:
    cell = "" if value is None else str(value)
    return f"'{cell}" if FORMULA.match(cell) and not HARMLESS.fullmatch(cell) else cell
