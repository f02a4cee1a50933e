"""How much ran at once."""

from collections.abc import Iterable

from daglings.runtime.outcome import Attempt, DagRun


def peak(spans: Iterable[Attempt | DagRun]) -> int:
    """The most attempts, or runs, under way at one moment. One that ends at once still counts for that moment."""
    times = [(span.started, span.ended) for span in spans if span.started]
    return max(
        (
            sum(start == moment or (start < moment and (not end or end > moment)) for start, end in times)
            for moment, _ in times
        ),
        default=0,
    )
