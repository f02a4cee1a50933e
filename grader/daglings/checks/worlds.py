"""An exercise's `[world]`: what its examples and its solution need around them."""

import json
from pathlib import Path

import msgspec

from daglings.course.model import Exercise
from daglings.errors import DaglingsError
from daglings.runtime.scenario import HOME, Scenario


def world_of(exercise: Exercise, home: Path | None = None) -> Scenario:
    document = msgspec.json.encode(exercise.world).decode()
    if home:
        document = document.replace(HOME, json.dumps(str(home))[1:-1])
    try:
        return msgspec.json.decode(document, type=Scenario)
    except msgspec.ValidationError as error:
        raise DaglingsError(f"{exercise.id}, [world]: {error}") from None
