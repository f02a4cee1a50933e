"""How a check ends, other than by passing or by an `assert` with a message."""

from daglings.checks.result import Status


class Verdict(AssertionError):
    status: Status = "failed"


class TimedOut(Verdict):
    status = "timeout"


class Missing(Verdict):
    status = "missing"


class Blocked(Verdict):
    """The step cannot be judged."""

    status = "blocked"
