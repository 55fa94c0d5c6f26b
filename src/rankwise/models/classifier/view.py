"""Adversarial training: errors and gaps against ε, the bounds, and decision boundaries."""

import math
from collections.abc import Mapping, Sequence
from functools import partial
from statistics import median
from typing import Any

from rankwise.models.classifier import predictors, robustness, train_bounds
from rankwise.models.classifier.boundary import boundary_panels
from rankwise.models.classifier.lines import closing_lines
from rankwise.models.classifier.sample_panels import figures
from rankwise.models.classifier.threats import caption, limits_caption
from rankwise.report.panels import Cell, Panel, Plot, Table
from rankwise.report.plots import Axis, Series, log_axis
from rankwise.report.runs import Answer, RunRow, View, grouped, label
from rankwise.report.seeds import against, estimate, interval_method, seed_table

EPSILON = "attack.epsilon"

SHOWN = {
    "test_error": "Clean test error",
    "pgd_test_error": "Adversarial test error",
    **robustness.BRACKET,
    "adv_test_error": "Under the run's attack alone",
    "adv_gap": "Gap on the test set",
    "adv_fresh_gap": "Gap on fresh samples",
    "certified_test_error": "Certified test error",
    **robustness.CODED,
}
BOUNDS = {"theorem_4_2_1": "Theorem 4.2.1", "theorem_4_2_2": "Theorem 4.2.2"}
GAP = "The gap is the error on held-out data minus that on the training data, both under attack."
UNKNOWN_CONSTANTS = (
    "Bounds on the Rademacher complexity, with unknown constants taken as 1: they compare models "
    "and certify nothing."
)


def _best_gap(runs: Sequence[RunRow]) -> str:
    """The name of the most precise gap that all runs have: on fresh samples, or the test set."""
    return "adv_fresh_gap" if all("adv_fresh_gap" in run.metrics for run in runs) else "adv_gap"


def _epsilon(run: RunRow) -> float:
    """The ε that a run was measured at."""
    return run.metrics["eval_epsilon"]


def _robust_errors(runs: Sequence[RunRow], keys: Sequence[str]) -> Table | None:
    """The table of the error and its bracket at each ε, or None if no setting was run at two."""
    return robustness.robust_errors(runs, [key for key in keys if key != EPSILON])


def answer(runs: Sequence[RunRow], keys: Sequence[str]) -> Answer:
    """The report's main table for classifiers: the errors at each ε, or else errors and gaps."""
    return Answer(
        table=_robust_errors(runs, keys)
        or seed_table("Errors and gaps", runs, keys, SHOWN, limits_caption(runs))
    )


def conclude(runs: Sequence[RunRow], keys: Sequence[str]) -> list[str]:
    """The closing lines of a sweep over ε: the error and its bracket at each."""
    return robustness.printed_errors(_robust_errors(runs, keys))


def _gaps(runs: Sequence[RunRow], keys: Sequence[str]) -> Table | None:
    """The table of the gap at each ε, or None if no setting was run at two."""
    others, gap = [key for key in keys if key != EPSILON], _best_gap(runs)
    text = f"{GAP} {caption(runs)} {interval_method(grouped(runs, keys))}"
    return robustness.across_epsilon(SHOWN[gap], runs, others, partial(estimate, metric=gap), text)


def panels(runs: Sequence[RunRow], keys: Sequence[str]) -> list[Panel]:
    """The report's plots and tables for classifiers: against ε, the bounds, and their ranking."""
    found: list[Panel] = [*_against_epsilon(runs, keys)] if EPSILON in keys else []
    found += train_bounds.against_size(runs, keys) + train_bounds.against_round(runs, keys)
    tables = [_gaps(runs, keys)]
    if bounded := [run for run in runs if "bounds" in run.metrics]:
        found += [_bounds_plot(bounded, keys)] if len(grouped(bounded, keys)) > 1 else []
        tables.append(_bounds_table(bounded, keys))
    tables.append(predictors.table(runs, keys, _best_gap(runs)))
    return [*found, *filter(None, tables)]


def _against_epsilon(runs: Sequence[RunRow], keys: Sequence[str]) -> list[Plot]:
    """Plot the adversarial error, with its bracket, and the gap against ε."""
    error, gap, method = "pgd_test_error", _best_gap(runs), interval_method(grouped(runs, keys))
    errors, gaps = (against(runs, keys, EPSILON, metric, _epsilon) for metric in (error, gap))
    error_axis, gap_axis = (
        Axis(SHOWN[metric], percent=True, from_zero=metric == error) for metric in (error, gap)
    )
    series = grouped(runs, [key for key in keys if key != EPSILON])
    return [
        robustness.plot_with_brackets(f"{SHOWN[error]} against ε", errors, series, error_axis, ""),
        Plot(f"{SHOWN[gap]} against ε", gaps, robustness.epsilon_axis(runs), gap_axis, method),
    ]


def _bound(seeds: Sequence[RunRow], name: str) -> float:
    """The median over the seeds of the bound `name`."""
    return float(median(run.number(f"bound_{name}") for run in seeds))


def _bounds_plot(runs: Sequence[RunRow], keys: Sequence[str]) -> Plot:
    """Plot each setting's measured gap against its bound from Theorem 4.2.2."""
    others, gap = [key for key in keys if key != EPSILON], _best_gap(runs)
    marks = []
    for number, model in enumerate(grouped(runs, others)):
        points = [
            (bound, estimate(seeds, gap))
            for seeds in grouped(model, [EPSILON])
            if math.isfinite(bound := _bound(seeds, "theorem_4_2_2"))
        ]
        x, y = [point[0] for point in points], [point[1] for point in points]
        marks.append(Series(label(model[0], others), number, x, y, "points"))
    return Plot(
        "Measured gap against its bound",
        marks,
        log_axis("Bound of Theorem 4.2.2", (bound for each in marks for bound in each.x)),
        Axis(SHOWN[gap], percent=True),
        f"A point for each setting with a finite bound. {UNKNOWN_CONSTANTS}",
    )


def _bounds_table(runs: Sequence[RunRow], keys: Sequence[str]) -> Table:
    """The table of each setting's measured gaps beside its bounds."""
    groups, gap = grouped(runs, keys), _best_gap(runs)
    rows: list[list[Cell]] = [
        [
            *map(seeds[0].cell, keys),
            estimate(seeds, gap),
            estimate(seeds, gap.replace("gap", "loss_gap")),
            *(_bound(seeds, name) for name in BOUNDS),
        ]
        for seeds in groups
    ]
    return Table(
        "Bounds beside measured gaps",
        [*keys, "Gap in error", "Gap in loss", *BOUNDS.values()],
        rows,
        f"{UNKNOWN_CONSTANTS} Bounds are medians. {caption(runs)} {interval_method(groups)}",
    )


def run_panels(run: RunRow, preview: Mapping[str, Any]) -> list[Panel]:
    """One run's panels: its decision boundary, attacked images and evaluations."""
    return [*boundary_panels(preview), *robustness.run_panels(run, preview)]


VIEW = View(
    "classifier",
    SHOWN,
    "loss",
    closing_lines,
    answer,
    panels,
    run_panels,
    limits_caption,
    figures=figures,
    conclude=conclude,
    subject="classifiers",
    outwards=robustness.OUTWARDS,
)
