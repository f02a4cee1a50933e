"""Writes quiz answers into the answers file, and keeps whatever else the learner put there."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import tomlkit

from daglings.course.answers import ANSWERS_FILE, ANSWERS_FORMAT, normal_key, read_choices
from daglings.course.model import Question, Quiz
from daglings.documents import write_whole
from daglings.errors import DaglingsError
from daglings.workspace.folder import Workspace

HEADER = f"""\
# Your quiz answers. The notebooks and `daglings quiz` save here, and you can edit it yourself.
# One option: "b". Several: "a, c".
format = {ANSWERS_FORMAT}
"""


def blank_answers(quizzes: list[Quiz]) -> str:
    tables = {quiz.id: dict.fromkeys((question.id for question in quiz.questions), "") for quiz in quizzes}
    return f"{HEADER}\n{tomlkit.dumps(tables)}"


def save_answer(workspace: Workspace, quiz: Quiz, question: Question, letters: list[str]) -> None:
    with _answers(workspace, quiz) as table:
        table[_spelling(table, question.id)] = ", ".join(sorted(letters))


def clear_answers(workspace: Workspace, quiz: Quiz) -> Path | None:
    path = workspace.file(quiz)
    with _answers(workspace, quiz) as table:
        copy = workspace.keep_copy(path) if any(table.values()) else None
        table.update(dict.fromkeys(table, ""))
    return copy


@contextmanager
def _answers(workspace: Workspace, quiz: Quiz) -> Iterator[Any]:
    path = workspace.file(quiz)
    with workspace.locked():
        try:
            text = path.read_text(encoding="utf-8-sig") if path.exists() else HEADER
        except UnicodeDecodeError:
            raise DaglingsError(f"{ANSWERS_FILE} is not UTF-8 text. Save it with the UTF-8 encoding.") from None
        read_choices(text, quiz)  # A file that cannot be understood is refused, not overwritten.
        document = tomlkit.parse(text)
        name = _spelling(document, quiz.id)
        if not isinstance(document.setdefault(name, tomlkit.table()), dict):
            raise DaglingsError(f"In {ANSWERS_FILE}, {name} should be a heading: [{quiz.id}]")
        yield document[name]
        write_whole(path, tomlkit.dumps(document).encode())


def _spelling(table: Any, key: str) -> str:
    return next((str(written) for written in reversed(list(table)) if normal_key(written) == key), key)
