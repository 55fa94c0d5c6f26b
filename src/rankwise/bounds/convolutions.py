"""The norms and singular values of a user's convolution."""

from collections.abc import Sequence
from numbers import Integral

import torch
from torch import Tensor, nn

from rankwise.bounds.tracing import has_weights
from rankwise.errors import InputError
from rankwise.ops.convolution import Geometry
from rankwise.ops.convolution_fourier import (
    circulant_singular_values,
    fourier_norm,
    is_circulant,
)
from rankwise.ops.convolution_norm import operator_norm
from rankwise.ops.modes import evaluating
from rankwise.ops.precision import no_autocast

ROUNDING = 1e-5
"""The upper bound is raised by this share, so that rounding cannot take it below the norm."""

Size = int | Sequence[int]


def conv_operator_norm(conv: nn.Conv2d, input_size: Size) -> float:
    """‖op(K)‖₂, to 1e-4, with the layer's own padding, stride, dilation and groups.

    `input_size` is a side, (rows, columns), or the input's shape. The bias plays no part.
    """
    return operator_norm(*_read(conv, input_size))


def conv_norm_bound(conv: nn.Conv2d, input_size: Size) -> float:
    """An upper bound on `conv_operator_norm`, by the Fourier transform on an enclosing torus."""
    return fourier_norm(*_read(conv, input_size)) * (1 + ROUNDING)


def conv_singular_values(conv: nn.Conv2d, input_size: Size) -> Tensor:
    """All singular values of a circular convolution, in float64 and from the largest down."""
    kernel, geometry = _read(conv, input_size)
    if not is_circulant(geometry):
        raise InputError(
            "All singular values are known only for padding_mode='circular' with an output of the "
            "input's size divided by the stride. conv_operator_norm gives any layer's largest."
        )
    return circulant_singular_values(kernel, geometry)


def _read(conv: nn.Conv2d, input_size: Size) -> tuple[Tensor, Geometry]:
    if not isinstance(conv, nn.Conv2d) or not has_weights(conv):
        raise InputError(
            f"{type(conv).__name__} is not a plain convolution. Pass an nn.Conv2d, or a subclass "
            "that keeps its forward pass."
        )
    if any(nn.parameter.is_lazy(p) or p.is_meta for p in conv.parameters()):
        raise InputError("The convolution has no weights yet. Load them, or run it once.")
    shape = list(input_size) if isinstance(input_size, Sequence) else [input_size] * 2
    if not 2 <= len(shape) <= 4 or not all(isinstance(n, Integral) and int(n) > 0 for n in shape):
        raise InputError(
            f"input_size={input_size} must be a side, (rows, columns) or the input's shape, in "
            "whole numbers of at least 1."
        )
    if len(shape) > 2 and shape[-3] != conv.in_channels:
        raise InputError(
            f"input_size={input_size} has {shape[-3]} channels, and the layer takes "
            f"{conv.in_channels}. Give the size of this layer's own input, with channels first."
        )
    geometry = Geometry.of(conv, (int(shape[-2]), int(shape[-1])))
    if not (geometry.rows.fits and geometry.columns.fits):
        raise InputError(
            f"input_size={input_size} is too small for the kernel or the padding of {conv}. Give "
            "the size of this layer's own input."
        )
    like = next(conv.parameters())
    with evaluating(conv), torch.no_grad(), no_autocast(like):
        if not isinstance(conv.weight, nn.Parameter):  # a hook may set it in the forward pass
            conv(like.new_zeros(0, *geometry.in_shape(conv.weight)))
        kernel = conv.weight.detach().to("cpu", torch.float64)
    if not kernel.isfinite().all():
        raise InputError(
            "The kernel has values that are not finite. Use weights from before training diverged."
        )
    return kernel, geometry
