"""The dimension of a sample, as a whole and around each point. Nothing is trained.

`gaps` and `growth` are the two measurements, `views` makes them, and `rule` decides.
"""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rankwise.dimension import rule
from rankwise.dimension.gaps import POINTS_A_DIRECTION, PRECISION, PROBES
from rankwise.dimension.growth import (
    FAR,
    NEIGHBOURS,
    QUERIES,
    fill,
    growth,
    neighbours,
    originals,
)
from rankwise.dimension.views import BLUR, POOL, coordinates, views, wide_axes
from rankwise.errors import InputError

MAX_SAMPLES, MAX_AXES = 10_000, 256


class Reading:
    """Of samples `x` in random order, each a vector or an image, along their first `most` axes."""

    def __init__(self, x: Tensor, stream: torch.Generator, most: int = MAX_AXES) -> None:
        self._axes = wide_axes(x, most)
        self.span = len(self._axes.stds)
        if not self.span:
            raise InputError("All samples are equal, so there is no dimension to find.")
        self._truncated = self.span == most < x[0].numel()
        self._all = coordinates(x, self._axes)
        keep = originals(self._all, PRECISION / 10)
        x, self.points, self.n = x[keep], self._all[keep], int(keep.sum())
        if self.n <= FAR:
            raise InputError(f"Only {self.n} samples differ, which is too few to show a dimension.")
        self._views = list(views(x, self.points, most, stream))
        sights = [view.sight(self.span) for view in self._views]
        self._by_view = np.stack([sight.evidence() for sight in sights])
        self._evidence, self.growth = self._by_view.max(0), min(sights[0].growth, self.span)
        roomy = POINTS_A_DIRECTION * self.span < self.n  # else whitening leaves no shape to see
        filled = fill(self.points, self._axes.axes, stream) if roomy else 0.0
        self._free = max(free_columns(x.flatten(1)), 1)
        self._whole = rule.decide(self._evidence, self.growth, self.span, filled).within(self._free)
        self._at_probes = self._read_probes()
        self._local = self._at_probes[self._nearest_probe(self._all)]
        self.verdict, self.pieces = rule.with_pieces(self._whole, self._local)

    def local(self, x: Tensor) -> np.ndarray:
        """The dimension around each of any samples, which is that of its nearest probe."""
        return self._at_probes[self._nearest_probe(coordinates(x, self._axes))]

    def map(self, count: int) -> dict[str, list]:
        """Some samples along the two widest axes, and the dimension around each."""
        plane = torch.nn.functional.pad(self._all[:count], (0, 1))[:, :2].numpy()
        return {"points": plane.round(3).tolist(), "dimensions": self._local[:count].tolist()}

    def metrics(self) -> dict[str, Any]:
        verdict, plain = self.verdict, self._views[0]
        radii = plain.reaches[:, plain.sizes].median(0).values
        grown = [
            min(growth(plain.reaches, self.n, max(size // 4, 2), size), self.span)
            for size in plain.sizes
        ]
        clear = self._evidence.max(1) >= rule.CLEAR
        ranks = np.where(clear, self._evidence.argmax(1) + 1, np.maximum(np.round(grown), 1))
        own = self._evidence[:, verdict.dimension - 1]
        held = radii[own >= rule.CLEAR].tolist() if verdict.basis == "plateau" else []
        seen_in = self._deciding_view()
        return {
            "intrinsic_dimension": verdict.dimension,
            "dimension_range": [verdict.low, verdict.high],
            "fractional_dimension": self._fraction() if held else self.growth,
            "dimension_basis": verdict.basis,
            "dimension_scales": [held[0], held[-1]] if held else None,
            "dimension_gap": float(own.max()) if held else None,
            "dimension_view": seen_in,
            "blur": BLUR if seen_in == "blurred" else 0.0,
            "dimension_pieces": {str(value): share for value, share in self.pieces.items()},
            "distinct_samples": self.n,
            "scales": radii.tolist(),
            "local_ranks": ranks.astype(int).tolist(),
            "clear_gaps": clear.tolist(),
            "growths": grown,
        }

    def warnings(self) -> list[str]:
        (dimension, low, high, basis, firm), warnings = self.verdict, []
        if basis == "pieces":
            warnings.append(
                f"The data has no one dimension: it is from {low} to {high} in different places, "
                "and the estimate is the median over the samples."
            )
        elif basis == "slope":
            warnings.append(
                "The evidence is weak: no scale shows a clear gap between wide and thin "
                "directions, so the data may have no one dimension. Noise and tight bends raise "
                "this estimate, and directions of unequal width lower it."
            )
        elif not firm:
            warnings.append(
                "The evidence is weak: the gap that decides is narrow, shows only in the whole "
                f"sample, or lies far above the {self.growth:.1f} that nearest neighbours give."
            )
        if basis == "plateau" and round(self.growth) >= min(rule.DOUBT * dimension, self.span):
            warnings.append(
                f"The data also spreads in other directions, about {self.growth:.0f} in all among "
                "nearest neighbours. Those are thinner, and are taken to be noise or detail; if "
                "they are signal, the dimension is higher."
            )
        if self._deciding_view() == "blurred":
            warnings.append("The estimate is of blurred images: finer variation is not counted.")
        if self._truncated and high == self.span:
            warnings.append("The estimate reaches model.components, so it may be higher. Raise it.")
        if high >= self.n - 1:
            warnings.append(f"{self.n} samples cannot show more than this, so it may be higher.")
        if self.n < 20 * dimension + 100:
            warnings.append(
                f"The evidence is weak: {self.n:,} distinct samples are few for this estimate."
            )
        return warnings

    def _deciding_view(self) -> str:
        """The first in which the answer's gap is clear."""
        clear = self._by_view[:, :, self.verdict.dimension - 1].max(1) >= rule.CLEAR
        return self._views[clear.argmax() if self.verdict.basis == "plateau" else 0].name

    def _nearest_probe(self, points: Tensor) -> np.ndarray:
        return torch.cdist(points, self.points[:PROBES]).argmin(1).numpy()

    def _fraction(self) -> float:
        """Dropping copies evens out a fractal's clumps, so they stay, unless they are many."""
        points = self._all if len(self._all) < FAR / 2 * self.n else self.points
        found = growth(neighbours(points, QUERIES)[0], len(points), FAR, NEIGHBOURS)
        return min(found, self.span)

    def _read_probes(self) -> np.ndarray:
        """The rule again at each probe, with its nearest probes, and patches that stay near it."""
        whole, probes, sizes = self._whole, self.points[:PROBES], self._views[0].sizes
        clear = np.flatnonzero(self._evidence[:, whole.dimension - 1] >= rule.CLEAR)
        decided = clear[0] + 2 if whole.basis == "plateau" and len(clear) else 0
        scales = max(sum(size <= self.n * rule.PIECE for size in sizes), decided, 1)
        queries = self.points[:QUERIES]
        count = max(len(queries) * POOL // PROBES, 2 * NEIGHBOURS)
        found = []
        for near in torch.cdist(probes, queries).argsort(stable=True):
            others = near[near < PROBES].numpy()
            sights = [view.sight(self.span, others, near[:count]) for view in self._views]
            evidence = np.max([sight.evidence()[:scales] for sight in sights], axis=0)
            grown = min(sights[0].growth, self.span)
            found.append(rule.local_dimension(whole, self.growth, evidence, grown, self.span))
        return np.minimum(found, self._free)


def free_columns(x: Tensor) -> int:
    """How many of a typical sample's values can change, which bounds its dimension.

    A value exactly at a limit of an otherwise continuous column cannot: a clipped reading, say, or
    a zero in sparse data.
    """
    ordered = x.sort(0).values
    continuous = (ordered.diff(dim=0) > 0).sum(0) ** 2 > len(x)
    pinned = ((x == ordered[0]) | (x == ordered[-1])) & continuous
    return x.shape[1] - int(pinned.sum(1).median())
