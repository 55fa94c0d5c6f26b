"""What one rendering of a page keeps for the next: the parts of the runs that have not changed."""

import json
import uuid
from collections.abc import Callable, Hashable
from dataclasses import dataclass
from typing import Any, TypeVar

from rankwise.record.files import nonfinite_to_none

T = TypeVar("T")


class Reused:
    """A cache that keeps only what the latest rendering has asked for."""

    def __init__(self) -> None:
        self._used: dict[Hashable, Any] = {}
        self._earlier: dict[Hashable, Any] = {}

    def get(self, key: Hashable, make: Callable[[], T]) -> T:
        """Return the value for `key`, and call `make` for it only if there is none."""
        if key not in self._used:
            self._used[key] = self._earlier[key] if key in self._earlier else make()
        return self._used[key]

    def forget_unused(self) -> None:
        """Drop all that was not asked for since the last call."""
        self._used, self._earlier = {}, self._used


@dataclass(frozen=True)
class Encoded:
    """A value that has been turned into JSON already, which takes long for many numbers."""

    text: str

    def __bool__(self) -> bool:
        """Whether the value is more than an empty dict."""
        return self.text != "{}"


def encoded(value: Any) -> Encoded:
    """Turn plain containers, and any `Encoded` values in them, into JSON for a script element.

    Infinities and NaN become null, and no text in it can end that element.
    """
    place, parts = uuid.uuid4().hex, list[str]()

    def set_aside(part: Encoded) -> str:
        """Keep a part's JSON for later, and return what holds its place meanwhile."""
        parts.append(part.text)
        return place

    try:
        text = json.dumps(value, separators=(",", ":"), allow_nan=False, default=set_aside)
    except ValueError:
        parts.clear()
        text = json.dumps(nonfinite_to_none(value), separators=(",", ":"), default=set_aside)
    around = text.replace("<", "\\u003c").split(json.dumps(place))
    return Encoded("".join(a + b for a, b in zip(around, [*parts, ""], strict=True)))
