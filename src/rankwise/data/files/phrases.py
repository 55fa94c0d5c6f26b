"""Pieces of notes and messages."""

import re
from collections.abc import Sequence

SHOWN = 6


def listing(items: Sequence[object]) -> str:
    """Items joined by commas for a message. Those beyond the first few are only counted."""
    shown = ", ".join(shortened(str(item)) for item in items[:SHOWN])
    return shown if len(items) <= SHOWN else f"{shown} and {len(items) - SHOWN:,} more"


def shortened(text: str) -> str:
    """Text cut to 60 characters for a message, with unprintable ones as spaces."""
    text = "".join(letter if letter.isprintable() else " " for letter in text[:61])
    return text if len(text) <= 60 else f"{text[:59]}…"


def counted(n: int, noun: str) -> str:
    """A number with its noun, such as "1 row" or "1,200 rows"."""
    return f"{n:,} {noun}{'' if n == 1 else 's'}"


def natural(text: str) -> tuple[list[str | int], str]:
    """A sort key that puts img2 before img10."""
    parts = re.split(r"([0-9]{1,30})", text.casefold())
    return [int(part) if i % 2 else part for i, part in enumerate(parts)], text
