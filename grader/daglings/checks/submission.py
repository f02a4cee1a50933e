"""The learner's files, as an exercise's checks get them."""

import re
from copy import copy
from functools import cached_property
from importlib.util import decode_source
from pathlib import PurePosixPath

from msgspec.structs import replace

from daglings.checks.draws import Draw
from daglings.checks.source import with_value
from daglings.checks.trial import Trial
from daglings.checks.verdicts import UNREADABLE, Missing, Verdict
from daglings.checks.worlds import with_data
from daglings.course.model import Exercise
from daglings.course.trees import IMPORTABLE, as_on_linux, as_text, is_code
from daglings.course.work import Work, merge_conflict
from daglings.errors import DaglingsError
from daglings.isolation.limits import MEGABYTE, SOURCE_BYTES
from daglings.runtime.scenario import Scenario, Write
from daglings.views.scene_data import Scene
from daglings.views.scenes import Picture

MOST_TRIALS = 200
OTHER_FORMATS = {
    rb"\{\\rtf": "a rich text document",
    rb"%PDF-": "a PDF",
    rb"(?i)\s*<(?:!doctype )?html": "a web page",
    rb'\s*\{\s*"cells"\s*:': "a notebook",
    rb"version https://git-lfs": "a Git LFS pointer",
}


def text_of(work: Work) -> str:
    def unreadable(reason: str) -> Verdict:
        return Verdict(f"{work.name} {reason}", UNREADABLE)

    if work.content is None:
        raise Missing(f"{work.name} is missing: there is no such file.")
    if len(work.content) > SOURCE_BYTES:
        raise unreadable(f"is too large: the limit is {SOURCE_BYTES // MEGABYTE} MB. Is it the right file?")
    if b"\0" in work.content:
        raise unreadable("is a binary file, or text in UTF-16. Save it as plain text, in UTF-8.")
    for start, kind in OTHER_FORMATS.items():
        if re.match(start, work.content):
            raise unreadable(f"is {kind} under another name. Save your work as plain text.")
    if line := merge_conflict(work.content):
        raise unreadable(f"has a merge conflict at line {line}. Keep one version, and remove git's marks.")
    try:
        text = decode_source(work.content)
        text.encode()  # A file can declare an encoding that yields half characters.
    except (SyntaxError, UnicodeError, LookupError):
        raise unreadable("is not UTF-8 text: it is binary, or in another encoding. Save it as UTF-8.") from None
    return text


def other_files(exercise: Exercise, work: Work) -> dict[str, str | bytes]:
    """All but the main file, by path in the home. Data stays as it is, byte for byte."""
    if work.refusal:
        raise Verdict(work.refusal, UNREADABLE)
    files: dict[str, str | bytes] = {}
    for path, content in work.files.items():
        if path.endswith((".py", ".sql")):
            files[path] = text_of(Work(work.item_id, exercise.place(path), content))
        else:
            text = as_text(content)
            files[path] = content if text is None else as_on_linux(content).decode() if is_code(path) else text
    return files


