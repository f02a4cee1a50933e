"""What the pictures show, as plain data."""

from collections.abc import Iterable

from msgspec import Struct

GRAVITY = {
    "failed": 5,
    "unreported": 5,
    "upstream_failed": 4,
    "up_for_retry": 3,
    "success": 1,
    "skipped": 0,
    "removed": 0,
}


def gravest(states: Iterable[str]) -> str:
    """The one to show where there is room for only one. Work that is still open counts for more than a success."""
    return max(states, key=lambda state: GRAVITY.get(state, 2), default="")


class Node(Struct):
    task_id: str
    state: str | None
    downstream: list[str]
    scripted: bool = False
    """A stand-in took the place of its code."""


class Bar(Struct):
    """Seconds from the start of the scenario."""

    lane: str
    start: float
    end: float
    state: str
    slots: int = 0
    scripted: bool = False
    dag_id: str = ""
    """Where the lanes of several DAGs stand together."""
    label: str = ""
    """The logical date."""


class Graph(Struct):
    dag_id: str
    run_name: str
    nodes: list[Node]


class Log(Struct):
    title: str
    printed: str
    """What the learner's own code wrote."""
    whole: str


class Ages(Struct):
    """In days, for each row."""

    noun: str
    cutoff: float
    before: list[float]
    after: list[float]


class Scene(Struct):
    """What one scenario looked like, for pictures."""

    graphs: list[Graph] = []
    logs: list[Log] = []
    logs_left_out: int = 0
    ages: Ages | None = None
    timeline: list[Bar] = []
    started: str = ""
