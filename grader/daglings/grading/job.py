"""A request to the warm pytest process."""

from msgspec import Struct

from daglings.course.work import Work


class Proof(Struct, frozen=True):
    """How `verify` grades. Its scenarios' outcomes are remembered."""

    stops_early: bool = False
    """The steps after the first that loses points are left unjudged, as errors."""


class Job(Struct):
    course: str
    work: Work
    scenes: bool = False
    side_by_side: bool = True
    """False when other jobs keep the cores busy: a scenario then starts only once a check looks at it."""
    seed: int = 0
    """Of the inputs that the checks draw."""
    proof: Proof | None = None
