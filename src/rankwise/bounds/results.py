"""The bounds as named results, each with what it leaves out."""

import math
from dataclasses import dataclass
from typing import Generic, TypeVar, cast

from rankwise.bounds.cnn_formulas import CnnConstants
from rankwise.bounds.distance import Distance
from rankwise.bounds.formulas import Constants


@dataclass(frozen=True)
class Bound:
    """One theorem's value for one model, with what it leaves out. It prints as text.

    Attributes:
        name: The theorem, such as `"Theorem 4.2.1"`.
        quantity: What is bounded.
        value: The bound. It is infinite if the bound is, or is too large for a float.
        log10: Its logarithm, which stays finite where `value` overflows.
        omitted: The constant that the value leaves out.
        broken: The theorem's assumptions that this model or attack does not meet.
        note: Remarks, such as why the value is infinite or vacuous.
        layer: Where the network is split, counting from 1, for a bound that splits it.

    Example:
        >>> import torch
        >>> from rankwise.bounds import generalization_bounds
        >>> model = torch.nn.Linear(2, 2, bias=False)
        >>> model.weight.data = torch.tensor([[2.0, 0.0], [0.0, 1.0]])
        >>> x, y = torch.eye(2).repeat(50, 1), torch.tensor([0, 1]).repeat(50)
        >>> bound = generalization_bounds(model, x, y, 0.1).corollary_4_3_1
        >>> print(str(bound).splitlines()[0])
        Corollary 4.3.1: the natural Rademacher complexity ≤ 0.607
        >>> bound.broken  # the model meets every assumption
        ()
    """

    name: str
    quantity: str
    value: float
    log10: float
    omitted: str
    broken: tuple[str, ...]
    note: str = ""
    layer: int | None = None

    def __str__(self) -> str:
        overflows = math.isinf(self.value) and math.isfinite(self.log10)
        size = f"10^{self.log10:.1f}" if overflows else f"{self.value:.4g}"
        where = f", split at layer {self.layer}" if self.layer else ""
        lines = [f"{self.name}: {self.quantity} ≤ {size}{where}", f"  Left out: {self.omitted}"]
        lines += [f"  Not met: {assumption}" for assumption in self.broken]
        return "\n".join([*lines, f"  {self.note}"] if self.note else lines)


B = TypeVar("B", bound=Bound)


class NamedBounds(Generic[B]):
    """The base of results that hold several bounds as attributes. It prints them all."""

    def named(self) -> dict[str, B]:
        """Return a dict of the attributes that hold a single bound."""
        return {name: cast(B, it) for name, it in vars(self).items() if isinstance(it, Bound)}

    def __str__(self) -> str:
        return "\n".join(map(str, self.named().values()))


