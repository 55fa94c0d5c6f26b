"""An estimate of the dimension with its evidence, and the warnings and metrics that follow."""

from dataclasses import dataclass
from typing import Any

from rankwise.dimension.grade import Grade
from rankwise.dimension.representations import BLUR
from rankwise.dimension.rule import Basis


@dataclass(frozen=True)
class Scale:
    """What the patches of one size show."""

    radius: float
    """The median over the probes, in units of the data's widest standard deviation."""
    rank: int
    """The estimate, if its gap is clear here. Else the widest clear gap's, or else the growth."""
    has_clear_gap: bool
    growth: float


@dataclass(frozen=True)
class DimensionEstimate:
    """The intrinsic dimension of one sample, and the evidence for it. It holds no data."""

    dimension: int
    low: int
    high: int
    """`low` to `high` are the dimensions that the evidence leaves open: no confidence interval."""
    basis: Basis
    """A clear gap (`plateau`), no constraint (`full`), the growth (`slope`), or `pieces`."""
    grade: Grade
    doubts: tuple[str, ...]
    """Why the grade is not `firm`, each as a clause."""
    growth: float
    """The dimension by how fast the nearest neighbours multiply with distance."""
    fractional: float
    """The growth over a wider reach if a gap decides, as for a fractal. Noise raises it."""
    gap: float | None
    """The evidence of the gap that decides, at its widest."""
    gap_radii: tuple[float, float] | None
    """The finest and the coarsest scale at which that gap is clear."""
    representation: str
    """The first in which that gap is clear, such as `plain`, `root` or `blurred`."""
    pieces: dict[int, float]
    """Under `pieces`, the share of the samples that has each dimension."""
    scales: tuple[Scale, ...]
    distinct_samples: int
    span: int
    """The number of principal axes that were measured."""
    truncated: bool
    """Whether the data has further axes, beyond the limit."""

    def metrics(self) -> dict[str, Any]:
        """The estimate under the names that it has in `result.json`."""
        return {
            "intrinsic_dimension": self.dimension,
            "dimension_range": [self.low, self.high],
            "dimension_grade": self.grade,
            "dimension_doubts": list(self.doubts),
            "fractional_dimension": self.fractional,
            "dimension_basis": self.basis,
            "dimension_scales": list(self.gap_radii) if self.gap_radii else None,
            "dimension_gap": self.gap,
            "dimension_view": self.representation,
            "blur": BLUR if self.representation == "blurred" else 0.0,
            "dimension_pieces": {str(value): share for value, share in self.pieces.items()},
            "distinct_samples": self.distinct_samples,
            "scales": [scale.radius for scale in self.scales],
            "local_ranks": [scale.rank for scale in self.scales],
            "clear_gaps": [scale.has_clear_gap for scale in self.scales],
            "growths": [scale.growth for scale in self.scales],
        }

    def warnings(self) -> list[str]:
        """A warning if a setting or the number of samples may have cut the estimate off."""
        if self.high >= (n := self.distinct_samples) - 1:
            return [f"{n} samples cannot show more than this, so it may be higher."]
        if self.truncated and self.high == self.span:
            return ["The estimate reaches model.components, so it may be higher. Raise it."]
        return []
