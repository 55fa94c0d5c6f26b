"""From a trained nested LWGAN's two curves to a dimension, a range and the doubts about them.

The local rank counts the directions in which the data is locally wider than σ. Where it stays the
same over a range of σ, finer detail is noise or the network's error, and coarser structure has not
yet merged: that plateau is the dimension. docs/dimension.md gives the rule in words.
"""

from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

from rankwise.models.nested.evidence import Evidence

SHORT_PLATEAU, LONG_PLATEAU = 3, 4
"""In scales, which are 1.35 times apart."""

NOISE = 0.02
"""Spread in every direction is noise if it is below this share of the data's radius."""

FLAT_GAP = 8.0
"""On flat data, the last few axes are noise only if they are this much thinner than the rest."""

FALLBACK_SCALE = 0.1
"""With no plateau, the count is taken at this share of the data's radius."""


@dataclass(frozen=True)
class Reading:
    dimension: int
    low: int
    high: int
    basis: str
    """`plateau`, `full` (no direction is constrained), `elbow` (of the errors) or `slope`."""
    scales: tuple[float, float] | None = None
    latent_rank: int = 0
    next_latent_dim: int | None = None
    warnings: list[str] = field(default_factory=list)

    def as_metrics(self) -> dict[str, Any]:
        return {
            "intrinsic_dimension": self.dimension,
            "dimension_range": [self.low, self.high],
            "dimension_basis": self.basis,
            "dimension_scales": self.scales and list(self.scales),
            "next_latent_dim": self.next_latent_dim,
        }


class _Run(NamedTuple):
    rank: int
    start: int
    length: int


def read_dimension(evidence: Evidence) -> Reading:
    found = _from_plateau(evidence) or _from_full_rank(evidence) or _without_plateau(evidence)
    size, axes = len(evidence.errors), len(evidence.stds)
    reached = found.dimension >= size and size < axes
    return Reading(
        found.dimension,
        _lowest(evidence, found),
        found.high,
        found.basis,
        found.scales,
        latent_rank=_enough(evidence.errors, at_least=min(found.dimension, size)),
        next_latent_dim=min(max(2 * size, found.dimension + 2), axes) if reached else None,
        warnings=found.warnings + _doubts(evidence, found, reached),
    )


def _runs(ranks: list[int]) -> list[_Run]:
    runs, start = [], 0
    for rank, equal in groupby(ranks):
        runs.append(_Run(rank, start, len(list(equal))))
        start += runs[-1].length
    return runs


def _unconstrained(evidence: Evidence) -> int:
    """The number of finest scales at which the data spreads in every direction."""
    first = _runs(evidence.local_ranks)[0]
    return first.length if first.rank == evidence.denoised else 0


def _finest_plateau(e: Evidence) -> _Run | None:
    runs = _runs(e.local_ranks)
    plateau = next((r for r in runs if r.length >= SHORT_PLATEAU and 0 < r.rank < e.denoised), None)
    if plateau is None:
        return None
    # A short or unresolved step down to a long plateau is the network's own error.
    end = plateau.start + plateau.length
    after, last = next((r for r in runs if r.start == end), plateau), e.scales[end - 1]
    unresolved = last < e.resolved and plateau.rank < e.axes_wider(last)
    step = 0 < after.rank == plateau.rank - 1 and after.length >= 2 * SHORT_PLATEAU
    return after if step and (plateau.length == SHORT_PLATEAU or unresolved) else plateau


def _follows_a_cliff(e: Evidence, plateau: _Run) -> bool:
    """Whether most directions end within two scales before a long plateau, as noise does."""
    before = e.local_ranks[max(plateau.start - 2, 0)]
    return plateau.length >= LONG_PLATEAU and before >= max(3 * plateau.rank, e.denoised / 2)


