"""How fast neighbours multiply with distance: as rᵈ, in d dimensions.

A finite sample falls short of that, so the growth is given as the dimension of the Gaussian sample
of equal size that grows as fast.
"""

from functools import lru_cache

import numpy as np
import torch
from scipy import special
from torch import Tensor

from rankwise.metrics.copies import neighbours_among

COPY = 0.05
"""A sample is a copy of one that is nearer than this share of the distance to its 32nd neighbour.
Measuring a thing twice adds no direction, but to its nearest neighbours it would."""
NEIGHBOURS, QUERIES = 32, 2500
NEAR, FAR = 2, 8


def neighbours(points: Tensor, queries: int | None = None) -> tuple[Tensor, Tensor]:
    """Distances and indices, from each of the first points. Column 0 is the point itself."""
    return neighbours_among(points[:queries], points, min(NEIGHBOURS + 1, len(points)))


def originals(points: Tensor, rounding: float) -> Tensor:
    """A mask of the points that copy no earlier one."""
    points = points.double()
    keep = torch.zeros(len(points), dtype=torch.bool)
    keep[np.unique((points / rounding).round().numpy() + 0.0, axis=0, return_index=True)[1]] = True
    distances, others = neighbours(points[keep])
    close = distances < (COPY * distances[:, -1:]).clamp_min(rounding)
    keep[keep.clone()] = ~(close & (others < torch.arange(len(others))[:, None])).any(1)
    return keep


def growth(distances: Tensor, n: int, near: int = NEAR, far: int = FAR) -> float:
    """From some of n points' sorted distances, between their `near`-th and `far`-th neighbours."""
    far = min(far, distances.shape[1] - 1)
    near = min(near, far // 2)
    ratio = (distances[:, far] / distances[:, near].clamp_min(1e-12)).clamp_min(1).log().mean()
    return float(np.exp(np.interp(np.log(max(ratio.item(), 1e-9)), *_gaussians(n, near, far))))


def fill(points: Tensor, axes: Tensor, stream: torch.Generator) -> float:
    """The growth of the whitened data, over that with each column shuffled on its own."""
    white = points / points.std(0)
    if axes.shape[0] == axes.shape[1]:  # back in the data's columns, whose own shapes do not count
        white = white @ axes.T.double()
    shuffled = white.gather(0, torch.rand(white.shape, generator=stream).argsort(0))
    whole, apart = (growth(neighbours(x, QUERIES)[0], len(x)) for x in (white, shuffled))
    return whole / apart


@lru_cache(256)
def _gaussians(n: int, near: int, far: int) -> tuple[np.ndarray, np.ndarray]:
    """The logarithms of the expected log ratio, rising, and of the dimensions that give it.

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
