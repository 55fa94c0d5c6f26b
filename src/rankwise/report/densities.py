"""Plots of the densities that stand in for the user's own rows."""

from collections.abc import Sequence

import numpy as np

from rankwise.report.panels import Plot
from rankwise.report.plots import Axis, Cells
from rankwise.sharing.densities import MIN_ROWS, Density


def cells(density: Density, first_colour: int = 0) -> list[Cells]:
    """Each group of a density as a mark in its own colour. Several are translucent, and named."""
    most = max(int(counts.max()) for counts in density.counts.values())
    several = len(density.counts) > 1
    x, y, opacity = _tidy(density.x), _tidy(density.y), (0.3, 0.85) if several else (0.1, 1)
    return [
        Cells(name * several, number, x, y, counts.tolist(), most, opacity)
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
    x, y = map(Axis, names, limits(density))
    return Plot(title, cells(density, colour), x, y, f"{text} {caption(density)}".strip())
