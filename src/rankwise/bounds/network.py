"""A traced network as one sequence of layers and activations, which both papers' theorems need."""

from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from rankwise.bounds.activations import Activation, activation_of
from rankwise.bounds.tracing import Step, Trace, has_weights
from rankwise.errors import InputError
from rankwise.ops.convolution import Geometry

PASS_THROUGH_MODULES = (nn.Identity, nn.Dropout, nn.Dropout2d, nn.Flatten, nn.Unflatten)
RESHAPE_CALLS = ("flatten", "view", "reshape", "squeeze", "unsqueeze")
PASS_THROUGH_CALLS = (*RESHAPE_CALLS, "contiguous", "clone", "detach", "dropout", "dropout2d")
ARITHMETIC = ("add", "sub", "mul", "div", "truediv")
HEAD_MODULES = (nn.Softmax, nn.LogSoftmax, nn.Sigmoid)
HEAD_CALLS = ("softmax", "log_softmax", "sigmoid")


@dataclass(frozen=True)
class TracedLayer:
    """A dense layer or a convolution of a traced network, and the activations that follow it.

    Float64 copies of a layer's parameters, on the CPU. A dense layer has no `geometry`.
    """

    step: Step
    weight: Tensor
    bias: Tensor | None
    geometry: Geometry | None
    after: list[Activation] = field(default_factory=list)


class LayerSequence:
    """A traced network as one unbranched sequence of layers, each with its activations.

    A subclass narrows or widens `accept`, and says in `NEEDS` what its theorems cover.
    """

    NEEDS: str

    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.layers: list[TracedLayer] = []
        self.activations: list[Activation] = []
        for step in trace.steps:
            if len(step.sources) > 1:
                raise self.refusal(f"{step}, which joins two paths as a skip connection does")
        current = trace.first
        for step in trace.steps:
            if step.sources != [current]:
                raise self.refusal(f"{step}, which starts a second branch")
            if not self.accept(step):
                raise self.refusal(step)
            current = step.node
        if trace.last.args[0] is not current:
            raise self.refusal("a model that returns anything but its last step's output")

    def accept(self, step: Step) -> bool:
        """Record a step and return True if the theorems cover it, or else return False.

        A dense layer or convolution joins `layers`, and an activation joins `activations` and its
        layer. A step that changes nothing, such as a reshape, is accepted and not recorded.
        """
        layer = step.layer
        if isinstance(layer, nn.Conv2d | nn.Linear) and has_weights(layer):
            size = step.input.shape[-2:]
            geometry = Geometry.of(layer, size) if isinstance(layer, nn.Conv2d) else None
            bias = None if layer.bias is None else _copy(layer.bias)
            self.layers.append(TracedLayer(step, _copy(layer.weight), bias, geometry))
        elif not is_head(step) and (activation := activation_of(step)):
            self.activations.append(activation)
            if self.layers:
                self.layers[-1].after.append(activation)
        else:
            return changes_nothing(step)
        return True

    def refusal(self, what: Step | str) -> InputError:
        """Build the error that says that the bounds do not cover `what`."""
        return InputError(f"The bounds do not cover {what}. They need one chain of {self.NEEDS}.")

    def unmet_assumptions(self) -> tuple[str, ...]:
        """List in words what every theorem rules out and this network has.

        That is biases, and activations that are not 1-Lipschitz or not 0 at 0.
        """
        broken = [
            fault for activation in self.activations for fault in activation.unmet_assumptions()
        ]
        if any(layer.bias is not None and layer.bias.any() for layer in self.layers):
            broken.insert(0, "the network has biases")
        return tuple(dict.fromkeys(broken))


def changes_nothing(step: Step) -> bool:
    """Tell whether the bounds can skip a step: a reshape, inactive dropout, or a last softmax."""
    return only_reshapes(step) or is_head(step)


def only_reshapes(step: Step) -> bool:
    """Tell whether a step keeps all values: a reshape, dropout, or a cast to at least fp32."""
    if step.is_cast:
        return step.output.element_size() >= 4
    if step.layer is None:
        return step.call in PASS_THROUGH_CALLS
    return isinstance(step.layer, PASS_THROUGH_MODULES)


def is_head(step: Step) -> bool:
    """Tell whether a step is a last softmax, log-softmax or sigmoid, whose input is the logits."""
    if not isinstance(step.layer, HEAD_MODULES) and step.call not in HEAD_CALLS:
        return False
    return all(map(only_reshapes, step.later))


def _copy(parameter: Tensor) -> Tensor:
    """Copy a parameter to the CPU in float64."""
    return parameter.detach().to("cpu", torch.float64, copy=True)
