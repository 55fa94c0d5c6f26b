"""Reading `x @ W`, `F.linear` and `F.conv2d` with fixed tensors as the layers that they equal."""

from typing import Any

from torch import Tensor, nn

from rankwise.bounds.certificates.operations import Weighted
from rankwise.bounds.tracing import Step

PRODUCTS = {
    "matmul": ("input", "other"),
    "mm": ("input", "mat2"),
    "linear": ("input", "weight", "bias"),
    "conv1d": ("input", "weight", "bias", "stride", "padding", "dilation", "groups"),
    "conv2d": ("input", "weight", "bias", "stride", "padding", "dilation", "groups"),
}
"""Each call, with the names of its arguments."""


def read_product(step: Step) -> Weighted | None:
    """None unless the samples come first, and meet one matrix or one bank of filters."""
    given: dict[str, Any] = dict(zip(PRODUCTS[step.call], step.args, strict=False)) | step.kwargs
    if step.sources != list(step.node.args[:1]):
        return None
    x: Tensor = given.pop("input")
    weight, bias = given.pop(PRODUCTS[step.call][1]), given.pop("bias", None)
    if step.call.startswith("conv"):
        kind = nn.Conv1d if step.call == "conv1d" else nn.Conv2d
        layer = kind(x.shape[1], len(weight), weight.shape[2:], device="meta", **given)
        return Weighted(layer, x, (weight, bias)) if x.ndim == weight.ndim else None
    if x.ndim < 2 or weight.ndim > 2 or (weight.ndim == 1 and x.ndim > 2):
        return None
    matrix = weight[None] if weight.ndim == 1 else weight if step.call == "linear" else weight.T
    return Weighted(nn.Linear(x.shape[-1], len(matrix), device="meta"), x, (matrix, bias))
