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
    """Compute ‖op(K)‖₂, the most that a convolution can stretch an input of a given size.

    On inputs of one size, a convolution with kernel K is a matrix, op(K). Its norm is not that of
    the reshaped kernel, which torch's `spectral_norm` uses. The layer's padding (in any mode),
    stride, dilation and groups all count.

    A circulant layer, as `conv_singular_values` defines it, gets the exact Fourier formula (Lemma
    C.1). Any other gets Lanczos iteration with the transposed convolution. Both run on the CPU,
    never build the matrix, and leave torch's random state alone.

    Args:
        conv: The layer. Its bias plays no part.
        input_size: The size of the layer's input: a side, (rows, columns), or its whole shape.

    Returns:
        The largest singular value of op(K), to a relative 1e-4.

    Raises:
        InputError: If `conv` is not a plain `nn.Conv2d` with finite weights, or the size does not
            fit it.

    Example:
        A 3 × 3 kernel of ones on 2 × 2 pixels sums all four pixels into each output:

        >>> import torch
        >>> from rankwise.bounds import conv_operator_norm
        >>> conv = torch.nn.Conv2d(1, 1, 3, padding=1)
        >>> _ = torch.nn.init.ones_(conv.weight)
        >>> round(conv_operator_norm(conv, 2), 3)
        4.0
    """
    return operator_norm(*_kernel_and_geometry(conv, input_size))


def conv_norm_bound(conv: nn.Conv2d, input_size: Size) -> float:
    """Compute an upper bound on a convolution's operator norm, by the Fourier transform.

    It is tight for a circulant layer. With zero padding, it treats the layer as circulant on d + k
    − 1 pixels a side, for an input of side d and a dilated kernel of size k; on d pixels it could
    fall below the norm. Reflected, replicated and wide circular padding repeat pixels, and the
    bound grows by the root of the most repeats. It runs on the CPU, never builds the matrix, and
    leaves torch's random state alone.

    Args:
        conv: The layer. Its bias plays no part.
        input_size: The size of the layer's input: a side, (rows, columns), or its whole shape.

    Returns:
        A number that is at least `conv_operator_norm(conv, input_size)`.

    Raises:
        InputError: If `conv` is not a plain `nn.Conv2d` with finite weights, or the size does not
            fit it.

    Example:
        For a kernel of ones the bound is the sum of the taps, which the norm approaches as the
        image grows:

        >>> import torch
        >>> from rankwise.bounds import conv_norm_bound, conv_operator_norm
        >>> conv = torch.nn.Conv2d(1, 1, 3, padding=1)
        >>> _ = torch.nn.init.ones_(conv.weight)
        >>> round(conv_norm_bound(conv, 8), 2), round(conv_operator_norm(conv, 8), 2)
        (9.0, 8.29)
    """
    return fourier_norm(*_kernel_and_geometry(conv, input_size)) * (1 + ROUNDING)


def conv_singular_values(conv: nn.Conv2d, input_size: Size) -> Tensor:
    """Compute all singular values of a circulant convolution, by the Fourier transform.

    A layer is circulant when its padding is circular and its output has the input's size divided by
    the stride. Only then are the Fourier formula (Lemma C.1) and Appendix C's εk²c exact. It runs
    on the CPU, never builds the matrix, and leaves torch's random state alone.

    Args:
        conv: The layer. Its bias plays no part.
        input_size: The size of the layer's input: a side, (rows, columns), or its whole shape.

    Returns:
        The singular values of op(K) in float64, from the largest down. There are as many as one
        sample's input or output has values, whichever has fewer.

    Raises:
        InputError: If the layer is not circulant, is not a plain `nn.Conv2d` with finite weights,
            or the size does not fit it.

    Example:
        Summing three neighbours on a ring of four pixels has the gains |1 + 2cos(2πj/4)|:

        >>> import torch
        >>> from rankwise.bounds import conv_singular_values
        >>> conv = torch.nn.Conv2d(1, 1, (1, 3), padding=(0, 1), padding_mode="circular")
        >>> _ = torch.nn.init.ones_(conv.weight)
        >>> conv_singular_values(conv, (1, 4)).round(decimals=6).tolist()
        [3.0, 1.0, 1.0, 1.0]
    """
    kernel, geometry = _kernel_and_geometry(conv, input_size)
    if not is_circulant(geometry):
        raise InputError(
            "All singular values are known only for padding_mode='circular' with an output of the "
            "input's size divided by the stride. conv_operator_norm gives any layer's largest."
        )
    return circulant_singular_values(kernel, geometry)


def _kernel_and_geometry(conv: nn.Conv2d, input_size: Size) -> tuple[Tensor, Geometry]:
    """Return a user's convolution's kernel, in float64 on the CPU, and its `Geometry`.

    Raises `InputError` unless it is a plain `nn.Conv2d` with finite weights, and `input_size` is a
    valid size with its channels that is large enough for its kernel and padding.
    """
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
