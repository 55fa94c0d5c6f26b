"""Keys that take one value, or one for each layer. They are checked before torch is loaded."""

from itertools import pairwise
from typing import Any

from rankwise.errors import InputError


def for_each_layer(key: str, value: Any, sizes: list[int]) -> list[Any]:
    """Return a setting as a list with one value for each weight matrix.

    A single value is repeated, and a list of the wrong length is refused. `sizes` are the layers'
    widths, the input's included.
    """
    matrices = len(sizes) - 1
    if isinstance(value, list) and len(value) != matrices:
        raise InputError(
            f"{key} has {len(value)} entries, and the network has {matrices} weight matrices: "
            "one for each hidden layer and one for the output. Give as many, or a single value."
        )
    return value if isinstance(value, list) else [value] * matrices


def rank_limits(rank: Any, sizes: list[int]) -> list[int | None]:
    """Expand `model.rank` to a limit for each weight matrix, and refuse one above its size."""
    limits = for_each_layer("model.rank", rank, sizes)
    for j, ((inputs, outputs), limit) in enumerate(
        zip(pairwise(sizes), limits, strict=True), start=1
    ):
        if limit is not None and limit > min(inputs, outputs):
            raise InputError(
                f"model.rank {limit} is above the size of layer {j}, whose matrix is {outputs} × "
                f"{inputs}. Give that layer at most {min(inputs, outputs)}, or null."
            )
    return limits
