"""The file of quiz answers: a table for each quiz, and the chosen letters for each question."""

import re
import tomllib
from typing import Any

from daglings.course.model import Quiz
from daglings.errors import DaglingsError

ANSWERS_FILE = "answers.toml"
ANSWERS_FORMAT = 1


def read_choices(text: str, quiz: Quiz) -> dict[str, list[str]]:
    """By question id. `"b"`, `"B"`, `"a, c"`, `"ac"` and `["a", "c"]` are all understood."""
    try:
        document = _normal_keys(tomllib.loads(text))
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise DaglingsError(
            f'{ANSWERS_FILE} cannot be read: {error}. Each answer is one line, with quotes: question-id = "b"'
        ) from None
    if str(document.get("format", ANSWERS_FORMAT)) != str(ANSWERS_FORMAT):
        raise DaglingsError(f"{ANSWERS_FILE} has a format that this daglings does not read. Upgrade daglings.")
    table = document.get(quiz.id)
    given = _normal_keys(table) if isinstance(table, dict) else {}
    return {question.id: letters_in(given.get(question.id, "")) for question in quiz.questions}


def normal_key(key: str) -> str:
    return key.strip().lower().replace("_", "-")


def _normal_keys(table: dict[str, Any]) -> dict[str, Any]:
    return {normal_key(key): value for key, value in table.items()}


def letters_in(answer: object) -> list[str]:
    text = " ".join(map(str, answer)) if isinstance(answer, list) else str(answer)
    return sorted(set(re.findall(r"\w", re.sub(r"\band\b", "", text.lower()))))
