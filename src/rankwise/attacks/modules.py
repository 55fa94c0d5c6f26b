"""Running an attack on any `nn.Module`, and leaving the module as it was."""

import copy
import math
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

import torch
from torch import Tensor, nn

from rankwise.attacks.base import Attack, Network, autograd_grad
from rankwise.attacks.heads import as_logits
from rankwise.attacks.threat import Threat
from rankwise.errors import InputError
from rankwise.ops.chunks import joined
from rankwise.ops.modes import evaluating
from rankwise.ops.precision import no_autocast, no_tf32, widen
from rankwise.ops.recurrent import differentiable_rnns
from rankwise.settings.attack import parse_norm, parse_size

# To bound memory, a batch has at most this many input values, and this many samples.
BATCH_VALUES, BATCH_SAMPLES = 500_000, 10_000
PROBES = 4
"""The samples on which the kind of a model's output is found."""


@contextmanager
def full_precision(model: nn.Module, x: Tensor) -> Iterator[tuple[Network, Tensor]]:
    """Yield `model` as a function to (n, classes) logits, in evaluation mode and at least fp32.

    With it comes an empty tensor that has the function's device and dtype. Half precision would
    round many input gradients to zero.
    """
    with torch.inference_mode(False), torch.no_grad():
        tensors = list(chain(model.parameters(), model.buffers()))
        if any(each.dtype in (torch.float16, torch.bfloat16) for each in tensors):
            model = _fp32_copy(model)
        elif any(each.is_inference() for each in tensors):  # autograd cannot use those
            model = copy.deepcopy(model)
        device = next(iter(tensors), x).device
        like = next(model.parameters(), torch.empty(0, device=device)).new_empty(0)
        with evaluating(model), no_autocast(like), no_tf32(), differentiable_rnns(model):
            yield as_logits(model, x[:PROBES].to(like)), like


def _fp32_copy(model: nn.Module) -> nn.Module:
    """Copy a half-precision model in fp32.

    Each layer with weights widens its inputs, since `forward` may still call `x.half()`.
    """

    def widen_inputs(_: nn.Module, inputs: tuple[Any, ...]) -> tuple[Any, ...]:
        """Cast a layer's half-precision inputs to fp32, as a forward pre-hook."""
        return tuple(
            widen(x) if isinstance(x, Tensor) and x.is_floating_point() else x for x in inputs
        )

    model = copy.deepcopy(model).float()
    for layer in model.modules():
        if any(True for _ in layer.parameters(recurse=False)):
            layer.register_forward_pre_hook(widen_inputs)
    return model


def batch_size(x: Tensor) -> int:
    """Return how many samples like those of `x` go into one batch, to bound the memory."""
    return max(1, min(BATCH_VALUES // math.prod(x.shape[1:]), BATCH_SAMPLES))


def batches(x: Tensor, y: Tensor, like: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield copies of (x, y) in batches, on the device and in the dtype of `like`."""
    size = batch_size(x)
    for points, labels in zip(x.split(size), y.split(size), strict=True):
        yield points.detach().to(like, copy=True), labels.to(like.device, torch.long, copy=True)


def check_labelled(model: nn.Module, x: Tensor, y: Tensor) -> None:
    """Raise `InputError` unless `model` is an `nn.Module` that can classify (x, y).

    x must hold finite floats, and y one of the model's class numbers for each sample. The model is
    run on two samples to check this.
    """
    if not isinstance(model, nn.Module):
        raise InputError("The model must be an nn.Module. For a loaded run, pass its `.network`.")
    if not isinstance(x, Tensor) or not isinstance(y, Tensor) or not x.is_floating_point():
        raise InputError("x must be a tensor of floats, and y a tensor of class numbers.")
    if x.ndim < 2 or y.shape != x.shape[:1] or len(x) == 0:
        raise InputError(
            f"x has shape {tuple(x.shape)} and y has {tuple(y.shape)}. They must be (n, ...) and "
            "(n,), with at least one sample."
        )
    if not x.isfinite().all():
        raise InputError("x has a missing or infinite value. Fill it in or remove that sample.")
    try:
        classes = logits_of(model, x[:2]).shape[1]
    except RuntimeError as error:
        raise InputError(
            f"The model fails on samples of shape {tuple(x.shape[1:])}: {error}"
        ) from error
    if y.min() < 0 or y.max() >= classes or (y != y.long()).any():
        raise InputError(f"The model has {classes} classes, so y must be from 0 to {classes - 1}.")


def checked_threat(x: Tensor, epsilon: float, norm: str | float, clip: Any) -> Threat:
    """Build a `Threat` from a user's `epsilon`, `norm` and `clip`.

    Raises `InputError` if one of them is invalid, or if x lies outside `clip`.
    """
    ends = None if clip is None else _ends(x, clip)
    threat = Threat(parse_size("epsilon", epsilon), parse_norm("norm", norm), ends)
    if ends and not threat.clipped(x).equal(x):
        raise InputError(
            f"x runs from {x.min():g} to {x.max():g}, outside clip={clip}. Give x, epsilon and "
            "clip in the same units, and normalise inside the model."
        )
    return threat


def _ends(x: Tensor, clip: Any) -> tuple[Tensor, Tensor]:
    """Expand a user's `clip` to a lowest and a highest value for each feature of x.

    Each is None, one number, one for each feature, or for images one for each channel.
    """
    ends = []
    try:
        for end, unlimited in zip(clip, (-math.inf, math.inf), strict=True):
            values = torch.as_tensor(unlimited if end is None else end, dtype=torch.float64)
            if values.shape == x.shape[1:2]:
                values = values.reshape(-1, *[1] * (x.ndim - 2))
            ends.append(values.detach().expand(1, *x.shape[1:]))
    except (RuntimeError, TypeError, ValueError):
        raise InputError(
            "clip must be (low, high), each one number or of a sample's shape, "
            f"{tuple(x.shape[1:])}."
        ) from None
    return ends[0], ends[1]


def run_attack(
    attack: Attack,
    model: nn.Module,
    x: Tensor,
    y: Tensor,
    stream: torch.Generator,
    only: Tensor | None = None,
) -> Tensor:
    """Attack x in batches, and return the result on its device and in at least its precision.

    Those outside the mask `only` stay as they are, and the others get the same noise as without it.
    """
    found: list[Tensor] = []
    dtype = torch.promote_types(x.dtype, torch.float32)
    with full_precision(model, x) as (f, like):
        for points, labels in batches(x, y, like):
            noise, done = attack.noise(points, stream), sum(map(len, found))
            rows = slice(None) if only is None else only[done : done + len(points)].to(like.device)
            if len(labels[rows]):
                starts = None if noise is None else noise[:, rows]
                points[rows] = attack.perturb(f, points[rows], labels[rows], starts, autograd_grad)
            found.append(points.to(x.device, dtype))
    return torch.cat(found)


def logits_of(model: nn.Module, x: Tensor) -> Tensor:
    """Compute the logits of x in batches, in evaluation mode and at least fp32, on x's device."""
    with full_precision(model, x) as (f, like):
        return joined(
            (f(points.to(like)).to(x.device) for points in x.split(batch_size(x))), len(x)
        )
