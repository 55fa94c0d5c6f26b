"""Reading products with fixed tensors, such as `x @ W` and `F.conv2d`, as linear operations."""

from typing import Any

import torch
from torch import Tensor, nn

from rankwise.bounds.certificates.operations import Affine, Weighted
from rankwise.bounds.tracing import Step

PRODUCTS = {
    "matmul": ("input", "other"),
    "einsum": (),
    "mm": ("input", "mat2"),
    "linear": ("input", "weight", "bias"),
    "conv1d": ("input", "weight", "bias", "stride", "padding", "dilation", "groups"),
    "conv2d": ("input", "weight", "bias", "stride", "padding", "dilation", "groups"),
}
"""Each call, with the names of its arguments."""


class Einsum(Affine):
    """`torch.einsum` of the samples and one fixed tensor, which is operand number `place`."""

    def __init__(self, equation: str, fixed: Tensor, place: int, example: Tensor) -> None:
        self.equation, self.fixed, self.place = equation, fixed, place
        summands = self._product(torch.ones_like(example[:1]), torch.ones_like(fixed))
        super().__init__(lambda x: self._product(x, fixed), example, int(summands.max()) + 2)
        self.products = int(summands.sum())

    def _product(self, x: Tensor, fixed: Tensor) -> Tensor:
        """Evaluate the einsum on x and `fixed`, each in its place."""
        return torch.einsum(self.equation, *((x, fixed) if self.place else (fixed, x)))

    def absolute(self, x: Tensor) -> Tensor:
        """Evaluate the einsum on x with the absolute values of the fixed tensor."""
        return self._product(x, self.fixed.abs())


def read_product(step: Step) -> Affine | None:
    """Read a product of each sample with one fixed tensor as an operation, or return None."""
    if step.call == "einsum":
        return _read_einsum(step)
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


def _read_einsum(step: Step) -> Einsum | None:
    """Read an einsum of the samples and one fixed tensor, or return None if it mixes samples."""
    if len(step.args) != 3 or not isinstance(equation := step.args[0], str) or "->" not in equation:
        return None
    place = int(step.node.args[1] in step.sources)
    fixed, x = step.args[1 + place], step.args[2 - place]
    operands, result = equation.replace(" ", "").split("->")
    of_fixed, of_samples = operands.split(",")[place], operands.split(",")[1 - place]
    apart = of_samples[0] == result[0] and result[0] not in of_fixed
    batched = min(x.ndim, step.output.ndim) > 1
    return Einsum(equation, fixed, place, x) if apart and batched else None
