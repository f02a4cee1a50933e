"""Everything that an exercise's `checks.py` imports. docs/author.md explains it."""

from daglings.checks.config import Config, shown
from daglings.checks.diagnoses import own_output
from daglings.checks.own_world import own_world
from daglings.checks.scenes import RowsByAge, Timeline
from daglings.checks.slots import peak
from daglings.checks.source import with_value
from daglings.checks.trial import Trial, listed
from daglings.checks.verdicts import Blocked
from daglings.course.model import count
from daglings.runtime.scenario import (
    HOME,
    METADATA,
    WORK,
    Backfill,
    Observe,
    PastRun,
    Preview,
    Probe,
    Query,
    Scenario,
    Script,
    Shell,
    Trigger,
    Write,
)

__all__ = [
    "HOME",
    "METADATA",
    "WORK",
    "Backfill",
    "Blocked",
    "Config",
    "Observe",
    "PastRun",
    "Preview",
    "Probe",
    "Query",
    "RowsByAge",
    "Scenario",
    "Script",
    "Shell",
    "Timeline",
    "Trial",
    "Trigger",
    "Write",
    "count",
    "listed",
    "own_output",
    "own_world",
    "peak",
    "shown",
    "with_value",
]
