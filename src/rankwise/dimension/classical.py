"""Three classical estimators of the dimension, as a cross-check.

Each has the defaults of scikit-dimension, which the tests compare them with.
"""

import numpy as np

from rankwise.dimension.neighbours import nearest_distances

MAX_POINTS = 5000
MLE_NEIGHBOURS = 20
TWO_NN_KEPT = 0.9
"""TwoNN fits this share of the points: those with the lowest ratios."""
PCA_SHARE = 0.05


def classical_estimates(points: np.ndarray) -> dict[str, float]:
    """The estimates of MLE, TwoNN and PCA for (n, features) points. One that fails is left out.

    - MLE is Levina and Bickel's, with the harmonic mean over the points.
    - TwoNN is that of Facco and others, from the ratio of each point's first two distances.
    - PCA is Fukunaga and Olsen's: the number of axes with over 5% of the first's variance.
    """
    points = np.unique(points[:MAX_POINTS].astype(np.float64), axis=0)  # a duplicate makes MLE 0
    if points.shape[1] < 2 or len(points) < 3:
        return {}
    points -= points.mean(0)
    distances = nearest_distances(points, points, MLE_NEIGHBOURS + 1)[:, 1:]
    with np.errstate(all="ignore"):
        found = {"MLE": _mle(distances), "TwoNN": _two_nn(distances), "PCA": _pca(points)}
    return {name: float(value) for name, value in found.items() if np.isfinite(value)}


def _mle(distances: np.ndarray) -> float:
    """The likeliest dimension, from each point's rising distances to its neighbours."""
    return 1 / np.log(distances[:, -1:] / distances[:, :-1]).mean()


def _two_nn(distances: np.ndarray) -> float:
    """The slope of −log(1 − F(μ)) against log μ, for μ the second distance over the first."""
    ratios = distances[:, 1] / distances[:, 0]
    ratios = np.sort(ratios[np.isfinite(ratios)])
    logs = np.log(ratios[: int(len(ratios) * TWO_NN_KEPT)])
    below = np.arange(1, len(logs) + 1) / len(ratios)
    return -(logs @ np.log(1 - below)) / (logs @ logs)


def _pca(centred: np.ndarray) -> float:
    """The number of principal axes with over `PCA_SHARE` of the first's variance."""
    tall = centred if len(centred) >= centred.shape[1] else centred.T
    variances = np.linalg.eigvalsh(tall.T @ tall)
    return (variances > PCA_SHARE * variances[-1]).sum()