@dataclass(frozen=True)
class Bounds(NamedBounds[Bound]):
    """The result of `generalization_bounds`: a `Bound` for each theorem of chapter 4.

    `named()` gives them as a dict, and printing shows them all. The formulas use these symbols:

    | Symbol | In `constants` | Meaning |
    | --- | --- | --- |
    | cⱼ | `norms` | The spectral norm of each of the L weight matrices |
    | rⱼ | `ranks` | The rank of each, measured by SVD and not read from its shape |
    | p | `width` | The largest dimension of any matrix |
    | B | `radius` | The largest ℓ2 norm of a training sample |
    | κ | `kappa` | The smallest size of any entry of any sample's input gradient |
    | m | `samples` | The number of training samples |
    | ε | `epsilon` | The size of the attack |

    Δ is (B + √p·ε)·∏cⱼ. Lemma 4.2.1's factor Γ is 0 without an attack, and grows with ε / κ. So κ =
    0, as with dead ReLU units, makes the adversarial bounds infinite.

    Each bound's `broken` lists the assumptions that are not met: biases, an activation that is not
    1-Lipschitz, 1-smooth or zero at zero, and an attack other than unclipped ℓ∞ FGSM. Theorems
    4.3.1 and 3.2.2 use the smaller of Theorems 4.2.1 and 4.2.2 (Remark 4.2.2).

    Attributes:
        constants: The values above, for the samples after any fixed shift and scale.
        lemma_4_2_1: The logarithm of the covering number, at the radius Δ/√m that Theorem 4.2.1's
            proof uses.
        theorem_4_2_1: The adversarial Rademacher complexity, from the whole network: Δ/√m ·
            √(p·Σrⱼ·ln(L·√m·(1 + Γ/(B + √p·ε)))).
        lemma_4_2_3: The same complexity, splitting the network at each layer in turn. Γ is taken at
            the depth of the split, as in the proof. This tuple is not in `named()`.
        theorem_4_2_2: The best split among the first layers of each rank. With inputs in the plane
            the first matrix has rank 2, so only an early layer of rank 1 can do better.
        corollary_4_3_1: Theorem 4.2.1 at ε = 0.
        corollary_4_3_2: Theorem 4.2.2 at ε = 0.
        theorem_4_3_1: The complexity when only `fraction` of the samples are attacked.
        theorem_3_2_2: The expected adversarial loss, capped at 1 as that theorem needs. It is
            vacuous from 1 up.
        remark_4_3_1: The order of what the attack adds to the bound, without logarithms:
            ∏cⱼ·ε·p·√(Σrⱼ/m). The sum ends at the first layer of rank at most 2, if there is one.

    Example:
        >>> import torch
        >>> from rankwise.bounds import generalization_bounds
        >>> model = torch.nn.Linear(2, 2, bias=False)
        >>> model.weight.data = torch.tensor([[2.0, 0.0], [0.0, 1.0]])
        >>> x, y = torch.eye(2).repeat(50, 1), torch.tensor([0, 1]).repeat(50)
        >>> bounds = generalization_bounds(model, x, y, 0.1)
        >>> bounds.constants.norms, bounds.constants.ranks, bounds.constants.radius
        ((2.0,), (2,), 1.0)
        >>> round(bounds.named()["remark_4_3_1"].value, 4)  # 2 · 0.1 · 2 · √(2 / 100)
        0.0566
    """

    constants: Constants
    lemma_4_2_1: Bound
    theorem_4_2_1: Bound
    lemma_4_2_3: tuple[Bound, ...]
    theorem_4_2_2: Bound
    corollary_4_3_1: Bound
    corollary_4_3_2: Bound
    theorem_4_3_1: Bound
    theorem_3_2_2: Bound
    remark_4_3_1: Bound


@dataclass(frozen=True, kw_only=True)
class CnnBound(Bound):
    """One form of a size-free bound for one CNN. It is a `Bound`, and prints as text.

    Attributes:
        name: The theorem and its form, such as `"Theorem 3.1, root"`.
        quantity: What is bounded.
        value: The term that the theorem adds to the training loss, without η times that loss. It is
            computed whether or not the form applies.
        log10: Its logarithm, which stays finite where `value` overflows.
        omitted: The constant that the value leaves out.
        broken: The theorem's assumptions that this model does not meet.
        note: Remarks, such as that the form does not apply.
        layer: Always None, since these bounds do not split the network.
        condition: When this form of the theorem applies; empty for always.
        applies: Whether `condition` holds.
        risk: The bound with the training loss added. It limits the expected margin loss, and so the
            error if M ≥ 1. None without labels.
        vacuous: Whether the bound reaches M, which the loss never exceeds.

    Example:
        >>> import copy, torch
        >>> from rankwise.bounds import cnn_bounds
        >>> conv = torch.nn.Conv2d(1, 1, 3, padding=1, padding_mode="circular", bias=False)
        >>> _ = torch.nn.init.dirac_(conv.weight)  # the identity
        >>> model = torch.nn.Sequential(conv, torch.nn.Flatten())
        >>> initial = copy.deepcopy(model)
        >>> conv.weight.data += 0.1  # in place of training
        >>> x = torch.full((1, 1, 4, 4), 0.25)
        >>> bound = cnn_bounds(model, initial, x, samples=10_000).theorem_2_1_root
        >>> bound.condition, bound.applies, bound.vacuous  # here β is 0.9
        ('β ≥ 5', False, False)
    """

    condition: str
    applies: bool
    risk: float | None
    vacuous: bool


