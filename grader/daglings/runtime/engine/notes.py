"""What a child tells its run besides Airflow's own protocol: one line of JSON a note."""

from typing import Any

from msgspec import Struct

from daglings.runtime.outcome import Frame, Transaction, Value


class Sleep(Struct, tag=True):
    """The run answers with the time once the sleep is over."""

    seconds: float
    where: Frame | None


class OutOfTime(Struct, tag=True):
    where: Frame | None


class Deleted(Struct, tag=True):
    transactions: list[Transaction]


class Imported(Struct, tag=True):
    values: dict[str, Value]


class Result(Struct, tag=True):
    value: Any


Note = Sleep | OutOfTime | Deleted | Imported | Result
