"""A sample's principal axes, and its coordinates along them."""

from dataclasses import dataclass

import numpy as np

PRECISION = 1e-3
"""A direction this much thinner than the widest holds only rounding."""
EXACT_FEATURES = 2000
"""With more features than this, the axes are found by random projection."""
CHUNK_ROWS = 4096


@dataclass(frozen=True)
class Axes:
    """The principal axes that hold more than rounding, the widest first."""

    centre: np.ndarray
    directions: np.ndarray
    """(features, axes), orthonormal."""
    stds: np.ndarray

    def coordinates(self, x: np.ndarray) -> np.ndarray:
        """(n, axes) doubles for the (n, ...) samples `x`, in units of the widest axis."""
        centred = x.reshape(len(x), -1) - self.centre
        return (centred @ self.directions / self.stds[:1]).astype(np.float64)


def principal_axes(x: np.ndarray, most: int) -> Axes:
    """At most `most` principal axes of the (n, ...) samples `x`. Equal samples have none."""
    x = x.reshape(len(x), -1)
    centre = x.mean(0, dtype=np.float64).astype(x.dtype)
    if x.shape[1] <= EXACT_FEATURES:
        chunks = np.split(x, range(CHUNK_ROWS, len(x), CHUNK_ROWS))
        centred = ((chunk - centre).astype(np.float64) for chunk in chunks)
        squares, directions = np.linalg.eigh(sum(chunk.T @ chunk for chunk in centred))
        squares, directions = squares[::-1], directions[:, ::-1]
    else:
        values, directions = _randomised_svd(x - centre, min(most + 10, *x.shape))
        squares = values.astype(np.float64) ** 2
    stds = np.sqrt(squares[:most].clip(0) / len(x)).astype(x.dtype)
    stds = stds[stds > PRECISION * stds[0]]
    directions = directions[:, : len(stds)]
    largest = directions[np.abs(directions).argmax(0), np.arange(len(stds))]
    return Axes(centre, (directions * np.sign(largest)).astype(x.dtype), stds)


def _randomised_svd(x: np.ndarray, rank: int) -> tuple[np.ndarray, np.ndarray]:
    """The first singular values of `x`, and its (features, rank) right singular vectors.

    This is algorithm 5.1 of Halko, Martinsson and Tropp, with two power iterations.
    """
    tall = x if len(x) >= x.shape[1] else x.T
    basis = np.random.default_rng(0).normal(size=(tall.shape[1], rank)).astype(x.dtype)
    for matrix in (tall, tall.T, tall, tall.T, tall):
        basis = np.linalg.qr(matrix @ basis).Q
    left, values, right = np.linalg.svd(basis.T @ tall, full_matrices=False)
    return values, right.T if tall is x else basis @ left
