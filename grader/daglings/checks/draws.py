"""Inputs drawn from a seed, with the edges always among them, so that no answer can be fitted to them."""

from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from random import Random
from typing import Literal, TypeVar

Drawn = TypeVar("Drawn")

AWKWARD_TEXTS = ("{}'s", '{} "x", y', " {} ", "{} 100% ?", "{} :day", "Zoë {} 李")
ZONES = {
    "east": ("Asia/Kolkata", "Asia/Tokyo", "Australia/Brisbane", "Pacific/Auckland"),
    "west": ("America/Los_Angeles", "America/Denver", "America/Lima", "Pacific/Honolulu"),
}
"""Each is at least 5 hours from UTC, all year."""
MONTHS = {"any": range(1, 13), "winter": (1, 2, 12), "summer": (6, 7, 8)}


class Draw(Random):
    """A `random.Random` that also knows where programs go wrong."""

    def mixed(self, *groups: Iterable[Drawn]) -> list[Drawn]:
        """All their members, in a drawn order."""
        members = [member for group in groups for member in group]
        return self.sample(members, len(members))

    def numbers(self, low: int, high: int, more: int, edges: Iterable[int] = ()) -> list[int]:
        """Both ends, the edges, and `more` others between the ends. All differ."""
        fixed = dict.fromkeys([low, high, *edges])
        others = [each for each in self.sample(range(low, high + 1), more + len(fixed)) if each not in fixed]
        return self.mixed(fixed, others[:more])

    def words(self, number: int) -> list[str]:
        """Six small letters each, fit for an id or a file's name. All differ."""
        found: dict[str, None] = {}
        while len(found) < number:
            found["".join(self.choice(letters) for letters in ("bdfgklmnprstvz", "aeiou") * 3)] = None
        return list(found)

    def texts(self, more: int = 0) -> list[str]:
        """With quotes, a comma, spaces at the ends, SQL's placeholders, other scripts, and `more` plain ones."""
        patterns = [*AWKWARD_TEXTS, *["{}"] * more]
        words = self.words(len(patterns))
        return self.mixed(pattern.format(word.title()) for pattern, word in zip(patterns, words, strict=True))

    def day(
        self, season: Literal["any", "winter", "summer"] = "any", *, month_end: bool = False, year: int = 2026
    ) -> datetime:
        """Its midnight, in UTC. The seasons are northern. Unless it is a month's last day, it is the 13th to 24th."""
        day = datetime(year, self.choice(MONTHS[season]), self.randint(13, 24), tzinfo=UTC)
        return (day + timedelta(days=19)).replace(day=1) - timedelta(days=1) if month_end else day

    def afternoon(self) -> timedelta:
        """A time of day from 13:01 to 22:59, never on the hour, to add to a day."""
        return timedelta(hours=self.randint(13, 22), minutes=self.randint(1, 59))

    def machine(self, side: Literal["east", "west"]) -> dict[str, str]:
        """A scenario's `environment` for a machine on that side of UTC."""
        return {"TZ": self.choice(ZONES[side])}
