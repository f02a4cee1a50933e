"""One thing that went wrong, or that is worth knowing about an outcome."""

from typing import Literal

from msgspec import Struct

Level = Literal["error", "warning", "note"]
UNPLAYABLE = "unplayable"


class Place(Struct, frozen=True):
    file: str
    """As its owner knows it."""
    line: int | None = None
    code: str = ""

    def __str__(self) -> str:
        return f"{self.file}, line {self.line}: {self.code}".removesuffix(": ") if self.line else self.file


class Finding(Struct, frozen=True):
    kind: str
    """A slug that stays the same from release to release, such as `missing-variable`."""
    summary: str
    advice: str = ""
    evidence: str | None = None
    """Python's or Airflow's own words, which the summary leads up to."""
    places: tuple[Place, ...] = ()
    """Outermost first."""
    log: tuple[str, ...] = ()
    """The last lines of output, where they may hold the cause."""
    level: Level = "error"
    """`error` if something did not load, a run failed, or the scenario was cut short."""
    topic: str = ""
    """What tells apart the mistakes of one kind, such as the type of an exception."""
    dag_id: str | None = None
    task_id: str | None = None
    times: int = 1
    """How often it happened. The evidence is from the first time."""

    @property
    def place(self) -> Place | None:
        return self.places[-1] if self.places else None

    @property
    def message(self) -> str:
        lines = "\n".join(f"  {place}" for place in self.places if place.line)
        if self.evidence is None:
            heading = "It had got to:\n" if lines and self.kind.startswith(("limit-", "still-")) else ""
            parts = [f"{self.summary} {self.advice}".strip(), heading + lines, log_end(self.log)]
        else:
            gap = "\n  " if self.summary.endswith(":") else ": "
            parts = [f"{self.summary}{gap}{self.evidence}".rstrip(": "), lines, log_end(self.log), self.advice]
        return "\n\n".join(filter(None, [*parts, f"This happened {self.times:,} times." if self.times > 1 else ""]))


def log_end(lines: tuple[str, ...]) -> str:
    return "\n  ".join(["The end of its log:", *lines]) if lines else ""
