"""Moments and spans of time, as people type and read them."""

import re
from datetime import UTC, date, datetime, timedelta

from daglings.errors import DaglingsError

UNITS = {"w": 604_800, "d": 86_400, "h": 3_600, "m": 60, "s": 1}
LONGEST_SPAN = timedelta(days=36_600)
YEARS = range(1971, 2101)
_PART = r"(\d{1,9}(?:\.\d+)?)\s*([wdhms])\s*"


def read_moment(given: str | date) -> datetime:
    """One without a zone is in UTC, as in Airflow."""
    try:
        moment = datetime.fromisoformat(str(given).strip().upper())
    except ValueError:
        raise DaglingsError(f"{given!r} is not a moment in ISO 8601. Write it like 2026-03-01T06:00.") from None
    if moment.year not in YEARS:
        raise DaglingsError(f"The clock can start in the years {YEARS[0]} to {YEARS[-1]}, and not in {moment.year}.")
    return moment.astimezone(UTC) if moment.tzinfo else moment.replace(tzinfo=UTC)


def read_span(given: str | timedelta) -> timedelta:
    if isinstance(given, timedelta):
        seconds = given.total_seconds()
    elif re.fullmatch(f"(?:{_PART})+", given.strip()):
        seconds = sum(float(number) * UNITS[unit] for number, unit in re.findall(_PART, given))
    else:
        raise DaglingsError(f"{given!r} is not a span of time. Write it like 45s, 90m, 36h, 7d, 2w or 1h30m.")
    if not 1 <= seconds <= LONGEST_SPAN.total_seconds():
        raise DaglingsError(f"A span must be between a second and 100 years, and {given} is not.")
    return timedelta(seconds=round(seconds))


def moment_text(moment: datetime) -> str:
    """What `read_moment` reads back, to the second."""
    moment = moment.astimezone(UTC)
    return f"{moment:%Y-%m-%dT%H:%M:%SZ}" if moment.second else f"{moment:%Y-%m-%dT%H:%MZ}"


def date_text(moment: datetime) -> str:
    """In UTC, and without the time if that is midnight."""
    return moment_text(moment).replace("T", " ").removesuffix("Z").removesuffix(" 00:00")


def span_text(span: timedelta) -> str:
    """What `read_span` reads back, to the second."""
    left, parts = round(span.total_seconds()), []
    for unit in "dhms":
        number, left = divmod(left, UNITS[unit])
        parts.append(f"{number}{unit}" if number else "")
    return "".join(parts) or "0s"
