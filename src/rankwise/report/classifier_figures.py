"""The figures of a classifier run, after Figure 4.1."""

from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import PercentFormatter

from rankwise.estimates import Estimate
from rankwise.report.style import BLUE, GREEN, GREY, ORANGE, new_figure

CLASS_STYLES = [(BLUE, "o"), (ORANGE, "^")]
CURVE_STYLES = [(BLUE, "o-"), (ORANGE, "s--"), (GREEN, "^:")]


def decision_boundary(
    xs: np.ndarray,
    ys: np.ndarray,
    classes: np.ndarray,
    panels: Mapping[str, np.ndarray],
    labels: np.ndarray,
) -> Figure:
    """Each panel's (n, 2) points, over the class that is predicted on the grid `xs` × `ys`."""
    figure = new_figure(4.5 * len(panels), 4.6)
    row = figure.subplots(1, len(panels), sharex=True, sharey=True)
    for axes, (title, points) in zip(row, panels.items(), strict=True):
        for label in np.union1d(labels, classes):
            colour, marker = (
                CLASS_STYLES[label] if label < len(CLASS_STYLES) else (f"C{label}", "s")
            )
            axes.contourf(xs, ys, classes == label, levels=[0.5, 1.5], colors=[colour], alpha=0.15)
            own = points[labels == label]
            axes.plot(*own.T, marker, markersize=2.5, color=colour, label=f"class {label}")
        axes.set(title=title, xlabel="$x_1$", aspect="equal")
    row[0].set_ylabel("$x_2$")
    figure.legend(
        *row[0].get_legend_handles_labels(), loc="outside lower center", ncols=5, markerscale=2
    )
    return figure


def error_against_epsilon(
    sizes: Sequence[float],
    curves: Mapping[str, Sequence[Estimate]],
    trained_at: float,
    norm: str,
    samples: int,
) -> Figure:
    figure = new_figure(5.5, 3.8)
    axes = figure.add_subplot()
    for (name, estimates), (colour, style) in zip(curves.items(), CURVE_STYLES, strict=False):
        axes.plot(
            sizes, [e.value for e in estimates], style, color=colour, markersize=4, label=name
        )
        low, high = np.array([e.interval for e in estimates]).T
        axes.fill_between(sizes, low, high, color=colour, alpha=0.15, linewidth=0)
    if trained_at > 0:
        axes.axvline(trained_at, color=GREY, linewidth=1, label="training ε")
    ball = r"$\ell_\infty$" if norm == "inf" else r"$\ell_2$"
    axes.set(xlabel=f"ε ({ball})", ylabel="held-out error", ylim=(0, None))
    axes.set_title(f"{samples:,} samples, with 95% intervals", size=10)
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend()
    return figure


def distance_and_gap(history: Sequence[Mapping[str, float]]) -> Figure:
    figure = new_figure(9, 3.4)
    columns = {"distance": r"$\|K - K_0\|_\sigma$", "gap": "validation minus training error"}
    for axes, (name, title) in zip(figure.subplots(1, 2), columns.items(), strict=True):
        rows = [row for row in history if name in row]
        axes.plot([row["step"] for row in rows], [row[name] for row in rows], "o-", color=BLUE)
        axes.set(xlabel="step", ylabel=title)
    return figure
