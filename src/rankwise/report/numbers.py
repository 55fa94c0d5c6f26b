"""Metrics as text."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

Metrics = Mapping[str, Any]


def with_interval(metrics: Metrics, name: str) -> str:
    interval = metrics.get(f"{name}_interval")
    margin = f" ± {(interval[1] - interval[0]) / 2:.2g}" if interval else ""
    return f"{metrics[name]:.3g}{margin}"


def abridged(values: Sequence[float]) -> str:
    shown = [f"{value:.2g}" for value in values]
    return " ".join(shown if len(shown) <= 6 else [*shown[:3], "…", *shown[-2:]])


def percent(metrics: Metrics, name: str, sign: str = "") -> str:
    interval = metrics.get(f"{name}_interval")
    ends = f" [{interval[0]:{sign}.2%}, {interval[1]:{sign}.2%}]" if interval else ""
    return f"{metrics[name]:{sign}.2%}{ends}"


def rounded_down(share: float) -> float:
    """To the four decimals that are shown."""
    return math.floor(1e4 * share) / 1e4


def rounded_up(share: float) -> float:
    return math.ceil(1e4 * share) / 1e4


def bound_size(bound: Metrics) -> str:
    value, log10 = bound["value"], bound["log10"]  # result.json has null for an infinity
    if value is not None and value < math.inf:
        return f"{value:.3g}"
    return f"10^{log10:.0f}" if log10 is not None and log10 < math.inf else "infinite"


def in_255ths(value: float) -> str | None:
    """8/255 as it was typed. A short decimal, or a third, is better left as it is."""
    levels = round(value * 255) if 0 < value < 1 else 0
    exact = math.isclose(value * 255, levels, rel_tol=1e-7)
    return f"{levels}/255" if exact and levels % 51 and levels % 85 else None


def spelled_size(epsilon: float) -> str:
    return in_255ths(epsilon) or f"{epsilon:.4g}"
