"""The coordinates in which a sample is measured. Each keeps the dimension, and may show it better.

- `plain`: the principal components.
- `root`: those of the square roots, if no value is negative. Roots even out noise that grows with
  the signal, as in counts.
- `blurred`: those of blurred images. A blur is linear, so it keeps a low dimension, and it smooths
  the tight curves of shifted pictures.
- `plain, leading` and `root, leading`: the first `LEADING` axes alone, if there are over 12.
"""

from collections.abc import Iterator

import numpy as np

from rankwise.dimension.axes import principal_axes
from rankwise.dimension.gaps import PROBES, measure_gaps, patch_sizes, patches, pooled_gaps
from rankwise.dimension.growth import growth, neighbour_distances
from rankwise.dimension.neighbours import distances
from rankwise.dimension.rule import GapProfile

LEADING = 8
"""Noise in many columns hides who is whose neighbour, so the first axes are also measured alone.
A projection on 2d + 1 axes keeps a shape of dimension d, so these can show up to 3."""
BLUR = 1 / 8
"""The blur's width, as a share of an image's side. Without it, a sharp picture that is shifted by
two pixels is as far off as any other."""
POOL = 7
"""The dimension at one place rests on this many probes: its own, and the six nearest."""


class Representation:
    """The gaps and distances around the probes, in one set of (n, axes) coordinates.

    Only gaps after the first `limit` directions are kept.
    """

    def __init__(self, name: str, points: np.ndarray, limit: int | None = None) -> None:
        self.name, self.n, self.stds = name, len(points), points.std(0, ddof=1)
        self.sizes = patch_sizes(self.n)
        self._neighbour_distances = neighbour_distances(points)
        from_probes = distances(points[:PROBES], points)
        nearest = from_probes.argsort(1, kind="stable")
        self.probe_distances = np.take_along_axis(from_probes, nearest, 1)
        """(probes, n): from each probe to every point, rising."""
        self._gaps = [
            measure_gaps(patches(points, nearest[:, 1:], size))[..., :limit] for size in self.sizes
        ]
        self._pooled: dict[tuple[int, ...], np.ndarray] = {}

    def profile(
        self, directions: int, probes: np.ndarray | None = None, queries: np.ndarray | None = None
    ) -> GapProfile:
        """The gaps at each scale after each of so many `directions`, with the growth.

        By default they are of the whole sample. For one place, give the indices of all `probes`
        in order of their distance from it, and those of the `queries` whose growth is to count.
        """
        table = np.full((len(self.sizes), directions), -np.inf)
        for row, gaps, size in zip(table, self._gaps, self.sizes, strict=True):
            count = gaps.shape[1]
            pool = range(count) if probes is None else probes[probes < count][:POOL].tolist()
            if (key := (size, *sorted(pool))) not in self._pooled:  # near places share their pools
                self._pooled[key] = pooled_gaps(gaps[:, pool], size)
            found = self._pooled[key][:directions]
            row[: len(found)] = found
        around = self._neighbour_distances[slice(None) if queries is None else queries]
        return GapProfile(table, growth(around, self.n), self.stds, self.name == "blurred")


def representations(x: np.ndarray, plain: np.ndarray, max_axes: int) -> Iterator[Representation]:
    """Each representation that applies to the samples `x`, starting with their `plain` one."""
    coordinates = {"plain": plain}
    if x.ndim == 4 or x.min() >= 0:
        name, changed = ("blurred", blurred(x)) if x.ndim == 4 else ("root", np.sqrt(x))
        coordinates[name] = principal_axes(changed, max_axes).coordinates(changed)
    for name, points in coordinates.items():
        if points.shape[1]:
            yield Representation(name, points)
        if name != "blurred" and points.shape[1] > 1.5 * LEADING:
            leading = points[:, :LEADING]
            yield Representation(f"{name}, leading", leading, (LEADING - 1) // 2)


def blurred(images: np.ndarray) -> np.ndarray:
    """The (..., rows, columns) `images` after a Gaussian blur of width `BLUR`."""

    def kernel(side: int) -> np.ndarray:
        """The (side, side) matrix that applies the Gaussian blur along one axis of an image."""
        offsets = np.subtract.outer(np.arange(side), np.arange(side)) / (BLUR * side)
        return (np.exp(-(offsets**2) / 2) / (2.5 * BLUR * side)).astype(images.dtype)

    return kernel(images.shape[-2]) @ images @ kernel(images.shape[-1])
