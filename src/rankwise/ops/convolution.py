"""A convolution on inputs of one size, as the linear map op(K), without its matrix."""

import math
from dataclasses import dataclass
from itertools import product

import torch
from torch import Tensor, nn
from torch.nn import functional, grad


@dataclass(frozen=True)
class Axis:
    """How a convolution runs along the rows, or along the columns."""

    size: int
    taps: int
    stride: int
    dilation: int
    before: int
    after: int
    mode: str

    @property
    def span(self) -> int:
        """The length of input that the dilated kernel covers."""
        return self.dilation * (self.taps - 1) + 1

    @property
    def padded(self) -> int:
        """The input's length with its padding."""
        return self.before + self.size + self.after

    @property
    def outputs(self) -> int:
        """The output's length."""
        return (self.padded - self.span) // self.stride + 1

    @property
    def fits(self) -> bool:
        """Whether torch accepts an input of this size."""
        limit = {"circular": self.size, "reflect": self.size - 1}.get(self.mode, math.inf)
        return self.outputs > 0 and max(self.before, self.after) <= limit

    def sources(self) -> Tensor:
        """Return the index of the input pixel at each place of the padded axis.

        The index `size` stands for a padded zero.
        """
        places, last = torch.arange(-self.before, self.size + self.after), self.size - 1
        match self.mode:
            case "circular":
                return places % self.size
            case "reflect":
                return last - (last - places.abs()).abs()
            case "replicate":
                return places.clamp(0, last)
        return places.masked_fill((places < 0) | (places > last), self.size)

    def reads(self) -> Tensor:
        """Return the pixel that each tap reads for each output, as (outputs, taps)."""
        return self.sources().unfold(0, self.span, self.stride)[:, :: self.dilation]


@dataclass(frozen=True)
class Geometry:
    """A convolution's input size, stride, padding, dilation and groups.

    All that op(K) depends on besides K, which has shape (out, in / groups, rows, columns).
    """

    rows: Axis
    columns: Axis
    groups: int

    @classmethod
    def of(cls, conv: nn.Conv2d, size: tuple[int, int]) -> "Geometry":
        """Read the geometry of the layer `conv` on inputs of this (rows, columns) size."""
        axes = []
        for i, taps in enumerate(conv.kernel_size):
            if isinstance(conv.padding, str):
                total = conv.dilation[i] * (taps - 1) if conv.padding == "same" else 0
            else:
                total = 2 * conv.padding[i]
            padding = (total // 2, total - total // 2, conv.padding_mode)
            axes.append(Axis(size[i], taps, conv.stride[i], conv.dilation[i], *padding))
        return cls(axes[0], axes[1], conv.groups)

    def in_shape(self, kernel: Tensor) -> tuple[int, int, int]:
        """Return the (channels, rows, columns) of one input to this kernel."""
        return kernel.shape[1] * self.groups, self.rows.size, self.columns.size

    def out_shape(self, kernel: Tensor) -> tuple[int, int, int]:
        """Return the (channels, rows, columns) of one output of this kernel."""
        return len(kernel), self.rows.outputs, self.columns.outputs

    def apply(self, kernel: Tensor, x: Tensor) -> Tensor:
        """Convolve the batch x with `kernel`, which gives op(K)·x."""
        r, c = self.rows, self.columns
        mode = "constant" if r.mode == "zeros" else r.mode
        x = functional.pad(x, (c.before, c.after, r.before, r.after), mode)
        return functional.conv2d(
            x, kernel, None, (r.stride, c.stride), 0, (r.dilation, c.dilation), self.groups
        )

    def transpose(self, kernel: Tensor, y: Tensor) -> Tensor:
        """Apply the transposed convolution op(K)ᵀ to the batch y.

        Each padded place adds to the pixel that it copies.
        """
        r, c = self.rows, self.columns
        shape = (len(y), kernel.shape[1] * self.groups, r.padded, c.padded)
        x = grad.conv2d_input(
            shape, kernel, y, (r.stride, c.stride), 0, (r.dilation, c.dilation), self.groups
        )
        for dim, axis in ((2, r), (3, c)):
            inner = x.narrow(dim, axis.before, axis.size)
            if axis.mode == "zeros":
                x = inner
            else:
                x = torch.zeros_like(inner).index_add_(dim, axis.sources().to(x.device), x)
        return x


def row_norm_sum(kernel: Tensor, geometry: Geometry) -> float:
    """Compute ‖op(K)ᵀ‖₂,₁, the sum of the ℓ2 norms of the rows of a convolution's matrix.

    Taps that read one pixel add up, and taps on padded zeros drop out. Only the outputs near an
    edge differ in this, so there are few cases.
    """
    total = 0.0
    for (rows, m), (columns, n) in product(_cases(geometry.rows), _cases(geometry.columns)):
        squares = (kernel * (rows.to(kernel) @ kernel @ columns.to(kernel))).sum((1, 2, 3))
        total += m * n * squares.clamp_min(0).sqrt().sum().item()
    return total


def _cases(axis: Axis) -> list[tuple[Tensor, int]]:
    """Group an axis's outputs by which taps read the same pixel; return each pattern and count."""
    reads = axis.reads()
    same = (reads[:, :, None] == reads[:, None]) & (reads[:, None] < axis.size)
    cases, counts = same.long().unique(dim=0, return_counts=True)
    return list(zip(cases, counts.tolist(), strict=True))


def tap_gain(geometry: Geometry) -> float:
    """Return the factor g by which a kernel's ℓ1 norm bounds its operator norm.

    That is, ‖op(K)‖₂ ≤ g·‖vec(K)‖₁. It is 1, unless padding makes a tap read a pixel twice.
    """
    repeats = [
        max(int(tap.bincount(minlength=axis.size)[: axis.size].max()) for tap in axis.reads().T)
        for axis in (geometry.rows, geometry.columns)
    ]
    return math.sqrt(max(1, math.prod(repeats)))
