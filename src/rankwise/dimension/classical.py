"""Classical estimators from scikit-dimension, as a cross-check."""

import warnings
from contextlib import suppress

import numpy as np

MAX_POINTS = 5000


def classical_estimates(points: np.ndarray) -> dict[str, float]:
    """MLE, TwoNN, and PCA by Fukunaga and Olsen's rule. One that fails is left out."""
    with warnings.catch_warnings():  # importing it switches off every warning of the process
        from skdim import id as estimators

    points = np.unique(points[:MAX_POINTS].astype(np.float64), axis=0)  # a duplicate makes MLE 0
    found = {}
    for name, estimator in {
        "MLE": estimators.MLE,
        "TwoNN": estimators.TwoNN,
        "PCA": estimators.lPCA,
    }.items():
        with warnings.catch_warnings(), np.errstate(all="ignore"), suppress(ValueError):
            warnings.simplefilter("ignore")
            found[name] = float(estimator().fit(points).dimension_)
    return {name: value for name, value in found.items() if np.isfinite(value)}
