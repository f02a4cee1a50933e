"""What an exercise and a quiz are."""

import re
from collections.abc import Iterator
from pathlib import Path
from string import ascii_lowercase
from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, Struct

from daglings.course.trees import Tree, as_on_linux, files_in, is_code
from daglings.errors import DaglingsError
from daglings.text import count

Name = Annotated[str, Meta(pattern=r"^[a-z0-9][a-z0-9-]*$")]
Points = Annotated[int, Meta(ge=1)]

STARTER_FOLDER, WORLD_FOLDER, REMOVED = "starter", "world", ".removed"
STEP_HEADING = re.compile(r"^## Step (\d+)[ \t]*$", re.MULTILINE)
EXAMPLE = re.compile(
    r"^```(?:python(?: +(.*))?|\w+ +(\w[\w.-]*\.(?:sh|cfg)\b.*))\n((?s:.*?))^```[ \t]*$",
    re.MULTILINE,
)
"""A block of Python, or one that names its file. The options of its play may follow."""
SETTINGS_FILE = "airflow_local_settings.py"


class _Strict(Struct, forbid_unknown_fields=True, kw_only=True):
    pass


class Step(_Strict):
    title: str
    points: Points
    hints: list[str]


class Example(Struct):
    arguments: str
    code: str


class Exercise(_Strict, kw_only=True):
    kind: ClassVar[str] = "exercise"

    id: Name
    track: Name
    folder: Path
    title: str
    order: int = 0
    file: Annotated[str, Meta(pattern=r"^(?:(?:dags|plugins|config|include)/(?:\w[\w.-]*/)*)?\w[\w.-]*\.\w+$")]
    """The main file, in the learner's folder. If it has a folder, theirs is laid out as an Airflow home."""
    steps: Annotated[list[Step], Meta(min_length=1)]
    world: dict[str, Any] = {}
    """Fields of a scenario: what the lesson's examples and the solution need around them to run."""
    play: dict[str, Any] = {}
    """More such fields, for examples and a learner's own plays. No check gets them."""

    @property
    def suffix(self) -> str:
        return Path(self.file).suffix

    @property
    def is_tree(self) -> bool:
        return "/" in self.file

    @property
    def makes_dags(self) -> bool:
        return self.suffix == ".py" and self.file != SETTINGS_FILE

    @property
    def file_name(self) -> str:
        return self.file.rpartition("/")[2]

    @property
    def main(self) -> str:
        """The main file's path in the home, unless a check puts it elsewhere."""
        return self.file if self.is_tree else f"dags/{self.file}"

    def place(self, home_path: str) -> str:
        """The path in the learner's folder."""
        return home_path if self.is_tree else home_path.removeprefix("dags/")

    @property
    def checks(self) -> Path:
        return self.folder / "checks.py"

    @property
    def solutions(self) -> Path:
        return self.folder.parents[2] / "solutions" / self.track / self.id

    def files(self) -> dict[str, Path]:
        """All that belongs to it, by path in its folder."""
        return files_in(self.folder)

    def supplied(self) -> dict[str, Path]:
        """The data files that every scenario gets, by path in the home."""
        return files_in(self.folder / WORLD_FOLDER)

    def starter(self) -> str:
        return self.starter_files()[self.file].decode()

    def starter_files(self) -> Tree:
        """By path in the learner's folder, the main file first."""
        if not self.is_tree and (path := self.folder / f"starter{self.suffix}").exists():
            return self.changed({}, path)
        if not (self.is_tree and (self.folder / STARTER_FOLDER / self.file).exists()):
            raise DaglingsError(
                f"{self.id} has no starter for {self.file}. One file needs starter{self.suffix} and a bare name, as in "
                f'file = "{self.file_name}". Several need starter/{self.main} and file = "{self.main}".'
            )
        return self.changed({self.file: b""}, self.folder / STARTER_FOLDER)

    def solution(self, step: int | None = None) -> str | None:
        """The main file after that step, or after the last. A students' edition of a course has none."""
        return self.solution_files(step)[self.file].decode() if self.step_path(step or len(self.steps)) else None

    def solution_files(self, step: int | None = None) -> Tree:
        tree = self.starter_files()
        for path in filter(None, map(self.step_path, range(1, (step or len(self.steps)) + 1))):
            tree = self.changed(tree, path)
        return tree

    def step_path(self, step: int) -> Path | None:
        names = (f"step{step}{self.suffix}", f"step{step}")
        return next((path for name in names if (path := self.solutions / name).exists()), None)

    def changed(self, tree: Tree, change: Path) -> Tree:
        """A file replaces the main file. A folder's files replace or join the others, and `x.removed` removes `x`."""
        tree = dict(tree)
        for name, path in (files_in(change) if change.is_dir() else {self.file: change}).items():
            if name.endswith(REMOVED):
                tree.pop(name.removesuffix(REMOVED), None)
            else:
                tree[name] = as_on_linux(path.read_bytes()) if name == self.file or is_code(name) else path.read_bytes()
        return tree

    def lesson(self) -> list[str]:
        """Markdown: the introduction, then one part for each step, headed with its title and points."""
        introduction, *rest = STEP_HEADING.split((self.folder / "lesson.md").read_text(encoding="utf-8-sig"))
        parts = [
            f"## Step {number}: {step.title} ({count(step.points, 'point')})\n\n{text.strip()}"
            for number, (step, text) in enumerate(zip(self.steps, rest[1::2], strict=False), 1)
        ]
        return [f"# {self.title}\n\n{introduction.strip()}", *parts]

    def passages(self) -> Iterator[str | Example]:
        """The lesson, cut at each heading of a step and around each example."""
        for part in self.lesson():
            start = 0
            for found in EXAMPLE.finditer(part):
                yield from filter(None, [part[start : found.start()].strip()])
                yield Example((found[1] or found[2] or "").strip(), found[3])
                start = found.end()
            yield from filter(None, [part[start:].strip()])

    def examples(self) -> list[Example]:
        return [passage for passage in self.passages() if isinstance(passage, Example)]


class Option(_Strict):
    text: str
    right: bool = False
    why: str = ""


class Question(_Strict, kw_only=True):
    id: Name
    title: str
    difficulty: Literal["easy", "medium", "hard"]
    text: str
    multiple: bool = False
    points: Points = 1
    hint: str = ""
    explanation: str = ""
    options: Annotated[list[Option], Meta(min_length=2, max_length=26)]

    @property
    def lettered(self) -> dict[str, Option]:
        return dict(zip(ascii_lowercase, self.options, strict=False))

    @property
    def key(self) -> list[str]:
        """Empty in a graded assignment, as students get it."""
        return [letter for letter, option in self.lettered.items() if option.right]

    def accepts(self, letters: list[str]) -> bool:
        """Whether that is an answer at all, right or wrong."""
        return bool(letters) and self.lettered.keys() >= set(letters) and (self.multiple or len(letters) == 1)

    @property
    def hints(self) -> list[str]:
        return [self.hint] if self.hint else []


class Quiz(_Strict, kw_only=True):
    kind: ClassVar[str] = "quiz"

    id: Name
    track: Name
    title: str
    order: int = 0
    intro: str = ""
    questions: Annotated[list[Question], Meta(min_length=1)]

    @property
    def steps(self) -> list[Question]:
        return self.questions

    @property
    def is_sealed(self) -> bool:
        """It has no key, as in a graded assignment, and is scored only after it is handed in."""
        return not self.questions[0].key


Item = Exercise | Quiz


def steps_of(item: Item) -> list[Step | Question]:
    return list(item.steps)


def max_score(item: Item) -> int:
    return sum(step.points for step in item.steps)
