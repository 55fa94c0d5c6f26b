"""Means with their uncertainty."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import betaincinv, ndtri, rel_entr, stdtrit

RANGES = {
    r"reconstruction_error.*|relative_error|spread|w1(_floor|_bound)?|gap_bound": (0, math.inf),
    r"fid.*|fd_.*|kid.*|mmd_.*|rademacher_.*|lipschitz_.*|bound_.*|.*distance.*": (0, math.inf),
    r"w1_bar_(train|test)|.*loss|.*epsilon|.*radius|kappa|blur|effort|dimension_gap": (0, math.inf),
    r".*(dimension|_dim|_rank|_samples|_groups|_rows|_repeats|_size)|bits|parameters": (
        0,
        math.inf,
    ),
    r"inception_score.*": (1, math.inf),
    r".*error|risk_(lower|upper.*)|near_copies.*|confident_share.*": (0, 1),
    r"(precision|recall|detection_auc|membership_auc).*": (0, 1),
    r"(adv_)?(fresh_)?gap": (-1, 1),
    r"prediction_score.*": (-math.inf, 1),
}
"""The values that a metric can take, by a pattern for its name. The first that matches counts."""


def metric_range(name: str) -> tuple[float, float]:
    """The least and the greatest value of what a metric measures, which may be infinite."""
    found = (ends for pattern, ends in RANGES.items() if re.fullmatch(pattern, name))
    return next(found, (-math.inf, math.inf))


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval, which is None when one observation cannot give one."""

    value: float
    interval: tuple[float, float] | None

    @property
    def margin(self) -> float:
        """Half the interval's width, or infinity if there is no interval."""
        return (self.interval[1] - self.interval[0]) / 2 if self.interval else math.inf

    def minus(self, other: "float | Estimate") -> "Estimate":
        """Subtract a constant or an independent estimate, and return the difference's `Estimate`.

        Two estimates' margins add in square (Newcombe).
        """
        if not isinstance(other, Estimate):
            interval = self.interval and (self.interval[0] - other, self.interval[1] - other)
            return Estimate(self.value - other, interval)
        value = self.value - other.value
        if not (self.interval and other.interval):
            return Estimate(value, None)
        below = math.hypot(self.value - self.interval[0], other.interval[1] - other.value)
        above = math.hypot(self.interval[1] - self.value, other.value - other.interval[0])
        return Estimate(value, (value - below, value + above))

    def clipped(self, name: str) -> "Estimate":
        """Return this estimate with its interval cut to the possible values of the metric `name`.

        An unbiased estimate, as of the MMD, can itself lie outside them. It keeps its interval.
        """
        least, most = metric_range(name)
        if not (self.interval and least <= self.value <= most):
            return self
        low, high = max(self.interval[0], float(least)), min(self.interval[1], float(most))
        return Estimate(self.value, (low, high))

    def as_metrics(self, name: str) -> dict[str, float | list[float]]:
        """Return a dict with the value under `name`, and any interval under `NAME_interval`.

        The interval ends where the metric's possible values do.
        """
        interval = self.clipped(name).interval
        return {name: self.value, **({f"{name}_interval": list(interval)} if interval else {})}


def mean_estimate(
    observations: Sequence[float] | np.ndarray, groups: np.ndarray | None = None
) -> Estimate:
    """Estimate the mean of independent observations, with Student's 95% t interval.

    If only their `groups` are independent, the standard error is the cluster-robust one.
    """
    values = np.asarray(observations, dtype=np.float64)
    mean, deviations = float(values.mean()), values
    if groups is not None:
        sums = np.bincount(np.unique(groups, return_inverse=True)[1], values - mean)
        deviations = sums * len(sums) / len(values)
    if (n := len(deviations)) < 2:
        return Estimate(mean, None)
    half_width = float(stdtrit(n - 1, 0.975) * deviations.std(ddof=1) / math.sqrt(n))
    return Estimate(mean, (mean - half_width, mean + half_width))


def share_estimate(events: np.ndarray, groups: np.ndarray | None = None) -> Estimate:
    """Estimate the share of true values among independent events, with Wilson's 95% interval.

    If only their `groups` are independent, the count is Kish's effective one, which takes the
    events of a group to be all alike.
    """
    share, n, z = float(events.mean()), float(len(events)), ndtri(0.975)
    if groups is not None:
        n = n**2 / np.square(np.unique(groups, return_counts=True)[1], dtype=float).sum()
    centre = (2 * n * share + z**2) / (2 * (n + z**2))
    margin = z * math.sqrt(4 * n * share * (1 - share) + z**2) / (2 * (n + z**2))
    return Estimate(
        share, (float(centre - margin) * (share > 0), float(centre + margin) if share < 1 else 1.0)
    )


