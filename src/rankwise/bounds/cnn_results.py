"""The CNN paper's bounds as named results."""

from dataclasses import dataclass, fields

from rankwise.bounds.cnn_formulas import CnnConstants
from rankwise.bounds.distance import Distance
from rankwise.bounds.results import Bound


@dataclass(frozen=True, kw_only=True)
class CnnBound(Bound):
    """`value` is the term that the theorem adds to the training loss."""

    condition: str
    """When this form of the theorem applies; empty for always."""
    applies: bool
    risk: float | None
    """The bound on the expected margin loss, and so on the error. None without labels."""
    vacuous: bool
    """Whether it allows a loss of 1, which no network exceeds."""


@dataclass(frozen=True)
class CnnBounds:
    constants: CnnConstants
    distance: Distance
    margin_loss: float | None
    """The mean over the training set. None without labels."""
    theorem_2_1_relative: CnnBound
    theorem_2_1_root: CnnBound
    theorem_2_1_linear: CnnBound
    theorem_3_1_relative: CnnBound
    theorem_3_1_root: CnnBound
    theorem_3_1_linear: CnnBound
    equation_1: CnnBound
    bartlett: CnnBound

    def named(self) -> dict[str, CnnBound]:
        """The bounds, by attribute name."""
        members = {item.name: getattr(self, item.name) for item in fields(self)}
        return {name: bound for name, bound in members.items() if isinstance(bound, CnnBound)}

    def __str__(self) -> str:
        k = self.constants
        constants = (
            f"W = {k.parameters:,}, L = {k.depth}, β = {k.beta:.4g}, ν = {k.nu:.4g}, "
            f"χ = {k.chi:.4g}, λ = {k.lipschitz:.4g}, n = {k.samples:,}, δ = {k.delta:g}"
        )
        return "\n".join([constants, *map(str, self.named().values())])