def _from_plateau(e: Evidence) -> Reading | None:
    """The finest plateau, if it starts near the scale that the sample resolves, or after noise."""
    if (plateau := _finest_plateau(e)) is None:
        return None
    clustered = any(
        r.rank == 0 and r.length >= SHORT_PLATEAU for r in _runs(e.local_ranks[: plateau.start])
    )
    rank, scales = plateau.rank, e.scales[plateau.start : plateau.start + plateau.length]
    full = _unconstrained(e)
    if plateau.start > max(full, sum(s < e.resolved for s in e.scales)) + 4 and not clustered:
        if not _follows_a_cliff(e, plateau):
            return None
        full = plateau.start - 1
    if rank >= e.axes_wider(scales[len(scales) // 2]) and _is_nearly_full(e, rank):
        return None
    warnings = []
    if full >= LONG_PLATEAU and (noise := e.scales[full - 1] / e.radius) > NOISE:
        if rank > min(e.denoised / 2, e.denoised - 3):  # too few directions to be a floor of noise
            return None
        warnings.append(
            f"The data also spreads in other directions, by about {noise:.0%} of its radius "
            "in each. That is taken to be noise; if it is signal, the dimension is higher."
        )
    if clustered:
        warnings.append(
            "At finer scales the data is separate clusters, of dimension 0. The estimate is that "
            "of the shape that they lie along."
        )
    if doubtful := rank < e.axes_wider(scales[-1]) and rank not in e.confirmed_ranks:
        warnings.append(
            "The evidence is weak: the surface that the network found does not fit unseen samples "
            "better than a flat model does, so the dimension may be higher."
        )
    slack = int(doubtful or (plateau.length < LONG_PLATEAU and not clustered))
    return Reading(
        rank,
        max(rank - slack, 1),
        rank + slack,
        "plateau",
        (scales[0], scales[-1]),
        warnings=warnings,
    )


def _is_nearly_full(e: Evidence, rank: int) -> bool:
    """Whether the axes beyond `rank` are a few thin ones, with no wide gap before them."""
    beyond = len(e.stds) - rank
    return 0 <= beyond <= max(2, rank // 8) and all(
        e.stds[j - 1] < FLAT_GAP * e.stds[j] for j in range(max(rank, 1), len(e.stds))
    )


def _from_full_rank(e: Evidence) -> Reading | None:
    finest = list(zip(e.scales, e.local_ranks, strict=True))[:LONG_PLATEAU]
    flat = all(rank >= 0.97 * e.axes_wider(1.35 * scale) for scale, rank in finest)
    if flat and _is_nearly_full(e, e.local_ranks[0]):
        rank = len(e.stds)
    elif _unconstrained(e) >= LONG_PLATEAU:
        rank = e.denoised
    else:
        return None
    # From about 10 dimensions, a solid's points all lie near its surface, and the two look alike.
    # A small sample hides one constraint too.
    hidden = rank >= 10 or (rank > 1 and e.samples < 100 * rank)
    return Reading(rank, rank - hidden, rank, "full")


def _without_plateau(e: Evidence) -> Reading:
    rank = _enough(e.errors, at_least=1)
    if 1 < rank < len(e.errors) and e.errors[rank - 2] > 2 * e.errors[rank - 1]:
        return Reading(rank, rank - 1, rank, "elbow")  # a closed manifold needs a coordinate more
    scale = min(FALLBACK_SCALE * e.radius, 0.5)
    warning = (
        "The evidence is weak: the local rank keeps changing with the scale, so the data has no "
        f"one dimension that this sample shows. The estimate counts the directions wider than "
        f"{scale / e.radius:.0%} of its radius, and the range covers twice and half that. "
        "After a short training, more steps may find a plateau."
    )
    low, rank, high = (e.rank_at(factor * scale) for factor in (2, 1, 0.5))
    return Reading(
        rank, min(low, rank), max(high, rank), "slope", (scale, scale), warnings=[warning]
    )


def _enough(errors: list[float], at_least: int) -> int:
    """The lowest rank that reconstructs about as well as any."""
    limit = 1.25 * min(errors[at_least - 1 :]) + 0.02
    return next(s for s in range(at_least, len(errors) + 1) if errors[s - 1] <= limit)


def _neighbours_read_lower(e: Evidence, found: Reading) -> bool:
    """By more than their bias, which is a quarter at 10 dimensions and half at 70."""
    floor = found.low * (0.5 if found.low > 10 else 0.7)
    return max(e.by_neighbours, default=floor) < floor


def _lowest(e: Evidence, found: Reading) -> int:
    """Where the reading is in doubt, its range reaches down to the neighbour methods'."""
    if found.basis != "slope" and not _neighbours_read_lower(e, found):
        return found.low
    return min([found.low, *(max(round(value), 1) for value in e.by_neighbours)])


def _doubts(e: Evidence, found: Reading, reached: bool) -> list[str]:
    warnings = []
    if reached:
        warnings.append(
            f"The estimate reaches model.latent_dim ({len(e.errors)}) and may be higher."
        )
    elif e.truncated and found.dimension == len(e.stds):
        warnings.append("The estimate reaches model.components, so it may be higher. Raise it.")
    if e.blur:
        warnings.append("The estimate is of blurred images: finer variation is not counted.")
    if e.samples < 20 * found.dimension + 100:
        warnings.append(f"The evidence is weak: {e.samples:,} training samples are few for this.")
    others, lower = e.by_neighbours, _neighbours_read_lower(e, found)
    values = " and ".join(f"{value:.1f}" for value in others)
    if others and not e.blur and (lower or min(others) > 1.2 * found.high + 0.5):
        warnings.append(
            f"The methods disagree: nearest neighbours give {values}. "
            + (
                "The network may have missed detail that they see. Try more steps."
                if lower
                else "Noise or sparse sampling raises their estimates."
            )
        )
    return warnings
