"""How a run of LWGAN, iWGAN, WAE or WGAN-GP is built, trained and measured."""

import math
from importlib import import_module
from typing import TYPE_CHECKING, Any

import torch
from torch import nn

from rankwise.data.splits import Splits, as_floats, is_image
from rankwise.dimension.doubts import doubts
from rankwise.errors import InputError
from rankwise.nets.autoencoder import Autoencoder
from rankwise.nets.generative import GenerativeNets, LwganNets
from rankwise.nets.layers import Shape
from rankwise.nets.scaling import Scaling
from rankwise.record.identity import Config
from rankwise.runs.build import build_network
from rankwise.runs.family import Facts, total_steps
from rankwise.runs.generative.family import GenerativeFamily
from rankwise.settings.run import RunSettings

if TYPE_CHECKING:
    from rankwise.training.stepped import SteppedModule


class LwganFamily(GenerativeFamily[GenerativeNets]):
    def __init__(self, algorithm: str, offers: tuple[str, ...]) -> None:
        """`algorithm` names the module's class within `rankwise.training`, and `offers` the
        tensors that its objective has for a user's penalty, besides `x` and `latents`.
        """
        self.algorithm, self.offers = algorithm, offers

    def build(self, config: Config, facts: Facts, data: Splits | None = None) -> GenerativeNets:
        model, shape = config["model"], tuple(facts["shape"])
        d, noise_dim = model["latent_dim"], model.get("noise_dim") or 0

        def network(role: str, in_shape: Shape, out_shape: Shape) -> nn.Module:
            return build_network(f"model.{role}", config, in_shape, out_shape)

        # Pixels go to [−1, 1] whatever the images, so that one λ₃ means the same for each digit.
        scaling = Scaling(shape, centre=0.5, scale=0.5) if is_image(shape) else Scaling(shape)
        if data and model["standardize"] and not is_image(shape):
            scaling.fit(data.train.x)
        Q = None if model["encoder"] is None else network("encoder", shape, (d,))
        G = network("generator", (d + noise_dim,), shape)
        f = None if model["critic"] is None else network("critic", shape, (1,))
        if model["lambda3"] is None:
            return GenerativeNets(Q, G, f, scaling, d, noise_dim)
        return LwganNets(Q, G, f, scaling, d, model["fix_scale"], noise_dim)

    def at_hand(self, nets: GenerativeNets, data: Splits) -> dict[str, Any]:
        x, z = nets.scaling(as_floats(data.train.x[:2])), torch.ones(2, nets.latent_dim)
        tensors = {"codes": z, "reconstructed": x, "generated": x, "A": nets.A.detach()}
        networks = {role: getattr(nets, role) for role in ("encoder", "generator", "critic")}
        return {
            **{"x": x, "latents": z, **{name: tensors[name] for name in self.offers}},
            **{role: net for role, net in networks.items() if not isinstance(net, nn.Identity)},
        }

    def module(self, nets: GenerativeNets, data: Splits, settings: RunSettings) -> "SteppedModule":
        from rankwise.training.generative import UNROLL_POINTS

        model = settings.model
        unroll = model.unroll_steps > 0 and settings.init_from is None
        points = min(len(data.train), UNROLL_POINTS)
        if unroll and model.latent_dim >= points:
            raise InputError(
                f"model.latent_dim={model.latent_dim} is too large for an unrolled start on "
                f"{points} samples. Lower it, or set model.unroll_steps=0."
            )
        file, name = self.algorithm.split(".")
        return getattr(import_module(f"rankwise.training.{file}"), name)(
            nets,
            data.train.x,
            model,
            seed=settings.seed,
            steps=total_steps(settings, data),
            batch_size=settings.batch_size,
            log_every=settings.log_every,
            unroll=unroll,
        )

    def model(self, nets: GenerativeNets, metrics: dict[str, Any], rank: int) -> Autoencoder:
        return Autoencoder(nets)

    def measure(
        self, nets: GenerativeNets, data: Splits, config: Config
    ) -> tuple[dict[str, Any], list[str]]:
        from rankwise.metrics.generative import rank_metrics
        from rankwise.runs.generative import measure

        model = Autoencoder(nets)
        metrics, warnings = measure.fit_metrics(model, data, config)
        if nets.has_encoder and nets.has_critic:
            metrics |= measure.generalization_metrics(model, data, config)
        if not isinstance(nets, LwganNets):
            return metrics, warnings + measure.poor_fit(metrics)
        metrics = {**rank_metrics(model.eigenvalues), **metrics}
        metrics["validation"] = measure.selection_metrics(model, data, config)
        return metrics, doubts(metrics, features=math.prod(data.shape)) + warnings
