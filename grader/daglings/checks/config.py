"""A learner's `airflow.cfg`, as Airflow's own parser reads it."""

import re
from collections.abc import Iterable
from datetime import timedelta
from functools import cached_property
from typing import Any

import msgspec

from daglings.checks.submission import Submission
from daglings.checks.verdicts import Verdict, seen
from daglings.runtime.outcome import Error
from daglings.runtime.scenario import HOME, Probe, Scenario

PREAMBLE = """
from daglings.runtime.guest.config import describe
from daglings.runtime.guest.config import metadata_engine
from daglings.runtime.guest.config import read
conf = read({path!r})
"""
KINDS = {"integer": "a whole number", "float": "a number", "boolean": "True or False"}
LAYOUT_ADVICE = {
    "DuplicateSectionError": "A section may appear only once. Move its options under the first heading.",
    "DuplicateOptionError": "An option may appear only once in its section. Keep one of the lines.",
    "MissingSectionHeaderError": "Every option belongs below a heading, such as `[core]`.",
    "ParsingError": "Each line must be a `[section]`, a `name = value`, or a comment that starts with `#`.",
    "InterpolationSyntaxError": "Write a percent sign as `%%`.",
}
VALUE_ADVICE = {
    r"\n": "An indented line continues the value above it. Start each option in the first column.",
    r"[#;]": "A comment needs a line of its own: after a value, it is part of the value.",
    r"""^["']|^[\d.]+ *[A-Za-z]+$""": "Write the bare value, without quotes or a unit.",
    r"\d *[-+*/] *\d|\(": "The file is not Python, and nothing in it is worked out. Write the result.",
    r"^\d+(?:[,. ]\d+)+$": "Write digits alone.",
    r"^$": "An empty value does not bring the default back. Remove the line, or give it a value.",
}


class Reading(msgspec.Struct):
    """Options are named `section.key`."""

    values: dict[str, Any]
    unreadable: dict[str, tuple[str, str]]
    """The text, and the type that Airflow needs."""
    written: dict[str, str]
    """The text of each option in the file."""
    renamed: dict[str, str]
    """Old names in the file that still work, with the new name of each."""
    ignored: dict[str, str | None]
    """Options in the file that Airflow never reads, each with the real option that it resembles, if any."""


class Config:
    """`experiment` is a probe's code. It has the parser as `conf`, and Airflow's engine as `metadata_engine(conf)`."""

    def __init__(self, submission: Submission, options: Iterable[str], experiment: str | None = None) -> None:
        path = f"config/{submission.file}"
        probes = [reading_probe("reading", path, options)]
        probes += [Probe("experiment", PREAMBLE.format(path=f"{HOME}/{path}") + experiment)] if experiment else []
        self._trial = submission.play(Scenario(duration=timedelta(0), actions=[*probes]), folder="config")

    @cached_property
    def reading(self) -> Reading:
        return msgspec.convert(self._result("reading"), Reading)

    def __getitem__(self, option: str) -> Any:
        """The value that Airflow uses: the file's, or the default."""
        self.require_readable([option])
        return self.reading.values[option]

    def require_readable(self, options: Iterable[str]) -> None:
        for option in filter(self.reading.unreadable.__contains__, options):
            text, kind = self.reading.unreadable[option]
            advice = seen(*((re.search(pattern, text), words) for pattern, words in VALUE_ADVICE.items()))
            raise Verdict(
                f"Airflow needs {KINDS.get(kind, 'a value')} for {shown(option)}, but reads {text[:100]!r}, "
                f"and would stop with an error.{advice}"
            )

    def ignored_for(self, *options: str) -> str:
        """A sentence about a line that was probably meant to set one of these, or nothing."""
        for stray, real in self.reading.ignored.items():
            if real in options and real not in self.reading.written:
                return f" Airflow ignores your {shown(stray)}: the option is {shown(real)}."
        return ""

    def measured(self) -> Any:
        """The experiment's `result`."""
        self.require_readable(self.reading.unreadable)
        return self._result("experiment")

    def _result(self, probe: str) -> Any:
        if error := self._trial.finished().probes[probe].error:
            raise Verdict(layout_problem(error))
        return self._trial.probe(probe).result


def reading_probe(name: str, path: str, options: Iterable[str]) -> Probe:
    """Its result is a `Reading` of the file at that path in the home."""
    return Probe(name, f"{PREAMBLE.format(path=f'{HOME}/{path}')}result = describe(conf, {list(options)!r})")


def shown(option: str) -> str:
    """`[core] parallelism`"""
    section, _, key = option.partition(".")
    return f"`[{section}] {key}`"


def layout_problem(error: Error) -> str:
    text = error.text.replace(f"{HOME}/", "").replace("'config/", "'").strip()[:400]
    return f"Airflow cannot start with this file: {text}\n\n{LAYOUT_ADVICE.get(error.type, '')}".strip()
