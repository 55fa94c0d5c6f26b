"""The true error of a classifier that a few of its training samples determine."""

import math

import numpy as np
from scipy.special import betainc, betaln, expit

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


def grouped_compression_bound(sizes: np.ndarray, outside: np.ndarray, delta: float) -> float:
    """Bound the error per sample in new groups of these `sizes`, where whole groups are picked.

    `outside` is 1 for each group outside the compression set I, and 0 for the k within it. Given
    their sizes, the groups are independent but not alike, so `compression_bound` does not apply.

    Proof. Let φⱼ be the chance that a new group of the size of group j would change I. It is at
    least the error per sample at that size. Further groups leave I as it is just if each one alone
    does. So if each group is kept with probability t, the chance that the kept ones compress to I
    is the mean of tᵏ ∏ (1 − tφⱼ), over j outside I. Those chances sum to 1, and at t = 1 they are
    the actual ones. Hence tᵏ F(t) has a mean of at most 1, where F(t) = ∏ (1 − tφⱼ) / (1 − φⱼ). By
    Markov's inequality, its integral over t is at most 1/δ, except with probability δ. F falls with
    t, so then for every t

        ln F(t) ≤ ln((k + 1) / δ) − (k + 1) ln t.

    That stays true with the errors in place of the φⱼ, and with more groups counted into I. The
    result is the most wrong samples that it allows. Any t and any Lagrange multiplier give an upper
    limit on those, so the search for the best two need not be exact.
    """
    from scipy.optimize import minimize  # slow to import, and most data has no groups

    kinds = np.unique(sizes, return_inverse=True)[1]
    shares, spared = np.bincount(kinds, sizes) / sizes.sum(), np.bincount(kinds, outside)
    unknown, shares, spared = shares[spared == 0].sum(), shares[spared > 0], spared[spared > 0]
    k = len(sizes) - spared.sum()
    cost = math.log((k + 1) / delta)

    def limit(point: np.ndarray) -> float:
        """The dual's value, for the logit of t and the logarithm of the multiplier times 1 − t."""
        t, price = expit(point[0]), math.exp(point[1])
        c = price * spared / shares
        right = np.minimum(2 * c / (1 - t + np.sqrt((1 - t) ** 2 + 4 * t * c)), 1)  # at the worst
        slack = cost - (k + 1) * math.log(t) - spared @ np.log1p((1 - t) * (1 - right) / right)
        return float(unknown + shares @ (1 - right) + price / (1 - t) * slack)

    start = [math.log((k + 1) / cost) / 2, math.log((spared.sum() + 1) / len(sizes) ** 2)]
    best = minimize(limit, start, method="Nelder-Mead", bounds=[(-10, 10), (-50, 10)]).fun
    return min(float(best) + ROUNDING * len(sizes), 1.0)
