"""Training a CNN under an exponential schedule, while following its distance and its gap."""

from contextlib import suppress
from copy import deepcopy
from dataclasses import asdict
from typing import Any

import torch
from torch import Tensor, nn

from rankwise.bounds import cnn_bounds, distance_from_init
from rankwise.data.splits import Split, Splits
from rankwise.errors import InputError
from rankwise.models.classifier import model as classifier
from rankwise.models.classifier.algorithm import ClassifierTraining, error_rate, standard_layers
from rankwise.models.classifier.cnn.settings import CnnEvaluation
from rankwise.models.model import Metrics
from rankwise.ops.modes import evaluating
from rankwise.record.folder import Row
from rankwise.training.algorithm import CURVE_SAMPLES


class WithInitialWeights(nn.Module):
    """A network together with a frozen copy of its initial weights.

    The copy is part of the state, so it outlasts a resume and a fine-tuning.
    """

    def __init__(self, net: nn.Module) -> None:
        super().__init__()
        self.net, self.initial = net, deepcopy(net).requires_grad_(False)

    def forward(self, x: Tensor) -> Tensor:
        """Run the trained network on x. The copy of the initial weights takes no part."""
        return self.net(x)


class CnnTraining(ClassifierTraining):
    """Trains a CNN at a falling learning rate, and logs its gap and distance from the start."""

    nets: WithInitialWeights
    shown = ("loss", "validation_error", "adv_validation_error", "gap", "distance")

    def network(self, nets: Any) -> nn.Module:
        """The trained network, without the copy of its initial weights."""
        return nets.net

    def decay(self, step: int) -> float:
        """The learning rate's factor at `step`: `model.lr_decay` to the power of the epoch."""
        return self.run.model.lr_decay ** self.pace.batches(step)[0]

    def summarise(self, means: Row) -> Row:
        """Return a logged row with the training error, gap and distance from the start added."""
        row, seen = dict(means), self.samples[:CURVE_SAMPLES]
        row["train_error"] = error_rate(self.nets, seen)
        if self.validates:
            row["gap"] = row["validation_error"] - row["train_error"]
        return row | distance_row(self.nets, seen.x[:2])


def distance_row(nets: WithInitialWeights, x: Tensor) -> Row:
    """A row with the `distance` from the initial weights, found on the example samples x.

    It is empty for a network that has none, and the run's warnings then say why.
    """
    with suppress(InputError), evaluating(nets):
        now, start = standard_layers(nets.net), standard_layers(nets.initial)
        return {"distance": distance_from_init(now, start, x, tolerance=1e-3).total}
    return {}


class Model(classifier.Model):
    """A CNN that keeps its initial weights, and is measured by the size-free bounds."""

    ALGORITHM = CnnTraining
    NO_BOUNDS = "There is no distance and there are no bounds."

    @property
    def network(self) -> nn.Module:
        """The trained network, without the copy of its initial weights."""
        return self.nets.net

    def build(self, data: Splits | None) -> WithInitialWeights:
        """Build the network, and keep a copy of its initial weights beside it."""
        return WithInitialWeights(super().build(data))

    def penalty_inputs(self, data: Splits) -> dict[str, Any]:
        """What a penalty may ask for: a classifier's inputs, and the `initial` network."""
        return {**super().penalty_inputs(data), "initial": self.nets.initial}

    def curves(self, x: Tensor) -> Row:
        """The distance from the initial weights, measured on a copy so that it leaves no trace."""
        with torch.random.fork_rng(devices=[]):
            return distance_row(deepcopy(self.nets), x)

    def bounds(self, network: nn.Module, data: Splits, stream: torch.Generator) -> Metrics:
        """The distance from initialisation and the size-free bounds, as metrics."""
        initial = standard_layers(self.nets.initial)
        return cnn_metrics(network, initial, data.train, self.run.evaluation)


def cnn_metrics(
    model: nn.Module, initial: Any, train: Split, evaluation: CnnEvaluation
) -> dict[str, Any]:
    """A CNN's distance from its `initial` weights, and its size-free bounds, as metrics."""
    bounds = cnn_bounds(
        model,
        initial,
        train.x,
        train.labels,
        margin=evaluation.margin,
        delta=evaluation.delta,
        loss_range=evaluation.loss_range or 1.0,
    )
    k, distance, named = bounds.constants, bounds.distance, bounds.named()
    return {
        "distance_from_init": distance.total,
        "distance_l1": distance.l1,
        "distance_by_layer": [layer.operator for layer in distance.layers],
        "parameters_times_distance": k.parameters * distance.total,
        "margin_loss": bounds.margin_loss,
        "cnn_constants": {"nu": k.nu, "chi": k.chi, "lambda": k.lipschitz, "M": k.loss_range},
        **{f"bound_{name}": bound.value for name, bound in named.items()},
        "cnn_bounds": {name: asdict(bound) for name, bound in named.items()},
    }
