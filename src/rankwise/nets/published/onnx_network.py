"""Running an ONNX graph in torch, on batches of any size.

Many published files fix the batch size at 1, in their input and in their reshapes. So the graph is
taken to describe one sample. A tensor of shape (1, ...) there is held as (n, ...), and one of any
other shape s as (n, *s). A node runs on the whole batch where it treats the rows apart, as nearly
all do, and otherwise under `torch.vmap`.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from rankwise.errors import InputError, first_line
from rankwise.nets.layers import Shape
from rankwise.nets.published.onnx_operators import RESHAPES, WITH_SETTINGS, operator

Description = dict[str, Any]
"""A network without its weights, in plain lists and dicts that a checkpoint can hold."""
DENSE = "Dense"
"""The operator of a Gemm node that is held as an `nn.Linear`, which the papers' bounds read."""
CONV2D = "Conv2d"
"""The operator of a Conv node that is held as an `nn.Conv2d`, for the same reason."""


class Step(NamedTuple):
    """A node that the samples pass through, with the shapes that its tensors have in the file."""

    node: Description
    in_shapes: list[Shape | None]
    """None for an input that is the same for all samples."""
    out_shapes: list[Shape]
    is_batched: bool
    """Whether the node's own function treats the rows of a batch apart."""


class Plan(NamedTuple):
    """How to run a graph on samples of one shape."""

    steps: list[Step]
    constants: dict[str, Tensor]
    """The values that follow from literals and shapes alone."""


class OnnxNetwork(nn.Module):
    """The network of an ONNX file, from (n, ...) samples to (n, outputs).

    Attributes:
        description: What builds this network again, but for its weights.
        input_shape: One sample's shape in the file, or None if some of its sizes are free.
        class_names: None, as ONNX has no place for them.
    """

    class_names = None

    def __init__(self, description: Description) -> None:
        """Build the network with weights of zero."""
        super().__init__()
        self.description = description
        shape = description["shape"]
        self.input_shape: Shape | None = tuple(shape) if shape and all(shape) else None
        self._dtype = torch.float64 if description["double"] else torch.float32
        self.weights = nn.ParameterList(
            torch.zeros(shape, dtype=self._dtype) for shape in description["weights"].values()
        )
        self.layers = nn.ModuleList(
            nn.utils.skip_init(nn.Linear, *sizes, dtype=self._dtype)
            for sizes in description["layers"]
        )
        self.convolutions = nn.ModuleList(
            nn.utils.skip_init(nn.Conv2d, **settings, dtype=self._dtype)
            for settings in description.get("convolutions", ())
        )
        for parameter in self.requires_grad_(False).parameters():
            parameter.zero_()
        self._places = {name: i for i, name in enumerate(description["weights"])}
        self._plans: dict[Shape, Plan] = {}

    def forward(self, x: Tensor) -> Tensor:
        """Run the ONNX graph on a batch of any size, and return its output as (n, outputs).

        Raises `InputError` if the samples' shape does not fit the network.
        """
        shape = self.input_shape or _sample_shape(x)
        if isinstance(x, Tensor) and not same_order(_sample_shape(x), shape):
            raise InputError(
                f"The network takes samples of shape {shape}, and these have {tuple(x.shape[1:])}."
            )
        plan = self.plan(shape)
        values = {self.description["input"]: x.reshape(-1, *_held(self._in_file(shape)))}
        for step in plan.steps:
            if step.node["op"] in RESHAPES:
                held = _held(step.out_shapes[0])
                found: Sequence[Tensor] = [values[step.node["inputs"][0]].reshape(-1, *held)]
            else:
                inputs = self._inputs(step.node, values, plan.constants, x)
                function = self._function(step.node)
                found = function(*inputs) if step.is_batched else _mapped(function, inputs, step)
            values.update(zip(step.node["outputs"], found, strict=False))
        name = self.description["output"]
        shapes = (
            size
            for step in plan.steps
            for output, size in zip(step.node["outputs"], step.out_shapes, strict=False)
            if output == name
        )
        return values[name].reshape(-1, math.prod(next(shapes, shape)))

    def plan(self, shape: Shape) -> Plan:
        """Return the cached `Plan` for running the graph on samples of this shape, or make it.

        Raises `InputError`, naming the node, if the graph fails on such samples.
        """
        if shape not in self._plans:
            with torch.inference_mode(False), torch.no_grad():
                self._plans[shape] = self._new_plan(shape)
        return self._plans[shape]

    def _in_file(self, shape: Shape) -> Shape:
        """The shape that the file gives a batch of one such sample."""
        return (1, *shape) if self.description["batch"] else shape

    def _new_plan(self, shape: Shape) -> Plan:
        """Make a `Plan` by running the graph on one sample of zeros, or raise `InputError`.

        That shows each node's shapes, and whether it can take a whole batch.
        """
        like = next(self.parameters(), torch.empty(0, dtype=self._dtype))
        values = {self.description["input"]: like.new_zeros(self._in_file(shape))}
        plan = Plan([], {})
        for name, (content, dtype) in self.description["literals"].items():
            plan.constants[name] = torch.tensor(content, dtype=getattr(torch, dtype))
        for node in self.description["nodes"]:
            try:
                self._plan_node(node, plan, values, like)
            except Exception as error:  # a file can hold anything
                raise InputError(
                    f"Its {node['op']} node `{node['outputs'][0]}` fails on samples of shape "
                    f"{shape}: {first_line(error).rstrip('.')}."
                ) from None
        if self.description["output"] not in values:
            raise InputError("Its output does not depend on its input.")
        return plan

    def _plan_node(
        self, node: Description, plan: Plan, values: dict[str, Tensor], like: Tensor
    ) -> None:
        """Run a node on one sample, and add its step to `plan` and its outputs to `values`.

        Outputs that do not depend on the sample go into the plan's constants instead, with no step.
        """
        inputs, function = self._inputs(node, values, plan.constants, like), self._function(node)
        varies = [name in values for name in node["inputs"]]
        if node["op"] in WITH_SETTINGS and any(varies[1:]):
            raise ValueError("its settings depend on the samples")
        if node["op"] == "Reshape" and varies[0] and inputs[1][:1] == [self.description["batch"]]:
            inputs[1][0] = 1
        found = function(*inputs)
        if len(found) < len(node["outputs"]):
            raise ValueError(f"its output `{node['outputs'][-1]}` is not supported")
        outputs = dict(zip(node["outputs"], found, strict=False))
        if node["op"] == "Shape" or not any(varies):
            plan.constants.update(outputs)
            return
        values.update(outputs)
        shapes = [tuple(x.shape) if v else None for x, v in zip(inputs, varies, strict=True)]
        is_batched = node["op"] in (DENSE, *RESHAPES) or _treats_rows_apart(
            function, inputs, varies
        )
        plan.steps.append(Step(node, shapes, [tuple(y.shape) for y in found], is_batched))

    def _inputs(
        self, node: Description, values: dict[str, Tensor], constants: dict[str, Tensor], like: Any
    ) -> list[Any]:
        """List a node's inputs, from the computed `values`, the weights and the `constants`.

        Float constants get the dtype and device of `like`, and settings become plain lists.
        """
        inputs: list[Any] = []
        for i, name in enumerate(node["inputs"]):
            if name in values or not name:
                inputs.append(values.get(name))
                continue
            value = self.weights[self._places[name]] if name in self._places else constants[name]
            if i and node["op"] in WITH_SETTINGS:
                value = value.tolist()
            elif name in constants and value.is_floating_point():
                value = value.to(like)
            inputs.append(value)
        return inputs

    def _function(self, node: Description) -> Callable[..., Sequence[Tensor]]:
        """The function from a node's inputs to the sequence of its outputs."""
        if node["op"] == DENSE:
            return lambda x: (self.layers[node["layer"]](x),)
        if node["op"] == CONV2D:
            return lambda x: (self.convolutions[node["layer"]](x),)
        function = partial(operator(node["op"], self.description["opset"]), **node["attributes"])
        return function if node["op"] == "Split" else lambda *inputs: (function(*inputs),)


