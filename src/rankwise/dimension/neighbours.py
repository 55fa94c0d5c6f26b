"""Euclidean distances and nearest neighbours, by brute force."""

from collections.abc import Iterator

import numpy as np

CHUNK_VALUES = 500_000
"""The number of distances that are held at once."""


def distances(queries: np.ndarray, points: np.ndarray) -> np.ndarray:
    """(queries, points): the distance between each pair."""
    squares = (queries**2).sum(1)[:, None] - 2 * queries @ points.T + (points**2).sum(1)
    return np.sqrt(squares.clip(0))


def nearest(queries: np.ndarray, points: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The distances from each query to its k nearest points, rising, and those points' indices.

    Both are (queries, k), or narrower if there are fewer points. A query that is one of the points
    finds itself first.
    """
    k, found, indices = min(k, len(points)), [], []
    for squares, own in _squared_distances(queries, points):
        near = squares.argmin(1)[:, None] if k == 1 else squares.argpartition(k - 1)[:, :k]
        squares = np.take_along_axis(squares, near, 1) + own
        order = np.lexsort((near, squares))
        found.append(np.take_along_axis(squares, order, 1))
        indices.append(np.take_along_axis(near, order, 1))
    return np.sqrt(np.concatenate(found).clip(0)), np.concatenate(indices)


def nearest_distances(queries: np.ndarray, points: np.ndarray, k: int) -> np.ndarray:
    """The distances of `nearest` alone, which are quicker to find than the indices."""
    k, found = min(k, len(points)), []
    for squares, own in _squared_distances(queries, points):
        squares.partition(k - 1)
        found.append(np.sort(squares[:, :k]) + own)
    return np.sqrt(np.concatenate(found).clip(0))


def _squared_distances(
    queries: np.ndarray, points: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each chunk of queries, two terms whose sum is the squared distance to each point.

    The first is (chunk, points), and decides their order. The second is (chunk, 1).
    """
    lengths, step = np.einsum("ij,ij->i", points, points), max(CHUNK_VALUES // len(points), 128)
    for chunk in np.split(queries, range(step, len(queries), step)):
        squares = -2 * chunk @ points.T
        squares += lengths
        yield squares, (chunk**2).sum(1)[:, None]
