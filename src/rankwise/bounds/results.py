"""The bounds as named results, each with what it leaves out."""

import math
from dataclasses import dataclass, fields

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


@dataclass(frozen=True)
class Bounds:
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

    def named(self) -> dict[str, Bound]:
        """All but Lemma 4.2.3's, by attribute name."""
        members = {item.name: getattr(self, item.name) for item in fields(self)}
        return {name: bound for name, bound in members.items() if isinstance(bound, Bound)}

    def __str__(self) -> str:
        return "\n".join(map(str, self.named().values()))
