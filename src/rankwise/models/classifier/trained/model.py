"""Building the network from a published file or the user's class, and measuring it."""

from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from rankwise.attacks.heads import class_scores
from rankwise.bounds.chain import read_chain
from rankwise.bounds.failures import failure_reason
from rankwise.data.files.phrases import listing
from rankwise.data.splits import Splits, is_image
from rankwise.errors import InputError
from rankwise.models.classifier import model as classifier
from rankwise.models.classifier.cnn.model import cnn_metrics
from rankwise.models.classifier.measure import chain_metrics
from rankwise.models.classifier.trained.classes import match_classes_to_outputs
from rankwise.models.classifier.trained.inputs import (
    in_channels,
    input_steps,
    possible_shapes,
    wants_channels_last,
)
from rankwise.models.classifier.trained.weights import WeightsFile
from rankwise.models.model import Facts, Metrics
from rankwise.models.parts import build, output_shape
from rankwise.nets.layers import Shape
from rankwise.nets.published import load_network, without_weights
from rankwise.record.identity import is_published
from rankwise.record.migrate import loading_warnings
from rankwise.settings.run import RunSettings
from rankwise.training.algorithm import Algorithm

IMAGE_ADVICE = (
    " Give the size that it was trained on as data.image_size=[rows,columns], or another shape of "
    "the same values as model.input_shape."
)


class Model(classifier.Model):
    """A classifier that was trained elsewhere, published whole, or as the user's own class."""

    def __init__(self, run: RunSettings, data: Splits | None, facts: Facts | None = None) -> None:
        self._is_new = not facts
        """A stored run has its weights, its channels and its order of classes already."""
        self._class_names: list[str] | None = None
        """The names that a published network gives its outputs."""
        super().__init__(run, data, facts)

    def build(self, data: Splits | None) -> nn.Module:
        """Build the network. A new run loads the weights, at the first input shape that fits."""
        if not (data and self._is_new):
            return _network(self.run, self.facts)[0]
        model, refusals = self.run.model, []
        published = load_network(model.weights) if is_published(model.weights) else None
        weights = None
        if published:
            self.facts["published"] = published.description
        elif model.weights:
            weights = WeightsFile(Path(model.weights).expanduser())
        taken = model.input_shape or (published.input_shape if published else None)
        for shape in possible_shapes(data):
            self.facts |= {"shape": list(shape), "channels_last": wants_channels_last(taken, shape)}
            try:
                nets, network = _network(self.run, self.facts, published)
                if weights:
                    weights.load_into(network, model.weights_key)
                elif not published:
                    _refuse_random_weights(nets, _network(self.run, self.facts)[0], shape)
            except InputError as refusal:
                refusals.append(refusal)
            else:
                self._class_names = published.class_names if published else None
                return nets
        # A fault of the weights, once the network has run, says more than a misfit of the samples.
        raise next((each for each in refusals if not isinstance(each, MisfitError)), refusals[0])

    def adapt_data(self, data: Splits) -> Splits:
        """Give the data the network's channels, and number a file's classes as its outputs."""
        data = in_channels(data, self.facts["shape"][0])
        if data.layout and self._is_new:
            outputs = max((*output_shape("model.net", self.nets, data.shape), 2))
            stated = bool(getattr(self.run.data, "classes", None))
            data = match_classes_to_outputs(data, outputs, stated, self._class_names)
            self.facts["layout"] = data.layout
        return data

    def algorithm(self, data: Splits) -> Algorithm:
        """An algorithm that takes no steps."""
        return Algorithm(self.nets, self.run, samples=0)

    def measure(self, data: Splits) -> tuple[Metrics, list[str]]:
        """Measure the errors and each kind of bound, and record why any kind does not apply.

        Returns the metrics and the warnings. The reasons are the metric `bounds_refused`.
        """
        nets, run = self.nets, self.run
        _move_plain_tensors(nets)
        metrics, warnings, stream = self.measure_errors(nets, data, with_gaps=False)
        metrics |= self.size()
        has_train = getattr(run.data, "path", "") != getattr(run.data, "test_path", None)
        refusals = {}
        try:
            if not has_train:
                read_chain(nets, data.test.x)
                raise InputError("They need the training set, as data.path, beside data.test_path.")
            metrics |= chain_metrics(nets, data, run, stream)
        except Exception as error:  # the attack's results are worth more than a bound
            refusals["Spectral-norm bounds"] = failure_reason(error)
        try:
            initial = run.model.initial
            start = _initial_network(run, self.facts) if initial else nets
            found = cnn_metrics(nets, start, data.train[: None if initial else 2], run.evaluation)
            if not (initial and has_train):
                raise InputError("They need model.initial, and the training set as data.path.")
            metrics |= found
        except Exception as error:
            refusals["Size-free bounds"] = failure_reason(error)
        return {**metrics, "bounds_refused": refusals}, loading_warnings(self.facts) + warnings

    def varies_epsilon(self) -> bool:
        """Whether the error is measured against ε too: with figures, or outside a sweep."""
        return self.run.figures or not self.run.sweep


