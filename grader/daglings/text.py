"""Small things that every message needs."""

import re
from collections.abc import Iterable

CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def printable(text: str) -> str:
    return CONTROL_CHARACTERS.sub("\N{REPLACEMENT CHARACTER}", text)


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"


def excerpt(lines: Iterable[str], most: int = 60, longest: int = 400) -> str:
    """The start and the end of some output. Each cut says what it leaves out."""
    kept = "\n".join(lines).splitlines()
    if len(kept) > most:
        start, end = most // 3, most // 3 - most
        kept[start:end] = [f"[{count(len(kept) - most, 'line')} cut]"]
    return printable(
        "\n".join(
            line if len(line) <= longest else f"{line[:longest]}[{count(len(line) - longest, 'character')} cut]"
            for line in kept
        )
    )


def listed(names: Iterable[str], most: int = 8) -> str:
    """`a`, `b` and `c`"""
    shown = [f"`{name}`" for name in names]
    if len(shown) > most:
        shown[most - 1 :] = [f"{len(shown) - most + 1} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]])) or "none"
