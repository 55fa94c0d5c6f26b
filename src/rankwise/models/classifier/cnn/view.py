"""CNNs: the gap against size and distance from initialisation (Figures 1 to 3 of that paper)."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import median
from typing import Any

import numpy as np
from scipy import stats

from rankwise.estimates import Estimate
from rankwise.models.classifier import robustness
from rankwise.models.classifier import view as classifier
from rankwise.models.classifier.threats import caption, limits_caption
from rankwise.report.curves import training_curves
from rankwise.report.exports import printed
from rankwise.report.panels import Cell, Panel, Plot, Sheet, Table
from rankwise.report.plots import Axis, Series, log_axis, tick_text
from rankwise.report.runs import Answer, RunRow, grouped, label
from rankwise.report.seeds import against, interval_method, seed_table, spans

WIDTH = "model.width"

SHOWN = {
    "test_error": "Test error",
    "adv_gap": "Gap",
    "parameters": "W",
    "distance_from_init": "‖K − K₀‖σ",
    **robustness.BRACKET,
    "certified_test_error": "Certified error",
    **robustness.CODED,
}
PREDICTORS = {
    "parameters_times_distance": "W·‖K − K₀‖σ",
    "parameters": "W",
    "bound_bartlett": "Bartlett et al.'s bound",
}
BOUNDS = {
    "adv_gap": "Gap in error",
    "bound_theorem_3_1_root": "Theorem 3.1, root form",
    "bound_equation_1": "Equation 1",
    "bound_appendix_b_root": "Appendix B, root form",
    "bound_bartlett": "Bartlett et al.",
}
RESAMPLES = 2000


def correlations(runs: Sequence[RunRow], keys: Sequence[str]) -> Table | None:
    """A table of how well each measure of size ranks the gaps, or None for too few runs.

    Spearman's ρ over all runs, with a bootstrap interval that resamples runs.
    """
    runs = [run for run in runs if all(name in run.metrics for name in PREDICTORS)]
    if len(runs) < 4 or not keys:
        return None
    draws = np.random.default_rng(0).integers(len(runs), size=(RESAMPLES, len(runs)))
    draws[0] = np.arange(len(runs))
    gaps = stats.rankdata(np.array([run.number("adv_gap") for run in runs])[draws], axis=1)
    rows: list[list[Cell]] = []
    for name, heading in PREDICTORS.items():
        values = stats.rankdata(np.array([run.number(name) for run in runs])[draws], axis=1)
        with warnings.catch_warnings(action="ignore"):  # a resample can be constant
            rho = stats.pearsonr(values, gaps, axis=1).statistic
            low, high = np.nanquantile(rho, [0.025, 0.975]).tolist()
        rows.append([heading, None if np.isnan(rho[0]) else Estimate(float(rho[0]), (low, high))])
    text = f"Over {len(runs)} runs, with 95% bootstrap intervals. {caption(runs)}"
    return Table("Rank correlation with the gap", ["Predictor", "Spearman's ρ"], rows, text)


def answer(runs: Sequence[RunRow], keys: Sequence[str]) -> Answer:
    """The report's main table for CNN runs: gap, size and distance, or errors if ε varies."""
    if classifier.EPSILON in keys:
        return classifier.answer(runs, keys)
    text = limits_caption(runs)
    return Answer(table=seed_table("Gap, size and distance", runs, keys, SHOWN, text))


def panels(runs: Sequence[RunRow], keys: Sequence[str]) -> list[Panel]:
    """The report's plots and tables for CNN runs: Figures 1 to 3, correlations and bounds."""
    found = classifier.panels(runs, keys)
    if not (runs := [run for run in runs if "distance_from_init" in run.metrics]):
        return found
    gap = Axis("Test minus training error", percent=True, from_zero=True)
    if len(runs) > 1:
        product = "parameters_times_distance"
        marks = [
            Series(
                label(own[0], [WIDTH]),
                number,
                [run.metrics[product] for run in own],
                [run.metrics["adv_gap"] for run in own],
                "points",
            )
            for number, own in enumerate(grouped(runs, [WIDTH]))
        ]
        x = log_axis(PREDICTORS[product], (run.number(product) for run in runs))
        found.append(
            Plot("Figure 1: gap against W·‖K − K₀‖σ", marks, x, gap, "A point for each run.")
        )
    if WIDTH in keys:
        sizes = sorted({run.metrics["parameters"] for run in runs})
        size = Axis("Parameters, W", ticks={each: tick_text(each) for each in sizes}, log=True)
        distance = Axis("‖K − K₀‖σ", from_zero=True)
        for title, metric, y in (
            ("Figure 2: gap against W", "adv_gap", gap),
            ("Figure 3a: ‖K − K₀‖σ against W", "distance_from_init", distance),
        ):
            marks = against(runs, keys, WIDTH, metric, lambda run: run.metrics["parameters"])
            found.append(Plot(title, marks, size, y, interval_method(grouped(runs, keys))))
        found.append(_medians(runs, size))
    text = (
        "Bounds on the gap in the margin loss, with unknown constants taken as 1. Any above the "
        f"loss's range, which is 1 by default, is vacuous. {caption(runs)}"
    )
    tables = [
        correlations(runs, keys),
        seed_table("Bounds beside measured gaps", runs, keys, BOUNDS, text),
    ]
    found += [table for table in tables if table]
    return sorted(found, key=lambda panel: isinstance(panel, Table))  # the plots come first


def _medians(runs: Sequence[RunRow], size_axis: Axis) -> Plot:
    """Plot the median distance from initialisation against the number of parameters."""
    by_size: dict[int, list[float]] = {}
    for run in runs:
        by_size.setdefault(run.metrics["parameters"], []).append(run.metrics["distance_from_init"])
    sizes = sorted(by_size)
    curve = Series("", 0, sizes, [median(by_size[size]) for size in sizes])
    y = Axis("Median ‖K − K₀‖σ", from_zero=True)
    counts = spans(map(len, by_size.values()))
    text = f"The median over all runs of each size ({counts}), whatever their other settings."
    return Plot("Figure 3b: median ‖K − K₀‖σ against W", [curve], size_axis, y, text)


def figures(run: RunRow, preview: Mapping[str, Any]) -> dict[str, Sheet]:
    """A CNN's PNG figure: its distance from initialisation and its gap, against the step."""
    columns = {"distance": "‖K − K₀‖σ", "gap": "Validation minus training error"}
    curves = (training_curves([run], [], *each) for each in columns.items())
    return {"distance": [[replace(curve, title="") for curve in curves]]}


def conclude(runs: Sequence[RunRow], keys: Sequence[str]) -> list[str]:
    """The closing lines of a sweep of CNNs: rank correlations with the gap, and errors by ε."""
    table = correlations(runs, keys)
    return [*(printed(table) if table else []), *classifier.conclude(runs, keys)]


VIEW = replace(
    classifier.VIEW,
    kind="cnn",
    subject="all-convolutional networks",
    shown=SHOWN,
    curve="distance",
    answer=answer,
    panels=panels,
    figures=figures,
    conclude=conclude,
)