class MisfitError(InputError):
    """The network does not take samples of this shape."""


def _column_advice(layout: dict[str, Any]) -> str:
    """For a table that does not fit the network: the columns that it got, and how to choose."""
    if not (names := layout.get("names")):
        return ""
    used = {*names, layout["reading"]["label"]}
    others = [name for name in layout["all_names"] if name not in used]
    left_out = f", and not {listing(others)}" if others else ""
    return (
        f" It was given the columns {listing(names)}{left_out}. Name those that it was trained on, "
        "in its order, in data.columns, or leave some out with data.exclude."
    )


class ClassScores(nn.Module):
    """A last layer that takes the logits out of a network's tuple, dict or object."""

    def forward(self, output: Any) -> Tensor:
        """Return the tensor of logits within a network's `output`."""
        return class_scores(output)


def _network(
    run: RunSettings, facts: Facts, network: nn.Module | None = None
) -> tuple[nn.Module, nn.Module]:
    """Return the user's network wrapped in its input and output layers, and then bare.

    The wrapping reshapes and normalises the samples, and takes out the logits. A `network` of None
    is built from the settings. It raises `MisfitError` if the network does not take the samples,
    and `InputError` if its outputs do not fit the classes.
    """
    model, shape, classes = run.model, tuple(facts["shape"]), facts["classes"]
    last, published = facts.get("channels_last", False), facts.get("published")
    taken = tuple(model.input_shape or ((*shape[1:], shape[0]) if last else shape))
    offered: dict[str, Any] = {"in_shape": taken, "out_shape": (classes,)}
    key = model.weights if published else "model.net"
    if network is None and published:
        network = without_weights(published)
    elif network is None:
        network = build("model.net", model.net, run, named_only=True, **offered)
    try:
        before = input_steps(model, shape, last)
        found = output_shape(key, network, taken, class_scores)
    except InputError as refusal:
        advise = is_image(shape) and "layout" in facts and not model.input_shape
        advice = IMAGE_ADVICE * advise + _column_advice(facts.get("layout") or {})
        raise MisfitError(f"{str(refusal).rstrip('.')}.{advice}") from None
    if len(found) > 1 or (max((*found, 2)) < classes and "layout" not in facts):
        raise InputError(f"{key} returns shape {found}, and the data has {classes} classes.")
    is_plain = published or isinstance(_output(network, torch.zeros(2, *taken)), Tensor)
    layers = [*before, network] if is_plain else [*before, network, ClassScores()]
    return (nn.Sequential(*layers) if len(layers) > 1 else network).eval(), network


def _initial_network(run: RunSettings, facts: Facts) -> nn.Module:
    """Return the wrapped network with the weights of `model.initial`.

    That is a state dict of `model.net`, or for an ONNX network another ONNX file.
    """
    if facts.get("published"):
        return _network(run, facts, load_network(run.model.initial))[0]
    wrapped, network = _network(run, facts)
    file = WeightsFile(Path(run.model.initial).expanduser())
    file.load_into(network, run.model.weights_key, only_if_several=True)
    return wrapped


@torch.no_grad()
def _output(network: nn.Module, x: Tensor) -> Any:
    """Run a network on x, in the dtype and on the device of its weights."""
    return network(x.to(next(network.parameters(), x), copy=True))


def _refuse_random_weights(first: nn.Module, second: nn.Module, shape: Shape) -> None:
    """Raise `InputError` if two builds of `model.net` differ in their weights and outputs.

    Such a network starts from random weights, and so has loaded no trained ones.
    """
    x = torch.rand(2, *shape)
    pairs = zip(first.parameters(), second.parameters(), strict=True)
    if not all(a.equal(b) for a, b in pairs) and not _output(first, x).equal(_output(second, x)):
        raise InputError(
            "model.net starts from random weights. Name its trained ones, as in "
            "model.weights=net.pt, or let its _target_ load them."
        )


def _move_plain_tensors(network: nn.Module) -> None:
    """Move a network's plain tensor attributes to its weights' device, as `to` does not."""
    device = next(network.parameters(), torch.empty(0)).device
    for attributes in map(vars, network.modules()):
        attributes |= {k: v.to(device) for k, v in attributes.items() if isinstance(v, Tensor)}
