"""Reading products of the samples with fixed tensors: dense layers, convolutions and einsums."""

import torch
from torch import Tensor

from rankwise.bounds.certificates.builder import Builder, Fixed, require
from rankwise.bounds.certificates.operations import Affine, Convolution, Weighted
from rankwise.bounds.certificates.origins import Operand
from rankwise.bounds.certificates.recording import Call


class Einsum(Affine):
    """`torch.einsum` of the samples, which are its first operand, and one fixed tensor."""

    def __init__(self, equation: str, fixed: Fixed, example: Tensor) -> None:
        self.equation, self.fixed = equation, fixed
        summands = torch.einsum(equation, torch.ones_like(example[:1]), torch.ones_like(fixed()))
        terms = int(summands.max()) + 2
        super().__init__(lambda x: torch.einsum(equation, x, fixed()), example, terms)
        self.products = int(summands.sum())

    def absolute(self, x: Tensor) -> Tensor:
        """Evaluate the einsum on x with the absolute values of the fixed tensor."""
        return torch.einsum(self.equation, x, self.fixed().abs())


def _weighted(
    graph: Builder, x: int, weight: Fixed, bias: Fixed | None, layout: Convolution | None = None
) -> int:
    """Append a dense layer, or a convolution with this `layout`."""
    operation = Weighted(lambda: (weight(), bias() if bias else None), graph.zeros(x), layout)
    return graph.append(operation, x)


def read_linear(graph: Builder, call: Call) -> int:
    """Read xWᵀ + b."""
    x, weight, bias = call.arguments.values()
    value, matrix = graph.value(x), graph.fixed(weight)
    require(x.shape and matrix().ndim == 2)
    shift = None if bias is None else graph.fixed(bias)
    require(shift is None or shift().shape == matrix().shape[:1])
    return _weighted(graph, value, matrix, shift)


def read_matmul(graph: Builder, call: Call) -> int:
    """Read a product of each sample with a fixed matrix or vector, on either side."""
    left, right = call.arguments.values()
    x, other = (left, right) if isinstance(left, Operand) else (right, left)
    value, matrix = graph.value(x), graph.fixed(other)
    require(x.shape)
    if x is left and matrix().ndim <= 2:
        return _weighted(graph, value, lambda: torch.atleast_2d(matrix().t()), None)
    require(len(graph.shapes[value]) >= max(matrix().ndim - 1, 2))
    matrices = graph.broadcast(other, graph.shapes[value])
    equation = "...ij,...jk->...ik" if x is left else "...jk,...ij->...ik"
    product = Einsum(equation, lambda: torch.atleast_2d(matrices()), graph.zeros(value))
    return graph.append(product, value)


def read_addmm(graph: Builder, call: Call) -> int:
    """Read b + xW."""
    added, x, other, beta, alpha = call.arguments.values()
    require(beta == alpha == 1)
    value, matrix = graph.value(x), graph.fixed(other)
    bias = graph.broadcast(added, x.shape)
    return _weighted(graph, value, lambda: matrix().T, lambda: bias().expand(matrix().shape[1]))


def read_convolution(graph: Builder, call: Call) -> int:
    """Read a convolution along any number of axes, or a transposed one."""
    given = call.arguments
    value, weight = graph.value(given["input"]), graph.fixed(given["weight"])
    kernel = tuple(weight().shape[2:])
    stride, padding, dilation, extra = (
        (*given[key],) * (len(kernel) // len(given[key]))
        for key in ("stride", "padding", "dilation", "output_padding")
    )
    layout = Convolution(
        kernel, stride, padding, dilation, given["transposed"], extra, given["groups"]
    )
    bias = None if given["bias"] is None else graph.fixed(given["bias"])
    return _weighted(graph, value, weight, bias, layout)


def read_einsum(graph: Builder, call: Call) -> int:
    """Read an einsum of the samples and one fixed tensor, which keeps the samples apart."""
    equation, tensors = call.arguments["equation"].replace(" ", ""), call.arguments["tensors"]
    require(len(tensors) == 2 and "->" in equation)
    inputs, result = equation.split("->")
    order = 1 if isinstance(tensors[0], Operand) else -1
    (x, other), (of_samples, of_fixed) = tensors[::order], inputs.split(",")[::order]
    value, fixed = graph.value(x), graph.fixed(other)
    require(x.shape and call.shape and of_samples[0] == result[0] and result[0] not in of_fixed)
    require(result[0] not in of_samples.lstrip(".")[1:])
    return graph.append(
        Einsum(f"{of_samples},{of_fixed}->{result}", fixed, graph.zeros(value)), value
    )
