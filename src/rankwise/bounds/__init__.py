"""Certificates and generalization bounds for classifiers.

`certified_error` takes most feed-forward networks.
Chapter 4's bounds take any `nn.Module` whose forward pass is one chain of `nn.Linear` layers,
element-wise activations and dropout, after any fixed shift and scale. The size-free bounds of
`cnn_bounds` also take `nn.Conv2d` layers and pooling. Anything else is refused by name, with
`rankwise.InputError`.
"""

from typing import Any

import torch
from torch import Tensor, nn

from rankwise.attacks.ascent import Fgsm
from rankwise.attacks.modules import check_labelled, checked_threat
from rankwise.bounds.certificates import Certifier
from rankwise.bounds.chain import read_chain
from rankwise.bounds.cnn import cnn_bounds
from rankwise.bounds.convolutions import conv_norm_bound, conv_operator_norm, conv_singular_values
from rankwise.bounds.distance import Distance, distance_from_init
from rankwise.bounds.generalization import chain_bounds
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
    "certified_error",
    "cnn_bounds",
    "conv_norm_bound",
    "conv_operator_norm",
    "conv_singular_values",
    "distance_from_init",
    "empirical_rademacher",
    "generalization_bounds",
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
    """Every bound of chapter 4 for the training set (x, y), under ℓ∞ FGSM of size `epsilon`.

    `fraction` of the samples are attacked in Theorem 4.3.1, and Theorem 3.2.2 holds with
    probability 1 − `theta`. Unknown constants are taken as 1, so the values compare models and
    certify nothing.
    """
    check_labelled(model, x, y)
    if not (0 <= fraction <= 1 and 0 < theta < 1):
        raise InputError(f"fraction={fraction} must be in [0, 1], and theta={theta} in (0, 1).")
    attack = Fgsm(checked_threat(x, epsilon, "inf", None))
    attacked = round(fraction * len(x))
    return chain_bounds(read_chain(model, x), x, y, attack, attacked, theta, torch_stream(0))


@torch.inference_mode(False)
@no_tf32()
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
    """An upper bound on the error on (x, y) under any attack of size `epsilon` within `clip`.

    An `effort` of 1 spends up to about half a minute on what the quick methods leave open.
    """
    check_labelled(model, x, y)
    certifier = Certifier(
        model, x, checked_threat(x, epsilon, norm, clip), parse_size("effort", effort)
    )
    return (~certifier.certify(x, y).safe).double().mean().item()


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
    """The complexity that Theorems 4.2.1 and 4.2.2 bound, estimated from below.

    Each draw fits random signs, for `steps` full-batch steps, with a new network that has the
    model's norms and ranks and no biases.
    """
    check_labelled(model, x, y)
    if draws < 1 or steps < 1:
        raise InputError(f"draws={draws} and steps={steps} must both be at least 1.")
    threat, stream = checked_threat(x, epsilon, "inf", None), torch_stream(seed, "rademacher")
    return estimate_rademacher(read_chain(model, x), x, y, threat, draws, steps, stream)
