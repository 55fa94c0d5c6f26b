"""Coordinates that lay a curled-up manifold out flat, as a start for the encoder."""

import warnings

import numpy as np
from scipy import stats
from sklearn.manifold import Isomap

NEIGHBOURS = 10


def unrolled_scores(points: np.ndarray, size: int) -> np.ndarray:
    """Isomap coordinates of (n, p) points, each mapped by rank to N(0, 1): an (n, size) array.

    The columns come in order of importance.
    """
    n = len(points)
    coordinates = _isomap(points.astype(np.float64), min(size, n - 1))
    spare = np.random.default_rng(0).normal(size=(n, size - coordinates.shape[1]))
    coordinates = np.hstack([coordinates, spare])
    return stats.norm.ppf((stats.rankdata(coordinates, axis=0) - 0.5) / n)


def _isomap(points: np.ndarray, size: int) -> np.ndarray:
    """Fewer than `size` columns if so few points' geodesic distances have no more to give."""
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
