"""Runs the checks' queries, and tells a slip in one from a database that learner code damaged."""

import sqlite3
from contextlib import suppress

from daglings.runtime.engine import database
from daglings.runtime.home import Home
from daglings.runtime.outcome import Rows
from daglings.runtime.scenario import METADATA, Observe, Query, Scenario


class DatabaseDamaged(Exception):
    """A query fails that worked before learner code ran."""


class Queries:
    def __init__(self, scenario: Scenario, home: Home) -> None:
        """Tries them all, before any learner code has run."""
        self._home = home
        self._sound: list[Query] = []
        self.columns: dict[str, list[str]] = {}
        for action in scenario.actions:
            if isinstance(action, Observe):
                with suppress(sqlite3.Error):
                    self._select(action.name, action.query)
                    self._sound.append(action.query)
        self.rows_before = {name: self.rows(name, query) for name, query in scenario.queries.items()}
        self._sound += scenario.queries.values()

    def rows(self, name: str, query: Query) -> Rows:
        try:
            return self._select(name, query)
        except sqlite3.Error as error:
            if query in self._sound:
                raise DatabaseDamaged(str(error)) from None
            raise RuntimeError(f"A query of the checks does not work: {error}\n{query.sql}") from None

    def _select(self, name: str, query: Query) -> Rows:
        path = self._home.work / f"{query.database}.db"
        with database.metadata() if query.database == METADATA else database.reading(path) as connection:
            cursor = connection.cursor()
            cursor.execute(query.sql)
            self.columns[name] = [column[0] for column in cursor.description or ()]
            return [list(row) for row in cursor.fetchall()]
