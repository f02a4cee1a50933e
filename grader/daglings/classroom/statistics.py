"""What the class as a whole did, gathered one student at a time."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from daglings.checks.result import ItemResult
from daglings.classroom.marks import Mark

SCORE_BINS, MISTAKES_SHOWN = 10, 6


@dataclass
class ItemStatistics:
    attempts: int = 0
    passes: Counter[int] = field(default_factory=Counter)
    choices: dict[int, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    mistakes: Counter[tuple[int, str]] = field(default_factory=Counter)
    examples: dict[str, str] = field(default_factory=dict)

    def add(self, result: ItemResult) -> None:
        self.attempts += 1
        for step in result.steps:
            self.passes[step.number] += step.status == "passed"
            self.choices[step.number].update(step.chosen or [])
            if step.status in ("failed", "timeout") and result.kind == "exercise":
                # The first line names the cause. Its numbers differ from student to student.
                cause = step.message.partition("\n")[0][:300]
                kind = re.sub(r"\d+", "", cause)
                self.mistakes[step.number, self.examples.setdefault(kind, cause)] += 1

    def commonest(self) -> list[tuple[tuple[int, str], int]]:
        return self.mistakes.most_common(MISTAKES_SHOWN)


def distribution(marks: list[Mark]) -> list[int]:
    """Students in each tenth of the scale. Full marks count in the last."""
    bins = Counter(
        min(int(round(mark.score / mark.max_score * SCORE_BINS, 6)), SCORE_BINS - 1)
        for mark in marks
        if mark.score is not None
    )
    return [bins[index] for index in range(SCORE_BINS)]
