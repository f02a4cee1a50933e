"""Rows that go into a scenario's databases, and what became of them."""

import re
from collections import Counter, namedtuple
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from daglings.checks.trial import Trial
from daglings.checks.verdicts import Verdict
from daglings.runtime.outcome import Rows
from daglings.runtime.scenario import METADATA, Observe
from daglings.text import count

STORED_MOMENT = re.compile(r"\d{4}-\d\d-\d\d \d\d:\d\d:\d\d(?:\.\d+)?")
ROWS_SHOWN = 2


def table(name: str, columns: str, rows: Iterable[Sequence[object]] = ()) -> str:
    """SQL that creates the table and fills it with numbers, texts and None."""
    values = ", ".join(f"({', '.join(map(_literal, row))})" for row in rows)
    return f"CREATE TABLE {name} ({columns});" + (f"INSERT INTO {name} VALUES {values};" if values else "")


def _literal(value: object) -> str:
    if value is None:
        return "NULL"
    return repr(value) if isinstance(value, int | float) else "'{}'".format(str(value).replace("'", "''"))


@dataclass(frozen=True)
class Changes:
    """A query's rows before and after the learner's code. A row that was changed is both `gone` and `added`."""

    before: list[Any]
    after: list[Any]

    @property
    def gone(self) -> list[Any]:
        return _without(self.before, self.after)

    @property
    def kept(self) -> list[Any]:
        return _without(self.before, self.gone)

    @property
    def added(self) -> list[Any]:
        return _without(self.after, self.before)


def changes(trial: Trial, name: str) -> Changes:
    """Of one of the scenario's `queries`."""
    return Changes(_named(trial, name, trial.finished().rows_before[name]), rows(trial, name))


def rows(trial: Trial, name: str) -> list[Any]:
    """Of a query or an `Observe`, as named tuples. Moments in the metadata database are datetimes."""
    return _named(trial, name, trial.finished().rows[name])


def row_difference(found: Iterable[Sequence[object]], expected: Iterable[Sequence[object]]) -> str:
    """In words, such as "lacks 1 row: (3, 'Jo')". Empty if they hold the same rows, in any order."""
    has, wants = list(map(tuple, found)), list(map(tuple, expected))
    parts = [
        f"{words.format(count(len(some), 'row'))}{', such as' if some[ROWS_SHOWN:] else ':'} "
        + " and ".join(f"{row!r:.120}" for row in some[:ROWS_SHOWN])
        for words, some in (("lacks {}", _without(wants, has)), ("has {} too many", _without(has, wants)))
        if some
    ]
    return ", and ".join(parts)


def require_rows(trial: Trial, name: str, expected: Iterable[Sequence[object]], subject: str, task_id: str) -> None:
    """`subject` starts the message, as in "After a rerun, `charges`". The evidence is of that task."""
    if difference := row_difference(rows(trial, name), expected):
        raise Verdict(f"{subject} {difference}.{trial.evidence(task_id)}")


def _named(trial: Trial, name: str, found: Rows) -> list[Any]:
    observed = {action.name: action.query for action in trial.scenario.actions if isinstance(action, Observe)}
    is_metadata = (trial.scenario.queries | observed)[name].database == METADATA
    row_type: Any = namedtuple("Row", trial.outcome.columns[name], rename=True)  # type: ignore[misc]
    width = len(row_type._fields)
    return [
        row_type(*(_moment(value) if is_metadata else value for value in [*row, *[None] * width][:width]))
        for row in found
    ]


def _moment(value: object) -> object:
    is_moment = isinstance(value, str) and STORED_MOMENT.fullmatch(value)
    return datetime.fromisoformat(str(value)).replace(tzinfo=UTC) if is_moment else value


def _without(some: list[Any], others: list[Any]) -> list[Any]:
    return list((Counter(some) - Counter(others)).elements())