@dataclass(frozen=True)
class CnnBounds(NamedBounds[CnnBound]):
    """The result of `cnn_bounds`: a `CnnBound` for each form of Long and Sedghi's theorems.

    Each is a term that is added to the training loss. `named()` gives them as a dict, and printing
    shows them all. The formulas use η, which is `eta`, and these symbols:

    | Symbol | In `constants` | Taken as |
    | --- | --- | --- |
    | W | `parameters` | The number of weights and biases |
    | β | `beta` | `distance.total`, or `distance.l1_bound` under `l1=True` |
    | ν | `nu` | The largest initial operator norm minus 1, and at least 0 |
    | χ | `chi` | The largest ℓ2 norm in `x`, after any fixed shift and scale |
    | λ | `lipschitz` | √2 / `margin`, or 1 / `margin` for a single output |
    | M | `loss_range` | The most that the margin loss can be |
    | n | `samples` | The number of training samples |
    | L | `depth` | The number of layers |
    | δ | `delta` | The probability with which a theorem may fail |

    Theorem 2.1 and Equations 1 and 2 assume χ ≤ 1. For longer inputs they use χλ for λ, as the
    proof of Lemma 2.5 allows. They are stated for M = 1, and take M where Lemma 2.3 has it. Theorem
    2.1 and Equation 1 raise λ to at least 1. In Theorem 3.1, W's factor is kept from falling below
    0 at a tiny β.

    Theorem 2.1 and Appendix B also assume equal channels and kernels, zero padding, no pooling or
    strides, initial norms of 1, and a fixed unit vector as the last layer, which they do not count
    in W. Few networks meet that, so Theorem 3.1 is usually the one to read.

    Attributes:
        constants: The values above.
        distance: How far each layer is from its initial weights.
        margin_loss: The mean margin loss on the training set. None without labels.
        theorem_2_1_relative: M(W(β + ln λn) + ln 1/δ) / n, and η times the training loss.
        theorem_2_1_root: M√((W(β + ln λ) + ln 1/δ) / n), for β ≥ 5.
        theorem_2_1_linear: βλ√(W/n) + M√(ln(1/δ)/n), for β < 5.
        theorem_3_1_relative: M(W(β + νL + ln χλβn) + ln 1/δ) / n, and η times the training loss.
        theorem_3_1_root: M√((W(β + νL + ln χλβ) + ln 1/δ) / n), for χλβe^β ≥ 5.
        theorem_3_1_linear: χλβ(1 + ν + β/L)ᴸ√(W/n) + M√(ln(1/δ)/n).
        equation_1: As `theorem_2_1_root`: the order of growth for a β not fixed in advance.
        bartlett: Equation 2, Bartlett et al.'s earlier bound, which grows with the image. It uses
            the exact (2,1)-norm of each op(K)ᵀ − op(K₀)ᵀ.
        appendix_b_relative: The union bound behind Equation 1: `theorem_2_1_relative` at β = 5·2ʲ
            and δ/(2j²), for the least j ≥ 1 that covers the distance.
        appendix_b_root: The same for `theorem_2_1_root`.

    Example:
        >>> import copy, torch
        >>> from rankwise.bounds import cnn_bounds
        >>> conv = torch.nn.Conv2d(1, 1, 3, padding=1, padding_mode="circular", bias=False)
        >>> _ = torch.nn.init.dirac_(conv.weight)  # the identity
        >>> model = torch.nn.Sequential(conv, torch.nn.Flatten())
        >>> initial = copy.deepcopy(model)
        >>> conv.weight.data += 0.1  # in place of training
        >>> x = torch.full((1, 1, 4, 4), 0.25)
        >>> bounds = cnn_bounds(model, initial, x, samples=10_000)
        >>> bounds.constants.parameters, round(bounds.constants.beta, 3), bounds.constants.chi
        (9, 0.9, 1.0)
        >>> round(bounds.named()["theorem_2_1_linear"].value, 4)  # (0.9·√2·3 + √ln 20) / 100
        0.0555
    """

    constants: CnnConstants
    distance: Distance
    margin_loss: float | None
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
