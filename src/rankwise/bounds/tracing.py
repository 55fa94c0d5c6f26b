"""Following a user's forward pass with torch.fx, and naming what it meets."""

import operator
from collections.abc import Callable
from typing import Any

import torch
from torch import fx, nn
from torch.nn import functional

from rankwise.bounds.activations import Activation, as_module, describe
from rankwise.errors import InputError

PASS_THROUGH_MODULES = (nn.Identity, nn.Dropout, nn.Dropout2d, nn.Flatten, nn.Unflatten)
PASS_THROUGH_CALLS = {
    *("flatten", "view", "reshape", "contiguous", "squeeze"),
    *(torch.flatten, torch.reshape, torch.squeeze, functional.dropout, functional.dropout2d),
}


def has_weights(module: nn.Module | None) -> bool:
    """An nn.Linear or nn.Conv2d, or a subclass that computes the same."""
    return getattr(type(module), "forward", None) in (nn.Linear.forward, nn.Conv2d.forward)


class _Tracer(fx.Tracer):
    def is_leaf_module(self, module: nn.Module, name: str) -> bool:
        return has_weights(module) or super().is_leaf_module(module, name)


def trace(model: nn.Module) -> tuple[nn.Module, fx.Graph]:
    """The graph of the forward pass, after the module in which its names are found."""
    root = nn.Sequential(model) if isinstance(model, nn.Linear | nn.Conv2d) else model
    try:
        return root, _Tracer().trace(root)
    except Exception as error:  # tracing runs the user's own forward
        raise InputError(
            f"The forward pass of {type(model).__name__} cannot be followed ({error}). "
            "The bounds need a fixed sequence of layers, such as an nn.Sequential."
        ) from None


def layer_of(root: nn.Module, node: fx.Node) -> nn.Module | None:
    return root.get_submodule(str(node.target)) if node.op == "call_module" else None


def is_about_shape(node: fx.Node) -> bool:
    """As in x.view(x.size(0), -1) or x.shape[0]."""
    if node.target == "size" or (node.target is getattr and node.args[1] == "shape"):
        return node.op != "call_module"
    return node.target is operator.getitem and all(map(is_about_shape, node.all_input_nodes))


def changes_nothing(node: fx.Node, layer: nn.Module | None) -> bool:
    """A reshape, dropout in evaluation mode, or a final log-softmax, which keeps all margins."""
    if isinstance(layer, nn.LogSoftmax) or (
        layer is None and call_name(node.target) == "log_softmax"
    ):
        return all(user.op == "output" for user in node.users)
    return isinstance(layer, PASS_THROUGH_MODULES) or (
        layer is None and node.target in PASS_THROUGH_CALLS
    )


def activation_of(node: fx.Node, layer: nn.Module | None) -> Activation | None:
    return describe(layer or as_module(call_name(node.target), node.args[1:], node.kwargs))


def call_name(target: str | Callable[..., Any]) -> str:
    return target if isinstance(target, str) else target.__name__


def in_words(node: fx.Node, layer: nn.Module | None, inputs: list[fx.Node]) -> str:
    if layer is not None:
        what = f"the layer `{node.target}` ({type(layer).__name__})"
    else:
        what = f"the operation `{call_name(node.target)}`"
    if sum(other.op != "get_attr" for other in inputs) > 1:
        what += ", which joins two paths as a skip connection does"
    return what
