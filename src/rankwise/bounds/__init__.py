"""Certificates, generalization bounds and operator norms for PyTorch classifiers.

- `verify` proves each sample safe under any attack, or finds a counterexample, for most
  feed-forward networks. `certified_error` and `certified_radius` rest on it.
- `generalization_bounds` and `empirical_rademacher` follow chapter 4 of the dissertation, for dense
  networks.
- `cnn_bounds` and `distance_from_init` follow Long and Sedghi's *Size-free generalization bounds
  for convolutional neural networks*.
- `conv_operator_norm`, `conv_norm_bound` and `conv_singular_values` measure one convolution.
- `compression_bound` turns the size of a compression set into a limit on the true error.

The papers' bounds have unknown constants, which are taken as 1: their values compare models and
certify nothing. A network that a function does not cover is refused with `rankwise.InputError`,
which names the layer. Outputs are read as in `rankwise.attacks`: a last softmax or sigmoid is
looked through, and a single output stands for class 1.
"""

from typing import Any

import torch
from torch import Tensor, nn

from rankwise.attacks.ascent import Fgsm
from rankwise.attacks.modules import check_labelled, checked_threat
from rankwise.bounds.certificates import Certifier, Verification
from rankwise.bounds.certificates.radius import proved_radii
from rankwise.bounds.chain import read_chain
from rankwise.bounds.cnn import cnn_bounds
from rankwise.bounds.convolutions import conv_norm_bound, conv_operator_norm, conv_singular_values
from rankwise.bounds.distance import Distance, distance_from_init
from rankwise.bounds.generalization import chain_bounds
from rankwise.bounds.pick_to_learn import compression_bound
from rankwise.bounds.rademacher import FIT_STEPS, RademacherEstimate, estimate_rademacher
from rankwise.bounds.results import Bound, Bounds, CnnBound, CnnBounds
from rankwise.errors import InputError
from rankwise.ops.precision import no_tf32
from rankwise.seeding import torch_stream
from rankwise.settings.attack import parse_size

__all__ = [
    "Bound",
    "Bounds",
    "CnnBound",
    "CnnBounds",
    "Distance",
    "RademacherEstimate",
    "Verification",
    "certified_error",
    "certified_radius",
    "cnn_bounds",
    "compression_bound",
    "conv_norm_bound",
    "conv_operator_norm",
    "conv_singular_values",
    "distance_from_init",
    "empirical_rademacher",
    "generalization_bounds",
    "verify",
]


@torch.inference_mode(False)
@torch.no_grad()
@no_tf32()
def generalization_bounds(
    model: nn.Module,
    x: Tensor,
    y: Tensor,
    epsilon: float,
    *,
    fraction: float = 1.0,
    theta: float = 0.05,
) -> Bounds:
    """Evaluate the bounds of the dissertation's chapter 4 for a dense network under ℓ∞ FGSM.

    They limit the Rademacher complexity, and so the generalization gap, by the spectral norms and
    ranks of the weight matrices. `Bounds` gives the formulas. Unknown constants are taken as 1, and
    the trained network's norms and ranks stand where the theorems fix them in advance. So the
    values compare models and certify nothing.

    The forward pass must be one chain of `nn.Linear` layers, dropout, flattening and ReLU,
    LeakyReLU, ELU, Tanh, Sigmoid, Softplus, SiLU or GELU, as modules or as functions. It may cast
    to fp32 or fp64, and end in a softmax, log-softmax or sigmoid.

    It may also begin with a fixed shift and scale, z = (x − mean) / std. The theorems are then
    applied to z: B and κ are measured there, so the shift is no bias, and the formulas take ε /
    min(std) for ε. The attack itself stays in the units of `x`.

    Args:
        model: A dense classifier from (n, ...) inputs to (n, classes) scores.
        x: The training samples, floats of shape (n, ...).
        y: Their class numbers, of shape (n,).
        epsilon: The size ε of the attack, in the units of `x`.
        fraction: The share of the samples that are attacked in Theorem 4.3.1.
        theta: The probability with which Theorem 3.2.2 may fail.

    Returns:
        One `Bound` for each theorem, and the constants that they were computed from.

    Raises:
        InputError: If the model has any other step, such as BatchNorm or a skip connection, or the
            data or a setting does not fit.

    Example:
        One layer of norm 2 and rank 2, on 100 samples of length 1. Without an attack the bound is 2
        / √100 · √(2 · 2 · ln √100), and the attack raises it:

        >>> import torch
        >>> from rankwise.bounds import generalization_bounds
        >>> model = torch.nn.Linear(2, 2, bias=False)
        >>> model.weight.data = torch.tensor([[2.0, 0.0], [0.0, 1.0]])
        >>> x, y = torch.eye(2).repeat(50, 1), torch.tensor([0, 1]).repeat(50)
        >>> bounds = generalization_bounds(model, x, y, 0.1)
        >>> round(bounds.corollary_4_3_1.value, 3), round(bounds.theorem_4_2_1.value, 2)
        (0.607, 1.18)
    """
    check_labelled(model, x, y)
    if not (0 <= fraction <= 1 and 0 < theta < 1):
        raise InputError(f"fraction={fraction} must be in [0, 1], and theta={theta} in (0, 1).")
    attack = Fgsm(checked_threat(x, epsilon, "inf", None))
    attacked = round(fraction * len(x))
    return chain_bounds(read_chain(model, x), x, y, attack, attacked, theta, torch_stream(0))


