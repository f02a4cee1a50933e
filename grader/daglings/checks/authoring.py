"""Everything that an exercise's `checks.py` imports. docs/author.md explains it."""

from daglings.checks.config import Config, shown
from daglings.checks.draws import Draw
from daglings.checks.hazards import (
    REFUSED,
    failing,
    holding_up,
    may_hide_errors,
    refusing,
    require_failure,
    require_independent_runs,
    swallowing,
    timing_out,
    twice,
)
from daglings.checks.order import require_apart, require_order
from daglings.checks.schedules import ALL_YEAR, require_schedule
from daglings.checks.slots import peak
from daglings.checks.source import with_value
from daglings.checks.tables import changes, require_rows, row_difference, rows, table
from daglings.checks.trial import Trial
from daglings.checks.verdicts import Blocked, seen
from daglings.checks.work import idleness, require_filled_in, require_work
from daglings.checks.worlds import own_world
from daglings.diagnosis.evidence import default_args_of, rule_of, schedule_evidence, settings_of, zone_of
from daglings.diagnosis.output import own_output, task_output
from daglings.runtime.scenario import (
    HOME,
    METADATA,
    WORK,
    Answer,
    Backfill,
    Clear,
    Mark,
    Observe,
    PastRun,
    Pause,
    Preview,
    Probe,
    Query,
    Scenario,
    Script,
    Shell,
    Trigger,
    Write,
)
from daglings.text import count, listed
from daglings.views.scenes import RowsByAge, Timeline

__all__ = [
    "ALL_YEAR",
    "HOME",
    "METADATA",
    "REFUSED",
    "WORK",
    "Answer",
    "Backfill",
    "Blocked",
    "Clear",
    "Config",
    "Draw",
    "Mark",
    "Observe",
    "PastRun",
    "Pause",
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
    "changes",
    "count",
    "default_args_of",
    "failing",
    "holding_up",
    "idleness",
    "listed",
    "may_hide_errors",
    "own_output",
    "own_world",
    "peak",
    "refusing",
    "require_apart",
    "require_failure",
    "require_filled_in",
    "require_independent_runs",
    "require_order",
    "require_rows",
    "require_schedule",
    "require_work",
    "row_difference",
    "rows",
    "rule_of",
    "schedule_evidence",
    "seen",
    "settings_of",
    "shown",
    "swallowing",
    "table",
    "task_output",
    "timing_out",
    "twice",
    "with_value",
    "zone_of",
]
