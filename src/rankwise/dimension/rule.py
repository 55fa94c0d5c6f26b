"""The rule that turns gaps and growth into a dimension. docs/dimension.md gives it in words.

Its constants were set on the data that docs/results.md names as used in development.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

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
of noise: random mixtures of columns often have one, though seldom e³ times thinner."""
FILLED = 0.9
"""Data whose growth is this share of that of its shuffled columns has no constraint."""
PIECE = 0.1
"""The share of the samples that makes a piece. Fewer may just lie at an edge or a crossing."""


@dataclass(frozen=True)
class Sight:
    """What one view of the data shows, around all probes or a few."""

    gaps: np.ndarray
    """(scales, directions): the gap after each direction, or −∞ where it was not measured."""
    growth: float
    stds: np.ndarray
    blurred: bool = False

    def evidence(self) -> np.ndarray:
        d = np.arange(1, self.gaps.shape[1] + 1)
        flat = np.minimum(-np.diff(np.log(self.stds)), THIN)
        flat *= 2 / (np.arange(len(flat), 0, -1) + 1)  # the longer the tail, the more like noise
        above = np.log(d / self.growth)
        # A blur thins real directions too. There a gap must not lie below the growth either, and
        # only the last clear one counts.
        excess = np.maximum((np.abs(above) if self.blurred else above) - np.log(DOUBT) / 2, 0)
        found = self.gaps - np.pad(flat, (0, len(d)))[: len(d)] - EXCESS * excess
        last = d[(found >= CLEAR).any(0)].max(initial=0)
        return np.where(self.blurred & (d < last), -np.inf, found)


class Verdict(NamedTuple):
    dimension: int
    low: int
    high: int
    basis: str
    """`plateau` (a clear gap), `full` (no constraint), `slope` (the growth) or `pieces`."""
    firm: bool

    def within(self, most: int) -> "Verdict":
        dimension, low, high = (min(value, most) for value in self[:3])
        return self._replace(dimension=dimension, low=low, high=high)


def decide(evidence: np.ndarray, growth: float, span: int, fill: float) -> Verdict:
    """`evidence` is the best of all sights, and the data spans `span` directions."""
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
    """The widest gap at the finest scale that has one, or a lower one that fits the growth better.

    The lower one is a constraint that only a larger patch could show, as on a noisy sphere.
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
    """A few probes see less than all, so they keep the whole's answer unless they rule it out."""
    local = decide(evidence, growth, span, fill=0)
    if whole.basis == "slope":
        return local.dimension
    differs = abs(np.log(growth / whole_growth)) > np.log(DOUBT)
    other_gap = (evidence[:, local.dimension - 1] >= CLEAR * DOUBT).sum() > 1  # at several scales
    excluded = not local.low <= whole.dimension <= local.high
    return local.dimension if excluded and (differs or other_gap) else whole.dimension


def with_pieces(whole: Verdict, local: np.ndarray) -> tuple[Verdict, dict[int, float]]:
    """The verdict, and the share of each dimension if some piece has another.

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
