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
    # The default solver starts from an unseeded random vector.
    isomap = Isomap(n_neighbors=min(NEIGHBOURS, n - 1), n_components=size, eigen_solver="dense")
    with warnings.catch_warnings():
        # Clustered data has a disconnected neighbour graph, which Isomap joins up with a warning.
        warnings.simplefilter("ignore")
        coordinates = isomap.fit_transform(points.astype(np.float64))
    return stats.norm.ppf((stats.rankdata(coordinates, axis=0) - 0.5) / n)
