"""Judging a paper's claim by a sweep's runs. A seed is the unit of evidence."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from statistics import NormalDist, fmean, linear_regression, stdev
from typing import Any

import numpy as np

from rankwise.estimates import mean_estimate, share_estimate
from rankwise.report.runs import Keys, RunRow, grouped
from rankwise.report.sections import divided

MIN_EQUAL_SEEDS = 4

SUPPORTED, CONTRADICTED, UNRESOLVED = "supported", "contradicted", "not resolved"
NEGLIGIBLE = "too small to matter"
POWER = 0.8
"""The chance of a verdict that an estimate of the seeds still needed aims at."""


@dataclass(frozen=True)
class Claim:
    """A paper's claim about one metric, in the runs that have the settings `where`."""

    text: str
    test: str
    """`equals` the `value`; `rises`, `falls` or stays the `same` along the `values` of `key`, which
    default to all that were run; or `follows` the metric named by `key`.
    """
    metric: str
    where: dict[str, Any] = field(default_factory=dict)
    value: float = 0
    key: str = ""
    values: list[Any] = field(default_factory=list)
    margin: float = 0
    """The largest difference that still counts as none. `same` needs one."""
    apart_from: list[str] = field(default_factory=list)
    """Settings that may differ between the runs that are compared."""
    otherwise: str = ""
    """A metric that stands for `metric` in the runs that lack it."""


@dataclass(frozen=True)
class Verdict:
    """Whether the runs support a claim, with the figures that say so."""

    claim: str
    verdict: str
    evidence: str


def judge(claim: Claim, runs: Sequence[RunRow], keys: Keys) -> Verdict:
    """Test a claim on finished `runs`, and return the verdict with its evidence.

    `keys` are the settings that differ between the runs.
    """
    verdict, evidence = TESTS[claim.test](claim, grouped(_relevant(claim, runs), ["seed"]), keys)
    return Verdict(claim.text, verdict, evidence)


def verdicts(claim: Claim, runs: Sequence[RunRow]) -> list[Verdict]:
    """Judge a claim on each data set and kind of model among the finished runs that it is about.

    If there are several, each verdict names its own. Only a claim on the effect of a `data.*` key
    compares data sets.
    """
    found = [
        replace(
            judge(claim, each.finished, each.keys),
            claim=claim.text + f" ({each.title})" * bool(each.title),
        )
        for each in divided(_relevant(claim, runs), claim.key)
    ]
    return found or [judge(claim, [], [])]


def _relevant(claim: Claim, runs: Sequence[RunRow]) -> list[RunRow]:
    """The runs that have the claim's metric, or its stand-in, and the settings that it is about."""
    runs = [
        replace(run, metrics={claim.metric: run.metrics[claim.otherwise], **run.metrics})
        if claim.otherwise in run.metrics
        else run
        for run in runs
    ]
    return [
        run
        for run in runs
        if claim.metric in run.metrics
        and all(run.settings.get(key) == value for key, value in claim.where.items())
    ]


def _equals(claim: Claim, seeds: list[list[RunRow]], keys: Keys) -> tuple[str, str]:
    """Return the verdict and evidence on whether most seeds give the claim's exact value.

    A seed agrees when all its runs do.
    """
    if not seeds:
        return UNRESOLVED, "it was not run"
    agrees = np.array(
        [all(run.number(claim.metric) == claim.value for run in runs) for runs in seeds]
    )
    low, high = share_estimate(agrees).interval or (0, 1)
    verdict = SUPPORTED if low > 0.5 else CONTRADICTED if high < 0.5 else UNRESOLVED
    more = _more_seeds(agrees.astype(float).tolist(), abs(agrees.mean() - 0.5))
    evidence = f"{agrees.sum()} of {len(agrees)} seeds give {claim.value:g}"
    return verdict, evidence + more * (verdict == UNRESOLVED)


def _moves(sign: int, claim: Claim, seeds: list[list[RunRow]], keys: Keys) -> tuple[str, str]:
    """Return the verdict and evidence on whether the metric rises along the claim's values.

    With `sign` −1, the claim is that it falls.
    """
    return _signed(claim, _changes(claim, seeds, keys), sign)


