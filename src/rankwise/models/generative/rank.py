"""Reading the rank of AAᵀ. §5.2 counts "non-zero" eigenvalues on a plot; this is our rule."""

from collections.abc import Sequence
from dataclasses import dataclass

CUTOFF = 1e-3
"""An eigenvalue counts when it is at least this share of the largest."""

GUARD = 10.0
"""The gap is clear when the count is the same at a cutoff this many times higher and lower."""


@dataclass(frozen=True)
class RankReading:
    """The rank of AAᵀ, and how far it moves when the cutoff does."""

    rank: int
    low: int
    """The count at the higher cutoff."""
    high: int
    """The count at the lower cutoff."""

    @property
    def clear(self) -> bool:
        """Whether the spectrum has a clear gap, so that the cutoff hardly matters."""
        return self.low == self.high


def cheapest_rank(errors: Sequence[float], lambda3: float) -> int:
    """The rank s, from 1, with the least `errors[s − 1]` + λ₃s.

    Those are Equation 5.8's reconstruction and J₃ at A = diag(1, …, 1, 0, …, 0) with s ones.
    """
    return min(range(1, len(errors) + 1), key=lambda s: errors[s - 1] + lambda3 * s)


def read_rank(eigenvalues: Sequence[float]) -> RankReading:
    """Return the rank that these eigenvalues of AAᵀ give, with its range at other cutoffs.

    It counts those of at least `CUTOFF` times the largest, and again at ten times and a tenth of
    that.
    """

    def count(cutoff: float) -> int:
        """Count the positive eigenvalues that are at least `cutoff` times the largest."""
        return sum(value > 0 and value >= cutoff * max(eigenvalues) for value in eigenvalues)

    return RankReading(count(CUTOFF), count(CUTOFF * GUARD), count(CUTOFF / GUARD))
