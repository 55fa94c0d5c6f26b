"""How far an estimate can be trusted: its final range, and one grade.

The range of `rule.decide` holds the answers under a lower and a higher bar. It is widened to what
other rows of the same data, or another scale, could give:

- A gap after d directions is narrow if it stays below `CLEAR`·√(d − 1). The more dimensions, the
  wider even a small patch is, and the more a bend looks like a direction. The range holds d − 1.
- The range holds any clear gap at a finer scale that lies `DOUBT` times above the estimate.
- The directions after a gap are noise only if they are about equally wide. If they are not
  (`GapProfile.is_uneven`), the range holds the growth times `DOUBT`.
- Under `slope`, data that is nearly filled (`FILLED`²) may have all its axes.
- A range that is open at all holds the widest gap of each scale, if that passes the lower bar.

An estimate is `firm` if none of this leaves a doubt. It `depends on scale` if it is of blurred
images, or if those gaps and the growth differ by `DOUBT`. Otherwise it is `weak`, as it always is
with few samples or in pieces. This adds no constant to the rule's but the samples that it needs.
"""

import math
from typing import Literal, NamedTuple

import numpy as np

from rankwise.dimension.rule import CLEAR, DOUBT, FILLED, GapProfile, Verdict

Grade = Literal["firm", "depends on scale", "weak"]

LEAST_SAMPLES, SAMPLES_A_DIMENSION = 100, 20


class Grading(NamedTuple):
    """An estimate's final range and grade, and each reason that it is not firm, as a clause."""

    low: int
    high: int
    grade: Grade
    doubts: tuple[str, ...]


def open_dimensions(
    whole: Verdict, evidence: np.ndarray, plain: GapProfile, fill: float
) -> dict[str, set[int]]:
    """Each doubt about the verdict on the `whole` sample, with the dimensions that it leaves open.

    `evidence` and `fill` are as `rule.decide` had them, and `plain` is of the data as it came.
    """
    d, span, ends = whole.dimension, evidence.shape[1], {whole.low, whole.high}
    if whole.basis == "slope":
        return {"no gap is clear": ends | {span if fill >= FILLED**2 else d}}
    doubts = {}
    if whole.low < whole.high:
        doubts["nearest neighbours or a slightly different bar give another count"] = ends
    clear = np.flatnonzero(evidence[:, d - 1] >= CLEAR)
    if whole.basis == "full" or not len(clear):
        return doubts
    if not whole.firm or evidence[:, d - 1].max() < CLEAR * math.sqrt(d - 1):
        doubts["the gap is narrow, or shows only in the whole sample"] = {max(d - 1, 1)}
    finer = [int(gaps.argmax()) + 1 for gaps in evidence[: clear[0]] if gaps.max() >= CLEAR]
    if others := {count for count in finer if count >= DOUBT * d}:
        doubts["a finer scale shows a clear gap elsewhere"] = others
    if plain.is_uneven(clear[0], d):
        doubts["the thinner directions are too uneven to be noise"] = {round(DOUBT * plain.growth)}
    return doubts


def graded(
    verdict: Verdict,
    doubts: dict[str, set[int]],
    evidence: np.ndarray,
    growth: float,
    samples: int,
    blurred: bool,
) -> Grading:
    """The range and grade of the final `verdict`, given the `doubts` of `open_dimensions`.

    It rests on so many distinct `samples`, and may be of `blurred` images.
    """
    d, in_pieces = verdict.dimension, verdict.basis == "pieces"
    few = samples < LEAST_SAMPLES + SAMPLES_A_DIMENSION * d
    left_open, reasons = {verdict.low, verdict.high}.union(*doubts.values()), [*doubts]
    shown = {int(gaps.argmax()) + 1 for gaps in evidence if gaps.max() >= CLEAR / DOUBT}
    if len(left_open) > 1:
        left_open |= shown
    low, high = min(left_open), max(left_open)
    counts = {min(max(count, low), high) for count in (*shown, d, round(growth))}
    by_scale = bool(shown) and max(counts) >= DOUBT * min(counts)
    others = {
        f"the count is from {min(counts)} to {max(counts)} at different scales": by_scale,
        "the blur hides finer variation": blurred,
        "the dimension differs from place to place": in_pieces,
        f"{samples:,} distinct samples are few": few,
    }
    reasons += [reason for reason, holds in others.items() if holds]
    grade: Grade = "weak" if reasons else "firm"
    if (by_scale or blurred) and not (few or in_pieces):
        grade = "depends on scale"
    return Grading(low, high, grade, tuple(reasons))
