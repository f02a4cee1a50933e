"""Finds each exercise's files, and the quiz answers, among one student's files. Any doubt is noted."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from functools import cached_property
from itertools import islice
from pathlib import PurePosixPath

from daglings.classroom.intake.entries import Entry
from daglings.classroom.intake.file_names import FileNames, former_names
from daglings.classroom.intake.files import MOST_CANDIDATES, Attempt, Files, Unread, Version, sample_of
from daglings.classroom.intake.trees import Trees
from daglings.classroom.names import squashed
from daglings.course.answers import ANSWERS_FILE, read_choices, stray_answers
from daglings.course.loading import Course
from daglings.course.model import Exercise, Item, Quiz
from daglings.course.trees import Tree
from daglings.course.work import Work
from daglings.errors import DaglingsError
from daglings.isolation.limits import MEGABYTE, SOURCE_BYTES
from daglings.text import printable
from daglings.workspace.cells import essence, exercise_cells, plain_cells

NOTEBOOK_BYTES = 30 * MEGABYTE
NAME = re.compile(r"\b[a-z0-9]+(?:_[a-z0-9]+)+")
DOCUMENTS = ("", ".doc", ".docx", ".odt", ".pages", ".rtf", ".pdf", ".txt", ".html", ".htm")
FURNITURE = re.compile(r"(?i)readme|licen[cs]e|requirements|makefile|dockerfile")
TESTS = re.compile(r"^(?:conftest|test_.*|.*_test)\.py$")


@dataclass
class Finding:
    work: Work
    place: str | None = None
    rivals: list[Version] = field(default_factory=list)
    """What might have been graded instead."""
    doubts: list[str] = field(default_factory=list)
    """Reasons for a person to look."""
    evidence: list[bytes] = field(default_factory=list)
    """What those reasons rest on."""
    notes: list[str] = field(default_factory=list)
    older_file: Version | None = None
    """One that lost to a notebook's cell only by being older."""
    gaps: list[tuple[str, Version | None]] = field(default_factory=list)
    """Doubts on whether all the files were found. They do not count if the work passes as it is."""

    def doubt(self, text: str, *rivals: Version, sample: bytes = b"") -> None:
        if (text := printable(text)) not in self.doubts:
            self.doubts.append(text)
        self.rivals += [rival for rival in rivals if rival not in self.rivals]
        self.evidence += [sample, *(part for rival in rivals for part in (rival.content, *rival.files.values()))]

    def doubt_gaps(self) -> None:
        for text, rival in self.gaps:
            self.doubt(text, *filter(None, [rival]))


def file_of(item: Item) -> str:
    return item.file_name if isinstance(item, Exercise) else ANSWERS_FILE


class Finder:
    def __init__(self, course: Course, items: list[Item]) -> None:
        # A whole workspace may be handed in. Its other files are no one's renamed work.
        known = [*items, *course.readable_items]
        self.course, self.items = course, items
        self.names = FileNames(map(file_of, known))
        self.other_ids = {item.id for item in known} - {item.id for item in items}
        self.exercises = [item for item in items if isinstance(item, Exercise)]
        self.starters = {each.id: _code_of(each.starter_files()) for each in self.exercises}
        self.data_names = {PurePosixPath(path).name for each in self.exercises for path in each.supplied()}

    @cached_property
    def vocabularies(self) -> dict[str, set[str]]:
        return {each.id: set(NAME.findall("\n".join([each.starter(), *each.lesson()]))) for each in self.exercises}

    @cached_property
    def examples(self) -> set[str]:
        return {example.code.strip() for each in self.exercises for example in each.examples()}

    def find(self, entries: Iterable[Entry]) -> dict[str, Finding]:
        search = _Search(self, Files(entries))
        findings = {item.id: search.for_item(item) for item in self.items}
        handed_in = search.files.handed_in[:MOST_CANDIDATES]
        if handed_in and not any(each.place or each.doubts for each in findings.values()):
            shown = f"{handed_in[0].path}{' and more' if handed_in[1:] else ''}"
            for item in self.items:
                findings[item.id].doubt(f"No work was found in what was handed in: {shown}.")
                findings[item.id].evidence += map(sample_of, handed_in[:10])
        return findings


