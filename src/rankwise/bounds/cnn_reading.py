"""Reading a user's network as the CNN of §3.1, or saying why it is not one."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, fx, nn

from rankwise.attacks.modules import evaluating
from rankwise.bounds import pooling
from rankwise.bounds.activations import Activation
from rankwise.bounds.tracing import (
    activation_of,
    call_name,
    changes_nothing,
    has_weights,
    in_words,
    is_about_shape,
    layer_of,
    trace,
)
from rankwise.errors import InputError
from rankwise.ops.convolution import Geometry
from rankwise.ops.precision import no_autocast

ARITHMETIC = ("add", "sub", "mul", "div", "truediv")
Initial = nn.Module | Mapping[str, Tensor]


@dataclass(frozen=True)
class Layer:
    """A float64 copy of a layer's parameters. A fully connected one has no `geometry`."""

    name: str
    weight: Tensor
    bias: Tensor | None
    geometry: Geometry | None
    inputs: int
    outputs: int


@dataclass
class Cnn:
    layers: list[Layer] = field(default_factory=list)
    activations: list[Activation] = field(default_factory=list)
    pools: bool = False
    outputs: int = 0
    prepare: Callable[[Tensor], Tensor] = torch.clone
    """From samples to the first layer's input, through any fixed shift and scale."""


def read_pair(model: nn.Module, initial: Initial, x: Tensor) -> tuple[Cnn, Cnn]:
    """The network now and at the start. Only the shape of a sample of `x` matters."""
    if not isinstance(model, nn.Module):
        raise InputError("The model must be an nn.Module. For a loaded run, pass its `.network`.")
    if not isinstance(x, Tensor) or not x.is_floating_point() or x.ndim < 2 or x.numel() == 0:
        raise InputError("The input must be a tensor of floats that holds a batch of samples.")
    if isinstance(initial, Mapping):
        state, initial = initial, _working_copy(model, x)
        try:
            initial.load_state_dict(state)
        except RuntimeError as error:
            raise InputError(
                f"The initial weights do not fit the model. {' '.join(str(error).split())} "
                "Pass a copy of this model's state dict from before training."
            ) from None
    elif not isinstance(initial, nn.Module):
        raise InputError("`initial` must be the model before training, or its state dict.")
    now, start = _read(model, x), _read(initial, x)
    plans = [[(layer.weight.shape, layer.geometry) for layer in net.layers] for net in (now, start)]
    if plans[0] != plans[1]:
        raise InputError(
            "The initial model has other layers than the model. Pass a copy from before training."
        )
    return now, start


def _probe(x: Tensor, like: Tensor) -> Tensor:
    return torch.linspace(-1, 1, 2 * x[0].numel()).view(2, *x.shape[1:]).to(like)


def _working_copy(model: nn.Module, x: Tensor) -> nn.Module:
    """On the CPU, in evaluation mode, and in fp32 or better."""
    like = next(model.parameters(), x)
    with evaluating(model), no_autocast(like):
        try:  # This pass also refreshes the weights of hooks such as torch's old spectral_norm.
            model(_probe(x, like))
        except (RuntimeError, ValueError, IndexError) as error:
            raise InputError(
                f"The model fails on samples of shape {tuple(x.shape[1:])}: {error}. Pass a batch, "
                "of shape (n, channels, rows, columns) for images."
            ) from None
        return copy.deepcopy(model).to("cpu", torch.promote_types(like.dtype, torch.float32))


def _read(model: nn.Module, x: Tensor) -> Cnn:
    model = _working_copy(model, x)
    probe = _probe(x, next(model.parameters(), x))
    with no_autocast(probe):
        expected = model(probe.clone())
        reader = _Reader(*trace(model))
        found = reader.run(probe)
    cnn, name = reader.cnn, type(model).__name__
    if not cnn.layers:
        raise InputError(f"{name} has no nn.Conv2d or nn.Linear layer to bound.")
    if not isinstance(expected, Tensor) or not torch.allclose(found, expected, 1e-4, 0, True):
        raise InputError(
            f"{name} does not compute the chain of its layers. Remove hooks that change values, "
            "and dropout that stays on in evaluation mode."
        )
    cnn.outputs = found[0].numel()
    return cnn