def auc_estimate(higher: np.ndarray, lower: np.ndarray) -> Estimate:
    """Estimate the AUC, the chance that a score of `higher` exceeds one of `lower`.

    The 95% interval is DeLong's.
    """
    from scipy import stats

    ranks = np.split(stats.rankdata(np.concatenate([higher, lower])), [len(higher)])
    beaten = (ranks[0] - stats.rankdata(higher)) / len(lower)
    beating = (ranks[1] - stats.rankdata(lower)) / len(higher)
    auc = float(beaten.mean())
    half = 1.96 * math.sqrt(sum(each.var(ddof=1) / len(each) for each in (beaten, beating)))
    return Estimate(auc, (max(auc - half, 0.0), min(auc + half, 1.0)))


def group_cap(sizes: np.ndarray, groups: int) -> float:
    """Choose the most samples of any one group that count in a confidence bound on the error.

    The bound rests on `groups` independent groups, whose sizes are distributed as `sizes`. The
    samples beyond the cap may all be wrong, and a high cap leaves the small groups little weight.
    This one gives about the narrowest limits, and does not depend on any error.
    """
    caps = np.unique(np.ceil(sizes))
    counted = np.array([np.minimum(sizes, cap).mean() for cap in caps])
    width = min(math.sqrt(2 * math.log(40) / groups), 0.8)  # of 95% limits, for equal groups
    return float(caps[np.argmax(counted - width * caps)])


def capped_sums(events: np.ndarray, groups: np.ndarray, cap: float) -> np.ndarray:
    """Return each group's count of true `events`, divided by the larger of its size and `cap`."""
    _, at, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return np.bincount(at, events) / np.maximum(sizes, cap)


def sample_risk_limits(
    broken: np.ndarray,
    unproved: np.ndarray,
    groups: np.ndarray,
    sizes: np.ndarray,
    delta: float = 0.05,
) -> tuple[float, float]:
    """Return (lower, upper) confidence limits on the error per sample, for samples in groups.

    They hold for new groups with sizes distributed as `sizes`. The lower rests on the samples that
    an attack has broken, and the upper on those that were not proved safe.

    `broken` and `unproved` are masks over test samples, whose `groups` are independent. The limits
    are those of the samples within `group_cap`, widened by the share of the samples beyond it.

    Each of the G groups has the weight w = min(size, cap) / cap. With q the weighted error, each
    end is the p with kl(p + mean(w)·(q − p) ‖ p) = ln(2/δ) / G (Hoeffding, 1963).
    """
    tested = np.unique(groups, return_counts=True)[1]
    cap = group_cap(sizes, len(tested))
    weights = np.minimum(tested, cap) / cap
    shares = [capped_sums(each, groups, cap).sum() / weights.sum() for each in (broken, unproved)]
    low, high = grouped_risk_limits(shares[0], shares[1], len(tested), weights.mean(), delta)
    # With the test split's own share too, the limits always hold its error.
    within = min(np.minimum(each, cap).sum() / each.sum() for each in (sizes, tested))
    return float(within * low), float(1 - within * (1 - high))


def grouped_risk_limits(
    broken: float, unproved: float, groups: int, weight: float = 1.0, delta: float = 0.05
) -> tuple[float, float]:
    """Return (lower, upper) confidence limits on a weighted mean of groups' errors.

    The lower rests on each group's share of samples that an attack has broken, and the upper on its
    share that was not proved safe.

    `broken` and `unproved` are weighted means of those shares s over independent groups, whose
    weights w are at most 1 and have the mean `weight`. If p is the true weighted mean, then
    p + w(s − p) lies in [0, 1] and has the mean p. So by Hoeffding (1963) a mean m of G of them has
    kl(m ‖ p) ≤ ln(2/δ) / G, except with probability δ/2 on each side.
    """

    def upper(q: float) -> float:
        """The largest true mean p that Hoeffding's bound allows for an observed mean q."""

        def excess(p: float) -> float:
            """How far kl(m ‖ p) lies above its limit."""
            m = p + weight * (q - p)
            return rel_entr(m, p) + rel_entr(1 - m, 1 - p) - math.log(2 / delta) / groups

        top = 1 - 1e-12
        from scipy.optimize import brentq  # slow to import, and most commands need none

        return 1.0 if q >= top or excess(top) <= 0 else min(brentq(excess, q, top) + 1e-11, 1.0)

    return 1 - upper(1 - broken), upper(unproved)


def risk_limits(
    broken: int, unproved: int, samples: int, delta: float = 0.05
) -> tuple[float, float]:
    """Return (lower, upper) confidence limits on the true error under attack, from counts.

    Of `samples` independent ones, an attack has `broken` some, which gives the lower limit, and
    `unproved` were not proved safe, which gives the upper. The limits are Clopper and Pearson's
    exact ones, and each fails with a probability of at most δ/2.
    """
    low = betaincinv(broken, samples - broken + 1, delta / 2) if broken else 0
    high = betaincinv(unproved + 1, samples - unproved, 1 - delta / 2) if unproved < samples else 1
    return float(low), float(high)
