"""From a run's `preview.json` to what may be shared of it.

The result is built anew, from the keys that are named here. Any other key is withheld.

Generated samples are compared with all three splits when the preview is written, by the limits in
`models.generative.screening`. A row is left out if its distance to the nearest real one is at most
1/3 of that to the 5th nearest, or 0.00001 of the usual distance between two. For an image or its
mirror image, the limits are 2/3 of that to the 20th nearest, and 1/4. If under a third of the rows
are left, their density is shown instead.
"""

import math
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np

from rankwise.sharing.densities import COVERAGE, MIN_ROWS, Density, density

Preview = Mapping[str, Any]

LEAST_KEPT = 1 / 3
"""If a smaller share of generated rows is free of copies, those would misrepresent the rest."""
POSITIONS = 157
"""A generated row is drawn at the middle of one of so many steps along an axis. Its values come
from real rows, column by column, so they are shown no more exactly than a plot needs.
"""
BINS_MERGED = (1, 2, 3, 4, 6, 8)
CURVE = ("samples", "sizes", "broken", "unproved", "risk_lower", "risk_upper")
CLASS_COUNTS = ("samples", "wrong", "broken", "verified", "unproved")
NAMED_CLASS = 2 * MIN_ROWS
"""The label of a class with fewer test samples may stand for one person."""
MOST_NAMED = 3


@dataclass(frozen=True)
class Plane:
    """Real and generated rows along two axes."""

    axes: tuple[str, str]
    real: Density
    generated: np.ndarray | Density | None
    """(n, 2) rows that copy no real one. Where there are too few of those, the density of all."""


def shared_preview(preview: Preview) -> dict[str, Any]:
    """Return a version of a run's `preview` that holds no real row or image.

    It has densities, counts and screened generated samples in their place. Any key that is not
    known here is dropped.
    """
    shared: dict[str, Any] = {}
    if "images" in preview:
        shared["images"] = dict(preview["screened_images"])
    if "points" in preview:
        shared["planes"] = _planes(preview)
    if "codes" in preview:
        shared["code_density"] = density({"Codes": _array(preview["codes"])[:, :2]})
    if "marginals" in preview and preview["compared_rows"][0] >= 2 * MIN_ROWS:
        shared |= _columns(preview)
    if "boundary" in preview:
        shared["class_densities"] = _class_densities(preview["boundary"])
    if "by_class" in preview:
        shared["by_class"] = _large_classes(preview["by_class"])
    if "curve" in preview:
        shared["curve"] = {key: each for key, each in preview["curve"].items() if key in CURVE}
    if "local_dimension" in preview:
        stored = preview["local_dimension"]
        points, groups = _array(stored["points"]), dimension_groups(stored)
        shared["dimension_densities"] = density({name: points[at] for name, at in groups.items()})
    return {key: value for key, value in shared.items() if value}


def _array(points: Any) -> np.ndarray:
    """A preview's list as an array of floats, with NaN where JSON has null."""
    return np.array(points, float)


def dimension_groups(mapped: Preview) -> dict[str, np.ndarray]:
    """The positions of a map's points that have each dimension, under a name that may be shared.

    The name gives the group's commonest classes, as in "dimension 2 (sheet, disc)". Those are
    classes that got their own dimension, and that make up 10 points and a tenth of the group.
    """
    local, groups = np.array(mapped["dimensions"]), {}
    for value in np.unique(local):
        at = np.flatnonzero(local == value)
        counts = Counter(mapped["classes"][i] for i in at if "classes" in mapped)
        large = [name for name, n in counts.most_common() if n >= max(NAMED_CLASS, len(at) / 10)]
        named = [name for name in large if name in mapped["measured_classes"]][:MOST_NAMED]
        others = len(at) - sum(counts[name] for name in named) >= max(NAMED_CLASS, len(at) / 10)
        classes = f" ({', '.join(named)}{' and others' * others})" if named else ""
        groups[f"dimension {value}{classes}"] = at
    return groups


def _planes(preview: Preview) -> list[Plane]:
    """The real density and the generated rows in the plane of each pair of axes."""
    names, screened = preview["axes"], preview["screened_points"]
    real, generated = _array(preview["population"]), _array(screened["points"])
    kept = ~np.array(screened["copies"])
    planes = []
    for i, j in combinations(range(len(names)), 2):
        if found := density({"Real": real[:, [i, j]]}):
            drawn = (
                _coarsened(generated[kept][:, [i, j]], found)
                if kept.mean() >= LEAST_KEPT
                else density({"Generated": generated[:, [i, j]]}, real[:, [i, j]])
            )
            planes.append(Plane((names[i], names[j]), found, drawn))
    return planes


