"""Reading a user's network as the chain W_L σ(… σ(W₁x)) of §4.1.1, or saying why it is not one."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor, fx, nn
from torch.nn import functional

from rankwise.attacks.modules import evaluating, two_or_more_logits
from rankwise.bounds.activations import Activation
from rankwise.bounds.tracing import (
    activation_of,
    changes_nothing,
    in_words,
    is_about_shape,
    layer_of,
    trace,
)
from rankwise.errors import InputError


@dataclass
class Chain:
    """Float64 copies of the matrices and biases, on the CPU, and the activations after each."""

    weights: list[Tensor] = field(default_factory=list)
    biases: list[Tensor | None] = field(default_factory=list)
    activations: list[list[Activation]] = field(default_factory=list)
    rounding: float = 0.0
    """The relative precision in which the model holds its weights."""

    def run(self, weights: Sequence[Tensor], biases: Sequence[Tensor | None], x: Tensor) -> Tensor:
        """Logits, from this architecture with the given parameters."""
        x = x.flatten(1)
        for weight, bias, after in zip(weights, biases, self.activations, strict=True):
            x = functional.linear(x, weight, bias)
            for activation in after:
                x = activation.function(x)
        return two_or_more_logits(x)

    def __call__(self, x: Tensor) -> Tensor:
        return self.run(self.weights, self.biases, x.cpu().double())

    def norms(self) -> list[float]:
        return [torch.linalg.matrix_norm(weight, 2).item() for weight in self.weights]

    def ranks(self) -> list[int]:
        """Singular values that rounding the weights could have produced do not count."""
        return [
            int(torch.linalg.matrix_rank(weight, rtol=self.rounding * max(weight.shape) ** 0.5))
            for weight in self.weights
        ]


def read_chain(model: nn.Module, x: Tensor) -> Chain:
    """Follow the forward pass in evaluation mode. A few samples of `x` check the reading."""
    like = next(model.parameters(), x)
    with evaluating(model), torch.no_grad(), torch.autocast(like.device.type, enabled=False):
        # This pass also refreshes the weights of hooks such as torch's old spectral_norm.
        expected = two_or_more_logits(model(x[:16].to(like))).cpu().double()
        chain = _follow(model)
    chain.rounding = torch.finfo(torch.promote_types(like.dtype, torch.float32)).eps
    tolerance = max(1e-3, 20 * torch.finfo(like.dtype).eps)
    try:
        # Adding a constant to all logits, as a final log-softmax does, changes nothing.
        difference = chain(x[:16]).log_softmax(1) - expected.log_softmax(1)
        agrees = bool(difference.abs().max() <= tolerance * (1 + expected.abs().max()))
    except RuntimeError:
        agrees = False
    if not agrees:
        raise InputError(
            f"{type(model).__name__} does not compute the chain of its layers on flattened inputs, "
            "or its outputs are not finite. Check for hooks and for reshapes between layers."
        )
    return chain


def _follow(model: nn.Module) -> Chain:
    root, graph = trace(model)
    chain, current = Chain(), None
    for node in graph.nodes:
        if node.op == "placeholder":
            current = current or node
        elif node.op not in ("output", "get_attr") and not is_about_shape(node):
            layer = layer_of(root, node)
            inputs = [other for other in node.all_input_nodes if not is_about_shape(other)]
            if inputs != [current] or not _extend(chain, node, layer):
                raise InputError(
                    f"The bounds do not cover {in_words(node, layer, inputs)}. They need one chain "
                    "of nn.Linear layers, each followed by element-wise activations or dropout."
                )
            current = node
    if not chain.weights:
        raise InputError(f"{type(model).__name__} has no nn.Linear layer to bound.")
    return chain


def _extend(chain: Chain, node: fx.Node, layer: nn.Module | None) -> bool:
    """Add the node to the chain, if it is of a kind that the theorems cover."""
    if isinstance(layer, nn.Linear):
        chain.weights.append(_copy(layer.weight))
        chain.biases.append(None if layer.bias is None else _copy(layer.bias))
        chain.activations.append([])
        return True
    if changes_nothing(node, layer):
        return True
    activation = activation_of(node, layer)
    if activation is None or not chain.weights:
        return False
    chain.activations[-1].append(activation)
    return True


def _copy(parameter: Tensor) -> Tensor:
    return parameter.detach().to("cpu", torch.float64, copy=True)
