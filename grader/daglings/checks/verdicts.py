"""How a check ends, other than by passing or by an `assert` with a message."""

from typing import Literal

from daglings.diagnosis.finding import UNPLAYABLE, Finding

Status = Literal["passed", "failed", "timeout", "blocked", "missing", "error"]

UNREADABLE = "unreadable"
TIMEOUTS = ("limit-cpu", "limit-stall", "still-waiting")
DOUBTFUL = (UNREADABLE, UNPLAYABLE)
"""Kinds of mistake behind which the work itself may be right, so that in a class a person should look."""


class Verdict(AssertionError):
    status: Status = "failed"

    def __init__(self, message: str, kind: str = "") -> None:
        """`kind` names the mistake apart from its details. By default, it is the place that found it."""
        super().__init__(message)
        self.kind = kind


class TimedOut(Verdict):
    status = "timeout"


class Missing(Verdict):
    status = "missing"


class Blocked(Verdict):
    """The step cannot be judged."""

    status = "blocked"


def seen(*causes: tuple[object, str], otherwise: str = "") -> str:
    """The end of a message: the first advice whose condition holds, or else the evidence."""
    return next((f" {advice}" for condition, advice in causes if condition), otherwise)


def verdict_on(finding: Finding, evidence: str = "") -> Verdict:
    kind = f"{finding.kind}: {finding.topic}" if finding.topic else finding.kind
    return (TimedOut if finding.kind in TIMEOUTS else Verdict)(finding.message + evidence, kind)
