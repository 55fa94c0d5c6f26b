"""Reading a network as a list of `Operation`s, or naming the layer that has no certificate."""

import copy
import math
from dataclasses import replace
from functools import partial
from typing import Any

import torch
from torch import Tensor, fx, nn

from rankwise.bounds import pooling
from rankwise.bounds.activations import FUNCTIONS
from rankwise.bounds.certificates.operations import (
    Affine,
    Cast,
    Concatenation,
    Operation,
    Rescale,
    Reshape,
    Sum,
    Weighted,
)
from rankwise.bounds.certificates.products import PRODUCTS, read_product
from rankwise.bounds.certificates.relaxations import MaxPooling, RelaxedActivation, curve_of
from rankwise.bounds.network import is_head, only_reshapes
from rankwise.bounds.tracing import Step, Trace, has_weights, is_float
from rankwise.errors import InputError

ACTIVATIONS = FUNCTIONS | {"relu6": nn.ReLU6, "hardtanh": nn.Hardtanh}
AVERAGES = ("avg_pool2d", "adaptive_avg_pool2d", "mean", "sum")
MOVES = ("permute", "transpose", "getitem", "pad", "repeat", "expand")
COVERED = (
    "dense layers, convolutions, BatchNorm, pooling, the standard activations, sums and "
    "concatenations of paths, reshapes, casts, and arithmetic with constants"
)


class OperationGraph:
    """A network as a list of `Operation`s, each of which can bound its own output.

    Operation i gives value i + 1, and value 0 is the input. The last value is the logits.
    """

    def __init__(self, model: nn.Module, example: Tensor, frozen: bool = False) -> None:
        """Trace `model` on `example`, and raise `InputError` for a step with no certificate.

        `model` must be in evaluation mode, and is followed in its own dtype and on its device.

        A `frozen` graph computes on the CPU in double precision, with the weights and constants
        that the model has now. Any other uses the model's layers, so that they can be trained.
        """
        self.frozen = frozen
        self.trace, self.in_shape = Trace(model, example), tuple(example.shape[1:])
        self.operations: list[Operation] = []
        self._values = {self.trace.first: 0}
        for step in self.trace.steps:
            operation = self._read(self._converted(step)) if self._keeps_samples(step) else None
            if operation is None:
                raise InputError(f"There is no certificate for {step}. They cover {COVERED}.")
            self._add(operation, _inputs(step), _with_features(step.output).shape[1:])
            self._values[step.node] = len(self.operations)
        result = self.trace.last.args[0]
        if not isinstance(result, fx.Node) or result not in self._values:
            raise InputError("The model must return one tensor of logits, of shape (n, classes).")
        logits = _with_features(self._convert(self.trace.result))
        self._add(Reshape((-1,), logits), [result], (logits[0].numel(),))

    def _add(self, operation: Operation, inputs: list[Any], shape: Any) -> None:
        """Append `operation`, which reads the nodes `inputs` and gives samples of this shape."""
        operation.sources, operation.shape = [self._values[node] for node in inputs], tuple(shape)
        self.operations.append(operation)

    @property
    def outputs(self) -> int:
        """The number of logits that the network returns for one sample."""
        return self.operations[-1].shape[0]

    @property
    def widest(self) -> int:
        """The most numbers that the input or any operation's output holds for one sample."""
        return max(math.prod(self.in_shape), *(math.prod(each.shape) for each in self.operations))

    def __call__(self, x: Tensor) -> Tensor:
        """Compute the logits of x, freeing each intermediate value after its last use."""
        last_use = {i: step for step, each in enumerate(self.operations) for i in each.sources}
        values = {0: x}
        for step, operation in enumerate(self.operations):
            result = operation(*(values[i] for i in operation.sources))
            values = {i: value for i, value in values.items() if last_use.get(i, 0) > step}
            values[step + 1] = result
        return values[len(self.operations)]

    def margins(self, y: Tensor, like: Tensor) -> Tensor:
        """Return the coefficients of the margins z_y − zₖ, as (samples, wrong classes, outputs).

        A single output is the logit of class 1, against 0.
        """
        rows = torch.eye(max(self.outputs, 2)).to(like)[:, -self.outputs :]
        others = (y[:, None] + torch.arange(1, len(rows), device=y.device)) % len(rows)
        return rows[y, None] - rows[others]

    def _keeps_samples(self, step: Step) -> bool:
        """Tell whether a step's output is a float tensor with one row for each sample."""
        samples = self.trace.env[self.trace.first].shape[:1]
        return is_float(step.output) and step.output.shape[:1] == samples

    def _convert(self, value: Any) -> Any:
        """Move a tensor to the CPU, and floats to float64, if this graph is frozen."""
        if not (self.frozen and isinstance(value, Tensor)):
            return value
        return value.detach().to("cpu", torch.float64 if is_float(value) else None)

    def _converted(self, step: Step) -> Step:
        """Return `step` with `_convert` applied to its arguments and its output."""
        args, kwargs = fx.node.map_aggregate((step.args, step.kwargs), self._convert)
        return replace(step, args=args, kwargs=kwargs, output=self._convert(step.output))

    def _read(self, step: Step) -> Operation | None:
        """Return the `Operation` that a traced step computes, or None if none covers it."""
        layer, call, x = step.layer, step.call, step.input
        inputs, kind = _inputs(step), pooling.kind_of(step) or step.call
        # Several sigmoids can round to a tie where their logits do not, so those are kept.
        ties = step.output[0].numel() > 1 and (call == "sigmoid" or isinstance(layer, nn.Sigmoid))
        x = _with_features(x) if isinstance(x, Tensor) else x
        before, after = (self.trace.env[node].dtype for node in (inputs[0], step.node))
        if step.is_cast:
            exact = torch.promote_types(before, after) == after
            return Reshape(tuple(x.shape[1:]), x) if exact else Cast(after, x)
        if after.itemsize < 4 and not only_reshapes(step):  # only fp32's rounding is allowed for
            return None
        if len(inputs) > 1 or call in ("cat", "concat"):
            return _read_merge(step, inputs)
        if (only_reshapes(step) and _is_fixed(step)) or (is_head(step) and not ties):
            return Reshape(tuple(_with_features(step.output).shape[1:]), x)
        if has_weights(layer):
            weights = self._convert(layer.weight), self._convert(layer.bias)  # type: ignore[union-attr]
            return Weighted(layer, x, weights if self.frozen else None)  # type: ignore[arg-type]
        if call in PRODUCTS and self.frozen:
            return read_product(step)
        if type(layer) in (nn.BatchNorm1d, nn.BatchNorm2d) and layer.track_running_stats:  # type: ignore[union-attr]
            return Rescale(partial(_batch_norm_parts, layer, x), x)
        if call in ("add", "sub", "mul", "div", "truediv", "neg"):
            return _read_arithmetic(step, may_broadcast=self.frozen)
        if call in ACTIVATIONS:
            layer = ACTIVATIONS[call](*step.args[1:], **step.kwargs)
        if layer is not None and (curve := curve_of(layer)):
            layer = copy.copy(layer)
            layer.__dict__["inplace"] = False
            return RelaxedActivation(layer, curve)

        def rerun(values: Tensor) -> Tensor:
            """Apply the traced step to other values."""
            return _with_features(self.trace.rerun(step, values))

        if kind in AVERAGES:
            summands = x[0].numel() // (x.shape[1] if "pool" in kind else 1)
            return Affine(rerun, x, terms=summands + 2)
        if kind in MOVES or type(layer) is nn.ZeroPad2d:
            return Affine(rerun, x)
        if kind in pooling.CALLS:
            return MaxPooling(rerun, apart=pooling.is_nonexpansive(step, self.trace))
        return None


