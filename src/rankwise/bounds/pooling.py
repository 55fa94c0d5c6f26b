"""Which pooling steps are 1-Lipschitz and nonexpansive, as §3.1 of the CNN paper assumes."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

MODULES: dict[type, str] = {
    nn.MaxPool2d: "max_pool2d",
    nn.AvgPool2d: "avg_pool2d",
    nn.AdaptiveMaxPool2d: "adaptive_max_pool2d",
    nn.AdaptiveAvgPool2d: "adaptive_avg_pool2d",
}
CALLS = (*MODULES.values(), "mean", "amax")

Pair = int | Sequence[int]


def is_nonexpansive(
    kind: str, pool: Callable[[Tensor], Tensor], x: Tensor, settings: Sequence[Any], **named: Any
) -> bool:
    """`pool` is one of `CALLS`, with the given arguments after its input `x`."""
    sizes = list(zip(x.shape[2:], pool(x).shape[2:], strict=False))
    match kind:
        case "amax":
            return True
        case "adaptive_max_pool2d":
            return all(before % after == 0 for before, after in sizes)
        case "max_pool2d":
            apart = _windows_apart(*settings, **named)
            return all(ok or after == 1 for ok, (_, after) in zip(apart, sizes, strict=True))
    return _schur_bound(pool, x) <= 1 + 1e-5


def _windows_apart(
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Pair = 0,
    dilation: Pair = 1,
    *_: Any,
    **__: Any,
) -> list[bool]:
    """For each axis. A pixel in two windows can be the maximum of both."""
    kernel, step, gap = (torch.tensor(n) for n in (kernel_size, stride or kernel_size, dilation))
    return (step > gap * (kernel - 1)).expand(2).tolist()


def _schur_bound(average: Callable[[Tensor], Tensor], x: Tensor) -> float:
    """‖A‖₂² ≤ (largest row sum)·(largest column sum), for a matrix without negative entries."""
    with torch.enable_grad():
        ones = torch.ones_like(x, requires_grad=True)
        row_sums = average(ones)
        (column_sums,) = torch.autograd.grad(row_sums.sum(), ones)
    return (row_sums.abs().max() * column_sums.abs().max()).item()
