"""How an LWGAN run is built, trained, measured and drawn."""

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import torch

from rankwise.data.splits import Splits, is_image
from rankwise.dimension.doubts import doubts
from rankwise.errors import InputError
from rankwise.nets.autoencoder import Autoencoder
from rankwise.nets.lwgan import LwganNets
from rankwise.nets.scaling import Scaling
from rankwise.record.folder import RunFolder
from rankwise.record.identity import Config
from rankwise.record.result import Result
from rankwise.runs.build import build_network
from rankwise.runs.family import Facts, Family, total_steps
from rankwise.runs.lwgan.loaded import GenerativeRun
from rankwise.seeding import torch_stream
from rankwise.settings.run import RunSettings

if TYPE_CHECKING:
    from rankwise.training.stacks.module import StackModule
    from rankwise.training.stepped import SteppedModule


class LwganFamily(Family[LwganNets]):
    """Lightning, POT and matplotlib are imported where they are used, to keep `load` quick."""

    def build(self, config: Config, facts: Facts, data: Splits | None = None) -> LwganNets:
        model, shape = config["model"], tuple(facts["shape"])
        latent = (model["latent_dim"],)
        # Pixels go to [−1, 1] whatever the images, so that one λ₃ means the same for each digit.
        scaling = Scaling(shape, centre=0.5, scale=0.5) if is_image(shape) else Scaling(shape)
        if data and model["standardize"] and not is_image(shape):
            scaling.fit(data.train.x)
        return LwganNets(
            build_network("model.encoder", model["encoder"], shape, latent),
            build_network("model.generator", model["generator"], latent, shape),
            build_network("model.critic", model["critic"], shape, (1,)),
            scaling,
            model["latent_dim"],
            model["fix_scale"],
        )

    def module(self, nets: LwganNets, data: Splits, settings: RunSettings) -> "SteppedModule":
        from rankwise.training.lwgan import UNROLL_POINTS, LwganModule

        model = settings.model
        unroll = model.unroll_steps > 0 and settings.init_from is None
        points = min(len(data.train), UNROLL_POINTS)
        if unroll and model.latent_dim >= points:
            raise InputError(
                f"model.latent_dim={model.latent_dim} is too large for an unrolled start on "
                f"{points} samples. Lower it, or set model.unroll_steps=0."
            )
        return LwganModule(
            nets,
            data.train.x,
            model,
            seed=settings.seed,
            steps=total_steps(settings, data),
            batch_size=settings.batch_size,
            log_every=settings.log_every,
            unroll=unroll,
        )

    def stack(
        self, members: list[Any], settings: RunSettings, device: torch.device, compile: bool | None
    ) -> "StackModule":
        """Never compiled: its time goes to matrix products, and the SVD cannot be captured."""
        from rankwise.training.stacks.module import StackModule

        return StackModule(members)

    def measure(
        self, nets: LwganNets, data: Splits, config: Config
    ) -> tuple[dict[str, Any], list[str]]:
        from rankwise.metrics import generative

        model, evaluation = Autoencoder(nets), config["evaluation"]
        held_out = getattr(data, evaluation["split"]).x
        stream = torch_stream(config["seed"], "evaluation", evaluation["seed"])
        metrics = {
            **generative.rank_metrics(model),
            **generative.reconstruction_metrics(model, data.train.x, held_out),
            **generative.distribution_metrics(
                model, held_out, evaluation["samples"], evaluation["repeats"], stream
            ),
        }
        metrics["validation"] = generative.selection_scores(
            model,
            data.validation.x,
            evaluation["samples"],
            torch_stream(config["seed"], "selection", evaluation["seed"]),
        )
        return metrics, doubts(metrics, features=math.prod(data.shape))

    def preview(self, nets: LwganNets, data: Splits, config: Config) -> dict[str, Any]:
        from rankwise.runs.lwgan.figures import preview

        held_out = getattr(data, config["evaluation"]["split"]).x
        return preview(Autoencoder(nets), held_out, torch_stream(config["seed"], "preview"))

    def draw(self, nets: LwganNets, data: Splits, config: Config, folder: Path) -> None:
        from rankwise.runs.lwgan.figures import draw_figures

        held_out = getattr(data, config["evaluation"]["split"]).x
        draw_figures(Autoencoder(nets), held_out, torch_stream(config["seed"], "figures"), folder)

    def wrap(
        self, nets: LwganNets, facts: Facts, folder: RunFolder, result: Result
    ) -> GenerativeRun:
        return GenerativeRun(folder, result, Autoencoder(nets))