class _Search:
    def __init__(self, finder: Finder, files: Files) -> None:
        self.files, self._finder = files, finder
        self._named: dict[str | None, list[Entry]] = {}
        self._trees = Trees(finder.course, files)
        for entry in files.entries:
            self._named.setdefault(finder.names.meant_by(entry.path.name), []).append(entry)
        self._strangers = [entry for entry in self._named.get(None, []) if not TESTS.match(entry.path.name)]
        self._cells: dict[str, list[Version]] = {item_id: [] for item_id in finder.starters}
        self._loose_cells: list[Version] = []
        self._unread_notebooks: list[Unread] = []
        if finder.starters:
            self._read_notebooks()
        self._unread = {item.id: list(files.unread) for item in finder.items}
        self._versions = {item.id: self._named_versions(item) for item in finder.items}
        self._possible_parts = [each for each in self._strangers if finder.other_ids.isdisjoint(each.path.parts[:-1])]
        self._strangers = [entry for entry in self._strangers if not self._is_accounted_for(entry.path)]

    def _named_versions(self, item: Item) -> list[Version]:
        files = list(self.files.read(self._named.get(file_of(item), []), SOURCE_BYTES + 1, self._unread[item.id]))
        return self._main_files(item, files)

    def _main_files(self, item: Item, files: list[Version]) -> list[Version]:
        """Each with the files that go with it. One that goes with another is no main file."""
        if isinstance(item, Quiz):
            return files
        files = [self._trees.around_file(item, each) for each in files]
        parts = {path for each in files if each.gathered for path in each.gathered.found_at.values()}
        return [each for each in files if each.path not in parts] or files

    def _is_accounted_for(self, path: PurePosixPath) -> bool:
        """It goes with a main file, or came with an exercise."""
        ids = self._finder.other_ids
        inside = next(("/".join(path.parts[at + 1 :]) for at, name in enumerate(path.parts) if name in ids), None)
        is_anothers = inside is not None and inside in self._finder.course.exercise_files
        return path in self._trees.used or path.name in self._finder.data_names or is_anothers

    def for_item(self, item: Item) -> Finding:
        name, unread = item.file if isinstance(item, Exercise) else ANSWERS_FILE, self._unread[item.id]
        finding = Finding(Work(item.id, name, None))
        versions = [*self._versions[item.id], *self._cells.get(item.id, [])]
        versions.sort(key=lambda each: self._rank(item, each))
        worked = [each for each in versions if self._substance(item, each)]
        chosen = next(iter(worked or versions), None)
        if chosen and worked:
            self._doubt_rivals(item, finding, chosen, versions)
        since = chosen.attempt if chosen and worked else None
        if renamed := self._renamed(item, chosen, since, unread):
            chosen = self._doubt_renamed(item, finding, chosen, renamed, since)
        self._doubt_other_forms(item, finding, chosen if worked else None)
        for entry in () if chosen else self._possible_parts:
            if self._is_starters_helper(item, entry.path) and entry.path not in self._trees.used:
                finding.doubt(f"There is {entry.path}, but no {name} to grade it with.", sample=sample_of(entry))
                break
        unread += [each for each in self._unread_notebooks if isinstance(item, Exercise) and each.attempt != since]
        for each in unread:
            if since is None or each.attempt is None or each.attempt >= since:
                finding.doubt(each.reason, sample=each.sample)
        if chosen:
            finding.work, finding.place = chosen.as_work(item.id, name), printable(str(chosen.path))
            if isinstance(item, Exercise):
                finding.gaps = list(islice(self._gaps(item, chosen), 3))
            if isinstance(item, Quiz) and (stray := stray_answers(_text(chosen), item)):
                finding.doubt(f"{chosen.path} has an answer under `{stray}`, which {item.id} does not read.")
            elif isinstance(item, Exercise) and not self._substance(item, chosen):
                finding.notes.append(f"{finding.place} is the untouched starter.")
        return finding

    def _gaps(self, exercise: Exercise, chosen: Version) -> Iterator[tuple[str, Version | None]]:
        yield from self._trees.gaps(exercise, chosen, self._possible_parts)
        for cell in self._cells[exercise.id][:1]:
            for path in sorted(cell.files.keys() - chosen.files.keys()):
                yield f"{exercise.place(path)} is in a cell of {cell.path}, but not beside {chosen.path}.", cell
        if exercise.is_tree and chosen.gathered and not chosen.gathered.is_project:
            rest = (each.starter_files() for each in self._finder.exercises if each is not exercise)
            names = {PurePosixPath(path).name for tree in rest for path in tree} - {"__init__.py"}
            for path in (path for path in chosen.files if PurePosixPath(path).name in names):
                yield f"{PurePosixPath(path).name} came without its folder, and may be for another exercise.", None

    def _rank(self, item: Item, version: Version) -> tuple[object, ...]:
        """The newest first; then a file before a cell, and the workspace's own place before any other."""
        in_place = isinstance(item, Exercise) and version.path.parent.match(
            str(PurePosixPath("exercises", item.id, item.file).parent)
        )
        newest = tuple(-number for number in version.attempt)
        return newest, _is_cell(version), not in_place, len(version.path.parts), len(version.path.name)

    def _substance(self, item: Item, version: Version) -> bytes | None:
        """What counts in it, so that two versions can be compared. None if the student did nothing in it."""
        content = essence(version.content)
        if isinstance(item, Exercise):
            tree = {item.file: content} | {item.place(path): essence(each) for path, each in version.files.items()}
            starter = self._finder.starters[item.id]
            if _code_of(tree).items() <= starter.items() and (len(tree) == len(starter) or not _is_project(version)):
                return None
            return b"\0".join(part for place in sorted(tree) for part in (place.encode(), tree[place]))
        with suppress(DaglingsError):
            choices = read_choices(_text(version), item)
            return repr(choices).encode() if any(choices.values()) else None
        return content

    def _doubt_rivals(self, item: Item, finding: Finding, chosen: Version, versions: list[Version]) -> None:
        for other in versions[: versions.index(chosen)]:
            # A quiz's blank file may be there for another quiz, and a blank notebook comes with every workspace.
            if not _is_cell(other) and (isinstance(item, Exercise) or other.attempt > chosen.attempt):
                state = "the untouched starter" if isinstance(item, Exercise) else f"blank for {item.id}"
                finding.doubt(f"{other.path} is {state}, so the work in {chosen.path} was graded.", other)
        for other in versions[versions.index(chosen) + 1 :]:
            if self._substance(item, other) in (None, self._substance(item, chosen)):
                continue
            if other.attempt < chosen.attempt:
                finding.notes = [printable(f"{chosen.path} was graded, and the older {other.path} was not.")]
                if _is_cell(chosen) and not _is_cell(other):
                    finding.older_file = finding.older_file or other
            elif _is_cell(other) == _is_cell(chosen):
                finding.doubt(f"{chosen.path} was graded, but there is a different version in {other.path}.", other)

    def _renamed(
        self, item: Item, chosen: Version | None, since: Attempt | None, unread: list[Unread]
    ) -> list[Version]:
        """Files under other names that may hold this item's work, the likeliest first."""
        suffix = PurePosixPath(file_of(item)).suffix
        entries = [each for each in self._strangers if each.path.name.lower().removesuffix(".txt").endswith(suffix)]
        entries = [each for each in entries if not self._is_starters_helper(item, each.path)]
        entries.sort(key=lambda entry: not self._is_kin(item, entry.path))
        found = []
        for each in self.files.read(entries[:MOST_CANDIDATES], SOURCE_BYTES + 1, [] if since else unread):
            if self._is_kin(item, each.path):
                may_be_work = since is None or each.attempt >= since
            elif any(self._is_kin(other, each.path) for other in self._finder.items):
                may_be_work = False
            elif isinstance(item, Quiz):
                may_be_work = (since is None or each.attempt > since) and item.id in _text(each).replace("_", "-")
            elif since is None:
                may_be_work = len(self._finder.starters) == 1 or self._resembles(each) is not None
            else:
                # A helper uses fewer of the lesson's names than the answer does.
                is_rival = chosen and 0 < self._overlap(item.id, each) >= self._overlap(item.id, chosen)
                is_recent = each.attempt > since or (each.attempt == since and bool(is_rival))
                may_be_work = is_recent and self._resembles(each) == item.id
            if may_be_work:
                found.append(each)
        found = [each for each in self._main_files(item, found) if self._substance(item, each)]
        return sorted(found, key=lambda each: (self._is_meant_for(item, each), each.attempt), reverse=True)

    def _doubt_renamed(
        self, item: Item, finding: Finding, chosen: Version | None, renamed: list[Version], since: Attempt | None
    ) -> Version | None:
        """Returns what to grade for now."""
        others = [
            each for each in renamed if not chosen or self._substance(item, each) != self._substance(item, chosen)
        ]
        if not others:
            return chosen
        best, name = others[0], file_of(item)
        if not self._is_meant_for(item, best) or (since and best.attempt == since):
            finding.doubt(f"{best.path} was not graded, but may hold work on {item.id}.", *others[:3])
            return chosen
        state = f"{chosen.path} is {'older' if since else 'untouched'}" if chosen else f"There is no {name}"
        finding.doubt(f"{state}, so {best.path} was graded.", *filter(None, [chosen]), *others[1:3])
        return best

    def _doubt_other_forms(self, item: Item, finding: Finding, work: Version | None) -> None:
        """Work in a document, a text entry or a notebook's ordinary cells is for a person to judge."""
        suffix = PurePosixPath(file_of(item)).suffix
        documents = [
            each
            for each in self._strangers
            if not each.path.name.lower().endswith((".ipynb", suffix, f"{suffix}.txt"))
            and not FURNITURE.match(each.path.name)
            and (each.path.suffix.lower() in DOCUMENTS or self._is_kin(item, each.path))
        ]
        documents.sort(key=lambda each: not self._is_kin(item, each.path))
        cells = self._loose_cells if isinstance(item, Exercise) else []
        for each in [*self.files.read(documents[:3], SOURCE_BYTES, []), *cells]:
            is_newer = work is not None and each.attempt > work.attempt
            is_typed_in = each.path.name.endswith(("onlinetext.html", "_text.html")) and self._holds_work(item, each)
            if not work or is_typed_in or (is_newer and (_is_cell(each) or self._is_kin(item, each.path))):
                finding.doubt(f"{each.path} was not graded, but may hold work on {item.id}.", each)
            elif is_newer or each.path.name.endswith("_link.html"):
                finding.notes.append(printable(f"{each.path} was handed in too, and was not graded."))

    def _holds_work(self, item: Item, version: Version) -> bool:
        return f"[{item.id}]" in _text(version) if isinstance(item, Quiz) else b"from airflow" in version.content

    def _is_starters_helper(self, item: Item, path: PurePosixPath) -> bool:
        names = {PurePosixPath(place).name for place in self._finder.starters.get(item.id, ())} - {file_of(item)}
        return not names.isdisjoint([path.name, *former_names(path.name)])

    def _is_kin(self, item: Item, path: PurePosixPath) -> bool:
        stems = (squashed(PurePosixPath(file_of(item)).stem), squashed(item.id))
        own = squashed(path.name.partition(".")[0])
        return any(stem in own for stem in stems) or bool(get_close_matches(own, stems, cutoff=0.85))

    def _is_meant_for(self, item: Item, version: Version) -> bool:
        if isinstance(item, Quiz) or self._is_kin(item, version.path):
            return True
        return len(self._finder.starters) == 1 or self._resembles(version) == item.id

    def _resembles(self, version: Version) -> str | None:
        """The exercise whose names it uses most. None for Python that has nothing of Airflow in it."""
        if version.path.suffix == ".py" and b"airflow" not in version.content.replace(b"\0", b""):
            return None
        return max(self._finder.starters, key=lambda item_id: self._overlap(item_id, version))

    def _overlap(self, item_id: str, version: Version) -> int:
        return len(self._finder.vocabularies[item_id] & set(NAME.findall(_text(version))))

    def _read_notebooks(self) -> None:
        entries = [entry for entry in self._strangers if entry.path.suffix.lower() == ".ipynb"]
        entries.sort(key=lambda entry: entry.path.stem in self._finder.other_ids)
        for notebook in self.files.read(entries, NOTEBOOK_BYTES + 1, self._unread_notebooks):
            is_for_another = notebook.path.stem in self._finder.other_ids
            try:
                if len(notebook.content) > NOTEBOOK_BYTES:
                    raise DaglingsError(f"it is larger than {NOTEBOOK_BYTES // MEGABYTE} MB")
                for exercise in self._finder.exercises:
                    cells = exercise_cells(notebook.content, exercise)
                    mains = cells.pop(exercise.file, [])[:MOST_CANDIDATES]
                    others = {place: f"{latest.rstrip()}\n".encode() for place, (latest, *_) in cells.items()}
                    for cell in (_cell_of(notebook, text) for text in mains):
                        self._cells[exercise.id].append(self._trees.around_cell(exercise, cell, others))
                code = "\n\n".join(plain_cells(notebook.content, self._finder.examples))
                if "airflow" in code and not is_for_another:
                    self._loose_cells.append(_cell_of(notebook, code))
            except DaglingsError as error:
                if not is_for_another:
                    reason = f"{notebook.path} was not read: {error}."
                    self._unread_notebooks.append(Unread(reason, notebook.attempt, notebook.content[:MEGABYTE]))


def _code_of(tree: Tree) -> dict[str, list[bytes]]:
    """Adding a comment, such as one's name, does not touch a starter."""
    code = {}
    for place, content in tree.items():
        lines = (line.rstrip() for line in essence(content).splitlines())
        code[place] = [line for line in lines if line and not line.lstrip().startswith(b"#")]
    return code


def _is_project(version: Version) -> bool:
    return bool(version.gathered and version.gathered.is_project)


def _cell_of(notebook: Version, code: str) -> Version:
    return replace(notebook, content=code.encode()[: SOURCE_BYTES + 1])


def _is_cell(version: Version) -> bool:
    return version.path.suffix.lower() == ".ipynb"


def _text(version: Version) -> str:
    return version.content.decode("utf-8-sig", "replace")
