"""Reads a learner's `airflow.cfg` as a starting Airflow would. It runs in a probe, since options can run commands."""

import os
import warnings
from collections.abc import Iterable
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from airflow import settings
from airflow.configuration import AirflowConfigParser
from sqlalchemy import Engine

from daglings.runtime.guest.provider_options import OPEN_SECTIONS, PROVIDER_OPTIONS

READ_AS_TIMEDELTA = ("core.default_task_execution_timeout",)
"""Unlike other whole numbers, it may not be written as `60.0`."""


def read(path: str) -> AirflowConfigParser:
    """A new parser: the running one has its values, and the grader's own variables would outrank the file."""
    for name in [name for name in os.environ if name.startswith("AIRFLOW__")]:
        del os.environ[name]
    warnings.simplefilter("ignore")
    parser = AirflowConfigParser()
    parser.read(path)
    parser.validate()
    return parser


def describe(parser: AirflowConfigParser, wanted: list[str]) -> dict[str, Any]:
    """The fields of `checks.config.Reading`."""
    known: dict[str, dict[str, Any]] = {
        f"{section}.{key}": option
        for section, about in parser.configuration_description.items()
        for key, option in about["options"].items()
    }
    known |= {name: {} for name in PROVIDER_OPTIONS if name not in known}
    renamed = {".".join(old): ".".join(new) for old, new in parser.inversed_deprecated_options.items()}
    secret = {
        f"{'.'.join(option)}_{source}" for option in parser.sensitive_config_values for source in ("cmd", "secret")
    }
    # Without its provider, nothing says which of its options are secrets.
    secret |= {f"{name}_{source}" for name in PROVIDER_OPTIONS for source in ("cmd", "secret")}
    real = {*known, *renamed, *secret}
    written = _written(parser, real)
    values, unreadable = {}, {}
    for name in dict.fromkeys([*wanted, *(name for name in written if name in known)]):
        section, key = name.split(".", 1)
        convert = {"integer": parser.getint, "boolean": parser.getboolean, "float": parser.getfloat}
        default = known[name].get("default")
        # Airflow's own description calls some switches strings.
        kind = "boolean" if default in ("True", "False") else known[name].get("type", "string")
        text = parser.get(section, key)
        try:
            if name in READ_AS_TIMEDELTA:
                parser.gettimedelta(section, key)
            values[name] = convert.get(kind, parser.get)(section, key) if text or default else None
        except Exception:  # Airflow raises several kinds.
            unreadable[name] = (text, kind)
    ignored = [name for name in written if name not in real and name.partition(".")[0] not in OPEN_SECTIONS]
    return {
        "values": values,
        "unreadable": unreadable,
        "written": written,
        "renamed": {name: renamed[name] for name in written if name in renamed},
        "ignored": {name: _nearest(name, known) for name in ignored},
    }


def _written(parser: AirflowConfigParser, real: set[str]) -> dict[str, str]:
    """A line under `[DEFAULT]` counts in each section of the file that has such an option."""
    sections = parser._sections  # type: ignore[attr-defined]
    written = {f"{section}.{key}": text for section, options in sections.items() for key, text in options.items()}
    for key, text in parser.defaults().items():
        heirs = [name for section in sections if (name := f"{section}.{key}") in real and name not in written]
        written |= dict.fromkeys(heirs or [f"DEFAULT.{key}"], text)
    return written


def _nearest(name: str, known: Iterable[str]) -> str | None:
    """Other sections have look-alikes that mean something else, so there the key must be all but the same."""
    section, _, key = name.lower().partition(".")
    for prefix, cutoff in (("", 0.9), (f"{section}.", 0.75)):
        by_key = {option.partition(".")[2]: option for option in reversed(list(known)) if option.startswith(prefix)}
        if near := get_close_matches(key, by_key, n=1, cutoff=cutoff):
            return by_key[near[0]]
    return None


def metadata_engine(parser: AirflowConfigParser) -> Engine:
    """Airflow's engine with these options, on an empty SQLite file in place of the server."""
    settings.conf = parser  # type: ignore[attr-defined]
    settings.SQL_ALCHEMY_CONN = f"sqlite:///{Path('metadata.db').resolve()}"
    return settings.create_metadata_engine(  # type: ignore[no-any-return,unused-ignore]
        settings.SQL_ALCHEMY_CONN, engine_args=settings.prepare_engine_args(), connect_args={}
    )
