"""How generative models are built and measured. They share this, so that a comparison is fair."""

from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from rankwise.data.splits import Splits, as_floats, for_statistics, is_image
from rankwise.errors import InputError
from rankwise.metrics.latent import LatentModel
from rankwise.models.generative.algorithm import UNROLL_POINTS, GenerativeAlgorithm
from rankwise.models.generative.autoencoder import Autoencoder
from rankwise.models.generative.loaded import GenerativeRun
from rankwise.models.generative.nets import GenerativeNets
from rankwise.models.generative.refine.refiner import build_refiner
from rankwise.models.generative.sampling import Sampler
from rankwise.models.model import BaseModel, Metrics
from rankwise.models.parts import build_network
from rankwise.nets.layers import Shape
from rankwise.nets.scaling import Scaling
from rankwise.ops.modes import evaluating
from rankwise.processes import check_memory
from rankwise.record.identity import fingerprint
from rankwise.record.result import Result
from rankwise.seeding import torch_stream
from rankwise.settings.model import LAMBDAS
from rankwise.training.algorithm import Algorithm
from rankwise.training.pace import Pace
from rankwise.training.stacks.twins import TwinStack

VALIDATION_POINTS = 500
TRIAL_STEPS = 100
"""A run of fewer steps is a trial."""


class GenerativeModel(BaseModel):
    """A model with a generator. A subclass names its `ALGORITHM`, and may change the rest."""

    ALGORITHM: type[GenerativeAlgorithm]
    OFFERS: tuple[str, ...] = ("codes", "reconstructed", "generated", "A")
    """The tensors that the objective has for a user's penalty, besides `x` and `latents`."""

    def build(self, data: Splits | None) -> Any:
        """Build the networks that the settings name, with the prior N(0, I)."""
        return GenerativeNets(*self.build_parts(data))

    def build_parts(self, data: Splits | None) -> tuple[Any, ...]:
        """Build the arguments of `GenerativeNets`: Q, G and f, the scaling, sizes and refiner.

        A network that the settings do not name is None.
        """
        model, shape = self.run.model, tuple(self.facts["shape"])
        d, noise_dim = model.latent_dim, model.noise_dim or 0
        check_memory(6 * d * d, f"model.latent_dim={d}")  # A and its SVD, in double precision

        def network(role: str, in_shape: Shape, out_shape: Shape) -> nn.Module | None:
            """Build the network for this `role`, or return None if the model has none."""
            absent = getattr(model, role, None) is None
            return None if absent else build_network(role, self.run, in_shape, out_shape)

        # Pixels go to [−1, 1] whatever the images, so that one λ₃ means the same for each digit.
        scaling = Scaling(shape, centre=0.5, scale=0.5) if is_image(shape) else Scaling(shape)
        if data and model.standardize and not is_image(shape):
            scaling.fit(for_statistics(data.train.x))
        Q, G = network("encoder", shape, (d,)), network("generator", (d + noise_dim,), shape)
        f = network("critic", shape, (1,))
        refiner = build_refiner(model, shape) if getattr(model, "refine", None) else None
        return Q, G, f, scaling, d, noise_dim, refiner

    def inherited_weights(self, weights: dict[str, torch.Tensor]) -> dict[str, torch.Tensor]:
        """Another run's `weights`, without a refiner that this run lacks, or with a new one."""
        ours = self.nets.state_dict()
        own, theirs = ([name for name in w if name.startswith("refiner.")] for w in (ours, weights))
        if own and theirs:
            return weights
        kept = {name: weight for name, weight in weights.items() if name not in theirs}
        return kept | {name: ours[name] for name in own}

    def algorithm(self, data: Splits) -> GenerativeAlgorithm:
        """Create the model's training algorithm for `data`.

        A latent size that is too large for the unrolled start is refused.
        """
        run = self.run
        algorithm = self.ALGORITHM(self.nets, data.train.x, run)
        algorithm.augment, algorithm.held_out = data.augment, data.validation.x
        points = min(len(data.train), UNROLL_POINTS)
        if algorithm.unroll_steps and run.model.latent_dim >= points:
            raise InputError(
                f"model.latent_dim={run.model.latent_dim} is too large for an unrolled start on "
                f"{points} samples. Lower it, or set model.unroll_steps=0."
            )
        return algorithm

    def ready_algorithm(self, data: Splits) -> Algorithm:
        """Create the algorithm with the run's optimiser, scheduler and penalties attached.

        It validates, by W₁, only if a callback or a `trainer` key asks. It does not otherwise,
        since its history's rows also decide the stopping rule.
        """
        run = self.run
        algorithm: Any = super().ready_algorithm(data)
        asked = (
            run.callbacks or run.trainer.val_check_interval or run.trainer.check_val_every_n_epoch
        )
        if asked and (n := algorithm.validation_samples(len(data.validation))):
            x = as_floats(data.validation.x[: min(n, VALIDATION_POINTS)])
            algorithm.validates, algorithm.validation_loss = True, partial(self._validation_loss, x)
        return algorithm

    def stack(
        self, members: list[GenerativeAlgorithm], device: torch.device, compile: bool | None
    ) -> TwinStack:
        """Combine several jobs' algorithms into a stack that trains them as one model.

        Jobs that differ only in λ share the start of their warm-up.
        """
        configs = [asdict(member.run) for member in members]
        keys = [fingerprint(c | {"model": c["model"] | dict.fromkeys(LAMBDAS)}) for c in configs]
        return TwinStack(members, keys, members[0].last_step_without_lambdas)

    def _validation_loss(self, x: torch.Tensor) -> float:
        """W₁ from generated to validation data: the one measure that every such model has."""
        from rankwise.metrics.distances import wasserstein_1

        stream = torch_stream(self.run.seed, "validation")
        with (
            evaluating(self.nets),
            torch.autocast(next(self.nets.parameters()).device.type, enabled=False),
        ):
            model = self.current_generator()
            return wasserstein_1(x, model.sample(len(x), stream))

    def current_generator(self) -> LatentModel:
        """The networks as a generator during training, before any metric is known."""
        return Autoencoder(self.nets)

    def penalty_inputs(self, data: Splits) -> dict[str, Any]:
        """What a penalty may ask for: the networks, and an example of each tensor."""
        nets = self.nets
        x, z = nets.scaling(as_floats(data.train.x[:2])), torch.ones(2, nets.latent_dim)
        tensors = {"codes": z, "reconstructed": x, "generated": x, "A": nets.A.detach()}
        networks = {role: getattr(nets, role) for role in ("encoder", "generator", "critic")}
        return {
            **{"x": x, "latents": z, **{name: tensors[name] for name in self.OFFERS}},
            **{role: net for role, net in networks.items() if not isinstance(net, nn.Identity)},
        }

    def ranks(self, metrics: Metrics) -> range:
        """The ranks at which the finished model can encode and generate."""
        return range(metrics["latent_rank"], metrics["latent_rank"] + 1)

    def latent_model(self, metrics: Metrics, rank: int) -> LatentModel:
        """The trained networks as an encoder and a generator, at one of `ranks`."""
        return Autoencoder(self.nets)

    def sampler(self, model: LatentModel, data: Splits | None = None) -> Sampler:
        """Return a `Sampler` that draws from `model` with its fitted prior and column forms.

        Given `data`, a new run first fits those, and keeps them in `facts["fitted"]`.
        """
        layout = None
        if stored := self.facts.get("layout"):
            from rankwise.data.files import Layout

            layout = Layout.from_plain(stored)
        if data and not self.recorded and "fitted" not in self.facts:
            from rankwise.models.generative.sampling.fitting import fit_sampler

            self.facts["fitted"] = fit_sampler(Sampler(model, {}, layout), data, self.run)
        return Sampler(model, self.facts.get("fitted", {}), layout)

    def sampler_at(self, metrics: Metrics, rank: int) -> Sampler:
        """Return the finished model's `Sampler` at `rank`, which must be one of `ranks`."""
        return self.sampler(self.latent_model(metrics, rank))

    def measure(self, data: Splits) -> tuple[Metrics, list[str]]:
        """Return the metrics of the fit and any generalization gap, with warnings of a poor fit.

        For a new run, this first fits the sampler's prior and forms.
        """
        from rankwise.models.generative.measure import poor_fit_warnings

        metrics, warnings = self.measure_fit(Autoencoder(self.nets), data)
        return metrics, warnings + poor_fit_warnings(metrics)

    def measure_fit(self, model: Autoencoder, data: Splits) -> tuple[Metrics, list[str]]:
        """Return `autoencoder_metrics`, or fail a new run whose generator has collapsed.

        A short trial is spared, since an untrained generator has as little variety.
        """
        from rankwise.models.generative.measure import autoencoder_metrics, refuse_collapsed

        is_new = not self.recorded and "fitted" not in self.facts
        sampler = self.sampler(model, data)
        if is_new and Pace(self.run, len(data.train)).steps >= TRIAL_STEPS:
            refuse_collapsed(sampler, data, self.run)
        return autoencoder_metrics(model, sampler, data, self.run)

    def preview(self, data: Splits, metrics: Metrics) -> dict[str, Any]:
        """The content of `preview.json`: real, generated and reconstructed samples."""
        from rankwise.models.generative.preview import preview

        model = self.sampler_at(metrics, metrics["latent_rank"])
        return preview(model, data, self.run, torch_stream(self.run.seed, "preview"))

    def as_loaded_run(self, result: Result, path: Path) -> GenerativeRun:
        """The `GenerativeRun` that `rankwise.load` returns."""
        sampler_at = partial(self.sampler_at, self.recorded or result.metrics)
        return GenerativeRun(result, path, self.facts, self.ranks(result.metrics), sampler_at)
