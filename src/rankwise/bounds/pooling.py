"""Which pooling steps are 1-Lipschitz and nonexpansive, as §3.1 of the CNN paper assumes."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import nn

from rankwise.bounds.tracing import Step, Trace

MODULES: dict[type, str] = {
    nn.MaxPool2d: "max_pool2d",
    nn.AvgPool2d: "avg_pool2d",
    nn.AdaptiveMaxPool2d: "adaptive_max_pool2d",
    nn.AdaptiveAvgPool2d: "adaptive_avg_pool2d",
}
CALLS = (*MODULES.values(), "mean", "amax")

Pair = int | Sequence[int]


def kind_of(step: Step) -> str | None:
    """Name the kind of pooling that a step does, from `CALLS`, or return None if it does none."""
    return step.call if step.call in CALLS else MODULES.get(type(step.layer))


def is_nonexpansive(step: Step, trace: Trace) -> bool:
    """Tell whether a pooling step never increases the ℓ2 distance between two inputs."""
    sizes = list(zip(step.input.shape[2:], step.output.shape[2:], strict=False))
    match kind_of(step):
        case "amax":
            return True
        case "adaptive_max_pool2d":
            return all(before % after == 0 for before, after in sizes)
        case "max_pool2d":
            settings = step.kwargs if step.layer is None else vars(step.layer)
            apart = _windows_apart(*step.args[1:], **settings)
            return all(ok or after == 1 for ok, (_, after) in zip(apart, sizes, strict=True))
    return _schur_bound(step, trace) <= 1 + 1e-5


def _windows_apart(
    kernel_size: Pair,
    stride: Pair | None = None,
    padding: Pair = 0,
    dilation: Pair = 1,
    *_: Any,
    **__: Any,
) -> list[bool]:
    """Tell for each axis whether max pooling's windows lie apart, so that no pixel wins twice."""
    kernel, step, gap = (torch.tensor(n) for n in (kernel_size, stride or kernel_size, dilation))
    return (step > gap * (kernel - 1)).expand(2).tolist()


def _schur_bound(average: Step, trace: Trace) -> float:
    """Bound an averaging step's squared norm by its largest row sum × largest column sum."""
    with torch.enable_grad():
        ones = torch.ones_like(average.input, requires_grad=True)
        row_sums = trace.rerun(average, ones)
        (column_sums,) = torch.autograd.grad(row_sums.sum(), ones)
    return (row_sums.abs().max() * column_sums.abs().max()).item()
