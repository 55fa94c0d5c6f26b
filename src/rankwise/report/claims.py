"""Judging a paper's claim by a sweep's runs. A seed is the unit of evidence."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from statistics import fmean, linear_regression
from typing import Any

import numpy as np

from rankwise.estimates import mean_estimate, share_estimate
from rankwise.report.runs import RunRow, grouped

MIN_EQUAL_SEEDS = 4

SUPPORTED, CONTRADICTED, UNRESOLVED = "supported", "contradicted", "not resolved"


@dataclass(frozen=True)
class Claim:
    text: str
    test: str
    """`equals` the `value`; `rises` along the `values` of `key`; or the `same` at two of them."""
    metric: str
    where: dict[str, Any] = field(default_factory=dict)
    value: float = 0
    key: str = ""
    values: list[Any] = field(default_factory=list)
    margin: float = 0
    """For `same`: the largest difference that still counts as none."""


@dataclass(frozen=True)
class Verdict:
    claim: str
    verdict: str
    evidence: str


def judge(claim: Claim, runs: Sequence[RunRow], keys: Sequence[str]) -> Verdict:
    """`runs` are finished, and `keys` are the settings that differ between them."""
    relevant = [
        run
        for run in runs
        if claim.metric in run.metrics
        and all(run.settings.get(key) == value for key, value in claim.where.items())
    ]
    verdict, evidence = TESTS[claim.test](claim, grouped(relevant, ["seed"]), keys)
    return Verdict(claim.text, verdict, evidence)


def _equals(claim: Claim, seeds: list[list[RunRow]], keys: Sequence[str]) -> tuple[str, str]:
    """Does most of the time mean the published value? A seed agrees when all its runs do."""
    if not seeds:
        return UNRESOLVED, "it was not run"
    agrees = np.array(
        [all(run.number(claim.metric) == claim.value for run in runs) for runs in seeds]
    )
    low, high = share_estimate(agrees).interval or (0, 1)
    verdict = SUPPORTED if low > 0.5 else CONTRADICTED if high < 0.5 else UNRESOLVED
    return verdict, f"{agrees.sum()} of {len(agrees)} seeds give {claim.value:g}"


def _rises(claim: Claim, seeds: list[list[RunRow]], keys: Sequence[str]) -> tuple[str, str]:
    low, high, evidence = _change(claim, seeds, keys)
    return SUPPORTED if low > 0 else CONTRADICTED if high < 0 else UNRESOLVED, evidence


def _same(claim: Claim, seeds: list[list[RunRow]], keys: Sequence[str]) -> tuple[str, str]:
    """Finding no difference is not enough: the whole interval must lie within the margin."""
    low, high, evidence = _change(claim, seeds, keys)
    evidence += f"; the margin is {claim.margin:g}"
    if -claim.margin < low and high < claim.margin:
        return SUPPORTED, evidence
    return CONTRADICTED if low > claim.margin or high < -claim.margin else UNRESOLVED, evidence


def _change(
    claim: Claim, seeds: list[list[RunRow]], keys: Sequence[str]
) -> tuple[float, float, str]:
    """The 95% interval of the metric's trend from the first of `values` to the last.

    Runs are compared within a seed and with all else equal, and each seed gives one mean.
    """
    others, changes = [key for key in keys if key != claim.key], []
    positions = np.linspace(0, 1, len(claim.values)).tolist()
    for runs in seeds:
        slopes = []
        for alike in grouped(runs, others):
            found = {run.settings.get(claim.key): run.number(claim.metric) for run in alike}
            if all(value in found for value in claim.values):
                slopes.append(linear_regression(positions, [found[v] for v in claim.values]).slope)
        if slopes:
            changes.append(fmean(slopes))
    if not changes:
        return -math.inf, math.inf, "it was not run"
    change = mean_estimate(changes)
    # A few whole numbers can agree by chance, which says nothing about their variance.
    interval = (
        None if len(set(changes)) == 1 and len(changes) < MIN_EQUAL_SEEDS else change.interval
    )
    low, high = interval or (-math.inf, math.inf)
    span = f"[{low:+.4f}, {high:+.4f}]" if interval else "(no interval)"
    return (
        low,
        high,
        f"{claim.metric} changes by {change.value:+.4f} {span} with n = {len(changes)}",
    )


TESTS: dict[str, Callable[[Claim, list[list[RunRow]], Sequence[str]], tuple[str, str]]] = {
    "equals": _equals,
    "rises": _rises,
    "same": _same,
}
