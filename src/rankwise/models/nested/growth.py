"""Training again with a larger latent size, for as long as the answer fills the one it has."""

from collections.abc import Callable
from typing import TypeVar

from rankwise.record.result import Result

T = TypeVar("T")


def grow(
    train: Callable[[int | None], tuple[Result, T]], size: int | None, fixed: bool
) -> tuple[Result, T]:
    """Returns what the last `train(size)` did. A size of None is the one that the config gives."""
    while True:
        result, trained = train(size)
        if fixed or not (size := result.metrics["next_latent_dim"]):
            return result, trained
