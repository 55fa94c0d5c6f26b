"""The rule that turns gaps and growth into a dimension, with a range and a basis.

The evidence for d directions at a scale is the best gap there in any representation, less the
penalties `EXCESS` and `THIN`. It is clear from `CLEAR` up, but in the whole sample only if what
follows it could be noise (`without_dominance`). The first basis that applies decides:

- `plateau`: some gap is clear. The estimate is the widest gap at the finest such scale, or a lower
  clear one that is nearer the growth. The range also holds the answer with the bar `DOUBT` times
  lower, and that from firm gaps alone; and the growth, if none is firm or it fills every axis.
- `full`: the data grows about as fast as with its columns shuffled (`FILLED`). The estimate is the
  number of principal axes. The range also holds the growth, and the answer with the lower bar.
- `slope`: the estimate is the growth. The range also holds the growth times and over `DOUBT`, and
  the answer with the lower bar.

A gap is firm if it passes a bar `DOUBT` times higher, in a patch smaller than the whole sample, and
lies at most `DOUBT` times above the growth.

Each probe then applies the rule around itself (`local_dimension`). If they disagree, the basis is
`pieces`: the estimate is the median over the samples, and the range holds every piece. `grade`
then widens the range, and grades the estimate.

The constants were set on the data that docs/results.md names as used in development.
"""

import math
from dataclasses import dataclass
from typing import Literal, NamedTuple

import numpy as np

Basis = Literal["plateau", "full", "slope", "pieces"]

CLEAR = 0.6
"""A gap counts from here, a ratio of 1.8. Shapeless samples show up to about 0.4 by chance."""
DOUBT = 1.4
"""`CLEAR` could as well be this much higher or lower, and growth can be off by this factor."""
EXCESS = 2.0
"""What a gap loses for each factor of e by which it lies above √DOUBT times the growth. Bends
take up further directions, and a gap follows those too. Noise raises the growth, so one below it
loses nothing."""
THIN = 3.0
"""The most that a gap loses for being between the data's own last axes. One thin axis is no floor
of noise: random mixtures of columns often have one, though seldom e³ times thinner. Where the whole
data's axes have a gap a with t axes after it, a patch's gap loses min(a, `THIN`) × 2/(t + 1)."""
FILLED = 0.9
"""Data whose growth is this share of that of its shuffled columns has no constraint."""
PIECE = 0.1
"""The share of the samples that makes a piece. Fewer may just lie at an edge or a crossing."""


@dataclass(frozen=True)
class GapProfile:
    """The gaps and the growth in one representation of the data, around all probes or a few."""

    gaps: np.ndarray
    """(scales, directions): the gap after each direction, or −∞ where it was not measured."""
    growth: float
    stds: np.ndarray
    """Of the whole data, along each of its principal axes."""
    blurred: bool = False

    def evidence(self) -> np.ndarray:
        """(scales, directions): the gaps, less the penalties `THIN` and `EXCESS`.

        In a blurred representation, the gaps before the last clear one are −∞.
        """
        d = np.arange(1, self.gaps.shape[1] + 1)
        flat = np.minimum(-np.diff(np.log(self.stds)), THIN)
        flat *= 2 / (np.arange(len(flat), 0, -1) + 1)  # the longer the tail, the more like noise
        above = np.log(d / self.growth)
        # A blur thins real directions too. There a gap must not lie below the growth either, and
        # none counts before the last that passes the higher bar, or else the last clear one.
        excess = np.maximum((np.abs(above) if self.blurred else above) - np.log(DOUBT) / 2, 0)
        found = self.gaps - np.pad(flat, (0, len(d)))[: len(d)] - EXCESS * excess
        wide, clear = (d[(found >= bar).any(0)].max(initial=0) for bar in (CLEAR * DOUBT, CLEAR))
        last = wide or clear
        return np.where(self.blurred & (d < last), -np.inf, found)

    def is_uneven(self, scale: int, d: int) -> bool:
        """Whether the directions after the d-th are too unequal in width to be noise.

        They are if the growth is `DOUBT` times d, and the widths up to it fall by another `CLEAR`.
        """
        thin = self.gaps[scale, d : math.ceil(self.growth)]
        return bool(self.growth >= DOUBT * d and thin[np.isfinite(thin)].sum() >= CLEAR)


