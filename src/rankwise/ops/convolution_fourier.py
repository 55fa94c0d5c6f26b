"""The spectrum of a convolution on a torus (Lemma C.1, after Sedghi, Gupta and Long).

The Fourier transform makes op(K) block diagonal, with one block P(u, v) = Σₚ,q ω^(up + vq)·K[p, q]
for each frequency. A stride s is a stride of 1 on s times the channels. P(−u, −v) is the conjugate
of P(u, v), so half the frequencies are enough.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor

from rankwise.ops.convolution import Axis, Geometry
from rankwise.seeding import torch_stream

BATCH_VALUES = 1 << 19
"""To bound memory, blocks come in batches of about this many entries."""
TIE = 2e-6
"""Squared norms this close are equal, as far as single precision can tell."""


@dataclass(frozen=True)
class _Circle:
    """A circular convolution whose norm, times √`repeats`, is at least that along an axis."""

    outputs: int
    stride: int
    repeats: int


def _enclose(axis: Axis) -> _Circle:
    """Find the circular convolution that bounds the norm of a convolution along `axis`."""
    if axis.mode == "circular":
        stride = 1 if axis.size % axis.stride else axis.stride
        starts = torch.arange(axis.outputs) * axis.stride % axis.size
        return _Circle(axis.size // stride, stride, int(starts.bincount().max()))
    if axis.mode == "zeros":
        length, repeats = axis.size + axis.span - 1, 1
    else:
        length, repeats = axis.padded, int(axis.sources().bincount().max())
    return _Circle(math.ceil(length / axis.stride), axis.stride, repeats)


def is_circulant(geometry: Geometry) -> bool:
    """Tell whether a convolution goes round the torus exactly once, so that Lemma C.1 is exact."""
    return all(
        axis.mode == "circular" and axis.outputs * axis.stride == axis.size
        for axis in (geometry.rows, geometry.columns)
    )


def _waves(axis: Axis) -> Tensor:
    """Return the Fourier transform along one axis, as (frequencies, phases of the stride, taps)."""
    circle = _enclose(axis)
    offsets = torch.arange(axis.taps) * axis.dilation
    shifts, phases = offsets // circle.stride, offsets % circle.stride
    turns = torch.outer(torch.arange(circle.outputs), shifts).double() / circle.outputs
    return torch.exp(2j * math.pi * turns)[:, None] * (
        torch.arange(circle.stride)[:, None] == phases
    )


def _blocks(kernel: Tensor, geometry: Geometry) -> Iterator[tuple[Tensor, Tensor]]:
    """Yield the kernel's Fourier blocks P(u, v), in batches (frequencies, groups, out, in).

    With each batch comes a mask of the blocks whose conjugate twin is not listed.
    """
    down, across = _waves(geometry.rows), _waves(geometry.columns)
    grouped = kernel.to(torch.complex128).unflatten(0, (geometry.groups, -1))
    entries = len(kernel) * kernel.shape[1] * down.shape[1] * across.shape[1]
    half = torch.arange(len(across) // 2 + 1)
    # Shuffled, so that a running maximum settles early.
    for u in torch.randperm(len(down), generator=torch_stream(0, "frequencies")):
        partial = torch.einsum("ap,goipq->qgoia", down[u], grouped).contiguous()
        for v in half.split(max(1, BATCH_VALUES // entries)):
            blocks = torch.einsum("vbq,qgoia->vgoiab", across[v], partial).flatten(3)
            yield blocks, 2 * v % len(across) != 0


def fourier_norm(kernel: Tensor, geometry: Geometry) -> float:
    """Bound a convolution's operator norm by maxᵤᵥ ‖P(u, v)‖₂, which is exact if it is circulant.

    m·I − PPᴴ has a Cholesky factor exactly when ‖P‖₂² < m. That test is cheap, and runs in single
    precision. Only the blocks that beat the maximum so far have their eigenvalues computed.
    """
    scale = kernel.abs().max().item()
    if scale == 0:
        return 0.0
    largest = 0.0
    for P, _ in _blocks(kernel.double() / scale, geometry):
        slack = _gram(P.to(torch.complex64)).neg_()
        slack.diagonal(dim1=-2, dim2=-1).add_(largest * (1 + TIE))
        larger = torch.linalg.cholesky_ex(slack).info != 0
        if larger.any():
            largest = max(largest, torch.linalg.eigvalsh(_gram(P[larger])).max().item())
    repeats = _enclose(geometry.rows).repeats * _enclose(geometry.columns).repeats
    return scale * math.sqrt(largest * repeats)


def _gram(P: Tensor) -> Tensor:
    """Return the smaller of the Gram matrices PPᴴ and PᴴP."""
    return P @ P.mH if P.shape[-2] < P.shape[-1] else P.mH @ P


def circulant_singular_values(kernel: Tensor, geometry: Geometry) -> Tensor:
    """Compute all singular values of a circulant convolution, from the largest down."""
    found = []
    for blocks, twinned in _blocks(kernel, geometry):
        values = torch.linalg.svdvals(blocks)
        found += [values.flatten(), values[twinned].flatten()]
    return torch.cat(found).sort(descending=True).values
