"""The true error of a classifier that a short file describes, from its training error alone."""

import math

from scipy.special import rel_entr

DELTA = 0.05
ROUNDING = 1e-12
"""Far more than double precision can lose in either side of the inequality."""


def occam_bound(
    errors: int, samples: int, bits: int, tries: int = 1, delta: float = DELTA
) -> float:
    """Bound a classifier's true error by its training errors and its file's length in bits.

    The largest p with kl(errors / samples ‖ p) ≤ (bits·ln 2 + ln(tries / δ)) / samples.

    By Chernoff's bound, a fixed classifier's true error is above it with probability at most
    δ·2^−bits / tries. By Kraft's inequality, 2^−bits sums to at most 1 over a prefix code's files.
    """
    q = errors / samples
    allowed = (bits * math.log(2) + math.log(tries) - math.log(delta)) / samples + ROUNDING
    low, high = q, 1.0
    while low < (p := (low + high) / 2) < high:
        low, high = (low, p) if rel_entr(q, p) + rel_entr(1 - q, 1 - p) > allowed else (p, high)
    return high