class _Reader(fx.Interpreter):
    """Runs the graph without hooks, and sorts each step that the samples pass through."""

    def __init__(self, root: nn.Module, graph: fx.Graph) -> None:
        super().__init__(root, graph=graph)
        self.extra_traceback = False
        self.cnn, self.current = Cnn(), next(iter(graph.nodes))
        self.path = {self.current}
        for node in graph.nodes:
            inputs = [other for other in node.all_input_nodes if other in self.path]
            if len(inputs) > 1 and node.op != "output":
                raise _refusal(in_words(node, layer_of(root, node), inputs))
            if inputs and not is_about_shape(node):
                self.path.add(node)

    def call_module(self, target: Any, args: Any, kwargs: Any) -> Any:
        return self.module.get_submodule(target).forward(*args, **kwargs)

    def run_node(self, node: fx.Node) -> Any:
        value = super().run_node(node)
        if node.op == "get_attr" and isinstance(value, nn.Parameter) and value.requires_grad:
            raise _refusal(f"the parameter `{node.target}`, used outside an nn.Conv2d or nn.Linear")
        if node.op == "output" and node.args[0] is not self.current:
            raise _refusal("a model that returns anything but its last step's output")
        if node in self.path and node.op not in ("placeholder", "output"):
            layer = layer_of(self.module, node)
            if self.current not in node.all_input_nodes:
                raise _refusal(f"{in_words(node, layer, [])}, which starts a second branch")
            keeps_batch = isinstance(value, Tensor) and value.shape[:1] == (2,)
            if not keeps_batch or not self._take(node, layer, self.env[self.current], value):
                raise _refusal(in_words(node, layer, []))
            self.current = node
        return value

    def _take(self, node: fx.Node, layer: nn.Module | None, x: Tensor, output: Tensor) -> bool:
        """Note the step, if it is of a kind that the theorems cover."""
        kind = call_name(node.target) if layer is None else pooling.MODULES.get(type(layer), "")
        if isinstance(layer, nn.Conv2d | nn.Linear) and has_weights(layer):
            self._take_layer(node, layer, x, output)
        elif kind in pooling.CALLS:
            self._take_pooling(node, layer, kind, x)
        elif activation := activation_of(node, layer):
            self.cnn.activations.append(activation)
        else:
            return changes_nothing(node, layer) or (kind in ARITHMETIC and not self.cnn.layers)
        return True

    def _take_layer(
        self, node: fx.Node, layer: nn.Conv2d | nn.Linear, x: Tensor, y: Tensor
    ) -> None:
        if x.ndim != layer.weight.ndim:
            raise _refusal(f"{in_words(node, layer, [])} on samples of shape {tuple(x.shape[1:])}")
        if not layer.weight.isfinite().all():
            raise InputError(
                f"The layer `{node.target}` has weights that are not finite. Use a checkpoint from "
                "before training diverged."
            )
        if not self.cnn.layers:
            self.cnn.prepare = self._up_to(self.current, x.dtype)
        geometry = None
        if isinstance(layer, nn.Conv2d):
            geometry = Geometry.of(layer, (x.shape[2], x.shape[3]))
        weight = layer.weight.detach().double()
        bias = None if layer.bias is None else layer.bias.detach().double()
        self.cnn.layers.append(
            Layer(str(node.target), weight, bias, geometry, x[0].numel(), y[0].numel())
        )

    def _take_pooling(self, node: fx.Node, layer: nn.Module | None, kind: str, x: Tensor) -> None:
        args, kwargs = self.fetch_args_kwargs_from_env(node)
        settings = args[1:]
        if isinstance(layer, nn.MaxPool2d):
            settings = (layer.kernel_size, layer.stride, layer.padding, layer.dilation)

        def pool(points: Tensor) -> Tensor:
            return getattr(self, node.op)(node.target, (points, *args[1:]), kwargs)

        if not pooling.is_nonexpansive(kind, pool, x, settings, **kwargs):
            raise InputError(
                f"The bounds do not cover {in_words(node, layer, [])}: its windows overlap or are "
                "scaled up, so this pooling can lengthen its input. Use windows that lie apart, "
                "with a stride of at least their size."
            )
        self.cnn.pools = True

    def _up_to(self, last: fx.Node, dtype: torch.dtype) -> Callable[[Tensor], Tensor]:
        """The part of the forward pass that ends at `last`."""
        graph, copies = fx.Graph(), dict[fx.Node, fx.Node]()
        for node in self.graph.nodes:
            copies[node] = graph.node_copy(node, copies.__getitem__)
            if node is last:
                break
        graph.output(copies[last])
        start = fx.Interpreter(self.module, graph=graph)
        return lambda x: start.run(x.to("cpu", dtype, copy=True))


def _refusal(what: str) -> InputError:
    return InputError(
        f"The bounds do not cover {what}. They need one chain of nn.Conv2d and nn.Linear layers, "
        "with only element-wise activations, pooling, flattening and dropout between them."
    )
