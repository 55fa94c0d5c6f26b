"""The unrolled start: Q and G first learn coordinates that lay a curled-up manifold out flat.

A random encoder keeps a rolled-up manifold, such as the Swiss roll, rolled up. So Isomap lays some
training points flat, Q is fitted to give those coordinates, and G to give the points back. Images
skip this.
"""

import warnings
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from rankwise.ops.penalties import Network
from rankwise.ops.precision import widen

NEIGHBOURS = 10
CACHED = 4
"""Sets of coordinates. A sweep's jobs with one seed have the same."""


def unroll_loss(
    Q: Network | None, G: Network, x: Tensor, scores: Tensor, cuts: Tensor, z0: Tensor
) -> Tensor:
    """Return the squared errors of Q from `x` to its (m, d) Isomap `scores`, and of G back, summed.

    With `Q` None, only G's counts.

    G sees only the first `cuts[i]` scores of sample i, and noise `z0` in place of the rest, so it
    learns to lean on as few coordinates as it can.
    """
    shown = torch.arange(scores.shape[1], device=scores.device) < cuts[:, None]
    decoded = G(torch.where(shown, scores, z0))
    encoding = 0 if Q is None else (widen(Q(x)) - scores).square().mean()
    return encoding + (widen(decoded) - x).square().mean()


def unrolled_scores(points: np.ndarray, size: int) -> np.ndarray:
    """Isomap coordinates of (n, p) points, each mapped by rank to N(0, 1): an (n, size) array.

    The columns come in order of importance.
    """
    from scipy import stats

    n = len(points)
    coordinates = _cached_isomap(points.astype(np.float64).tobytes(), n, min(size, n - 1))
    spare = np.random.default_rng(0).normal(size=(n, size - coordinates.shape[1]))
    coordinates = np.hstack([coordinates, spare])
    return stats.norm.ppf((stats.rankdata(coordinates, axis=0) - 0.5) / n)


@lru_cache(maxsize=CACHED)
def _cached_isomap(points: bytes, n: int, size: int) -> np.ndarray:
    """`_isomap` of `n` points, which are given as bytes so that the result can be cached."""
    return _isomap(np.frombuffer(points).reshape(n, -1), size)


def _isomap(points: np.ndarray, size: int) -> np.ndarray:
    """The Isomap coordinates of (n, p) points, in at most `size` columns.

    There are fewer if so few points' geodesic distances have no more to give.
    """
    from sklearn.manifold import Isomap

    # The default solver starts from an unseeded random vector.
    neighbours = min(NEIGHBOURS, len(points) - 1)
    isomap = Isomap(n_neighbors=neighbours, n_components=size, eigen_solver="dense")
    try:
        with warnings.catch_warnings():
            # Clustered data has a disconnected neighbour graph, which Isomap joins with a warning.
            warnings.simplefilter("ignore")
            return isomap.fit_transform(points)
    except ValueError:  # negative eigenvalues
        if size == 1:
            raise
        return _isomap(points, size // 2)
