"""What the generative algorithms share: batches, noise, the warm-up and the GPU path."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

import torch
from torch import Tensor, nn

from rankwise.data.augment import training_batch
from rankwise.data.splits import as_floats, is_image
from rankwise.models.generative import warm_up
from rankwise.models.generative.nets import GenerativeNets
from rankwise.models.generative.refine.training import RefinerTraining
from rankwise.models.generative.settings import WARM_UP_RATIO
from rankwise.models.generative.unroll import unroll_loss, unrolled_scores
from rankwise.processes import check_memory
from rankwise.record.folder import Row
from rankwise.seeding import torch_stream
from rankwise.settings.model import LAMBDAS
from rankwise.settings.run import RunSettings
from rankwise.training import devices
from rankwise.training.algorithm import Algorithm, Tensors, Update, adam, cosine_decay
from rankwise.training.loss import Loss

UNROLL_POINTS = 1500
"""Isomap's cost grows with the cube of this."""

COMPILE_STEPS = 5000
"""Compiling takes a minute or two, which a shorter run does not win back."""

REFINER_COST = 6
"""An update of the refiner takes about as long as so many steps of the warm-up."""

AUTOENCODER, UNROLL = -2, -1
"""The warm-up's optimisers come last, and any refiner's just before them."""


class GenerativeAlgorithm(Algorithm):
    """The training of a generative model: a warm-up up to step 0, then `main_updates`.

    The warm-up is the unrolled start (`unroll.py`), and then plain autoencoding (`warm_up.py`).
    """

    nets: GenerativeNets
    shown: tuple[str, ...] = ("loss",)
    monitor = "validation_loss"

    def __init__(self, nets: Any, train: Tensor, run: RunSettings, unroll: bool = True) -> None:
        super().__init__(nets, run, len(train))
        wanted = getattr(run.model, "autoencoder_steps", None) or 0
        fresh = unroll and run.init_from is None and not run.trainer.fast_dev_run
        self.unroll_steps = run.model.unroll_steps * fresh
        self.autoencoder_steps = min(wanted, WARM_UP_RATIO * self.steps) * fresh
        self.lead_in = self.unroll_steps + self.autoencoder_steps
        self.step = -self.lead_in
        kept = self.pace.batches_in_epoch * run.batch_size if run.trainer.overfit_batches else None
        self.samples = train[:kept] if kept else train
        self.settings, self.batch_size = run.model, run.batch_size
        self.augment: tuple[str, ...] = ()
        self.validation_loss: Callable[[], float] | None = None
        self.held_out = train[:0]
        """The validation samples, which only a refiner's training looks at."""
        before_warm_up = (AUTOENCODER if self.autoencoder_steps else UNROLL) - 1
        self.refining = (
            RefinerTraining(self, before_warm_up) if getattr(nets, "refiner", None) else None
        )
        if self.refining:
            self.shown += ("refine_loss",)
            self.step_cost += REFINER_COST * self.refining.total // self.steps
        units = train[0].numel() + sum(
            len(weight) for weight in nets.parameters() if weight.ndim > 1
        )
        pairs = 6 * run.batch_size * hasattr(run.model, "lambda2")  # the MMD compares all of them
        check_memory(
            run.batch_size * (units + pairs) // run.trainer.ranks**2, f"batch_size={run.batch_size}"
        )

    @property
    def last_step_without_lambdas(self) -> int:
        """The last step up to which runs that differ only in λ₁, λ₂ and λ₃ are the same."""
        return 0

    def main_updates(self, step: int, stream: torch.Generator) -> Iterator[Update]:
        """The updates of one step of the algorithm itself, from step 1 on."""
        raise NotImplementedError

    def updates(self, step: int, stream: torch.Generator) -> Iterator[Update]:
        """The updates of one step: the warm-up's up to 0, then the main ones and any refiner's."""
        if step <= 0:
            phase = self._autoencode if -step < self.autoencoder_steps else self._unroll
            yield phase(step, stream)
            return
        rounds = [self.main_updates(step, stream) for _ in range(self.pace.batches_in_step)]
        for updates in zip(*rounds, strict=True):
            yield from self.accumulating(updates)
        if self.refining:
            yield from self.refining.updates(step)

    def validation(self) -> Row:
        """The `validation_loss`, if the run was given a way to measure it."""
        return {"validation_loss": self.validation_loss()} if self.validation_loss else {}

    def autoencoder_parameters(self) -> list[nn.Parameter]:
        """The parameters of the encoder Q and the generator G."""
        return [*self.nets.encoder.parameters(), *self.nets.generator.parameters()]

    def critic_optimizer(self) -> torch.optim.Optimizer:
        """Build the optimiser of the critic f."""
        s = self.settings
        return self.configured_optimizer(
            [(list(self.nets.critic.parameters()), s.critic_lr)], s.critic_betas
        )

    def shared_optimizers(self) -> list[torch.optim.Optimizer]:
        """Build the optimisers of any refiner, of any autoencoding, and of the unrolled start."""
        s, parameters = self.settings, self.autoencoder_parameters()
        optimizers = [self.refining.build_optimizer()] if self.refining else []
        if self.autoencoder_steps:
            optimizers.append(adam([(parameters, s.autoencoder_lr or s.lr)], (0.9, 0.99)))
        return [*optimizers, adam([(parameters, s.unroll_lr)])]

    def start(self, device: torch.device) -> None:
        """Prepare to train on `device`: move the data there if it fits, and the λ weights.

        It also decides whether the losses are compiled, and may be captured as CUDA graphs.
        """
        super().start(device)
        self.samples = devices.move_if_it_fits(self.samples, device)
        weights = {name: getattr(self.settings, name, None) for name in LAMBDAS}
        self.lambdas = self.scalars(**{k: v for k, v in weights.items() if v is not None})
        on_images = device.type == "cuda" and is_image(self.samples.shape[1:])
        wanted, pays = self.run.trainer.compile, self.steps - max(self.step, 0) >= COMPILE_STEPS
        self.compiles = on_images and pays if wanted is None else wanted
        self.capturable = self.penalties is None and devices.has_only_known_layers(self.nets)

    def decay(self, step: int) -> float:
        """The learning rates' factor at `step`: a cosine under `cosine_decay`, and else 1."""
        return cosine_decay(step - 1, self.steps) if self.settings.cosine_decay else 1.0

    def batch(self, stream: torch.Generator, passes: int = 1) -> Tensors:
        """Draw real samples `x`, prior noise `z0`, and any η for each of G's `passes`."""
        batch = {"x": self.real(stream), "z0": self.normal(stream, self.nets.latent_dim)}
        if self.nets.noise_dim:
            batch["eta"] = self.normal(stream, passes * self.nets.noise_dim)
        return batch

    def real(self, stream: torch.Generator) -> Tensor:
        """Draw a batch of training samples with replacement, augmented and scaled."""
        rows = torch.randint(len(self.samples), (self.batch_size,), generator=stream)
        rows = devices.to_device_async(rows, self.samples.device)
        x = training_batch(self.samples, rows, self.augment, stream)
        return self.scaled(devices.to_device_async(x, self.device))

    def scaled(self, x: Tensor) -> Tensor:
        """Convert samples to floats in the units that the networks work in."""
        return self.nets.scaling(as_floats(x))

    def normal(self, stream: torch.Generator, size: int) -> Tensor:
        """Draw (batch_size, size) standard normal noise, on the device."""
        return devices.to_device_async(
            torch.randn(self.batch_size, size, generator=stream), self.device
        )

    def uniform(self, stream: torch.Generator) -> Tensor:
        """Draw one number from U(0, 1) for each sample of a batch, on the device."""
        return devices.to_device_async(torch.rand(self.batch_size, generator=stream), self.device)

    def _autoencode(self, step: int, stream: torch.Generator) -> Update:
        """The update of one step of the warm-up's autoencoding."""
        done = step + self.autoencoder_steps - 1
        batch = self.batch(stream) | {"shown": self.shown_coordinates(step, stream)}
        batch["z0"] *= self.settings.code_noise or 0
        decay = cosine_decay(done, self.autoencoder_steps) * min((done + 1) / warm_up.RAMP_STEPS, 1)
        return Update(AUTOENCODER, batch, {}, _autoencoder_loss, decay)

    def shown_coordinates(self, step: int, stream: torch.Generator) -> Tensor:
        """The mask of the code's coordinates that G sees in the warm-up's autoencoding."""
        return torch.ones(self.batch_size, 1, device=self.device)

    def _unroll(self, step: int, stream: torch.Generator) -> Update:
        """The update of one step of the unrolled start."""
        points, scores = self._unrolled
        rows = torch.randint(len(points), (self.batch_size,), generator=stream)
        cuts = torch.randint(scores.shape[1], (self.batch_size,), generator=stream) + 1
        batch = {
            "x": devices.gather(points, rows, self.device),
            "scores": devices.gather(scores, rows, self.device),
            "cuts": devices.to_device_async(cuts, self.device),
            "z0": self.normal(stream, scores.shape[1]),
        }
        if self.autoencoder_steps:  # there a hidden coordinate is zero
            batch["z0"].zero_()
        if self.nets.noise_dim:
            batch["eta"] = self.normal(stream, self.nets.noise_dim)
        decay = cosine_decay(step + self.lead_in - 1, self.unroll_steps)
        return Update(UNROLL, batch, {}, self.unroll_loss, decay)

    def unroll_loss(self, nets: GenerativeNets, given: Tensors) -> Loss:
        """The unrolled start's loss on one batch."""
        Q, G = nets.encoder if nets.has_encoder else None, nets.G(given.get("eta"))
        loss = unroll_loss(Q, G, given["x"], given["scores"], given["cuts"], given["z0"])
        return Loss(loss, {"unroll_loss": loss})

    def to_unroll(self, points: Tensor) -> Tensor:
        """The (n, p) vectors of these samples that Isomap lays flat."""
        return points.flatten(1)

    @cached_property
    def _unrolled(self) -> tuple[Tensor, Tensor]:
        """The unrolled start's training points, and the Isomap codes that Q learns for them."""
        order = torch.randperm(len(self.samples), generator=torch_stream(self.run.seed, "unroll"))
        points = self.scaled(devices.gather(self.samples, order[:UNROLL_POINTS], self.device))
        scores = unrolled_scores(self.to_unroll(points).cpu().numpy(), self.nets.latent_dim)
        return points, torch.as_tensor(scores).to(points)


def _autoencoder_loss(nets: GenerativeNets, given: Tensors) -> Loss:
    """The warm-up's autoencoding loss on one batch."""
    G = nets.G(given.get("eta"))
    loss = warm_up.autoencoder_loss(nets.encoder, G, given["x"], given["shown"], given["z0"])
    return Loss(loss, {"autoencoder_loss": loss})
