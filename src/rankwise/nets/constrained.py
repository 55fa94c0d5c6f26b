"""The networks of §4.1.2: each weight matrix has a set spectral norm and a limit on its rank."""

import math
from collections.abc import Sequence
from contextlib import nullcontext
from itertools import pairwise

import torch
from torch import Tensor, nn

from rankwise.nets.layers import Layer, Shape, check_sizes, make_activation, standard_layer
from rankwise.ops.precision import no_autocast
from rankwise.ops.spectral import estimate_norms, exact_norms
from rankwise.settings.layers import for_each_layer, rank_limits


class LowRankLinear(nn.Module):
    """The parameters of one layer: W = `left` @ `right` under a rank limit, and else `left`."""

    u: Tensor

    def __init__(self, inputs: int, outputs: int, rank: int | None, bias: bool) -> None:
        super().__init__()
        start = nn.Linear(inputs, outputs, bias)
        self.bias = start.bias
        U, S, Vh = torch.linalg.svd(start.weight.detach(), full_matrices=False)
        self.right: nn.Parameter | None = None
        if rank is None or rank == len(S):
            self.left = start.weight
        else:
            roots = S[:rank].sqrt()
            self.left = nn.Parameter((U[:, :rank] * roots).contiguous())
            self.right = nn.Parameter((roots[:, None] * Vh[:rank]).contiguous())
        self.register_buffer("u", U[:, 0].clone())  # the power iteration's left vector

    def matrix(self) -> Tensor:
        """Return the weight matrix W, before any spectral normalisation."""
        return self.left if self.right is None else self.left @ self.right


class ConstrainedMlp(nn.Module):
    """A dense classifier whose matrices have set spectral norms and limited ranks.

    It maps (n, *in_shape) to (n, classes) logits. Each matrix W is used as `norm`·W / ‖W‖₂.
    Evaluation takes the exact norm, by SVD. Training takes a much cheaper estimate: within 1% for a
    matrix whose shorter side is at most 128, and one power iteration a step for a larger one.

    Args:
        in_shape: The shape of one input sample.
        out_shape: `(classes,)`.
        hidden: The width of each hidden layer.
        spectral_norm: Whether each matrix is rescaled to `norm`.
        norm: One spectral norm, or one for each matrix, the output layer's included.
        rank: One limit on the rank, or one for each matrix. A limited matrix is a product of two
            thin ones. None is no limit.
        dropout: The probability of dropping a hidden unit in training.
        activation: `"relu"`, `"leaky_relu"`, `"elu"`, `"silu"` or `"tanh"`.
        bias: Whether the layers have biases.

    Raises:
        InputError: If a list has the wrong length, or a rank exceeds its matrix's size.

    Example:
        >>> import torch
        >>> network = ConstrainedMlp((4,), (2,), hidden=[8], norm=[3, 1], rank=[1, None]).eval()
        >>> first, _ = network.layers()[0]
        >>> torch.linalg.svdvals(first.detach()).round(decimals=3).tolist()
        [3.0, 0.0, 0.0, 0.0]
    """

    norms: Tensor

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
        sizes = [math.prod(in_shape), *hidden, out_shape[0]]
        shapes, ranks = pairwise(sizes), rank_limits(rank, sizes)
        norms = for_each_layer("model.norm", norm if spectral_norm else 0, sizes)
        self.linears = [
            LowRankLinear(*shape, r, bias) for shape, r in zip(shapes, ranks, strict=True)
        ]
        self.spectral_norm = spectral_norm
        # A tensor, with 0 for none, so that networks with and without norms can share a stack.
        self.register_buffer("norms", torch.tensor(norms).float(), persistent=False)
        self.stack = nn.ModuleList(self.linears)
        self.hidden, self.dropout = list(hidden), dropout
        self.activation = make_activation(activation)

    def layers(self) -> list[Layer]:
        """Return each layer's matrix, rescaled to any set spectral norm, and its bias, in fp32.

        Training mode estimates the norms, which updates the power iteration's vectors, and
        evaluation mode uses exact ones. A training step takes the layers once, for all its passes.
        """
        with no_autocast(self.norms):
            matrices = [layer.matrix() for layer in self.linears]
            if self.spectral_norm:
                vectors = [layer.u for layer in self.linears]
                found = (
                    estimate_norms(matrices, vectors) if self.training else exact_norms(matrices)
                )
                scales = torch.where(self.norms > 0, self.norms / found, 1)
                matrices = [W * scale for W, scale in zip(matrices, scales.unbind(), strict=True)]
        return [(W, layer.bias) for W, layer in zip(matrices, self.linears, strict=True)]

    def draw_masks(self, like: Tensor, stream: torch.Generator | None = None) -> Tensor | None:
        """Draw dropout's factors for the batch `like`, for all hidden units side by side.

        Returns None if `dropout` is 0.
        """
        if self.dropout == 0:
            return None
        draws = torch.rand(len(like), sum(self.hidden), generator=stream)
        return (draws >= self.dropout).to(like) / (1 - self.dropout)

    def run(self, layers: Sequence[Layer], masks: Tensor | None, x: Tensor) -> Tensor:
        """Compute the logits of x as a pure function of these `layers` and dropout `masks`.

        Samples are columns inside it, as in the text, so a CPU's vector instructions run along the
        batch however narrow a layer is.
        """
        x = x.flatten(1).T
        for j, (W, bias) in enumerate(layers):
            # bf16 would round an attack away. Features from earlier layers are halved already.
            with no_autocast(x) if j == 0 and x.dtype == W.dtype else nullcontext():
                x = W @ x if bias is None else torch.addmm(bias.unsqueeze(1), W, x)
            if j < len(self.hidden):
                x = self.activation(x)
                x = x if masks is None else x * masks.split(self.hidden, dim=1)[j].T
        return x.T

    def forward(self, x: Tensor) -> Tensor:
        """Compute the (n, classes) logits of x, with dropout in training mode."""
        return self.run(self.layers(), self.draw_masks(x) if self.training else None, x)

    @torch.no_grad()
    def plain(self) -> nn.Sequential:
        """Put this network in evaluation mode, and return an equal copy in standard layers."""
        modules: list[nn.Module] = [nn.Flatten()]
        for weight, bias in self.eval().layers():
            modules += [standard_layer(weight, bias), type(self.activation)()]
        return nn.Sequential(*modules[:-1]).eval()
