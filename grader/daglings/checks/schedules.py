"""When a DAG runs, judged by its timetable's ticks, however the schedule is spelt."""

from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice, pairwise
from zoneinfo import ZoneInfo

from croniter import croniter

from daglings.checks.trial import Trial
from daglings.checks.verdicts import Verdict
from daglings.diagnosis.evidence import schedule_evidence
from daglings.errors import DaglingsError
from daglings.moments import span_text
from daglings.runtime.outcome import Dag, Tick
from daglings.runtime.scenario import Preview
from daglings.text import count

ALL_YEAR = Preview(datetime(2025, 1, 1, tzinfo=UTC), 370)
"""For a daily schedule, every month's end and both changes of the clocks."""
HOUR = CLOCK_CHANGE = timedelta(hours=1)


def require_schedule(
    trial: Trial,
    dag_id: str,
    expected: str | timedelta,
    *,
    zone: str = "UTC",
    catchup: bool | None = False,
    may_start_later: bool = False,
    advice: str = "",
) -> None:
    """Runs come at the moments of a cron expression in that zone, or that far apart at any time of day.

    They have begun by the scenario's `now`, and never end. With `catchup=None`, missed runs may be made up or not.
    `advice`, as from `seen`, ends the message about a run at the wrong moment.
    """
    if not trial.scenario.previews:
        raise DaglingsError("`require_schedule` needs a scenario with `previews`, such as `[ALL_YEAR]`.")
    dag = trial.scheduled(dag_id)
    problem = (
        _not_repeating(dag)
        or (_other_gaps(dag, expected) if isinstance(expected, timedelta) else "")
        or (_other_moments(trial, dag, expected, ZoneInfo(zone)) if isinstance(expected, str) else "")
        or _other_bounds(dag, None if may_start_later else trial.scenario.now, catchup)
    )
    if problem:
        kind, _, words = problem.partition(": ")
        raise Verdict(f"`{dag_id}` {words}{advice if kind.startswith('other-') else ''}", f"{kind}: {dag_id}")


def _not_repeating(dag: Dag) -> str:
    if dag.timetable == "NullTimetable":
        return "no-schedule: has no `schedule`, so Airflow never starts it by itself."
    if any(len(ticks) < 2 for ticks in dag.previews):
        return f"no-repeat: should run again and again, but its schedule does not repeat.{schedule_evidence(dag)}"
    return ""


def _other_gaps(dag: Dag, gap: timedelta) -> str:
    slack = CLOCK_CHANGE if gap >= timedelta(days=1) else timedelta(0)
    span = span_text(gap) if gap % HOUR else count(gap // HOUR, "hour")
    for ticks in dag.previews:
        for one, following in pairwise(tick.run_after.astimezone(UTC) for tick in ticks):
            if abs(following - one - gap) > slack:
                return (
                    f"other-gap: should run every {span}, but after {one:%a %F %R} UTC its next run comes "
                    f"at {following:%a %F %R} UTC.{schedule_evidence(dag)}"
                )
    return ""


def _other_moments(trial: Trial, dag: Dag, cron: str, zone: ZoneInfo) -> str:
    for preview, ticks in zip(trial.scenario.previews, dag.previews, strict=True):
        due = list(islice(_moments(cron, zone, preview.start), len(ticks) + 1))
        is_one_later = _covers_a_period(ticks[0]) and ticks[0].run_after != due[0]
        for tick, moment in zip(ticks, due[is_one_later:], strict=False):
            if tick.run_after.timestamp() != moment.timestamp():
                return (
                    f"other-moment: should have its next run on {moment:%A %F at %R} ({zone}), but it comes on "
                    f"{tick.run_after.astimezone(zone):%A %F at %R}.{schedule_evidence(dag)}"
                )
    first = dag.first_tick.run_after.astimezone(zone) if dag.first_tick else None
    if first and first.timestamp() not in map(datetime.timestamp, islice(_moments(cron, zone, first - HOUR), 62)):
        return (
            f"other-start: would have its first run at {first:%R} ({zone}) if it were switched on at "
            f"{trial.scenario.now.astimezone(zone):%R}.{schedule_evidence(dag)}"
        )
    return ""


def _moments(cron: str, zone: ZoneInfo, start: datetime) -> Iterator[datetime]:
    """As on Airflow, a set hour that a change of the clocks skips or doubles counts once, at the later moment."""
    local = (start - timedelta(seconds=1)).astimezone(zone)
    is_hourly = croniter.expand(cron)[0][1] == ["*"]
    moments = croniter(cron, local if is_hourly else local.replace(tzinfo=None))
    while moment := moments.get_next(datetime):
        readings = [moment] if is_hourly else [moment.replace(tzinfo=zone, fold=fold) for fold in (0, 1)]
        yield max(readings, key=datetime.timestamp)


def _covers_a_period(tick: Tick) -> bool:
    """Such a run comes at its period's end."""
    return bool(tick.interval and tick.interval[0] != tick.interval[1])


def _other_bounds(dag: Dag, latest_start: datetime | None, catchup: bool | None) -> str:
    if dag.end_date:
        whose = "its" if "end_date" in dag.serialized else "a task's"
        return f"ends: stops for good on {dag.end_date:%F}, which is {whose} `end_date`. Remove that."
    if dag.start_date and latest_start and dag.start_date > latest_start:
        return f"starts-late: has no run before its `start_date`, {dag.start_date:%F}. It should be running already."
    if dag.catchup and catchup is False:
        return "catches-up: has `catchup` on, so it would make a run for every period that it missed. Turn that off."
    if catchup and not dag.catchup:
        return "no-catchup: has `catchup` off, so it never makes up for the runs that it missed."
    return ""
