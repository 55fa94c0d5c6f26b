"""The growth: how fast neighbours multiply with distance, which is as rᵈ in d dimensions.

A finite sample falls short of that, so the growth is given as the dimension of the Gaussian sample
of equal size that grows as fast.
"""

from functools import lru_cache

import numpy as np
from scipy import special

from rankwise.dimension.neighbours import nearest, nearest_distances

COPY = 0.05
"""A sample is a copy of one that is nearer than this share of the distance to its 32nd neighbour.
Measuring a thing twice adds no direction, but to its nearest neighbours it would."""
NEIGHBOURS = 32
QUERIES = 2500
"""The growth is a mean over at most this many points."""
NEAR, FAR = 2, 8
"""The growth is measured between these two neighbours."""


def neighbour_distances(points: np.ndarray) -> np.ndarray:
    """(queries, 33): from each of the first `QUERIES` points to itself, then to its neighbours."""
    return nearest_distances(points[:QUERIES], points, NEIGHBOURS + 1)


def originals(points: np.ndarray, rounding: float) -> np.ndarray:
    """A mask of the points that copy no earlier one, by `COPY` or to within `rounding`."""
    keep = np.zeros(len(points), bool)
    keep[np.unique((points / rounding).round() + 0.0, axis=0, return_index=True)[1]] = True
    distances, others = nearest(points[keep], points[keep], NEIGHBOURS + 1)
    close = distances < np.maximum(COPY * distances[:, -1:], rounding)
    keep[keep.copy()] = ~(close & (others < np.arange(len(others))[:, None])).any(1)
    return keep


def growth(distances: np.ndarray, n: int, near: int = NEAR, far: int = FAR) -> float:
    """The dimension that the ratio of the `far`-th to the `near`-th neighbour's distance implies.

    Each row of `distances` is from one of n points to itself and then its neighbours, rising.
    """
    far = min(far, distances.shape[1] - 1)
    near = min(near, far // 2)
    ratio = np.log((distances[:, far] / distances[:, near].clip(1e-12)).clip(1)).mean()
    return float(np.exp(np.interp(np.log(max(ratio, 1e-9)), *_gaussian_ratios(n, near, far))))


def filled_share(points: np.ndarray, directions: np.ndarray) -> float:
    """The growth of the whitened data, over that with each column shuffled on its own.

    It is near 1 if no constraint ties the columns together. `points` are coordinates along the
    (features, axes) `directions`.
    """
    white = points / points.std(0, ddof=1)
    if len(directions) == points.shape[1]:  # back in the data's columns, whose shapes do not count
        white = white @ directions.T
    shuffled = np.random.default_rng(0).permuted(white, axis=0)
    whole, apart = (growth(neighbour_distances(x), len(x)) for x in (white, shuffled))
    return whole / apart


@lru_cache(256)
def _gaussian_ratios(n: int, near: int, far: int) -> tuple[np.ndarray, np.ndarray]:
    """A table for `growth`: the logarithms of the expected log ratio of distances among n Gaussian
    points, rising, and of the dimensions that give it.

    From a point at squared radius q, a squared distance is noncentral χ²(d, q), and the j-th
    nearest of n lies at about its quantile exp(ψ(j) − ψ(n)).
    """
    d = np.geomspace(400, 0.5, 30)[:, None]
    radii = special.chdtri(d, (np.arange(7) + 0.5) / 7)
    inner, outer = (
        special.chndtrix(np.exp(special.digamma(j) - special.digamma(n)), d, radii)
        for j in (near, far)
    )
    return np.log(np.log(outer / inner).mean(1) / 2), np.log(d[:, 0])
