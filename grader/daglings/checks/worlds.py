"""An exercise's `[world]`: what its examples and its solution need around them."""

import json
import tomllib
from datetime import datetime, timedelta
from pathlib import Path
from typing import Any

import msgspec

from daglings.course.model import WORLD_FOLDER, Exercise
from daglings.course.trees import as_text, files_in
from daglings.errors import DaglingsError
from daglings.runtime.scenario import HOME, PastRun, Scenario

HISTORY_DAYS = 90
SAMPLE_DAGS = {"sample_sales": ("extract", "load"), "sample_billing": ("invoice",)}


def world_of(exercise: Exercise, home: Path | None = None, *, to_play: bool = False) -> Scenario:
    """`to_play` adds the exercise's `[play]`."""
    fields = dict(exercise.world)
    for name, value in exercise.play.items() if to_play else ():
        fields[name] = fields.get(name, {}) | value if isinstance(value, dict) else value
    document = msgspec.json.encode(fields).decode()
    if home:
        document = document.replace(HOME, json.dumps(str(home))[1:-1])
    try:
        return with_data(msgspec.json.decode(document, type=Scenario), exercise.supplied())
    except msgspec.ValidationError as error:
        raise DaglingsError(f"{exercise.id}, [world]{' or [play]' * to_play}: {error}") from None


def own_world(checks_file: str, **changes: Any) -> Scenario:
    """Takes the `__file__` of a `checks.py`, and scenario fields that replace those of the world."""
    exercise = tomllib.loads(Path(checks_file).with_name("exercise.toml").read_text(encoding="utf-8-sig"))
    world = msgspec.structs.replace(msgspec.convert(exercise.get("world", {}), Scenario), **changes)
    return with_data(world, files_in(Path(checks_file).with_name(WORLD_FOLDER)))


def sample_history(now: datetime) -> list[PastRun]:
    half_a_day_ago = now.replace(minute=0, second=0, microsecond=0) - timedelta(hours=12)
    return [
        PastRun(dag_id, half_a_day_ago - timedelta(days=age), dict.fromkeys(task_ids, "success"))
        for dag_id, task_ids in SAMPLE_DAGS.items()
        for age in reversed(range(HISTORY_DAYS))
    ]


def with_data(scenario: Scenario, data: dict[str, Path]) -> Scenario:
    """Adds the files, byte for byte, where the scenario has none of its own."""
    files, binary_files = dict(scenario.files), dict(scenario.binary_files)
    for name, path in data.items():
        if name in files or name in binary_files:
            continue
        if (text := as_text(content := path.read_bytes())) is None:
            binary_files[name] = content
        else:
            files[name] = text
    return msgspec.structs.replace(scenario, files=files, binary_files=binary_files)
