"""What the runs of all generative models share: one evaluation, so that a comparison is fair."""

from abc import abstractmethod
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from rankwise.data.splits import Splits
from rankwise.record.folder import RunFolder
from rankwise.record.result import Result
from rankwise.runs.family import Facts, Family, Nets
from rankwise.runs.generative.loaded import GenerativeRun
from rankwise.runs.generative.samples import LatentSampler, Model
from rankwise.seeding import torch_stream
from rankwise.settings.run import RunSettings

if TYPE_CHECKING:
    from rankwise.training.stacks.module import StackModule


class GenerativeFamily(Family[Nets]):
    """Lightning, POT and matplotlib are imported where they are used, to keep `load` quick."""

    @abstractmethod
    def model(self, nets: Nets, metrics: dict[str, Any], rank: int) -> Model:
        """The trained networks as an encoder and a generator, at one of `ranks`."""

    def ranks(self, nets: Nets, result: Result) -> range:
        return range(result.metrics["latent_rank"], result.metrics["latent_rank"] + 1)

    def stack(
        self, members: list[Any], settings: RunSettings, device: torch.device, compile: bool | None
    ) -> "StackModule":
        """Never compiled: its time goes to matrix products, and the SVD cannot be captured."""
        from rankwise.training.stacks.module import StackModule

        return StackModule(members)

    def preview(self, nets: Nets, data: Splits, result: Result) -> dict[str, Any]:
        from rankwise.runs.generative.preview import preview

        model = self.model(nets, result.metrics, result.metrics["latent_rank"])
        return preview(model, data, result.config, torch_stream(result.config["seed"], "preview"))

    def draw(self, nets: Nets, data: Splits, result: Result, folder: Path) -> None:
        from rankwise.runs.generative.figures import draw_figures

        model = self.model(nets, result.metrics, result.metrics["latent_rank"])
        draw_figures(model, data, result, torch_stream(result.config["seed"], "figures"), folder)

    def wrap(self, nets: Nets, facts: Facts, folder: RunFolder, result: Result) -> GenerativeRun:
        return GenerativeRun(folder, result, self.sampler(nets, facts, result))

    def sampler(self, nets: Nets, facts: Facts, result: Result) -> LatentSampler:
        return LatentSampler(
            partial(self.model, nets, result.metrics),
            result.metrics["latent_rank"],
            self.ranks(nets, result),
            facts.get("layout"),
        )
