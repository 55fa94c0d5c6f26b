"""From a trained CNN, its initial weights and its data to the size-free bounds."""

import math
from dataclasses import replace

import mpmath
import torch
from torch import Tensor, nn

from rankwise.attacks.modules import check_labelled, logits_of
from rankwise.attacks.scores import lead
from rankwise.bounds import cnn_formulas as formulas
from rankwise.bounds.cnn_assumptions import has_fixed_readout, unmet_in_theorem_2_1
from rankwise.bounds.cnn_formulas import CnnConstants
from rankwise.bounds.cnn_reading import Initial, TracedCnn, read_pair
from rankwise.bounds.distance import distance_between, spectral_norm
from rankwise.bounds.formulas import Real
from rankwise.bounds.network import TracedLayer
from rankwise.bounds.results import CnnBound, CnnBounds
from rankwise.data.streamed import Streamed
from rankwise.errors import InputError
from rankwise.ops.chunks import joined
from rankwise.ops.convolution import row_norm_sum
from rankwise.ops.precision import no_tf32

RADIUS_BATCH = 256
THEOREM_C, BIG_O = "the theorem's constant C, taken as 1", "the constant in O(·), taken as 1"
UNMOVED = "The weights equal the initial ones. A state dict changes with its model, unless copied."


@torch.inference_mode(False)
@torch.no_grad()
@no_tf32()
def cnn_bounds(
    model: nn.Module,
    initial: Initial,
    x: Tensor,
    y: Tensor | None = None,
    *,
    margin: float = 1.0,
    delta: float = 0.05,
    eta: float = 1.0,
    samples: int | None = None,
    l1: bool = False,
    loss_range: float = 1.0,
) -> CnnBounds:
    """Evaluate Long and Sedghi's size-free bounds on a CNN's generalization gap.

    They use the number of parameters W and the distance β from the initial weights, of which
    neither grows with the image. `CnnBounds` gives the formulas. The loss is the margin loss, 1 −
    lead / `margin` kept within 0 and `loss_range`, where the lead is the true class's logit minus
    the largest other one. Unknown constants are taken as 1, so the values compare models and
    certify nothing.

    The model must be one chain of `nn.Conv2d`, `nn.Linear`, standard activations, dropout and
    flattening. It may have max pooling whose windows lie apart, average pooling (global or local)
    that cannot lengthen its input, and a fixed shift and scale before the first layer. Biases, and
    activations that are not 1-Lipschitz or not 0 at 0, are accepted and listed in each bound's
    `broken`.

    Args:
        model: The trained network.
        initial: A copy of the model, or of its state dict, from before training. Take it with
            `copy.deepcopy`, since a state dict changes as its model trains.
        x: The training set, of shape (n, channels, rows, columns), or example inputs.
        y: The class numbers of `x`, of shape (n,). With them, each bound also gets its `risk`.
        margin: The lead at which the loss reaches 0.
        delta: The probability δ with which a theorem may fail.
        eta: The share η of the training loss that the relative forms add.
        samples: The size of the training set, if `x` holds only examples.
        l1: Whether β is the distance's `l1_bound`, as in the paper's ℓ1 corollary.
        loss_range: M, the cap on the loss.

    Returns:
        One `CnnBound` for each form of each theorem, with the distance and the constants.

    Raises:
        InputError: If the model has a skip connection, a normalisation layer, overlapping max
            pooling or any other step, if `initial` does not fit it, or if a setting is out of
            range.

    Example:
        Nine weights that moved by β = 0.9 in operator norm, with 10,000 training samples:

        >>> import copy, torch
        >>> from rankwise.bounds import cnn_bounds
        >>> conv = torch.nn.Conv2d(1, 1, 3, padding=1, padding_mode="circular", bias=False)
        >>> _ = torch.nn.init.dirac_(conv.weight)  # the identity
        >>> model = torch.nn.Sequential(conv, torch.nn.Flatten())
        >>> initial = copy.deepcopy(model)
        >>> conv.weight.data += 0.1  # in place of training
        >>> x = torch.full((1, 1, 4, 4), 0.25)
        >>> round(cnn_bounds(model, initial, x, samples=10_000).theorem_3_1_linear.value, 4)
        0.0899
    """
    if not (0 < margin < math.inf and 0 < eta < math.inf and 0 < delta < 1):
        raise InputError(
            f"margin={margin} and eta={eta} must be above 0, and delta={delta} in (0, 1)."
        )
    if not 0 < loss_range < math.inf:
        raise InputError(f"loss_range={loss_range} must be a finite number above 0.")
    if samples is not None and not (1 <= samples < math.inf and samples == int(samples)):
        raise InputError(f"samples={samples} must be the size of the training set, at least 1.")
    now, start = read_pair(model, initial, x[:2] if isinstance(x, Streamed) else x)
    chi, loss = _radius(now, x), None if y is None else margin_loss(model, x, y, margin, loss_range)
    distance = distance_between(now, start)
    initial_norms = [spectral_norm(layer.weight, layer.geometry) for layer in start.layers]
    k = CnnConstants(
        parameters=sum(map(_size, now.layers)),
        beta=distance.l1_bound if l1 else distance.total,
        nu=max(max(initial_norms) - 1, 0.0),
        chi=chi,
        lipschitz=(1 if now.trace.result[0].numel() == 1 else math.sqrt(2)) / margin,
        samples=int(samples or len(x)),
        delta=delta,
        norms=tuple(spectral_norm(layer.weight, layer.geometry) for layer in now.layers),
        changes=tuple(map(_row_norms_of_change, now.layers, start.layers)),
        width=max(map(_width, now.layers)),
        loss_range=loss_range,
    )
    remarks = [UNMOVED] * (k.beta == 0)
    if y is None and samples is None:
        remarks.append(f"n is {len(x):,}, the length of x. Pass the training set's as `samples`.")
    readout, basic = has_fixed_readout(now, start), k
    if readout:  # §2.1 counts w in neither W nor L
        trained = k.parameters - _size(now.layers[-1])
        basic = replace(k, parameters=trained, norms=k.norms[:-1], changes=k.changes[:-1])
    general = now.unmet_assumptions()
    strict = general + unmet_in_theorem_2_1(now, initial_norms, readout)
    scaled = [f"Inputs are longer than 1, so χλ stands for λ, with χ = {k.chi:.4g}."] * (k.chi > 1)

    def bound(
        name: str,
        value: Real,
        broken: tuple[str, ...],
        notes: list[str],
        condition: str = "",
        applies: bool = True,
        factor: float = 1.0,
    ) -> CnnBound:
        """Wrap one formula's `value` as a `CnnBound`, with notes if it is vacuous or inapplicable.

        Its `risk` is the value plus `factor` times the training loss.
        """
        risk = float(value) + factor * (loss or 0)
        vacuous = risk >= loss_range
        verdicts = [f"Does not apply: this form needs {condition}."] * (not applies)
        verdicts += [f"Vacuous: the margin loss is never above {loss_range:g}."] * vacuous
        times = f"{factor:g} × " * (factor != 1)
        return CnnBound(
            name,
            f"expected margin loss − {times}training margin loss",
            float(value),
            float(mpmath.log10(value)),
            BIG_O if name.startswith("Equation") else THEOREM_C,
            broken,
            " ".join(verdicts + notes + remarks),
            condition=condition,
            applies=applies,
            risk=None if loss is None else risk,
            vacuous=vacuous,
        )

    far, wide = k.beta >= 5, formulas.general_root_holds(k)
    first, second = "Theorem 2.1", "Theorem 3.1"
    step = formulas.union(basic)
    stepped = [*scaled, f"Theorem 2.1 at β = {step.beta:g} and δ = {step.delta:.3g}."]
    return CnnBounds(
        k,
        distance,
        loss,
        bound(f"{first}, relative", formulas.basic_relative(basic), strict, scaled, factor=1 + eta),
        bound(f"{first}, root", formulas.basic_root(basic), strict, scaled, "β ≥ 5", far),
        bound(f"{first}, linear", formulas.basic_linear(basic), strict, scaled, "β < 5", not far),
        bound(f"{second}, relative", formulas.general_relative(k), general, [], factor=1 + eta),
        bound(f"{second}, root", formulas.general_root(k), general, [], "χλβe^β ≥ 5", wide),
        bound(f"{second}, linear", formulas.general_linear(k), general, []),
        bound("Equation 1", formulas.basic_root(basic), strict, scaled),
        bound("Equation 2 (Bartlett et al.)", formulas.bartlett(basic), general, scaled),
        bound(
            "Appendix B, relative", formulas.basic_relative(step), strict, stepped, factor=1 + eta
        ),
        bound("Appendix B, root", formulas.basic_root(step), strict, stepped),
    )


