"""Lets checks build on their exercise's `[world]`, so that it is written once."""

import tomllib
from pathlib import Path
from typing import Any

import msgspec

from daglings.runtime.scenario import Scenario


def own_world(checks_file: str, **changes: Any) -> Scenario:
    """Takes the `__file__` of a `checks.py`, and scenario fields that replace those of the world."""
    exercise = tomllib.loads(Path(checks_file).with_name("exercise.toml").read_text(encoding="utf-8-sig"))
    return msgspec.structs.replace(msgspec.convert(exercise.get("world", {}), Scenario), **changes)
