"""The networks of §4.1.2: each weight matrix has a set spectral norm and a limit on its rank."""

import math
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from rankwise.errors import InputError
from rankwise.nets.layers import Shape, check_sizes, make_activation
from rankwise.objectives.precision import no_autocast
from rankwise.objectives.spectral import estimate_norm, with_exact_norm

Layer = tuple[Tensor, Tensor | None]  # a weight matrix, and any bias


class ConstrainedLinear(nn.Module):
    """W = `left` @ `right` under a rank limit, rescaled to `norm` if that is given.

    Training estimates the norm, which is much cheaper than an SVD. Evaluation uses the exact one.
    """

    u: Tensor

    def __init__(
        self, inputs: int, outputs: int, norm: float | None, rank: int | None, bias: bool
    ) -> None:
        super().__init__()
        start = nn.Linear(inputs, outputs, bias)
        self.norm, self.bias = norm, start.bias
        U, S, Vh = torch.linalg.svd(start.weight.detach(), full_matrices=False)
        self.right: nn.Parameter | None = None
        if rank is None or rank == len(S):
            self.left = start.weight
        else:
            roots = S[:rank].sqrt()
            self.left = nn.Parameter((U[:, :rank] * roots).contiguous())
            self.right = nn.Parameter((roots[:, None] * Vh[:rank]).contiguous())
        self.register_buffer("u", U[:, 0].clone())

    def weight(self) -> Tensor:
        W = self.left if self.right is None else self.left @ self.right
        if self.norm is None:
            return W
        if not self.training:
            return with_exact_norm(W, self.norm)
        estimate, u = estimate_norm(W, self.u)
        self.u.copy_(u)
        return W * (self.norm / estimate)


class ConstrainedMlp(nn.Module):
    """(n, *in_shape) → (n, classes). `norm` and `rank` are one value, or one for each matrix."""

    def __init__(
        self,
        in_shape: Shape,
        out_shape: Shape,
        hidden: list[int],
        spectral_norm: bool = True,
        norm: float | list[float] = 1.0,
        rank: int | list[int | None] | None = None,
        dropout: float = 0.0,
        activation: str = "elu",
        bias: bool = True,
    ) -> None:
        super().__init__()
        check_sizes("hidden", hidden)
        shapes = list(pairwise([math.prod(in_shape), *hidden, out_shape[0]]))
        norms = _for_each("norm", norm if spectral_norm else None, shapes)
        ranks = _for_each("rank", rank, shapes)
        for j, ((inputs, outputs), limit) in enumerate(zip(shapes, ranks, strict=True), start=1):
            if limit is not None and limit > min(inputs, outputs):
                raise InputError(
                    f"rank {limit} is above the size of layer {j}, whose matrix is {outputs} × "
                    f"{inputs}. Give that layer at most {min(inputs, outputs)}, or null."
                )
        self.linears = [
            ConstrainedLinear(*shape, c, r, bias)
            for shape, c, r in zip(shapes, norms, ranks, strict=True)
        ]
        self.stack = nn.ModuleList(self.linears)
        self.hidden, self.dropout = list(hidden), dropout
        self.activation = make_activation(activation)

    def layers(self) -> list[Layer]:
        """The matrices in use, in fp32. A training step takes them once, for all its passes."""
        with no_autocast(self.linears[0].left):
            return [(layer.weight(), layer.bias) for layer in self.linears]

    def draw_masks(
        self, like: Tensor, stream: torch.Generator | None = None
    ) -> list[Tensor] | None:
        """Dropout's factors for a batch, which are part of a step's noise."""
        if self.dropout == 0:
            return None
        draws = [torch.rand(len(like), size, generator=stream) for size in self.hidden]
        return [(draw >= self.dropout).to(like) / (1 - self.dropout) for draw in draws]

    def run(self, layers: Sequence[Layer], masks: Sequence[Tensor] | None, x: Tensor) -> Tensor:
        """The network as a pure function."""
        x = x.flatten(1)
        for j, layer in enumerate(layers[:-1]):
            x = self.activation(linear(x, *layer))
            if masks is not None:
                x = x * masks[j]
        return linear(x, *layers[-1])

    def forward(self, x: Tensor) -> Tensor:
        return self.run(self.layers(), self.draw_masks(x) if self.training else None, x)

    @torch.no_grad()
    def plain(self) -> nn.Sequential:
        """A copy made of standard layers, which computes what this does in evaluation mode."""
        modules: list[nn.Module] = [nn.Flatten()]
        for weight, bias in self.eval().layers():
            layer = nn.Linear(
                weight.shape[1], weight.shape[0], bias=bias is not None, device="meta"
            )
            layer.weight = nn.Parameter(weight.clone())
            if bias is not None:
                layer.bias = nn.Parameter(bias.clone())
            modules += [layer, type(self.activation)()]
        return nn.Sequential(*modules[:-1]).eval()


def _for_each(name: str, value: Any, shapes: list[tuple[int, int]]) -> list[Any]:
    if not isinstance(value, list):
        return [value] * len(shapes)
    if len(value) != len(shapes):
        raise InputError(
            f"{name} has {len(value)} entries, and the network has {len(shapes)} weight matrices: "
            "one for each hidden layer and one for the output. Give as many, or a single value."
        )
    return value
