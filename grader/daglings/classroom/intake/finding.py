"""Finds each exercise's file, and the quiz answers, among one student's files."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from pathlib import PurePosixPath

from daglings.checks.scoring import printable
from daglings.checks.work import Work
from daglings.classroom.intake.entries import MOST_FILES, Entry, inner_entries
from daglings.course.answers import ANSWERS_FILE
from daglings.course.model import Exercise, Item
from daglings.errors import DaglingsError
from daglings.runtime.limits import MEGABYTE, SOURCE_BYTES
from daglings.workspace.cells import essence, exercise_cells

NOTEBOOK_BYTES = 30 * MEGABYTE
MOST_ZIPS, MOST_CANDIDATES = 10, 100
COPY_SUFFIX = re.compile(r"(?:-\d+|-[0-9a-f-]{36}|[ _]?\(\d+\)|[ _-]+copy(?: \d+)?)+$")
ATTEMPT_FOLDER = re.compile(r"(?:attempt|submission)[ _-]?(\d{1,12})/", re.IGNORECASE)


@dataclass(frozen=True)
class _Candidate:
    where: str
    content: bytes
    attempt: tuple[int, int]


@dataclass
class Found:
    works: dict[str, Work] = field(default_factory=dict)
    places: dict[str, str] = field(default_factory=dict)
    doubts: list[str] = field(default_factory=list)
    """Reasons for a person to look."""


def find_work(entries: Iterable[Entry], items: list[Item]) -> Found:
    return _Search(entries, items).found


class _Search:
    def __init__(self, entries: Iterable[Entry], items: list[Item]) -> None:
        self.found = Found()
        self._zips_opened = 0
        self._unreadable: list[str] = []
        self._entries = list(islice(self._unpacked(entries), MOST_FILES + 1))
        if len(self._entries) > MOST_FILES:
            self._doubt(f"Only the first {MOST_FILES:,} files were searched.")
        self._by_name: dict[str, list[Entry]] = {}
        for entry in self._entries:
            self._by_name.setdefault(_plain_name(entry.path.name), []).append(entry)
        only_exercise = sum(isinstance(item, Exercise) for item in items) == 1
        for item in items:
            name = item.file if isinstance(item, Exercise) else ANSWERS_FILE
            chosen = self._for_exercise(item, only_exercise) if isinstance(item, Exercise) else self._plain(name, b"")
            self.found.works[item.id] = Work(item.id, name, chosen.content if chosen else None)
            if chosen:
                self.found.places[item.id] = printable(chosen.where)
        if len(self.found.places) < len(items):
            for problem in self._unreadable:
                self._doubt(problem)

    def _for_exercise(self, exercise: Exercise, only_exercise: bool) -> _Candidate | None:
        starter = essence(exercise.starter().encode())
        plain = self._plain(exercise.file, starter)
        if plain and essence(plain.content) != starter:
            return plain
        cells = list(self._cells(exercise))
        if not plain:
            return self._choose(cells, starter) or (self._misnamed(exercise) if only_exercise else None)
        if worked := next((cell for cell in cells if essence(cell.content) != starter), None):
            self._doubt(f"{plain.where} is the untouched starter, but {worked.where} holds other work.")
        return plain

    def _plain(self, name: str, starter: bytes) -> _Candidate | None:
        named = self._by_name.get(_plain_name(name), [])
        return self._choose(list(self._read(named, SOURCE_BYTES + 1, always_doubt=True)), starter)

    def _cells(self, exercise: Exercise) -> Iterator[_Candidate]:
        for notebook in self._read(self._with_suffix(".ipynb"), NOTEBOOK_BYTES + 1):
            try:
                if len(notebook.content) > NOTEBOOK_BYTES:
                    raise DaglingsError(f"it is larger than {NOTEBOOK_BYTES // MEGABYTE} MB")
                for cell in exercise_cells(notebook.content, exercise)[:MOST_CANDIDATES]:
                    yield _Candidate(notebook.where, cell.encode()[: SOURCE_BYTES + 1], notebook.attempt)
            except DaglingsError as error:
                self._unreadable.append(f"{notebook.where} was not read: {error}.")

    def _misnamed(self, exercise: Exercise) -> _Candidate | None:
        others = [entry for entry in self._with_suffix(exercise.suffix) if entry.path.name != "conftest.py"]
        chosen = next(self._read(others, SOURCE_BYTES + 1), None) if len(others) == 1 else None
        if chosen:
            self._doubt(f"There is no {exercise.file}, so {chosen.where} was graded.")
        return chosen

    def _choose(self, candidates: list[_Candidate], starter: bytes) -> _Candidate | None:
        newest = max((each.attempt for each in candidates), default=None)
        rivals = [each for each in candidates if each.attempt == newest]
        chosen = min(rivals, key=lambda each: (essence(each.content) == starter, len(each.where)), default=None)
        if chosen and (others := [each.where for each in rivals if essence(each.content) != essence(chosen.content)]):
            self._doubt(f"{chosen.where} was graded, but there is a different version in {others[0]}.")
        return chosen

    def _with_suffix(self, suffix: str) -> list[Entry]:
        return [entry for entry in self._entries if entry.path.suffix.lower() == suffix]

    def _read(self, entries: list[Entry], most: int, always_doubt: bool = False) -> Iterator[_Candidate]:
        if len(entries) > MOST_CANDIDATES:
            self._doubt(f"Only {MOST_CANDIDATES} of the files like {entries[0].path} were read.")
        for entry in entries[:MOST_CANDIDATES]:
            folder = ATTEMPT_FOLDER.search(str(entry.path))
            try:
                yield _Candidate(str(entry.path), entry.read(most), (entry.attempt, int(folder[1]) if folder else 0))
            except DaglingsError as error:
                (self._doubt if always_doubt else self._unreadable.append)(f"{entry.path} was not read: {error}.")

    def _unpacked(self, entries: Iterable[Entry]) -> Iterator[Entry]:
        for entry in entries:
            if entry.path.suffix.lower() in (".rar", ".7z", ".tar", ".gz", ".tgz"):
                self._unreadable.append(f"{entry.path} was not read: only zip archives are.")
            elif entry.path.suffix.lower() != ".zip":
                yield entry
            elif self._zips_opened == MOST_ZIPS:
                self._doubt(f"Only {MOST_ZIPS} zip files were opened.")
            else:
                self._zips_opened += 1
                try:
                    yield from self._unpacked(inner_entries(entry))
                except DaglingsError as error:
                    self._unreadable.append(f"{entry.path} was not read: {error}.")

    def _doubt(self, text: str) -> None:
        if (text := printable(text)) not in self.found.doubts:
            self.found.doubts.append(text)


def _plain_name(name: str) -> str:
    """Without what platforms, browsers and editors add: `DB-Cleanup (1).py.txt` is `db_cleanup.py`."""
    path = PurePosixPath(name.lower().removesuffix(".txt") or name)
    return re.sub(r"[ -]", "_", COPY_SUFFIX.sub("", path.stem[:255])) + path.suffix
