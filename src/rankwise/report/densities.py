"""Plots of the densities that stand in for the user's own rows."""

from collections.abc import Sequence

import numpy as np

from rankwise.report import plots
from rankwise.report.panels import Plot
from rankwise.sharing.densities import MIN_ROWS, Density


def traces(density: Density, first_colour: int = 0) -> list[plots.Trace]:
    """Return a translucent Plotly heat map for each group of a density, in its own colour."""
    most = max(int(counts.max()) for counts in density.counts.values())
    several = len(density.counts) > 1
    return [
        {
            "type": "heatmap",
            "name": plots.plain(name),
            "x": _tidy(density.x),
            "y": _tidy(density.y),
            "z": [[count or None for count in row] for row in counts.tolist()],
            "zmin": 0,
            "zmax": most,
            "colorscale": [
                [0, plots.shade(number, 0.3 if several else 0.1)],
                [1, plots.shade(number, 0.85 if several else 1)],
            ],
            "showscale": False,
            "showlegend": several,
            "hoverongaps": False,
            "hovertemplate": "%{z} rows",
        }
        for number, (name, counts) in enumerate(density.counts.items(), first_colour)
        if counts.any()
    ]


def _tidy(edges: np.ndarray) -> list[float]:
    """A grid's edges without their floating-point noise."""
    return [float(f"{edge:.14g}") for edge in edges]


def limits(density: Density) -> list[list[float]]:
    """The low and high ends of a density's two axes."""
    return [_tidy(edges[[0, -1]]) for edges in (density.x, density.y)]


def caption(density: Density) -> str:
    """A density's caption, which says how many rows it counts and how many it leaves out."""
    text = f"Counts of {density.rows:,} rows; darker is more."
    if blank := density.rows - density.shown:
        text += f" Left out: {blank:,} beyond the axes, or in cells of fewer than {MIN_ROWS}."
    return text


def plot(
    title: str, density: Density, names: Sequence[str], text: str = "", colour: int = 0
) -> Plot:
    """A density as a plot of heat maps. `names` label the axes, and `text` opens the caption."""
    x, y = (plots.axis(name, range=ends) for name, ends in zip(names, limits(density), strict=True))
    figure = plots.figure(traces(density, colour), x, y, showlegend=len(density.counts) > 1)
    return Plot(title, figure, f"{text} {caption(density)}".strip())
