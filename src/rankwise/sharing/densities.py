"""Counts of rows on a grid, which stand in for a scatter plot and give away no single row.

A cell with fewer than `MIN_ROWS` rows is left blank. The grid's edges are round numbers that leave
out the most extreme rows, so its limits are not those rows' values either.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

MIN_ROWS = 5
"""The fewest rows that any shared count, mean or correlation rests on."""
CELLS = (60, 40, 25, 16, 10, 6, 4, 2)
"""The numbers of cells along an axis that are tried, before their width is rounded up."""
COVERAGE = 0.85
"""The finest grid is chosen whose shown cells hold this share of the rows."""
TAIL = 0.002
"""The share of rows beyond each end of an axis, if that is more than `MIN_ROWS`."""


@dataclass(frozen=True)
class Density:
    """Rows of one or several groups, such as classes, counted on one grid in the plane."""

    x: np.ndarray
    y: np.ndarray
    """The edges of the cells."""
    counts: dict[str, np.ndarray]
    """For each group, an array of shape (cells along y, cells along x), with 0 for a blank."""
    rows: int
    """All that were counted, shown or not."""

    @property
    def shown(self) -> int:
        """The number of rows in the cells that are not blank."""
        return int(sum(counts.sum() for counts in self.counts.values()))


def density(groups: Mapping[str, np.ndarray], real: np.ndarray | None = None) -> Density | None:
    """Count named groups of (n, 2) points on one grid, with the thin cells left blank.

    The grid is the finest that still shows most rows. Returns None if no cell has enough. Generated
    rows may crowd around one real row, so given the `real` rows, the grid has their limits, and is
    no finer than theirs.
    """
    frame = np.concatenate(list(groups.values())) if real is None else real
    frame = frame[np.isfinite(frame).all(1)]
    if len(frame) < 2 * MIN_ROWS:
        return None
    for cells in CELLS:
        x, y = (round_edges(values, cells) for values in frame.T)
        found = _counted(groups, x, y)
        judged = found, _counted({"": frame}, x, y)
        if all(each.shown >= COVERAGE * each.rows for each in judged):
            break
    return found if found.shown else None


def round_edges(values: np.ndarray, cells: int) -> np.ndarray:
    """Edges for about `cells` cells around all but the most extreme `values`.

    They are multiples of 1, 2 or 5 times a power of ten.
    """
    skipped = max(MIN_ROWS - 1, int(TAIL * len(values)))
    low, high = np.sort(values)[[skipped, -1 - skipped]]
    least = (high - low) / cells or abs(high) / 2 or 1.0
    power = 10.0 ** math.floor(math.log10(least))
    width = next(power * factor for factor in (1, 2, 5, 10, 20) if power * factor >= least)
    return np.arange(math.floor(low / width), math.floor(high / width) + 2) * width


def _counted(groups: Mapping[str, np.ndarray], x: np.ndarray, y: np.ndarray) -> Density:
    """Counts each group's rows on the grid of edges `x` and `y`, and blanks the thin cells."""
    counts = {}
    for name, points in groups.items():
        every = np.histogram2d(points[:, 1], points[:, 0], (y, x))[0].astype(int)
        counts[name] = np.where(every >= MIN_ROWS, every, 0)
    return Density(x, y, counts, sum(map(len, groups.values())))
