"""The CNN paper's two worked comparisons with Bartlett et al., from their closed-form norms."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from rankwise.bounds.cnn_formulas import CnnConstants, bartlett, basic_root, general_root

BARTLETT = "Bartlett et al."


@dataclass(frozen=True)
class Comparison:
    """The size-free bound and Bartlett et al.'s for one network, and that network's constants."""

    constants: CnnConstants
    size_free: float
    bartlett: float


_constants = partial(CnnConstants, nu=0, chi=1, lipschitz=1.0, samples=50_000, delta=0.05)


def near_identity(channels: int, kernel: int, side: int, depth: int) -> Comparison:
    """Compute the size-free bound and Bartlett et al.'s for a CNN near the identity (§2.4).

    They are Equations 1 and 2, for `depth` circular identity convolutions with 1/k² added to each
    tap, on images of this `side`.
    """
    c, k, d = channels, kernel, side
    constants = _constants(
        parameters=depth * k**2 * c**2,
        beta=c * depth,
        norms=(1 + c,) * depth,
        changes=(c**1.5 * d**2 / k,) * depth,
        width=c * d**2,
    )
    return Comparison(constants, float(basic_root(constants)), float(bartlett(constants)))


def hadamard(width: int, depth: int) -> Comparison:
    """Compute the size-free bound and Bartlett et al.'s for §3.3's dense network.

    They are Theorem 3.1 and Equation 2, for `depth` layers of width D that move from I to I + H/√D,
    where H is a Hadamard matrix.
    """
    constants = _constants(
        parameters=width**2 * depth,
        beta=depth,
        norms=(2,) * depth,
        changes=(width,) * depth,
        width=width,
    )
    return Comparison(constants, float(general_root(constants)), float(bartlett(constants)))


def worked_tables() -> list[dict[str, Any]]:
    """Return two tables that compare the size-free bound with Bartlett et al.'s, at several sizes.

    They are of `near_identity` and `hadamard`, for `rankwise reproduce cnn_bounds`.
    """
    caption = "Closed forms with n = 50,000, λ = 1, δ = 0.05, and unknown constants taken as 1."

    def rows(
        compare: Callable[..., Comparison], sizes: Sequence[tuple[int, ...]]
    ) -> list[list[Any]]:
        """Return a table row for each size: the size, the size-free bound and Bartlett's."""
        return [[*size, (found := compare(*size)).size_free, found.bartlett] for size in sizes]

    images = [(16, 3, side, depth) for depth in (3, 10) for side in (8, 32, 224)]
    dense = [(width, depth) for depth in (3, 10, 30) for width in (64, 1024)]
    return [
        {
            "title": "§2.4: convolutions near the identity",
            "columns": ["Channels", "Kernel", "Image side", "Depth", "Equation 1", BARTLETT],
            "rows": rows(near_identity, images),
            "caption": caption,
        },
        {
            "title": "§3.3: dense layers moved by a Hadamard matrix",
            "columns": ["Width", "Depth", "Theorem 3.1", BARTLETT],
            "rows": rows(hadamard, dense),
            "caption": caption,
        },
    ]