@torch.inference_mode(False)
@no_tf32()
def verify(
    model: nn.Module,
    x: Tensor,
    y: Tensor,
    epsilon: float,
    *,
    norm: str | float = "inf",
    clip: tuple[Any, Any] | None = None,
    effort: float = 1.0,
    seconds: float | None = None,
) -> Verification:
    """Prove each sample safe under any attack of size `epsilon`, or find an attack that breaks it.

    A sample is safe if its true class is proved to lead every other throughout the ball. It goes
    through intervals, an attack and linear relaxation (CROWN), and then optimised slopes and branch
    and bound on the model's device. For a ReLU network, enough effort settles every sample whose
    worst lead is not within rounding of 0. Proofs are computed in double precision, and allow for
    the rounding of the network's own fp32 arithmetic.

    It covers dense layers, convolutions, BatchNorm with running statistics, pooling, the standard
    activations, sums and concatenations of paths, reshapes, casts, and arithmetic with constants.

    Args:
        model: A classifier from (n, ...) inputs to (n, classes) scores.
        x: The samples, floats of shape (n, ...).
        y: Their class numbers, of shape (n,).
        epsilon: The radius ε of the ball around each sample, in the units of `x`.
        norm: The ball's norm, `"inf"` or `2`.
        clip: The range `(low, high)` that attacked samples must stay in. Each end is one number, or
            one for each feature or image channel.
        effort: The most work for each sample. 1 is about a second on one core, and 0 allows only
            intervals. It counts multiplications, so a verdict depends neither on the machine's
            speed nor on the other samples.
        seconds: A limit on the time for each sample, in place of `effort`.

    Returns:
        Each sample's verdict, proved margin, counterexample and method.

    Raises:
        InputError: If the model has a step that is not covered, such as attention or LayerNorm, or
            the data or a setting does not fit.

    Example:
        Class 0 leads by 0.8, 0.2 and −0.6, and an attack takes 2ε off each lead:

        >>> import torch
        >>> from rankwise.bounds import verify
        >>> model = torch.nn.Linear(2, 2, bias=False)
        >>> model.weight.data = torch.eye(2)
        >>> x, y = torch.tensor([[0.9, 0.1], [0.6, 0.4], [0.2, 0.8]]), torch.tensor([0, 0, 0])
        >>> found = verify(model, x, y, 0.25)
        >>> found.verdicts.tolist(), found.methods.tolist()
        (['safe', 'broken', 'broken'], ['intervals', 'attack', 'clean'])
        >>> round(found.margins[0].item(), 3), found.counterexamples[1]
        (0.3, tensor([0.3500, 0.6500]))
    """
    check_labelled(model, x, y)
    threat, effort = checked_threat(x, epsilon, norm, clip), parse_size("effort", effort)
    seconds = None if seconds is None else parse_size("seconds", seconds)
    return Certifier(model, x, threat).verify(x, y, effort, seconds)


@torch.inference_mode(False)
@no_tf32()
def certified_radius(
    model: nn.Module,
    x: Tensor,
    y: Tensor,
    *,
    norm: str | float = "inf",
    clip: tuple[Any, Any] | None = None,
    effort: float = 0.25,
) -> Tensor:
    """Find for each sample an ε up to which it is proved safe.

    It bisects with `verify`, in about a dozen tries, until an ε that is 0.5% larger has failed.

    Args:
        model: A classifier of the kind that `verify` takes.
        x: The samples, floats of shape (n, ...).
        y: Their class numbers, of shape (n,).
        norm: The ball's norm, `"inf"` or `2`.
        clip: The range `(low, high)` that attacked samples must stay in, as in `verify`.
        effort: The most work for each sample in each try, as in `verify`.

    Returns:
        The radii, in the units of `x`, as doubles of shape (n,) on the CPU. A misclassified sample
        has 0.

    Raises:
        InputError: If the model has a step that is not covered, or the data or a setting does not
            fit.

    Example:
        Class 0 leads by 0.8, 0.2 and −0.6, and an attack takes 2ε off each lead:

        >>> import torch
        >>> from rankwise.bounds import certified_radius
        >>> model = torch.nn.Linear(2, 2, bias=False)
        >>> model.weight.data = torch.eye(2)
        >>> x, y = torch.tensor([[0.9, 0.1], [0.6, 0.4], [0.2, 0.8]]), torch.tensor([0, 0, 0])
        >>> certified_radius(model, x, y).round(decimals=2).tolist()
        [0.4, 0.1, 0.0]
    """
    check_labelled(model, x, y)
    threat, effort = checked_threat(x, 0, norm, clip), parse_size("effort", effort)
    return proved_radii(Certifier(model, x, threat), x, y, effort)


