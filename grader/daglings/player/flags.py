"""Options as people type them: after `daglings run`, after `%play`, or above a lesson's example."""

import json
import shlex
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import msgspec

from daglings.errors import DaglingsError
from daglings.player.options import Options, json_or_text, unknown
from daglings.text import printable

FLAGS = (
    *("--at", "--for", "--trigger", "--conf", "--fail", "--slow", "--stand-in", "--answer"),
    *("--var", "--conn", "--pool", "--env", "--arg", "--seed", "--limit"),
)
Given = Mapping[str, Sequence[str] | None]


def read_line(line: str) -> tuple[list[str], Options]:
    """The words that are no options, and the options."""
    words = _words(line)
    names: list[str] = []
    given: dict[str, list[str]] = {}
    for word in words:
        flag, equals, attached = word.partition("=")
        if word.startswith("#"):
            break
        if not word.startswith("-"):
            names.append(word)
        elif flag not in FLAGS:
            raise unknown("option", flag, FLAGS)
        elif (value := attached if equals else next(words, None)) is None:
            raise DaglingsError(f"{flag} needs a value after it.")
        else:
            given.setdefault(flag, []).append(value)
    return names, read_flags(given)


def _words(line: str) -> Iterator[str]:
    """One by one, so that a comment's apostrophe is never reached."""
    words = shlex.shlex(line, posix=True)
    words.whitespace_split, words.commenters = True, ""
    try:
        yield from words
    except ValueError:
        raise DaglingsError("A quote in the options is not closed.") from None


def read_flags(given: Given) -> Options:
    """Of an option that takes one value, the last counts."""

    def many(flag: str) -> Sequence[str]:
        return given.get(flag) or ()

    def one(flag: str) -> str | None:
        return next(reversed(many(flag)), None)

    def pairs(flag: str, form: str, read: Callable[[str], Any]) -> dict[str, Any]:
        return dict(_pair(flag, form, text, read) for text in many(flag))

    answers: dict[str, list[str]] = {}
    for task, chosen in (_pair("--answer", "TASK=OPTION", text, str) for text in many("--answer")):
        answers.setdefault(task, []).append(chosen)  # A task that takes several options is named once for each.
    return Options(
        at=one("--at"),
        span=one("--for"),
        trigger=many("--trigger"),
        conf=None if (conf := one("--conf")) is None else _conf(conf),
        fail=pairs("--fail", "TASK or TASK=N", int),
        slow=pairs("--slow", "TASK=SPAN", str),
        stand_in=pairs("--stand-in", "TASK or TASK=JSON", _returned),
        answer=answers,
        variables=pairs("--var", "KEY=VALUE", str),
        connections=pairs("--conn", "ID=URI", str),
        pools=pairs("--pool", "NAME=SLOTS", int),
        environment=pairs("--env", "NAME=VALUE", str),
        arguments=many("--arg"),
        limits=pairs("--limit", "NAME=N", int),
        seed=_seed(one("--seed") or "0"),
    )


def _pair(flag: str, form: str, text: str, read: Callable[[str], Any]) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    try:
        if not name or not (equals or " or " in form) or printable(name) != name:
            raise ValueError
        return name, read(value.encode().decode()) if equals else None
    except ValueError:
        shown = "" if flag == "--conn" else f", and not {printable(text)}"  # It may hold a password.
        raise DaglingsError(f"{flag} takes {form}{shown}.") from None


def _returned(text: str) -> Any:
    """A bare word is text. What begins like JSON must be JSON."""
    return json.loads(text) if text.lstrip().startswith(("{", "[", '"')) else json_or_text(text)


def _conf(text: str) -> dict[str, Any]:
    try:
        return msgspec.json.decode(text, type=dict[str, Any])
    except (msgspec.DecodeError, UnicodeError) as error:
        raise DaglingsError(f"""--conf takes a JSON object, such as '{{"region": "north"}}'. {error}.""") from None


def _seed(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise DaglingsError(f"--seed takes a whole number, and not {printable(text)}.") from None