def margin_loss(model: nn.Module, x: Tensor, y: Tensor, margin: float, cap: float = 1.0) -> float:
    """Run `model` on (x, y), and return its mean margin loss.

    That is clamp(1 − (z_y − maxₖ≠y zₖ) / margin, 0, cap), for the logits z. Raises `InputError` if
    the data does not fit the model, or a logit is not finite.

    It is at least the error, if cap ≥ 1.

    It moves with two logits at once, so λ = √2 / margin, or 1 / margin for a single output.
    """
    if not isinstance(x, Streamed):  # that was checked when it was first read
        check_labelled(model, x, y)
    logits = logits_of(model, x).double()
    if not logits.isfinite().all():
        raise InputError("The model's outputs are not finite. Check its weights and their dtype.")
    return (1 + lead(logits, y.to(x.device).long()) / margin).clamp(0, cap).mean().item()


def _radius(cnn: TracedCnn, x: Tensor) -> float:
    """Return χ, the largest ℓ2 norm of an input to the first layer, after any shift and scale."""
    inputs = (
        cnn.trace.value_at(cnn.layers[0].step.sources[0], batch) for batch in x.split(RADIUS_BATCH)
    )
    lengths = (batch.flatten(1).double().norm(dim=1) for batch in inputs)
    radius = joined(lengths, len(x)).max().item()
    if not math.isfinite(radius):
        raise InputError("x has a missing or infinite value. Fill it in or remove that sample.")
    return radius


def _width(layer: TracedLayer) -> int:
    """Count the values in one sample's input or output of `layer`, whichever has more."""
    return max(layer.step.input[0].numel(), layer.step.output[0].numel())


def _size(layer: TracedLayer) -> int:
    """Count the weights and biases of `layer`."""
    return layer.weight.numel() + (0 if layer.bias is None else layer.bias.numel())


def _row_norms_of_change(layer: TracedLayer, first: TracedLayer) -> float:
    """Sum the ℓ2 norms of the rows of a layer's change in weights, as a matrix.

    That is ‖op(K)ᵀ − op(K₀)ᵀ‖₂,₁, for the weights K of `layer` and the initial K₀ of `first`.
    """
    change = layer.weight - first.weight
    if layer.geometry is None:
        return change.norm(dim=1).sum().item()
    return row_norm_sum(change, layer.geometry)