class Submission:
    starts_trials_at_once = True
    remembers_outcomes = False

    def __init__(self, exercise: Exercise, work: Work, seed: int = 0) -> None:
        self._seed = seed
        self._folder, _, self.file = exercise.main.partition("/")
        self._exercise = exercise
        self._work = work
        self._trials: list[Trial] = []
        self._at_first_failure: Trial | None = None

    @cached_property
    def text(self) -> str:
        if not (text := text_of(self._work)).strip():
            raise Verdict(f"{self._work.name} is empty. Save your work in it, and check again.", UNREADABLE)
        return text

    @cached_property
    def files(self) -> dict[str, str | bytes]:
        """By path in the home, the main file first."""
        return {self._exercise.main: self.text} | other_files(self._exercise, self._work)

    @cached_property
    def starter(self) -> str:
        """The main file, as the learner got it."""
        return self._exercise.starter()

    def draw(self, name: str = "") -> Draw:
        """A source of inputs. The same name gives the same ones again, whatever else was drawn."""
        return Draw(f"{self._seed}/{self._exercise.id}/{name}")

    def play(
        self,
        scenario: Scenario,
        *,
        text: str | None = None,
        folder: str | None = None,
        show: Picture | None = None,
    ) -> Trial:
        """Returns at once: a trial of the scenario with the learner's files. `text` replaces the main one."""
        if len(self._trials) == MOST_TRIALS:
            raise DaglingsError(f"The checks asked for more than {MOST_TRIALS} scenarios.")
        self._trials.append(Trial(*self.placed_in(scenario, text, folder), show, self.starter, self.remembers_outcomes))
        if self.starts_trials_at_once:
            self._trials[-1].start()
        return self._trials[-1]

    def placed_in(
        self, scenario: Scenario, text: str | None = None, folder: str | None = None
    ) -> tuple[Scenario, dict[str, str]]:
        """The scenario with the learner's files, and the name to show for each text among them."""
        folder, scenario = folder or self._folder, with_data(scenario, self._exercise.supplied())
        main = f"{folder}/{self.file}"
        for path, code in scenario.files.items():  # One under dags/ may be broken on purpose.
            if path.endswith(".py") and path.startswith(("config/", "plugins/")) and path != main:
                compile(code, path, "exec")
        files, binary_files = {main: self.text if text is None else str(text)}, {}
        shown, taken = {main: self._work.name}, _Taken(scenario, main)
        for path, content in list(self.files.items())[1:]:
            is_beside = not self._exercise.is_tree and path.startswith("dags/")
            if not taken.claim(target := f"{folder}/{path.partition('/')[2]}" if is_beside else path):
                continue
            if isinstance(content, bytes):
                binary_files[target] = content
                continue
            for name, value in getattr(text, "elsewhere", {}).items() if path.endswith(".py") else ():
                content = str(with_value(content, name, value))
            files[target], shown[target] = content, self._exercise.place(path)
        whole = replace(scenario, files=scenario.files | files, binary_files=scenario.binary_files | binary_files)
        return whole, shown

    def cancel_unread(self) -> None:
        for trial in self._trials:
            trial.cancel()

    def begin_check(self) -> None:
        """Up to the first failure, each check has its own focus."""
        for trial in () if self._at_first_failure else self._trials:
            trial.focus = None

    def note_failure(self) -> None:
        if not self._at_first_failure and (read := [trial for trial in self._trials if trial.is_read]):
            self._at_first_failure = copy(max(read, key=lambda trial: trial.watched_at))

    def scene(self) -> Scene | None:
        """Of the scenario in which the first mistake showed, or else of the first with a picture."""
        read = sorted((trial for trial in self._trials if trial.is_read), key=lambda trial: not trial.picture)
        trial = self._at_first_failure or next(iter(read), None)
        return trial.scene() if trial else None


class _Taken:
    """The paths and the module names in a scenario's home that a learner's file cannot have."""

    def __init__(self, scenario: Scenario, main: str) -> None:
        written = (path for action in scenario.actions if isinstance(action, Write) for path in action.files)
        self._later = set(map(PurePosixPath, written))
        supplied = set(map(PurePosixPath, (*scenario.files, *scenario.binary_files)))
        self._modules = {module: path.parts[0] for path in supplied if (module := _module(path))}
        self._files = {PurePosixPath(main), *supplied}
        self._folders = {folder for path in self._files | self._later for folder in path.parents}

    def claim(self, name: str) -> bool:
        path = PurePosixPath(name)
        if path in self._files or path in self._folders or (self._files | self._later).intersection(path.parents):
            return False
        if module := _module(path):
            # It would be imported in place of the scenario's module, or of a package that holds one.
            hides_a_package = any(
                other[: len(module)] == module and (top != path.parts[0] or path.stem != "__init__")
                for other, top in self._modules.items()
            )
            if module in self._modules or hides_a_package:
                return False
        self._files.add(path)
        self._folders.update(path.parents)
        return True


def _module(path: PurePosixPath) -> tuple[str, ...]:
    if path.suffix != ".py" or path.parts[0] not in IMPORTABLE:
        return ()
    return (path.parent if path.stem == "__init__" else path.with_suffix("")).parts[1:]
