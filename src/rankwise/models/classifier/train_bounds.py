"""Plots of the bound from the training set: against the round, and against the set's size."""

import math
from collections.abc import Sequence
from statistics import median

from rankwise.report.panels import Panel, Plot
from rankwise.report.plots import Axis, Series, log_axis
from rankwise.report.runs import RunRow, grouped, label

SIZE = "data.n_train"
ROUNDS = (
    "Only the final point is proved. Each point of a line estimates, from a few hundred samples or "
    "more, the bound that stopping after that round would have given."
)
BESIDE = {
    "bound_bartlett": "Bartlett et al.",
    "bound_theorem_3_1_root": "Size-free bound",
    "bound_theorem_4_2_2": "Theorem 4.2.2",
    "gap": "Measured gap",
}
SIZES = (
    "Medians over seeds. The proved limits are on the true error, and the others are on the gap. "
    "The papers' bounds take unknown constants as 1, and certify nothing. A gap of 0 or less is "
    "not drawn."
)


def against_round(runs: Sequence[RunRow], keys: Sequence[str]) -> list[Panel]:
    """A list with the plot of the bound against the round, or none if no run has picked."""
    marks = []
    picked = [run for run in runs if "compression_size" in run.metrics]
    for number, seeds in enumerate(grouped(picked, keys)):
        by_round: dict[float, list[float]] = {}
        for row in (row for run in seeds for row in run.folder.read_history() if "round" in row):
            by_round.setdefault(row["round"], []).append(row["estimated_bound"])
        if not (rounds := sorted(by_round)):
            continue
        name = label(seeds[0], keys)
        names = [", ".join(filter(None, [name, kind])) for kind in ("estimated", "proved")]
        proved = [run.number("risk_upper_train") for run in seeds]
        marks += [
            Series(names[0], number, rounds, [median(by_round[r]) for r in rounds], "line"),
            Series(names[1], number, [rounds[-1]] * len(proved), proved, "points"),
        ]
    y = Axis("Bound from the training set", percent=True, from_zero=True)
    text = ROUNDS + " A line is the median over seeds." * (2 * len(picked) > len(marks))
    return [Plot("Bound against the round", marks, Axis("Round"), y, text)] if marks else []


def against_size(runs: Sequence[RunRow], keys: Sequence[str]) -> list[Panel]:
    """A list with the plot of every bound and the gap against the number of training samples.

    It is empty unless that number varies, and some run has a bound from the training set.
    """
    if SIZE not in keys or not any("risk_upper_train" in run.metrics for run in runs):
        return []
    others, marks = [key for key in keys if key != SIZE], list[Series]()
    settings = grouped(runs, others)
    ordinary = [own for own in settings if "risk_upper_train" not in own[0].metrics] or settings
    for own in settings:
        shown = {"risk_upper_train": "Proved"} | (BESIDE if own in ordinary else {})
        for metric, name in shown.items():
            if points := _positive_medians(own, metric):
                name = ", ".join(filter(None, [name, label(own[0], others) * (len(settings) > 1)]))
                marks.append(Series(name, len(marks), list(points), list(points.values())))
    x = log_axis("Training samples", (size for each in marks for size in each.x))
    y = log_axis("Error or gap", (value or 0 for each in marks for value in each.values))
    return [Plot("Bounds against the size of the training set", marks, x, y, SIZES)]


def _positive_medians(runs: Sequence[RunRow], metric: str) -> dict[int, float]:
    """A metric's median at each number of training samples, where a logarithm can show it."""
    medians = {
        seeds[0].metrics["train_samples"]: median(run.number(metric) for run in seeds)
        for seeds in grouped([run for run in runs if metric in run.metrics], [SIZE])
    }
    return {size: value for size, value in sorted(medians.items()) if 0 < value < math.inf}
