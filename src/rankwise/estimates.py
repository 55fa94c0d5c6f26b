"""Means with their uncertainty."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import stats


@dataclass(frozen=True)
class Estimate:
    """A value and its 95% interval, which is None when one observation cannot give one."""

    value: float
    interval: tuple[float, float] | None

    @property
    def margin(self) -> float:
        """Half the interval's width."""
        return (self.interval[1] - self.interval[0]) / 2 if self.interval else math.inf

    def minus(self, other: "float | Estimate") -> "Estimate":
        """Less a constant, or an independent estimate, whose margin adds in square (Newcombe)."""
        if not isinstance(other, Estimate):
            interval = self.interval and (self.interval[0] - other, self.interval[1] - other)
            return Estimate(self.value - other, interval)
        value = self.value - other.value
        if not (self.interval and other.interval):
            return Estimate(value, None)
        below = math.hypot(self.value - self.interval[0], other.interval[1] - other.value)
        above = math.hypot(self.interval[1] - self.value, other.value - other.interval[0])
        return Estimate(value, (value - below, value + above))

    def as_metrics(self, name: str) -> dict[str, float | list[float]]:
        interval = {f"{name}_interval": list(self.interval)} if self.interval else {}
        return {name: self.value, **interval}


def mean_estimate(observations: Sequence[float] | np.ndarray) -> Estimate:
    """The mean of independent observations, with Student's t interval."""
    values = np.asarray(observations, dtype=np.float64)
    mean, n = float(values.mean()), len(values)
    if n < 2:
        return Estimate(mean, None)
    half_width = float(stats.t.ppf(0.975, n - 1) * values.std(ddof=1) / math.sqrt(n))
    return Estimate(mean, (mean - half_width, mean + half_width))


def share_estimate(events: np.ndarray) -> Estimate:
    """The share of true values among independent events, with Wilson's interval."""
    low, high = stats.binomtest(int(events.sum()), len(events)).proportion_ci(method="wilson")
    return Estimate(float(events.mean()), (float(low), float(high)))


def risk_limits(
    broken: int, unproved: int, samples: int, delta: float = 0.05
) -> tuple[float, float]:
    """Clopper and Pearson's exact limits, with δ/2 for each end, on a rate that is at least that
    of the `broken` samples and at most that of the `unproved` ones.
    """
    low = stats.beta.ppf(delta / 2, broken, samples - broken + 1) if broken else 0
    high = (
        stats.beta.ppf(1 - delta / 2, unproved + 1, samples - unproved) if unproved < samples else 1
    )
    return float(low), float(high)
