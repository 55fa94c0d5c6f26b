"""The ways of looking at one sample. Each keeps the dimension, and may show it more clearly."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from rankwise.dimension.blur import blurred
from rankwise.dimension.gaps import (
    PRECISION,
    PROBES,
    measure_gaps,
    patch_sizes,
    patches,
    pooled,
)
from rankwise.dimension.growth import QUERIES, growth, neighbours
from rankwise.dimension.rule import Sight
from rankwise.ops.axes import PrincipalAxes, principal_axes

LEADING = 8
"""Noise in many columns hides who is whose neighbour, so the first axes are also seen alone.
A projection on 2d + 1 axes keeps a shape of dimension d, so these can show up to 3."""
BLUR = 1 / 8
"""Of an image's side. Shift a sharp picture by two pixels, and it is as far off as any other."""
POOL = 7
"""The probes that speak for one place."""


def wide_axes(x: Tensor, most: int) -> PrincipalAxes:
    centre, axes, stds = principal_axes(x.flatten(1), most)
    wide = stds > PRECISION * stds[0]
    return PrincipalAxes(centre, axes[:, wide], stds[wide])


def coordinates(x: Tensor, along: PrincipalAxes) -> Tensor:
    """In units of the widest axis."""
    return ((x.flatten(1) - along.centre) @ along.axes / along.stds[:1]).double()


class View:
    """The gaps and distances around the first points, which are the probes."""

    def __init__(
        self, name: str, points: Tensor, stream: torch.Generator, limit: int | None = None
    ) -> None:
        self.name, self.n, self.stds = name, len(points), points.std(0).numpy()
        self.distances = neighbours(points, QUERIES)[0]
        self.reaches, nearest = torch.cdist(points[:PROBES], points).sort()
        self.sizes = patch_sizes(self.n)
        self._gaps = [
            measure_gaps(patches(points, nearest[:, 1:], size), stream)[..., :limit]
            for size in self.sizes
        ]

    def sight(
        self, width: int, probes: np.ndarray | None = None, points: Tensor | None = None
    ) -> Sight:
        """From everywhere, or from these `points` and the first `POOL` of these `probes`."""
        table = np.full((len(self.sizes), width), -np.inf)
        for row, gaps, size in zip(table, self._gaps, self.sizes, strict=True):
            if probes is not None:
                gaps = gaps[:, probes[probes < gaps.shape[1]][:POOL]]
            found = pooled(gaps, size)[:width]
            row[: len(found)] = found
        grown = growth(self.distances if points is None else self.distances[points], self.n)
        return Sight(table, grown, self.stds, self.name == "blurred")


def views(x: Tensor, plain: Tensor, most: int, stream: torch.Generator) -> Iterator[View]:
    """The plain one is first. Square roots even out noise that grows with the signal."""
    seen = {"plain": plain}
    if x.ndim == 4 or x.min() >= 0:
        name, changed = ("blurred", blurred(x, BLUR)) if x.ndim == 4 else ("root", x.sqrt())
        seen[name] = coordinates(changed, wide_axes(changed, most))
    for name, points in seen.items():
        if points.shape[1]:
            yield View(name, points, stream)
        if name != "blurred" and points.shape[1] > 1.5 * LEADING:
            yield View(f"{name}, leading", points[:, :LEADING], stream, (LEADING - 1) // 2)