def without_dominance(evidence: np.ndarray, plain: GapProfile) -> np.ndarray:
    """The `evidence`, with a gap of the whole sample cut to the lower bar if no noise follows it.

    The directions before such a gap are merely the widest of many in the `plain` data.
    """
    evidence = evidence.copy()
    for d in (np.flatnonzero(evidence[-1] >= CLEAR) + 1).tolist():
        if plain.is_uneven(-1, d):
            evidence[-1, d - 1] = CLEAR / DOUBT
    return evidence


class Verdict(NamedTuple):
    """The rule's answer: a dimension, the range that the evidence leaves open, and why."""

    dimension: int
    low: int
    high: int
    basis: Basis
    firm: bool
    """Whether the basis is `full`, or some gap is firm."""

    def capped(self, most: int) -> "Verdict":
        """The verdict with its dimension and range cut off at `most`."""
        dimension, low, high = (min(value, most) for value in self[:3])
        return self._replace(dimension=dimension, low=low, high=high)


def decide(evidence: np.ndarray, growth: float, span: int, fill: float) -> Verdict:
    """Decide the dimension, its range and its basis, from the (scales, directions) `evidence`.

    The data has `span` principal axes, and `fill` is its `growth.filled_share`. The evidence is the
    best of all representations.
    """
    basis: Basis
    lenient, found = (_first_gap(evidence, growth, bar) for bar in (CLEAR / DOUBT, CLEAR))
    # The widest patch also shows a gap where one direction merely dominates, and a gap far above
    # the growth may only end the space that a closed shape spans.
    strict = _first_gap(evidence[:-1], growth, CLEAR * DOUBT)
    strict = strict if strict and strict <= DOUBT * growth else None
    grown = min(max(round(growth), 1), span)
    if found:
        dimension, basis, others = found, "plateau", [strict if strict and grown < span else grown]
    elif fill >= FILLED or grown == span:
        dimension, basis, others = span, "full", [grown]
    else:
        others = [max(round(growth / DOUBT), 1), min(round(growth * DOUBT), span)]
        dimension, basis = grown, "slope"
    left_open = [dimension, lenient or dimension, *others]
    return Verdict(
        dimension, min(left_open), max(left_open), basis, bool(strict) or basis == "full"
    )


def _first_gap(evidence: np.ndarray, growth: float, bar: float) -> int | None:
    """The dimension that the gaps of at least `bar` show, or None if there is no such gap.

    It is that of the widest at the finest scale that has one, or a lower one that fits the growth
    better. That is a constraint that only a larger patch could show, as on a noisy sphere.
    """
    clear = evidence >= bar
    if not clear.any():
        return None
    first = evidence[clear.any(1).argmax()].argmax() + 1
    candidates = np.flatnonzero(clear[:, :first].any(0)) + 1
    return int(candidates[np.abs(np.log(candidates / growth)).argmin()])


def local_dimension(
    whole: Verdict, whole_growth: float, evidence: np.ndarray, growth: float, span: int
) -> int:
    """The dimension at one probe, from the `evidence` and `growth` around it.

    A few probes see less than all. So they keep the `whole`'s answer unless their own range
    excludes it, and either their growth differs by `DOUBT` or their gap passes the higher bar at
    two scales. Under `slope` they always give their own.
    """
    local = decide(evidence, growth, span, fill=0)
    if whole.basis == "slope":
        return local.dimension
    differs = abs(np.log(growth / whole_growth)) > np.log(DOUBT)
    other_gap = (evidence[:, local.dimension - 1] >= CLEAR * DOUBT).sum() > 1  # at several scales
    excluded = not local.low <= whole.dimension <= local.high
    return local.dimension if excluded and (differs or other_gap) else whole.dimension


def with_pieces(whole: Verdict, local: np.ndarray) -> tuple[Verdict, dict[int, float]]:
    """The final verdict, given each sample's `local` dimension, and each piece's share.

    If no piece differs from the `whole`, its verdict stands and there are no shares.
    Growth wavers from place to place, so there a piece must lie outside the range.
    """
    values, counts = np.unique(local, return_counts=True)
    shares = zip(values.tolist(), (counts / len(local)).tolist(), strict=True)
    pieces = {value: share for value, share in shares if share >= PIECE}
    same = range(whole.low, whole.high + 1) if whole.basis == "slope" else [whole.dimension]
    if all(value in same for value in pieces):
        return whole, {}
    middle = int(np.quantile(local, 0.5, method="lower"))
    return Verdict(middle, min(middle, *pieces), max(middle, *pieces), "pieces", False), pieces
