"""Building the network from the user's class and weights, and measuring it."""

import math
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from rankwise.bounds.chain import read_chain
from rankwise.data.splits import Splits
from rankwise.errors import InputError
from rankwise.models.classifier import model as classifier
from rankwise.models.classifier.cnn.model import cnn_metrics
from rankwise.models.classifier.measure import chain_metrics, measure_errors
from rankwise.models.classifier.trained.classes import renumbered
from rankwise.models.classifier.trained.weights import load_into
from rankwise.models.model import Facts, Metrics
from rankwise.models.parts import build, output_shape
from rankwise.record.folder import RunFolder
from rankwise.record.identity import Config
from rankwise.settings.run import RunSettings
from rankwise.training.algorithm import Algorithm


class Normalize(nn.Module):
    """(x − mean) / std, for all channels or for each, so that ε keeps the data's units."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Any, std: Any, shape: tuple[int, ...]) -> None:
        super().__init__()
        for name, value in (("mean", mean), ("std", std)):
            values = torch.tensor(value, dtype=torch.float32).reshape(-1, *[1] * (len(shape) - 1))
            if len(values) not in (1, shape[0]):
                raise InputError(f"model.{name} has {len(values)} values. Give 1, or {shape[0]}.")
            self.register_buffer(name, values)

    def forward(self, x: Tensor) -> Tensor:
        return (x - self.mean) / self.std


class Model(classifier.Model):
    def build(self, data: Splits | None) -> nn.Module:
        model = self.config["model"]
        nets, network = _network(self.config, self.facts)
        if data:
            path, key = Path(model["weights"]).expanduser(), model.get("weights_key")
            self.facts["warnings"] = load_into(network, path, key)
        return nets

    def matched(self, data: Splits) -> Splits:
        if data.layout:
            outputs = max((*output_shape("model.net", self.nets, data.shape), 2))
            data = renumbered(data, outputs, stated=bool(self.config["data"].get("classes")))
            self.facts["layout"] = data.layout
        return data

    def algorithm(self, data: Splits, run: RunSettings) -> Algorithm:
        return Algorithm(self.nets, run, samples=0)

    def measure(self, data: Splits) -> tuple[Metrics, list[str]]:
        nets, config = self.nets, self.config
        metrics, warnings, stream = measure_errors(nets, data, config, with_gaps=False)
        metrics |= self.size()
        has_train = config["data"].get("path", "") != config["data"].get("test_path")
        refusals = {}
        try:
            if not has_train:
                read_chain(nets, data.test.x)
                raise InputError("They need the training set, as data.path, beside data.test_path.")
            metrics |= chain_metrics(nets, data, config, stream)
        except InputError as refusal:
            refusals["Spectral-norm bounds"] = str(refusal)
        try:
            initial = config["model"]["initial"]
            start, network = _network(config, self.facts) if initial else (nets, nets)
            if initial:
                warnings += load_into(network, Path(initial).expanduser(), None)
            found = cnn_metrics(
                nets, start, data.train[: None if initial else 2], config["evaluation"]
            )
            if not (initial and has_train):
                raise InputError("They need model.initial, and the training set as data.path.")
            metrics |= found
        except InputError as refusal:
            refusals["Size-free bounds"] = str(refusal)
        return {**metrics, "bounds_refused": refusals}, self.facts.get("warnings", []) + warnings

    def draw(self, data: Splits, metrics: Metrics, folder: RunFolder) -> None:
        """The report has all that there is to show."""


def _network(config: Config, facts: Facts) -> tuple[nn.Module, nn.Module]:
    """The whole function of the samples, and the user's network within it."""
    model, shape, classes = config["model"], tuple(facts["shape"]), facts["classes"]
    taken = tuple(model["input_shape"] or shape)
    if math.prod(taken) != math.prod(shape):
        raise InputError(f"model.input_shape={list(taken)} does not fit samples of shape {shape}.")
    offered: dict[str, Any] = {"in_shape": taken, "out_shape": (classes,)}
    network = build("model.net", model["net"], config, named_only=True, **offered)
    found = output_shape("model.net", network, taken)
    if len(found) > 1 or (max((*found, 2)) < classes and "layout" not in facts):
        raise InputError(f"model.net returns shape {found}, and the data has {classes} classes.")
    before: list[nn.Module] = [nn.Flatten(), nn.Unflatten(1, taken)] if taken != shape else []
    if model["mean"] is not None or model["std"] is not None:
        before.append(Normalize(model["mean"] or 0.0, model["std"] or 1.0, taken))
    return (nn.Sequential(*before, network) if before else network).eval(), network
