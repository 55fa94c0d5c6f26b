"""How a run of a CNN that is measured against its initialisation is built and measured."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import nn

from rankwise.data.splits import Split, Splits
from rankwise.errors import InputError
from rankwise.nets.anchored import Anchored, plain
from rankwise.record.folder import RunFolder
from rankwise.record.identity import Config
from rankwise.record.result import Result
from rankwise.runs.classifier.family import ClassifierFamily, module_arguments
from rankwise.runs.family import Facts
from rankwise.settings.run import RunSettings

if TYPE_CHECKING:
    from rankwise.training.stepped import SteppedModule


class CnnFamily(ClassifierFamily):
    def build(self, config: Config, facts: Facts, data: Splits | None = None) -> Anchored:
        return Anchored(super().build(config, facts, data))

    def at_hand(self, nets: Any, data: Splits) -> dict[str, Any]:
        return {**super().at_hand(nets.net, data), "initial": nets.initial}

    def module(self, nets: nn.Module, data: Splits, settings: RunSettings) -> "SteppedModule":
        from rankwise.training.cnn import CnnModule

        return CnnModule(nets, **module_arguments(data, settings), lr_decay=settings.model.lr_decay)

    def measure(self, nets: Any, data: Splits, config: Config) -> tuple[dict[str, Any], list[str]]:
        from rankwise.runs.classifier.measure import measure_errors

        model = plain(nets.net)
        metrics, warnings, _ = measure_errors(model, data, config)
        metrics["parameters"] = sum(p.numel() for p in nets.net.parameters())
        try:
            metrics |= cnn_metrics(model, plain(nets.initial), data.train, config["evaluation"])
        except InputError as refusal:
            warnings.append(f"There is no distance and there are no bounds. {refusal}")
        return metrics, warnings

    def draw(self, nets: nn.Module, data: Splits, result: Result, folder: Path) -> None:
        from rankwise.report.classifier_figures import distance_and_gap
        from rankwise.report.style import save

        save(distance_and_gap(RunFolder(folder.parent).read_history()), folder / "distance.png")


def cnn_metrics(model: nn.Module, initial: Any, train: Split, evaluation: Config) -> dict[str, Any]:
    from rankwise.bounds.cnn import cnn_bounds

    bounds = cnn_bounds(
        model,
        initial,
        train.x,
        train.labels,
        margin=evaluation["margin"],
        delta=evaluation["delta"],
    )
    k, distance, named = bounds.constants, bounds.distance, bounds.named()
    return {
        "distance_from_init": distance.total,
        "distance_l1": distance.l1,
        "distance_by_layer": [layer.operator for layer in distance.layers],
        "parameters_times_distance": k.parameters * distance.total,
        "margin_loss": bounds.margin_loss,
        "cnn_constants": {"nu": k.nu, "chi": k.chi, "lambda": k.lipschitz},
        **{f"bound_{name}": bound.value for name, bound in named.items()},
        "cnn_bounds": {name: asdict(bound) for name, bound in named.items()},
    }
