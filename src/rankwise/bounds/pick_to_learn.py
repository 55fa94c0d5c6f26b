"""The true error of a classifier that a few of its training samples determine."""

import math

from scipy.special import betainc, betaln

from rankwise.errors import InputError

ROUNDING = 1e-12
"""For each sample: far more than double precision can lose in the equation's logarithm."""


def compression_bound(size: int, samples: int, delta: float = 0.05) -> float:
    """Bound a classifier's true error by the size of its compression set, as Pick-to-Learn does.

    The set holds every training sample that the classifier gets wrong, and training on it, or on
    any set between it and all the samples, must give the same classifier. For k of n independent
    samples, the true error is then at most the ε that solves

        (δ / n) · Σ_{m = k}^{n − 1} [C(m, k) / C(n, k)] · (1 − ε)^−(n − m) = 1

    with probability 1 − δ (Campi and Garatti, 2023).

    Args:
        size: k, the number of samples in the compression set.
        samples: n, the number of training samples.
        delta: δ. To report the best of several bounds, divide it by their number.

    Returns:
        ε, rounded up. It lies in [k / n, 1].

    Raises:
        InputError: Unless 0 ≤ k ≤ n, and δ lies between 0 and 1.

    Example:
        >>> round(compression_bound(1500, 60_000), 4)
        0.0272
    """
    k, n = size, samples
    if not (0 <= k <= n and 0 < delta < 1):
        raise InputError(f"size={k} must be from 0 to samples={n}, and delta={delta} in (0, 1).")
    if k == n:
        return 1.0

    def log_left_side(p: float) -> float:
        """The left side at ε = p, which for a binomial B(n, p) is δ·P(B > k) / (n·p·P(B = k))."""
        at_k = k * math.log(p) + (n - k) * math.log1p(-p) - betaln(k + 1, n - k + 1) - math.log1p(n)
        return math.log(delta / n * betainc(k + 1, n - k, p) / p) - at_k

    low, high = k / n, 1.0
    while low < (p := (low + high) / 2) < high:
        low, high = (low, p) if log_left_side(p) > ROUNDING * n else (p, high)
    return high