def same_order(given: Shape, taken: Shape) -> bool:
    """Tell whether a plain reshape turns samples of one shape into the other without mixing axes.

    It does if they differ only in axes of size 1, or if either is a vector.
    """
    a, b = ([size for size in shape if size != 1] for shape in (given, taken))
    return a == b or (min(len(a), len(b)) == 1 and torch.Size(a).numel() == torch.Size(b).numel())


def _sample_shape(x: Tensor) -> Shape:
    """Return one sample's shape without reading the batch's size, which slows a certificate."""
    return tuple(x.size(axis) for axis in range(1, x.dim()))


def _held(shape: Shape) -> Shape:
    """Drop the leading batch axis of size 1, if it has one, from a shape in the ONNX file.

    The result is one sample's shape in the tensor that holds the whole batch.
    """
    return shape[1:] if shape[:1] == (1,) else shape


def _treats_rows_apart(function: Callable[..., Any], inputs: list[Any], varies: list[bool]) -> bool:
    """Tell whether a node gives two random samples together what it gives each alone."""
    stream, pair = torch.Generator().manual_seed(0), list(inputs)
    for i in (i for i, each in enumerate(varies) if each):
        if inputs[i].shape[:1] != (1,) or not inputs[i].is_floating_point():
            return False
        pair[i] = torch.rand(2, *inputs[i].shape[1:], generator=stream).to(inputs[i])
    second = [x[1:] if each else x for x, each in zip(pair, varies, strict=True)]
    try:
        return all(
            alone.shape[:1] == (1,)
            and both.shape == (2, *alone.shape[1:])
            and (both[1:].double() - alone.double()).norm() <= 1e-4 * alone.double().norm()
            for both, alone in zip(function(*pair), function(*second), strict=True)
        )
    except (RuntimeError, IndexError, ValueError):
        return False


def _mapped(function: Callable[..., Any], inputs: list[Any], step: Step) -> list[Tensor]:
    """Run a node's `function` on each sample apart, under `vmap`, and return batched outputs."""
    places = {i: shape for i, shape in enumerate(step.in_shapes) if shape is not None}

    def on_one(*samples: Tensor) -> tuple[Tensor, ...]:
        """Run the node with one sample's tensors in their places among the inputs."""
        own = dict(zip(places, samples, strict=True))
        return tuple(function(*(own.get(i, each) for i, each in enumerate(inputs))))

    found = torch.vmap(on_one)(*(inputs[i].reshape(-1, *shape) for i, shape in places.items()))
    return [y.reshape(-1, *_held(shape)) for y, shape in zip(found, step.out_shapes, strict=True)]
