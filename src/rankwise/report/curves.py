"""Training curves as plots, for files. The page draws its own, of the runs that a reader ticks."""

from collections.abc import Sequence
from statistics import fmean

from rankwise.report.panels import Plot
from rankwise.report.plots import Axis, Band, Mark, Series
from rankwise.report.runs import RunRow, grouped, label


def training_curves(runs: Sequence[RunRow], keys: Sequence[str], column: str, name: str) -> Plot:
    """Plot a column of `metrics.csv`, called `name`, as each setting's mean and range of seeds."""
    marks: list[Mark] = []
    for number, seeds in enumerate(grouped(runs, keys)):
        by_step: dict[float, list[float]] = {}
        for row in (row for run in seeds for row in run.folder.read_history() if column in row):
            by_step.setdefault(row["step"], []).append(row[column])
        if not (steps := sorted(by_step)):
            continue
        mean, low, high = ([f(by_step[step]) for step in steps] for f in (fmean, min, max))
        style = "curve" if len(steps) <= 20 else "line"
        marks.append(Series(label(seeds[0], keys), number, steps, mean, style))  # type: ignore[arg-type]
        marks += [Band("lowest to highest seed", number, steps, low, high)] * (len(seeds) > 1)
    text = "A line is the mean over a setting's seeds." * any(isinstance(m, Band) for m in marks)
    return Plot("Training curves", marks, Axis("Step"), Axis(name), text)
