"""The geometry of a timeline, for pages and for the terminal."""

import heapq
from collections import Counter, defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import accumulate, groupby
from math import ceil
from typing import NamedTuple

from daglings.views.scene_data import Bar, gravest

WIDTH, MARK_WIDTH, CELL_WIDTH = 540, 14, 3
MOST_ROWS, MOST_BARS_IN_A_ROW = 40, WIDTH // MARK_WIDTH
Cell = tuple[str, bool]
"""A state, and whether only stand-ins had it."""


@dataclass(frozen=True)
class Shape:
    x: float
    width: float
    state: str
    scripted: bool
    is_dense: bool
    """It stands for all the bars in its stretch, and has the gravest of their states."""
    label: str = ""


class Lane(NamedTuple):
    dag_id: str
    name: str


@dataclass(frozen=True)
class Row:
    dag_id: str
    lane: str
    """Only the first row of a lane has its name."""
    is_scripted: bool
    shapes: list[Shape]


class Timeline:
    width = WIDTH

    def __init__(self, bars: list[Bar], started: str) -> None:
        self.bars = bars
        self.lanes: dict[Lane, list[Bar]] = {}
        for bar in bars:
            self.lanes.setdefault(Lane(bar.dag_id, bar.lane), []).append(bar)
        self._started = datetime.fromisoformat(started).astimezone(UTC)
        self._first = min(bar.start for bar in bars)
        self._span = max(max(bar.end for bar in bars) - self._first, 4)

    def x(self, seconds: float) -> float:
        return round((seconds - self._first) / self._span * WIDTH, 1)

    def percent(self, x: float) -> str:
        """A page stretches the picture to its own width, and leaves the text as it is."""
        return f"{x / WIDTH:.2%}"

    def rows(self) -> list[Row]:
        """A lane has as many rows as it has bars at once. Where they would not fit, it gets one dense row."""
        stacked = {lane: _stacked(bars) for lane, bars in self.lanes.items()}
        dense = {lane for lane, rows in stacked.items() if max(map(len, rows)) > MOST_BARS_IN_A_ROW}
        excess = sum(1 if lane in dense else len(rows) for lane, rows in stacked.items()) - MOST_ROWS
        for lane in sorted(stacked.keys() - dense, key=lambda lane: (-len(stacked[lane]), lane)):
            if excess > 0 and len(stacked[lane]) > 1:
                dense.add(lane)
                excess -= len(stacked[lane]) - 1
        drawn = []
        for lane, rows in stacked.items():
            shapes = [self._dense(lane)] if lane in dense else [list(map(self._shape, row)) for row in rows]
            is_scripted = all(bar.scripted for bar in self.lanes[lane])
            drawn += [Row(lane.dag_id, "" if at else lane.name, is_scripted, row) for at, row in enumerate(shapes)]
        return drawn

    def cells(self, lane: Lane, columns: int) -> list[Cell | None]:
        """The gravest state in each of so many equal stretches."""
        changes: dict[int, Counter[Cell]] = defaultdict(Counter)
        for bar in self.lanes[lane]:
            changes[self._column(bar.start, columns)][bar.state, bar.scripted] += 1
            changes[self._column(max(bar.start, bar.end), columns) + 1][bar.state, bar.scripted] -= 1
        cells: list[Cell | None] = []
        under_way: Counter[Cell] = Counter()
        for column in range(columns):
            under_way += changes[column]
            state = gravest(state for state, _ in under_way)
            cells.append((state, (state, False) not in under_way) if under_way else None)
        return cells

    def slots(self) -> list[tuple[float, int]]:
        """How many are in use from each x on: the most, where several moments share a pixel."""
        changes: dict[float, int] = defaultdict(int)
        for bar in self.bars:
            changes[bar.start] += bar.slots
            changes[max(bar.end, bar.start + 0.5)] -= bar.slots
        moments = sorted(changes)
        steps = zip((round(self.x(moment)) for moment in moments), accumulate(map(changes.get, moments)), strict=True)
        drawn: list[tuple[float, int]] = []
        for x, group in groupby(steps, key=lambda step: step[0]):
            used = [slots or 0 for _, slots in group]
            drawn += [(x, max(used)), (x + 1, used[-1])]
        return drawn

    def labels(self, parts: int = 4) -> list[tuple[float, str]]:
        pattern = "%H:%M:%S" if self._span < 600 else "%H:%M" if self._span < 80_000 else "%d %b %H:%M"
        moments = (self._first + ceil(self._span * part / parts) for part in range(parts + 1))
        return [(self.x(moment), f"{self._started + timedelta(seconds=moment):{pattern}}") for moment in moments]

    def _column(self, seconds: float, columns: int) -> int:
        return min(int((seconds - self._first) / self._span * columns), columns - 1)

    def _shape(self, bar: Bar) -> Shape:
        width = max(round(self.x(bar.end) - self.x(bar.start), 1), MARK_WIDTH)
        return Shape(self.x(bar.start), width, bar.state, bar.scripted, is_dense=False, label=bar.label)

    def _dense(self, lane: Lane) -> list[Shape]:
        shapes, x = [], 0
        for cell, same in groupby(self.cells(lane, WIDTH // CELL_WIDTH)):
            width = len(list(same)) * CELL_WIDTH
            if cell:
                shapes.append(Shape(x, width, *cell, is_dense=True))
            x += width
        return shapes


def _stacked(bars: list[Bar]) -> list[list[Bar]]:
    """Each bar goes into the highest row that is free."""
    rows: list[list[Bar]] = []
    free: list[int] = []
    busy: list[tuple[float, float, int]] = []
    for bar in sorted(bars, key=lambda bar: bar.start):
        while busy and busy[0][:2] < (bar.start, bar.start):
            heapq.heappush(free, heapq.heappop(busy)[2])
        if not free:
            free.append(len(rows))
            rows.append([])
        rows[index := heapq.heappop(free)].append(bar)
        heapq.heappush(busy, (bar.end, bar.start, index))
    return rows
