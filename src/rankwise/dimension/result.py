"""An estimate of the dimension with its evidence, and the warnings and metrics that follow."""

from dataclasses import dataclass
from typing import Any

from rankwise.dimension.representations import BLUR
from rankwise.dimension.rule import DOUBT, Basis


@dataclass(frozen=True)
class Scale:
    """What the patches of one size show."""

    radius: float
    """The median over the probes, in units of the data's widest standard deviation."""
    rank: int
    """The direction after which the widest clear gap lies, or without one the rounded growth."""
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
    firm: bool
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
        """Each reason to doubt the estimate, in words for the user."""
        n, warnings = self.distinct_samples, []
        if self.basis == "pieces":
            warnings.append(
                f"The data has no one dimension: it is from {self.low} to {self.high} in different "
                "places, and the estimate is the median over the samples."
            )
        elif self.basis == "slope":
            warnings.append(
                "The evidence is weak: no scale shows a clear gap between wide and thin "
                "directions, so the data may have no one dimension. Noise and tight bends raise "
                "this estimate, and directions of unequal width lower it."
            )
        elif not self.firm:
            warnings.append(
                "The evidence is weak: the gap that decides is narrow, shows only in the whole "
                f"sample, or lies far above the {self.growth:.1f} that nearest neighbours give."
            )
        if self.basis == "plateau" and round(self.growth) >= min(DOUBT * self.dimension, self.span):
            warnings.append(
                f"The data also spreads in other directions, about {self.growth:.0f} in all among "
                "nearest neighbours. Those are thinner, and are taken to be noise or detail; if "
                "they are signal, the dimension is higher."
            )
        if self.representation == "blurred":
            warnings.append("The estimate is of blurred images: finer variation is not counted.")
        if self.truncated and self.high == self.span:
            warnings.append("The estimate reaches model.components, so it may be higher. Raise it.")
        if self.high >= n - 1:
            warnings.append(f"{n} samples cannot show more than this, so it may be higher.")
        if n < 20 * self.dimension + 100:
            warnings.append(
                f"The evidence is weak: {n:,} distinct samples are few for this estimate."
            )
        return warnings
