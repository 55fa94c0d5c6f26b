"""Metrics as text."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from rankwise.estimates import Estimate

Metrics = Mapping[str, Any]


def with_interval(metrics: Metrics, name: str) -> str:
    """A metric as text, followed by its interval as "[low, high]" if it has one."""
    value, stored = metrics[name], metrics.get(f"{name}_interval")
    if not (interval := Estimate(value, stored and tuple(stored)).clipped(name).interval):
        return f"{value:.3g}"
    return f"{value:.3g} [{interval[0]:.3g}, {interval[1]:.3g}]"


def abridged(values: Sequence[float]) -> str:
    """Numbers as short text. Of more than six, only the first three and last two are shown."""
    shown = [f"{value:.2g}" for value in values]
    return " ".join(shown if len(shown) <= 6 else [*shown[:3], "…", *shown[-2:]])


def percent(metrics: Metrics, name: str, sign: str = "") -> str:
    """A metric as a percentage, followed by its interval if it has one. `sign` may be "+"."""
    interval = metrics.get(f"{name}_interval")
    ends = f" [{interval[0]:{sign}.2%}, {interval[1]:{sign}.2%}]" if interval else ""
    return f"{metrics[name]:{sign}.2%}{ends}"


def rounded_down(share: float) -> float:
    """A share rounded down to the four decimals that are shown, so that a lower limit holds."""
    return math.floor(1e4 * share) / 1e4


def rounded_up(share: float) -> float:
    """A share rounded up to the four decimals that are shown, so that an upper limit holds."""
    return math.ceil(1e4 * share) / 1e4


def bound_size(bound: Metrics) -> str:
    """A bound's value as text: a number, a power of ten if it overflowed, or "infinite"."""
    value, log10 = bound["value"], bound["log10"]  # result.json has null for an infinity
    if value is not None and value < math.inf:
        return f"{value:.3g}"
    return f"10^{log10:.0f}" if log10 is not None and log10 < math.inf else "infinite"


def in_255ths(value: float) -> str | None:
    """A value as a fraction such as "8/255", or None if it is not one or reads better as it is."""
    levels = round(value * 255) if 0 < value < 1 else 0
    exact = math.isclose(value * 255, levels, rel_tol=1e-7)
    return f"{levels}/255" if exact and levels % 51 and levels % 85 else None


def spelled_size(epsilon: float) -> str:
    """An attack's ε as text, such as "8/255" or "0.1"."""
    return in_255ths(epsilon) or f"{epsilon:.4g}"
