"""What a user can ask of a play. docs/run.md explains each option."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from difflib import get_close_matches
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from msgspec.structs import replace

from daglings.errors import DaglingsError
from daglings.isolation.limits import MEGABYTE, Limits
from daglings.moments import read_moment
from daglings.text import listed

LIMITS = Limits(
    cpu_seconds=300,
    memory_bytes=2048 * MEGABYTE,
    output_bytes=20 * MEGABYTE,
    output_lines=100_000,
    file_bytes=1024 * MEGABYTE,
    rest_calls=10_000,
    total_cpu_seconds=7_200,
    stall_seconds=120,
    wall_seconds=7_200,
    total_memory_bytes=4096 * MEGABYTE,
    processes=256,
    disk_bytes=2048 * MEGABYTE,
    disk_files=100_000,
    task_attempts=20_000,
    scheduler_loops=200_000,
)
CONNECTION_FIELDS = ("conn_type", "description", "host", "login", "password", "schema", "port", "extra")


@dataclass(frozen=True, kw_only=True)
class Options:
    """A task is named by its id or as `dag_id.task_id`. Both, and a DAG's id, may be shell patterns."""

    at: str | datetime | None = None
    span: str | timedelta | None = None
    trigger: str | Sequence[str] = ()
    conf: Mapping[str, Any] | None = None
    fail: Mapping[str, int | None] = field(default_factory=dict)
    """How many of the task's first tries fail. With None, all do."""
    slow: Mapping[str, str | timedelta] = field(default_factory=dict)
    stand_in: Mapping[str, Any] = field(default_factory=dict)
    """What the task returns."""
    answer: Mapping[str, str | Sequence[str]] = field(default_factory=dict)
    variables: Mapping[str, Any] = field(default_factory=dict)
    connections: Mapping[str, str | Mapping[str, Any]] = field(default_factory=dict)
    pools: Mapping[str, int] = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)
    arguments: Sequence[str] = ()
    """Of an exercise's shell script."""
    world: str | None = None
    """The id of an exercise."""
    limits: Mapping[str, int] = field(default_factory=dict)
    seed: int = 0
    unconfined: bool = False

    @property
    def moment(self) -> datetime | None:
        return None if self.at is None else read_moment(self.at)


def unknown(noun: str, name: str, known: Iterable[str]) -> DaglingsError:
    names = sorted(set(known))
    near = get_close_matches(name, names, n=1)
    advice = (
        f"Did you mean `{near[0]}`?" if near else f"There {'is' if len(names) == 1 else 'are'} {listed(names, 16)}."
    )
    return DaglingsError(f"There is no {noun} `{name}`. {advice}")


def raised_limits(changes: Mapping[str, int]) -> Limits:
    for name, figure in changes.items():
        if name not in Limits.__struct_fields__:
            raise unknown("limit", name, Limits.__struct_fields__)
        if not 0 < figure < 2**53:
            raise DaglingsError(f"The limit `{name}` must be a whole number above 0.")
    return replace(LIMITS, **changes)


def connection_columns(conn_id: str, given: str | Mapping[str, Any]) -> dict[str, Any]:
    """Takes what an `AIRFLOW_CONN_` variable does: a URI, or the fields as JSON. No message repeats a password."""
    try:
        if isinstance(given, str):
            given = json.loads(given) if given.lstrip().startswith("{") else _uri_fields(given)
        columns = dict(given)
        columns["conn_type"] = {"postgresql": "postgres"}.get(kind := columns["conn_type"], kind.replace("-", "_"))
        if columns.get("port"):
            columns["port"] = int(columns["port"])
    except (ValueError, KeyError, TypeError, AttributeError):
        raise DaglingsError(
            f"The connection `{conn_id}` must be a URI, such as postgres://user:password@host:5432/schema, or JSON "
            """with a `conn_type`, such as {"conn_type": "sqlite", "host": "/tmp/shop.db"}."""
        ) from None
    for name in columns.keys() - CONNECTION_FIELDS:
        raise unknown("connection field", name, CONNECTION_FIELDS)
    return {
        name: value if isinstance(value, str | int | None) else json.dumps(value) for name, value in columns.items()
    }


def _uri_fields(uri: str) -> dict[str, Any]:
    conn_type, rest = uri.split("://", 1)
    if not conn_type:
        raise ValueError
    protocol, _, rest = rest.partition("://") if "://" in rest.partition("?")[0] else ("", "", rest)
    parts = urlsplit(f"//{rest}")
    host = parts.hostname or ""
    if "%2f" in host.lower():  # A path, whose letter case counts.
        host = parts.netloc.rpartition("@")[2].partition(":")[0]
    query = dict(parse_qsl(parts.query, keep_blank_values=True))
    return {
        "conn_type": conn_type,
        "host": f"{protocol}://{unquote(host)}" if protocol and host else unquote(host),
        "schema": unquote(parts.path[1:]),
        "login": parts.username and unquote(parts.username),
        "password": parts.password and unquote(parts.password),
        "port": parts.port,
        "extra": query.get("__extra__", {key: json_or_text(value) for key, value in query.items()} or None),
    }


def json_or_text(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text
