"""Metrics over the seeds of each setting, as estimates, tables and plots."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence

from rankwise.estimates import Estimate, mean_estimate
from rankwise.report.panels import Cell, Spelled, Table
from rankwise.report.plots import Series
from rankwise.report.runs import RunRow, grouped, label

MAX_LISTED = 10


def over_seeds(runs: Sequence[RunRow], metric: str) -> Estimate | None:
    """A metric's mean over finished runs, with a 95% Student interval; None if none has it.

    The interval ends where the metric's possible values do.
    """
    values = [
        run.number(metric)
        for run in runs
        if run.status == "finished" and metric in run.metrics
        if run.metrics[metric] is not None or metric not in run.view.optional
    ]
    if not values:
        return None
    if not all(map(math.isfinite, values)):
        return Estimate(math.inf, None)
    return mean_estimate(values).clipped(metric)


def estimate(runs: Sequence[RunRow], metric: str) -> Estimate | None:
    """Return a metric's mean over these seeds with its 95% interval, or None if none has it.

    For a single run, the interval is the one that it stored for its held-out sample.
    """
    own = runs[0].metrics.get(f"{metric}_interval") if len(runs) == 1 else None
    if own and None not in own:
        return Estimate(runs[0].number(metric), (own[0], own[1])).clipped(metric)
    return over_seeds(runs, metric)


def unaveraged(runs: Sequence[RunRow], metric: str) -> Cell:
    """Return a table cell that shows a metric without averaging it, or None if a mean suits it.

    One run's proved limit is rounded outwards, so that it still holds. Up to ten whole numbers,
    such as ranks, are listed seed by seed.
    """
    values = [run.metrics[metric] for run in runs if metric in run.metrics]
    if len(values) == 1 and (outwards := runs[0].view.outwards.get(metric)):
        return Spelled(values[0], f"{outwards(values[0]):.4f}")
    few = 0 < len(values) <= MAX_LISTED and all(type(value) is int for value in values)
    if few and len(set(values)) == 1 and values[0] >= 1000:  # a size, and not a finding
        return Spelled(values[0], f"{values[0]:,}")
    return " ".join(map(str, values)) if few else None


def metric_cell(runs: Sequence[RunRow], metric: str) -> Cell:
    """A metric's cell for the seeds of one setting: its values as they are, or else an estimate."""
    return unaveraged(runs, metric) or estimate(runs, metric)


def interval_method(groups: Iterable[Sequence[RunRow]]) -> str:
    """The sentences of a caption that say how these groups' intervals were computed."""
    counts = {len(group) for group in groups}
    several = (
        f"Means over {spans(counts - {1})} seeds, with 95% Student intervals "
        "that end where the possible values do."
    )
    alone = (
        "For a single run, intervals (95%: Wilson's for a share, else Student's) cover the "
        "held-out sample and not the seed."
    )
    return " ".join([several] * bool(counts - {1}) + [alone] * (1 in counts))


def spans(counts: Iterable[int]) -> str:
    """The range of some counts as text, such as "1,000" or "500 to 1,000"."""
    ordered = sorted(set(counts))
    return " to ".join(f"{count:,}" for count in dict.fromkeys(ordered[:1] + ordered[-1:]))


def seed_table(
    title: str, runs: Sequence[RunRow], keys: Sequence[str], shown: Mapping[str, str], caption: str
) -> Table:
    """A table with a row for each setting, and the metrics `shown` over that setting's seeds."""
    metrics = [metric for metric in shown if any(metric in run.metrics for run in runs)]
    groups = grouped(runs, keys)
    rows: list[list[Cell]] = [
        [
            *(group[0].cell(key) for key in keys),
            len(group),
            *(metric_cell(group, metric) for metric in metrics),
        ]
        for group in groups
    ]
    columns = [*keys, "Seeds", *(shown[metric] for metric in metrics)]
    listed = any(isinstance(cell, str) and " " in cell for row in rows for cell in row[len(keys) :])
    method = interval_method(groups) + " Whole numbers are listed by seed." * listed
    return Table(title, columns, rows, f"{caption} {method}".strip())


def against(
    runs: Sequence[RunRow],
    keys: Sequence[str],
    key: str,
    metric: str,
    position: Callable[[RunRow], float],
) -> list[Series]:
    """Return series of `metric`, as a mean over seeds, against the setting `key`.

    There is one for each combination of the other `keys`. `position` gives a run's x.
    """
    others = [other for other in keys if other != key]
    series = []
    for number, alike in enumerate(grouped(runs, others)):
        points = grouped(alike, [key])
        x, y = [position(p[0]) for p in points], [estimate(p, metric) for p in points]
        series.append(Series(label(alike[0], others) or "mean", number, x, y))
    return series
