"""The bounds as named results, each with what it leaves out."""

import math
from dataclasses import dataclass
from typing import Generic, TypeVar, cast

from rankwise.bounds.cnn_formulas import CnnConstants
from rankwise.bounds.distance import Distance
from rankwise.bounds.formulas import Constants


@dataclass(frozen=True)
class Bound:
    name: str
    quantity: str
    """What is bounded."""
    value: float
    """Infinite if the bound is, and also if it is too large for a float."""
    log10: float
    """Finite whenever the bound is finite and above zero."""
    omitted: str
    """The constant that the value leaves out."""
    broken: tuple[str, ...]
    """The theorem's assumptions that this model or attack does not meet."""
    note: str = ""
    layer: int | None = None
    """Where the network is split, counting from 1."""

    def __str__(self) -> str:
        overflows = math.isinf(self.value) and math.isfinite(self.log10)
        size = f"10^{self.log10:.1f}" if overflows else f"{self.value:.4g}"
        where = f", split at layer {self.layer}" if self.layer else ""
        lines = [f"{self.name}: {self.quantity} ≤ {size}{where}", f"  Left out: {self.omitted}"]
        lines += [f"  Not met: {assumption}" for assumption in self.broken]
        return "\n".join([*lines, f"  {self.note}"] if self.note else lines)


B = TypeVar("B", bound=Bound)


class NamedBounds(Generic[B]):
    """A result with some attributes that are bounds."""

    def named(self) -> dict[str, B]:
        """The attributes that hold a single bound, by name."""
        return {name: cast(B, it) for name, it in vars(self).items() if isinstance(it, Bound)}

    def __str__(self) -> str:
        return "\n".join(map(str, self.named().values()))


@dataclass(frozen=True)
class Bounds(NamedBounds[Bound]):
    constants: Constants
    lemma_4_2_1: Bound
    theorem_4_2_1: Bound
    lemma_4_2_3: tuple[Bound, ...]
    """One for each layer."""
    theorem_4_2_2: Bound
    corollary_4_3_1: Bound
    corollary_4_3_2: Bound
    theorem_4_3_1: Bound
    theorem_3_2_2: Bound
    remark_4_3_1: Bound


@dataclass(frozen=True, kw_only=True)
class CnnBound(Bound):
    """`value` is the term that the theorem adds to the training loss."""

    condition: str
    """When this form of the theorem applies; empty for always."""
    applies: bool
    risk: float | None
    """The bound on the expected margin loss, and for M ≥ 1 on the error. None without labels."""
    vacuous: bool
    """Whether it allows a loss of M, which no network exceeds."""


@dataclass(frozen=True)
class CnnBounds(NamedBounds[CnnBound]):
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
    appendix_b_relative: CnnBound
    appendix_b_root: CnnBound

    def __str__(self) -> str:
        k = self.constants
        constants = (
            f"W = {k.parameters:,}, L = {k.depth}, β = {k.beta:.4g}, ν = {k.nu:.4g}, "
            f"χ = {k.chi:.4g}, λ = {k.lipschitz:.4g}, n = {k.samples:,}, δ = {k.delta:g}, "
            f"M = {k.loss_range:g}"
        )
        return f"{constants}\n{super().__str__()}"
