"""The dimension of one array of samples, as a whole and around each of them."""

from dataclasses import dataclass

import numpy as np

from rankwise.dimension import rule
from rankwise.dimension.axes import PRECISION, Axes, principal_axes
from rankwise.dimension.gaps import POINTS_A_DIRECTION, PROBES
from rankwise.dimension.grade import graded, open_dimensions
from rankwise.dimension.growth import (
    FAR,
    NEIGHBOURS,
    QUERIES,
    filled_share,
    growth,
    neighbour_distances,
    originals,
)
from rankwise.dimension.neighbours import distances, nearest
from rankwise.dimension.representations import POOL, Representation, representations
from rankwise.dimension.result import DimensionEstimate, Scale
from rankwise.errors import InputError

MAX_AXES = 256


@dataclass(frozen=True)
class LocalDimensions:
    """The dimension at each probe. Any other sample has that of its nearest probe."""

    axes: Axes
    probes: np.ndarray
    """(probes, axes): their coordinates."""
    dimensions: np.ndarray

    def at(self, x: np.ndarray) -> np.ndarray:
        """(n,): the dimension around each of the (n, ...) samples `x`."""
        return self.dimensions[nearest(self.axes.coordinates(x), self.probes, 1)[1][:, 0]]


def estimate_dimension(
    x: np.ndarray, max_axes: int = MAX_AXES
) -> tuple[DimensionEstimate, LocalDimensions]:
    """Estimate the dimension of some samples, in their first principal axes and without copies.

    Args:
        x: (n, features) vectors or (n, channels, rows, columns) images, as finite floats. They
            must be well mixed, as by `dataset.content_order`, since the first are the probes.
        max_axes: The most principal axes to measure.

    Returns:
        The estimate for the whole sample, and the dimension from place to place.

    Raises:
        InputError: If too few samples differ.

    Example:
        >>> angles = np.random.default_rng(0).uniform(0, 2 * np.pi, 200)
        >>> circle = np.column_stack([np.cos(angles), np.sin(angles)])
        >>> estimate, local = estimate_dimension(circle)
        >>> estimate.dimension, estimate.basis, local.at(circle[:3]).tolist()
        (1, 'plateau', [1, 1, 1])
    """
    axes = principal_axes(x, max_axes)
    if not (span := len(axes.stds)):
        raise InputError("All samples are equal, so there is no dimension to find.")
    with_copies = axes.coordinates(x)
    keep = originals(with_copies, PRECISION / 10)
    distinct, points, n = x[keep], with_copies[keep], int(keep.sum())
    if n <= FAR:
        raise InputError(f"Only {n} samples differ, which is too few to show a dimension.")

    measured = list(representations(distinct, points, max_axes))
    profiles = [each.profile(span) for each in measured]
    by_representation = np.stack([profile.evidence() for profile in profiles])
    evidence = rule.without_dominance(by_representation.max(0), profiles[0])
    grown = min(profiles[0].growth, span)
    roomy = POINTS_A_DIRECTION * span < n  # else whitening leaves no shape to see
    filled = filled_share(points, axes.directions) if roomy else 0.0
    free = max(free_columns(distinct.reshape(n, -1)), 1)
    whole = rule.decide(evidence, grown, span, filled).capped(free)

    at_probes = _probe_dimensions(points, measured, whole, evidence, grown)
    local = LocalDimensions(axes, points[:PROBES].copy(), np.minimum(at_probes, free))
    verdict, pieces = rule.with_pieces(whole, local.at(x))

    scales = _scales(measured[0], evidence, whole.dimension)
    own = np.minimum(by_representation, evidence)[:, :, verdict.dimension - 1]
    clear = (own >= rule.CLEAR) & (verdict.basis == "plateau")
    radii = [scales[i].radius for i in np.flatnonzero(clear.any(0))]
    representation = measured[clear.any(1).argmax()].name
    doubts = open_dimensions(whole, evidence, profiles[0], filled)
    grading = graded(verdict, doubts, evidence, grown, n, representation == "blurred")
    estimate = DimensionEstimate(
        dimension=verdict.dimension,
        low=grading.low,
        high=min(grading.high, span, free),
        basis=verdict.basis,
        grade=grading.grade,
        doubts=grading.doubts,
        growth=grown,
        fractional=min(_wide_growth(with_copies, points), span) if radii else grown,
        gap=float(own.max()) if radii else None,
        gap_radii=(radii[0], radii[-1]) if radii else None,
        representation=representation,
        pieces=pieces,
        scales=scales,
        distinct_samples=n,
        span=span,
        truncated=span == max_axes < x[0].size,
    )
    return estimate, local


def free_columns(x: np.ndarray) -> int:
    """How many of a typical sample's values can change, which bounds its dimension.

    A value exactly at a limit of an otherwise continuous column cannot: a clipped reading, say, or
    a zero in sparse data.
    """
    ordered = np.sort(x, axis=0)
    continuous = (np.diff(ordered, axis=0) > 0).sum(0) ** 2 > len(x)
    pinned = ((x == ordered[0]) | (x == ordered[-1])) & continuous
    return x.shape[1] - int(np.quantile(pinned.sum(1), 0.5, method="lower"))


def _probe_dimensions(
    points: np.ndarray,
    measured: list[Representation],
    whole: rule.Verdict,
    whole_evidence: np.ndarray,
    whole_growth: float,
) -> list[int]:
    """The dimension at each probe, from its nearest probes and the patches that stay near it."""
    n, span = points.shape
    clear = np.flatnonzero(whole_evidence[:, whole.dimension - 1] >= rule.CLEAR)
    decided = clear[0] + 2 if whole.basis == "plateau" and len(clear) else 0
    scales = max(sum(size <= n * rule.PIECE for size in measured[0].sizes), decided, 1)
    count = max(min(n, QUERIES) * POOL // PROBES, 2 * NEIGHBOURS)
    found = []
    for near in distances(points[:PROBES], points[:QUERIES]).argsort(1, kind="stable"):
        profiles = [each.profile(span, near[near < PROBES], near[:count]) for each in measured]
        evidence = np.max([profile.evidence()[:scales] for profile in profiles], axis=0)
        grown = min(profiles[0].growth, span)
        found.append(rule.local_dimension(whole, whole_growth, evidence, grown, span))
    return found


def _scales(plain: Representation, evidence: np.ndarray, dimension: int) -> tuple[Scale, ...]:
    """The radius, rank and growth at each size of patch, from the finest up."""
    scales = []
    for size, gaps in zip(plain.sizes, evidence, strict=True):
        radius = float(np.quantile(plain.probe_distances[:, size], 0.5, method="lower"))
        grown = min(growth(plain.probe_distances, plain.n, max(size // 4, 2), size), len(gaps))
        clear = bool(gaps.max() >= rule.CLEAR)
        rank = int(gaps.argmax()) + 1 if clear else max(round(grown), 1)
        rank = dimension if gaps[dimension - 1] >= rule.CLEAR else rank
        scales.append(Scale(radius, rank, clear, grown))
    return tuple(scales)


def _wide_growth(with_copies: np.ndarray, distinct: np.ndarray) -> float:
    """The growth from the 8th to the 32nd neighbour, which gives a fractal's dimension.

    Dropping copies evens out a fractal's clumps, so they stay, unless they are many.
    """
    points = with_copies if len(with_copies) < FAR / 2 * len(distinct) else distinct
    return growth(neighbour_distances(points), len(points), FAR, NEIGHBOURS)