def _coarsened(points: np.ndarray, grid: Density) -> np.ndarray:
    """Generated points rounded to what a plot needs, without those beyond the grid.

    Beyond it, a generated value may be a real row's extreme.
    """
    low, high = (np.array([grid.x[end], grid.y[end]]) for end in (0, -1))
    steps = np.floor((points - low) / (high - low) * POSITIONS)
    inside = ((steps >= 0) & (steps < POSITIONS)).all(1)
    return low + (steps[inside] + 0.5) * (high - low) / POSITIONS


def _columns(preview: Preview) -> dict[str, Any]:
    """What may be shared of a table's real and generated marginals, histograms and correlations."""
    rows = preview["compared_rows"][0]
    histograms = {name: _histogram(each, rows) for name, each in preview["histograms"].items()}
    return {
        "compared_rows": preview["compared_rows"],
        "marginals": [_marginal(*row) for row in preview["marginals"]],
        "histograms": {name: each for name, each in histograms.items() if each},
        "correlations": preview["correlations"],
    }


def _marginal(name: str, *figures: float | None) -> list[Any]:
    """Return a column's name, means, standard deviations and KS distance as a shareable row.

    The moments are rounded to three digits of the column's spread. In full, those of a sparse
    column would give its one value away.
    """
    *moments, distance = figures
    spread = max(each or 0 for each in moments[2:])
    digits = 2 - math.floor(math.log10(spread)) if spread else 6
    return [name, *(each and round(each, digits) for each in moments), distance]


def _histogram(stored: list[list[float]], rows: int) -> list[list[float | None]]:
    """A histogram as it may be shared: the bins' centres, and their real and generated shares.

    Neighbouring bins are merged until most rows are in full ones, and the thin ones are blank.
    """
    centres = stored[0]
    for merged in BINS_MERGED:
        middles, *shares = (
            _array(each)[: len(each) // merged * merged].reshape(-1, merged).sum(1)
            for each in stored
        )
        counts = (shares[0] * rows).round()
        if counts[counts >= MIN_ROWS].sum() >= COVERAGE * rows:
            break
    if not len(full := np.flatnonzero(counts >= MIN_ROWS)):
        return []
    # The stored bins begin and end at extreme values, which exact centres would give away.
    digits = -math.floor(math.log10((centres[1] - centres[0]) * merged / 4))
    bins = range(full[0], full[-1] + 1)
    return [
        [round(float(middles[i]) / merged, digits) for i in bins],
        *(
            [None if 0 < counts[i] < MIN_ROWS else round(float(side[i]), 4) for i in bins]
            for side in shares
        ),
    ]


def _large_classes(stored: Preview) -> dict[str, list[Any]]:
    """A classifier's counts by class, with the small classes pooled under no name, or left out."""
    counts = np.array([stored[key] for key in CLASS_COUNTS], int)
    large = counts[0] >= NAMED_CLASS
    names = [name for name, kept in zip(stored["names"], large, strict=True) if kept]
    pooled, counts = counts[:, ~large].sum(1), counts[:, large]
    if pooled[0] >= NAMED_CLASS:
        names, counts = [*names, "small classes"], np.column_stack([counts, pooled])
    counts[3:, counts[3] < MIN_ROWS] = 0  # a subset may hold a single sample of a class
    return (
        {"names": names, **dict(zip(CLASS_COUNTS, counts.tolist(), strict=True))} if names else {}
    )


def class_density(rows: Preview, classes: int) -> Density | None:
    """Count each class's 2-D points on one grid, or return None if there are too few.

    `rows` has their `points` and `labels`.
    """
    points, labels = _array(rows["points"]), np.array(rows["labels"])
    return density({f"class {k}": points[labels == k] for k in range(classes)})


def _class_densities(boundary: Preview) -> dict[str, Any]:
    """The classes' densities, and the network's margins on their grid.

    The stored margins may span the rows' extremes, so they are interpolated to the grid's limits.
    """
    margins = _array(boundary["margins"])
    if (found := class_density(boundary["population"], len(margins))) is None:
        return {}
    size = margins.shape[1]
    across, up = (
        _interpolation(np.linspace(edges[0], edges[-1], size), np.linspace(low, high, size))
        for edges, (low, high) in zip((found.x, found.y), boundary["limits"], strict=True)
    )
    return {"density": found, "margins": (up @ margins @ across.T).round().astype(int).tolist()}


def _interpolation(wanted: np.ndarray, known: np.ndarray) -> np.ndarray:
    """The matrix that takes values at the `known` positions to the `wanted` ones, linearly."""
    return np.column_stack([np.interp(wanted, known, unit) for unit in np.eye(len(known))])