def certified_error(
    model: nn.Module,
    x: Tensor,
    y: Tensor,
    epsilon: float,
    *,
    norm: str | float = "inf",
    clip: tuple[Any, Any] | None = None,
    effort: float = 1.0,
) -> float:
    """Prove an upper limit on the error on (x, y) under any attack of size `epsilon`.

    It is the share of the samples that `verify` does not prove safe.

    Args:
        model: A classifier of the kind that `verify` takes.
        x: The samples, floats of shape (n, ...).
        y: Their class numbers, of shape (n,).
        epsilon: The radius ε of the ball around each sample, in the units of `x`.
        norm: The ball's norm, `"inf"` or `2`.
        clip: The range `(low, high)` that attacked samples must stay in, as in `verify`.
        effort: The most work for each sample. 1 is about a second on one core, which only the
            samples that are hard to settle use.

    Returns:
        The share of the samples that are not proved safe, from 0 to 1. No attack breaks more. A
        value of 1 says that nothing was proved, and not that the network is weak.

    Raises:
        InputError: If the model has a step that is not covered, such as attention or LayerNorm, or
            the data or a setting does not fit.

    Example:
        Class 0 leads by 0.8, 0.4, 0.2 and −0.6, and an attack takes 2ε off each lead:

        >>> import torch
        >>> from rankwise.bounds import certified_error
        >>> model = torch.nn.Linear(2, 2, bias=False)
        >>> model.weight.data = torch.eye(2)
        >>> x = torch.tensor([[0.9, 0.1], [0.7, 0.3], [0.6, 0.4], [0.2, 0.8]])
        >>> y = torch.tensor([0, 0, 0, 0])
        >>> [certified_error(model, x, y, epsilon) for epsilon in (0, 0.15, 0.3)]
        [0.25, 0.5, 0.75]
    """
    found = verify(model, x, y, epsilon, norm=norm, clip=clip, effort=effort)
    return (~found.safe).double().mean().item()


@torch.inference_mode(False)
@torch.enable_grad()
def empirical_rademacher(
    model: nn.Module,
    x: Tensor,
    y: Tensor,
    epsilon: float,
    *,
    draws: int = 5,
    steps: int = FIT_STEPS,
    seed: int = 0,
) -> RademacherEstimate:
    """Estimate from below how well networks like `model` can fit random signs under ℓ∞ FGSM.

    This is the adversarial Rademacher complexity that Theorems 4.2.1 and 4.2.2 bound: E sup (1/m) Σ
    δᵢ g(f(x̃ᵢ), yᵢ), for random signs δᵢ, the cross-entropy g and attacked samples x̃ᵢ. Each draw
    of signs is fitted by gradient ascent, with a new network f that has the model's activations,
    norms and ranks, and no biases.

    Args:
        model: A dense classifier, of the kind that `generalization_bounds` takes.
        x: The training samples, floats of shape (m, ...).
        y: Their class numbers, of shape (m,).
        epsilon: The size ε of the attack, in the units of `x`.
        draws: How many sets of signs are fitted.
        steps: The full-batch steps of each fit.
        seed: The seed of the signs and of the starting weights.

    Returns:
        The mean over the draws, with its 95% interval.

    Raises:
        InputError: If the model is not a chain of dense layers, or the data or a setting does not
            fit.

    Example:
        The estimate lies well below the 0.607 that `generalization_bounds` gives here:

        >>> import torch
        >>> from rankwise.bounds import empirical_rademacher
        >>> model = torch.nn.Linear(2, 2, bias=False)
        >>> model.weight.data = torch.tensor([[2.0, 0.0], [0.0, 1.0]])
        >>> x, y = torch.eye(2).repeat(50, 1), torch.tensor([0, 1]).repeat(50)
        >>> round(empirical_rademacher(model, x, y, 0, steps=20).value, 2)
        0.15
    """
    check_labelled(model, x, y)
    if draws < 1 or steps < 1:
        raise InputError(f"draws={draws} and steps={steps} must both be at least 1.")
    threat, stream = checked_threat(x, epsilon, "inf", None), torch_stream(seed, "rademacher")
    return estimate_rademacher(read_chain(model, x), x, y, threat, draws, steps, stream)
