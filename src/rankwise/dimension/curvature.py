"""The widths that are left of a patch X once its squares and cubes have explained all they can.

X is regressed on a constant and its higher powers, with a ridge. For the products p = `BEND`·XXᵀ,
those terms have the kernel K = 1 + p² at degree 2, and 1 + 3p² + p³ at degree 3. The ridge raises
K's diagonal by a share of `PRECISION`^degree. The squared widths that are left are the eigenvalues
of XᵀK⁻¹X, up to a factor.
"""

import math
from collections.abc import Iterator

import numpy as np
from scipy.linalg import blas, lapack

from rankwise.dimension.axes import PRECISION

BEND = 0.3
"""The weight of each higher power, in a patch of radius 1."""
DEGREES = (2, 3)


def unexplained_variances(patches: np.ndarray) -> np.ndarray:
    """(2, patches, features): the squared widths left at degree 2 and 3, rising.

    `patches` is (patches, points, features). The quicker of two equal routes is taken.
    """
    _, points, features = patches.shape
    route = _by_terms if 2 * math.comb(features + 3, 3) < points else _by_kernel
    scatters = np.reshape(list(route(patches)), (-1, len(DEGREES), features, features))
    return np.linalg.eigvalsh(scatters).swapaxes(0, 1)


def _by_kernel(patches: np.ndarray) -> Iterator[np.ndarray]:
    """XᵀK⁻¹X for each patch and degree, from the kernel, which has a row for each point."""
    points = patches.shape[1]
    quadratic, cubic = np.empty((2, points, points))
    for patch in patches:
        np.matmul(BEND * patch, patch.T, out=cubic)
        np.square(cubic, out=quadratic)
        cubic += 3
        cubic *= quadratic
        for degree, kernel in zip(DEGREES, (quadratic, cubic), strict=True):
            kernel += 1
            kernel.flat[:: points + 1] *= 1 + PRECISION**degree
            left = blas.dtrsm(1.0, _cholesky(kernel), patch, lower=True)
            yield left.T @ left


def _by_terms(patches: np.ndarray) -> Iterator[np.ndarray]:
    """XᵀK⁻¹X for each patch and degree, from the regression itself, which suits few features."""
    features = patches.shape[2]
    a, b = np.triu_indices(features)
    pair, c = np.nonzero(b[:, None] <= np.arange(features))
    # Each distinct product stands for all the orders of its factors.
    square_weights = BEND * np.sqrt(1 + (a < b))
    cube_weights = BEND**1.5 * np.sqrt(np.array([1, 3, 6])[1 * (a < b)[pair] + (b[pair] < c)])
    for patch in patches:
        products, ones = patch[:, a] * patch[:, b], np.ones((len(patch), 1))
        squares, cubes = square_weights * products, cube_weights * products[:, pair] * patch[:, c]
        both = np.hstack([ones, squares]), np.hstack([ones, 3**0.5 * squares, cubes])
        for degree, terms in zip(DEGREES, both, strict=True):
            noise = np.sqrt(PRECISION**degree * (terms**2).sum(1, keepdims=True))
            scaled, target = terms / noise, patch / noise
            factor = _cholesky(scaled.T @ scaled + np.eye(terms.shape[1]))
            weights = lapack.dpotrs(factor, scaled.T @ target, lower=True)[0]
            residuals = target - scaled @ weights
            yield residuals.T @ residuals + weights.T @ weights


def _cholesky(matrix: np.ndarray) -> np.ndarray:
    """Overwrite a symmetric matrix, and return it with its Cholesky factor as the lower half."""
    # The transpose is the same matrix in Fortran's order, which LAPACK takes with no copy.
    factor, failed = lapack.dpotrf(matrix.T, lower=True, clean=False, overwrite_a=True)
    if failed:
        raise np.linalg.LinAlgError("A patch's regression is not positive definite.")
    return factor
