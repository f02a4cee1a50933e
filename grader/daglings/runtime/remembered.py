"""Outcomes kept until daglings changes or stops, so that `verify` plays each scenario once."""

import hashlib
import zlib
from contextlib import suppress
from functools import cached_property
from pathlib import Path

import msgspec

from daglings.isolation.service import package_stamp, private_folder
from daglings.runtime.client import Playing
from daglings.runtime.outcome import Outcome
from daglings.runtime.scenario import Scenario


class Remembered:
    """As `Playing`, but it starts only when its outcome is wanted and is not known."""

    def __init__(self, scenario: Scenario) -> None:
        self._scenario = scenario

    @cached_property
    def outcome(self) -> Outcome:
        digest = hashlib.sha256(msgspec.json.encode(self._scenario)).hexdigest()
        path = _folder() / f"{package_stamp()}-{digest}"
        with suppress(OSError, zlib.error):  # A file that is still being written fails its checksum.
            return msgspec.json.decode(zlib.decompress(path.read_bytes()), type=Outcome)
        outcome = Playing(self._scenario).outcome
        if not outcome.limit:  # Which limit comes first can depend on the machine's load.
            with suppress(OSError):
                _folder().mkdir(exist_ok=True)
                path.write_bytes(zlib.compress(msgspec.json.encode(outcome), 1))
        return outcome

    def cancel(self) -> None:
        """Nothing is ever under way unread."""


def forget(*, only_stale: bool = False) -> None:
    stamp = package_stamp()
    for path in _folder().glob("*"):
        if not (only_stale and path.name.startswith(stamp)):
            path.unlink(missing_ok=True)


def _folder() -> Path:
    return private_folder() / "outcomes"