def _with_features(x: Tensor) -> Tensor:
    """Turn one number for each sample, as after `squeeze`, into a column."""
    return x[:, None] if x.ndim == 1 else x


def _inputs(step: Step) -> list[fx.Node]:
    """List a step's inputs that depend on the samples, in order and once for each use."""
    if step.is_cast:  # x.type_as(x) reads it once
        return step.sources
    nodes: list[fx.Node] = []
    fx.node.map_arg((step.node.args, step.node.kwargs), nodes.append)
    return [node for node in nodes if node in step.sources]


def _is_fixed(step: Step) -> bool:
    """Tell whether a step leaves every value unchanged, which active dropout does not."""
    return step.output.flatten().equal(step.input.flatten()) and not step.kwargs.get("training")


def _read_merge(step: Step, inputs: list[fx.Node]) -> Operation | None:
    """Read a step where several paths meet as a sum or a concatenation, or return None."""
    if step.call in ("add", "sub") and not step.kwargs:
        same = step.args[0].shape == step.args[1].shape
        return Sum(1 if step.call == "add" else -1) if same else None
    if step.call in ("cat", "concat") and len(step.args[0]) == len(inputs):
        return Concatenation((*step.args[1:], step.kwargs.get("dim", 0))[0] % step.output.ndim)
    return None


def _read_arithmetic(step: Step, may_broadcast: bool) -> Operation | None:
    """Read arithmetic between the samples and a constant as a `Rescale`, or return None.

    With `may_broadcast`, the constant may add features, as when grey meets three means.
    """
    first = step.node.args[0] in step.sources
    x: Any
    x, other = (*step.args, 0)[:2] if first else step.args[::-1]
    fits = x.ndim == step.output.ndim if may_broadcast else x.shape == step.output.shape
    if step.kwargs or not fits or (not first and "div" in step.call):
        return None
    c = other.to(x) if isinstance(other, Tensor) else x.new_tensor(other)
    if c.ndim == x.ndim and len(c) > 1:
        return None
    zero = x.new_zeros(())
    one = x.new_ones(() if x.shape == step.output.shape else step.output.shape[1:])

    def parts() -> tuple[Tensor, Tensor, Tensor]:
        """Return the centre, the scale and the shift that the step amounts to."""
        match step.call:
            case "add":
                return zero, one, c
            case "sub" | "neg":
                return c, one if first and step.call == "sub" else -one, zero
        return zero, c if step.call == "mul" else 1 / c, zero

    return Rescale(parts, _with_features(x))


def _batch_norm_parts(layer: Any, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Return a BatchNorm layer's centre, scale and shift, shaped for samples like `x`."""
    scale = (layer.running_var.to(x) + layer.eps).rsqrt()
    scale = scale * layer.weight.to(x) if layer.affine else scale
    shift = layer.bias.to(x) if layer.affine else 0 * scale
    parts = layer.running_mean.to(x, copy=True), scale, shift
    centre, scale, shift = (part.reshape(-1, *[1] * (x.ndim - 2)) for part in parts)
    return centre, scale, shift
