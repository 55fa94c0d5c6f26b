"""How a classifier run is built, trained, measured and drawn."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from rankwise.data.splits import Splits
from rankwise.nets.anchored import plain
from rankwise.record.folder import RunFolder
from rankwise.record.identity import Config
from rankwise.record.result import Result
from rankwise.runs.build import build_network
from rankwise.runs.classifier.attack import attacked_samples, build_attack
from rankwise.runs.classifier.loaded import ClassifierRun
from rankwise.runs.family import Facts, Family, total_steps
from rankwise.settings.run import RunSettings

if TYPE_CHECKING:
    from rankwise.training.stacks.module import StackModule
    from rankwise.training.stepped import SteppedModule

# Compiling takes about a minute, which a shorter or smaller stack does not win back.
COMPILE_STEPS, COMPILE_MEMBERS = 10_000, 16


class ClassifierFamily(Family[nn.Module]):
    """Lightning, SciPy and matplotlib are imported where they are used, to keep `load` quick."""

    def facts(self, data: Splits) -> Facts:
        return {**super().facts(data), "classes": data.classes}

    def build(self, config: Config, facts: Facts, data: Splits | None = None) -> nn.Module:
        shapes = tuple(facts["shape"]), (facts["classes"],)
        return build_network("model.net", config, *shapes)

    def module(self, nets: nn.Module, data: Splits, settings: RunSettings) -> "SteppedModule":
        from rankwise.training.classifier import ClassifierModule

        return ClassifierModule(nets, **module_arguments(data, settings))

    def at_hand(self, nets: nn.Module, data: Splits) -> dict[str, Any]:
        x, y = data.train.x[:2], data.train.labels[:2]
        return {"x": x, "y": y, "logits": torch.zeros(2, data.classes), "network": nets}

    def stack(
        self, members: list[Any], settings: RunSettings, device: torch.device, compile: bool | None
    ) -> "StackModule":
        from rankwise.training.stacks.classifier import ClassifierStack
        from rankwise.training.stacks.graphs import TINY

        if compile is None:
            # On a CPU the gain is in fusing tiny layers; wide ones spend their time in BLAS anyway.
            tiny = max([*settings.model.hidden, members[0].samples.x[0].numel()]) <= TINY
            worth_it = members[0].steps >= COMPILE_STEPS and len(members) >= COMPILE_MEMBERS
            compile = worth_it and (tiny or device.type == "cuda")
        return ClassifierStack(members, compile)

    def measure(
        self, nets: nn.Module, data: Splits, config: Config
    ) -> tuple[dict[str, Any], list[str]]:
        from rankwise.runs.classifier.measure import measure

        metrics, warnings = measure(plain(nets), data, config)
        return {**metrics, "parameters": sum(p.numel() for p in nets.parameters())}, warnings

    def preview(self, nets: nn.Module, data: Splits, result: Result) -> dict[str, Any]:
        from rankwise.runs.classifier.preview import preview

        return preview(plain(nets), data, result.config)

    def draw(self, nets: nn.Module, data: Splits, result: Result, folder: Path) -> None:
        from rankwise.runs.classifier.figures import draw_figures

        draw_figures(plain(nets), data, result.config, folder)

    def wrap(
        self, nets: nn.Module, facts: Facts, folder: RunFolder, result: Result
    ) -> ClassifierRun:
        return ClassifierRun(folder, result, plain(nets), facts)


def module_arguments(data: Splits, settings: RunSettings) -> dict[str, Any]:
    config = asdict(settings)
    return {
        "train": data.train,
        "validation": data.validation,
        "attack": None if settings.attack.name == "none" else build_attack(config["attack"], data),
        "attacked": attacked_samples(config, len(data.train)),
        "lr": settings.model.lr,
        "seed": settings.seed,
        "steps": total_steps(settings, data),
        "batch_size": settings.batch_size,
        "log_every": settings.log_every,
    }
