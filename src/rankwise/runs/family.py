"""What a family of models supplies, so that training, loading and evaluating are written once."""

import math
from abc import ABC, abstractmethod
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

import torch
from torch import nn

from rankwise.data.splits import Splits
from rankwise.record.folder import RunFolder
from rankwise.record.identity import Config
from rankwise.record.result import Result, data_label
from rankwise.runs.penalties import build_penalties
from rankwise.settings.run import RunSettings

if TYPE_CHECKING:
    from rankwise.training.stacks.module import StackModule
    from rankwise.training.stepped import SteppedModule

Nets = TypeVar("Nets", bound=nn.Module)
Facts = dict[str, Any]


class Run:
    """A finished run, as `rankwise.load` returns it."""

    def __init__(self, folder: RunFolder, result: Result) -> None:
        self.path: Path = folder.path
        self.config: Config = result.config
        self.metrics: dict[str, Any] = result.metrics
        self.warnings: list[str] = result.warnings
        self._data = data_label(result)

    def __repr__(self) -> str:
        return f"<{self.config['model']['name']} on {self._data}: {self.path}>"


class Family(ABC, Generic[Nets]):
    def facts(self, data: Splits) -> Facts:
        """What `build` needs to know of the data. Checkpoints keep it, so loading reads no data."""
        return {"shape": list(data.shape), **({"layout": data.layout} if data.layout else {})}

    @abstractmethod
    def build(self, config: Config, facts: Facts, data: Splits | None = None) -> Nets:
        """Untrained networks. `data` is absent when stored weights are about to be loaded.

        Sizes that are chosen from the data are added to `facts`.
        """

    @abstractmethod
    def at_hand(self, nets: Nets, data: Splits) -> dict[str, Any]:
        """What a user's penalty may ask for: the networks, and an example of each tensor."""

    def trainable(self, nets: Nets, data: Splits, settings: RunSettings) -> "SteppedModule":
        """The family's `module`, with the user's penalties."""
        module = self.module(nets, data, settings)
        if getattr(settings.model, "penalties", None):
            module.penalties = build_penalties(asdict(settings), nets, self.at_hand(nets, data))
        return module

    @abstractmethod
    def module(self, nets: Nets, data: Splits, settings: RunSettings) -> "SteppedModule":
        """The algorithm that trains them."""

    @abstractmethod
    def stack(
        self, members: list[Any], settings: RunSettings, device: torch.device, compile: bool | None
    ) -> "StackModule":
        """Several of those modules as one. `compile=None` is where it pays."""

    @abstractmethod
    def measure(self, nets: Nets, data: Splits, config: Config) -> tuple[dict[str, Any], list[str]]:
        """The final metrics, and the warnings about them."""

    @abstractmethod
    def preview(self, nets: Nets, data: Splits, result: Result) -> dict[str, Any]:
        """The content of `preview.json`, which the family's view in `report/views/` draws."""

    @abstractmethod
    def draw(self, nets: Nets, data: Splits, result: Result, folder: Path) -> None:
        """Write the run's figures into `folder`."""

    @abstractmethod
    def wrap(self, nets: Nets, facts: Facts, folder: RunFolder, result: Result) -> Run:
        """The object that users get from `rankwise.load`."""


def total_steps(settings: RunSettings, data: Splits) -> int:
    return settings.steps or (settings.epochs or 0) * math.ceil(
        len(data.train) / settings.batch_size
    )
