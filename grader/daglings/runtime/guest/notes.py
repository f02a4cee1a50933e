"""What a guest tells its run besides Airflow's own protocol: one line of JSON a note."""

import json
from typing import Any

import msgspec
from msgspec import Struct

from daglings.runtime.outcome import Error, Frame, Transaction, Value


class Started(Struct, tag=True):
    """The first note, from before any learner code runs."""

    fault: str | None = None


class Ready(Struct, tag=True):
    """A task has loaded its file and rendered its templates, and waits for its turn."""


class Crashed(Struct, tag=True):
    """An error that Airflow did not catch."""

    error: Error
    is_in_our_code: bool
    """Learner code, which shares the process, may still be the cause."""


class Slip(Struct, tag=True):
    """An error in a probe's own code."""

    text: str


class Waiting(Struct, tag=True):
    """A thread has set a timer, so the whole guest may be about to wait."""

    where: Frame | None


class Alarm(Struct, tag=True):
    """Asks for SIGALRM at that moment, in nanoseconds, or no longer."""

    moment: int | None


class OutOfTime(Struct, tag=True):
    where: Frame | None


class Deleted(Struct, tag=True):
    transactions: list[Transaction]


class Imported(Struct, tag=True):
    values: dict[str, Value]


class Built(Struct, tag=True):
    arguments: dict[str, dict[str, dict[str, str]]]
    empty_functions: list[tuple[str, str]]


class Result(Struct, tag=True):
    value: Any


class Exiting(Struct, tag=True):
    """The last note. The run need not wait while the kernel takes the process apart."""

    code: int


Note = Started | Ready | Crashed | Slip | Waiting | Alarm | OutOfTime | Deleted | Imported | Built | Result | Exiting


def line_of(value: object) -> bytes:
    try:
        return msgspec.json.encode(value, enc_hook=repr) + b"\n"
    except UnicodeEncodeError:  # Python's texts can hold half a character, which UTF-8 cannot.
        text = json.dumps(msgspec.to_builtins(value, enc_hook=repr), ensure_ascii=False)
        return msgspec.json.encode(json.loads(text.encode(errors="replace"))) + b"\n"
