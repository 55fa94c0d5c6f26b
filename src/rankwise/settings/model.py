"""What the `model.*` keys of every family have in common."""

from dataclasses import dataclass
from typing import ClassVar

PENALTIES = "Your own terms of the loss: for each name a `_target_`, a `weight` and its arguments."


@dataclass
class ModelSettings:
    name: str = "???"
    family: str = "???"
    UNUSED: ClassVar[tuple[str, ...]] = ()

    def unused(self) -> tuple[str, ...]:
        """The inherited keys that this model ignores. They are refused, and stored as null."""
        return self.UNUSED

    def check(self) -> None:
        """Refuse what no single key's rule can see."""