def _signed(claim: Claim, changes: list[float], sign: int, unit: str = "") -> tuple[str, str]:
    """The verdict and evidence on whether the seeds' mean change has this `sign`.

    It rests on the 95% interval of the `changes`. One that holds 0 and lies within the claim's
    margin is too small to matter. `unit` is text for the evidence.
    """
    low, high, evidence = _mean_change(claim, changes)
    evidence += unit * bool(changes)
    if low > 0 or high < 0:
        return SUPPORTED if low * sign > 0 else CONTRADICTED, evidence
    if -claim.margin < low and high < claim.margin:
        return NEGLIGIBLE, f"{evidence}; the margin is {claim.margin:g}"
    effect = abs(fmean(changes or [0]))
    return UNRESOLVED, evidence + _more_seeds(changes, max(effect, claim.margin - effect))


def _more_seeds(changes: list[float], distance: float) -> str:
    """A phrase on how many more seeds would bring the interval within `distance` of the mean."""
    if len(set(changes)) < 2 or distance <= 0:
        return ""
    reach = NormalDist().inv_cdf(0.975) + NormalDist().inv_cdf(POWER)
    needed = math.ceil((reach * stdev(changes) / distance) ** 2) + 2  # Student's t needs two more
    more = max(needed - len(changes), 1)
    return f"; it would take about {more:,} more {'seed' if more == 1 else 'seeds'}"


def _follows(claim: Claim, seeds: list[list[RunRow]], keys: Keys) -> tuple[str, str]:
    """Return the verdict and evidence on whether the metric rises with the log of another.

    The other is the metric `claim.key`, and each seed gives one slope.
    """
    slopes = []
    for runs in seeds:
        pairs = [
            (math.log10(x), r.number(claim.metric)) for r in runs if (x := r.metrics.get(claim.key))
        ]
        if len({x for x, _ in pairs}) > 1:
            slopes.append(linear_regression(*zip(*pairs, strict=True)).slope)
    return _signed(claim, slopes, 1, f", for ten times the {claim.key}")


def _same(claim: Claim, seeds: list[list[RunRow]], keys: Keys) -> tuple[str, str]:
    """Return the verdict and evidence on whether the metric stays the same along the claim's key.

    It does if the whole 95% interval of its change lies within the claim's margin.
    """
    low, high, evidence = _mean_change(claim, changes := _changes(claim, seeds, keys))
    evidence += f"; the margin is {claim.margin:g}"
    if -claim.margin < low and high < claim.margin:
        return SUPPORTED, evidence
    if low > claim.margin or high < -claim.margin:
        return CONTRADICTED, evidence
    return UNRESOLVED, evidence + _more_seeds(
        changes, abs(abs(fmean(changes or [0])) - claim.margin)
    )


def _changes(claim: Claim, seeds: list[list[RunRow]], keys: Keys) -> list[float]:
    """For each seed, the metric's trend from the first of the claim's `values` to the last.

    Runs are compared within a seed and with all else equal, and each seed gives one mean.
    """
    others, changes = [key for key in keys if key not in (claim.key, *claim.apart_from)], []
    values = claim.values or sorted({run.settings[claim.key] for runs in seeds for run in runs})
    positions = np.linspace(0, 1, len(values)).tolist()
    for runs in seeds:
        slopes = []
        for alike in grouped(runs, others):
            found = {run.settings.get(claim.key): run.number(claim.metric) for run in alike}
            if len(values) > 1 and all(value in found for value in values):
                slopes.append(linear_regression(positions, [found[v] for v in values]).slope)
        if slopes:
            changes.append(fmean(slopes))
    return changes


def _mean_change(claim: Claim, changes: list[float]) -> tuple[float, float, str]:
    """The ends of the 95% interval of the seeds' mean change, and that change in words."""
    if not changes:
        return -math.inf, math.inf, "it was not run"
    change = mean_estimate(changes)
    # A few whole numbers can agree by chance, which says nothing about their variance.
    interval = (
        None if len(set(changes)) == 1 and len(changes) < MIN_EQUAL_SEEDS else change.interval
    )
    low, high = interval or (-math.inf, math.inf)
    span = f"[{low:+.4f}, {high:+.4f}]" if interval else "(no interval)"
    evidence = f"{claim.metric} changes by {change.value:+.4f} {span} with n = {len(changes)}"
    return low, high, evidence


TESTS: dict[str, Callable[[Claim, list[list[RunRow]], Keys], tuple[str, str]]] = {
    "equals": _equals,
    "rises": partial(_moves, 1),
    "falls": partial(_moves, -1),
    "follows": _follows,
    "same": _same,
}
