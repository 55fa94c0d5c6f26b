"""What the generative algorithms share: batches, noise, the unrolled start and the GPU path."""

from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor, nn

from rankwise.data.splits import as_floats
from rankwise.dimension.unroll import unrolled_scores
from rankwise.nets.generative import GenerativeNets
from rankwise.objectives.loss import Loss
from rankwise.objectives.lwgan import unroll_loss
from rankwise.seeding import torch_stream
from rankwise.settings.lwgan import LwganSettings
from rankwise.training import devices
from rankwise.training.stepped import SteppedModule, Tensors, Update, adam, cosine

UNROLL_POINTS = 1500
"""Isomap's cost grows with the cube of this."""

UNROLL = -1
"""The unrolled start's optimiser comes last."""


class GenerativeModule(SteppedModule):
    nets: GenerativeNets
    shown: tuple[str, ...] = ("loss",)

    def __init__(
        self,
        nets: nn.Module,
        train: Tensor,
        settings: LwganSettings,
        *,
        seed: int,
        steps: int,
        batch_size: int,
        log_every: int,
        unroll: bool,
    ) -> None:
        super().__init__(nets, seed, steps, log_every, settings.unroll_steps if unroll else 0)
        self.samples, self.settings, self.batch_size = train, settings, batch_size

    def main_updates(self, step: int, stream: torch.Generator) -> Iterator[Update]:
        """The algorithm itself, from step 1."""
        raise NotImplementedError

    def updates(self, step: int, stream: torch.Generator) -> Iterator[Update]:
        return self.main_updates(step, stream) if step > 0 else iter([self._unroll(step, stream)])

    def autoencoder_parameters(self) -> list[nn.Parameter]:
        return [*self.nets.encoder.parameters(), *self.nets.generator.parameters()]

    def critic_optimizer(self) -> torch.optim.Optimizer:
        s = self.settings
        return adam([(list(self.nets.critic.parameters()), s.critic_lr)], s.critic_betas)

    def unroll_optimizer(self) -> torch.optim.Optimizer:
        return adam([(self.autoencoder_parameters(), self.settings.unroll_lr)])

    def on_train_start(self) -> None:
        self.samples = devices.resident(self.samples, self.device)
        weights = {name: getattr(self.settings, name) for name in ("lambda1", "lambda2", "lambda3")}
        self.lambdas = self.scalars(**{k: v for k, v in weights.items() if v is not None})
        if self.compiled:
            self._compile()

    def on_train_end(self) -> None:
        if self.compiled:
            devices.uncompile(self.nets.encoder)
            devices.uncompile(self.nets.generator)

    def _compile(self) -> None:
        """Q and G. The critic stays eager, because its penalty differentiates it twice."""
        batch = self.batch(torch_stream(0))
        size = batch["z0"].shape[1] + self.nets.noise_dim
        if self.nets.has_encoder:
            devices.compile_in_place(self.nets.encoder, batch["x"])
        devices.compile_in_place(self.nets.generator, batch["z0"].new_zeros(self.batch_size, size))

    def decay(self, step: int) -> float:
        return cosine(step - 1, self.steps) if self.settings.cosine_decay else 1.0

    def batch(self, stream: torch.Generator, passes: int = 1) -> Tensors:
        """Real samples, prior noise, and any η for each of G's `passes` over the batch."""
        batch = {"x": self.real(stream), "z0": self.normal(stream, self.nets.latent_dim)}
        if self.nets.noise_dim:
            batch["eta"] = self.normal(stream, passes * self.nets.noise_dim)
        return batch

    def real(self, stream: torch.Generator) -> Tensor:
        rows = torch.randint(len(self.samples), (self.batch_size,), generator=stream)
        return self.scaled(devices.gather(self.samples, rows, self.device))

    def scaled(self, x: Tensor) -> Tensor:
        return self.nets.scaling(as_floats(x))

    def normal(self, stream: torch.Generator, size: int) -> Tensor:
        return devices.send(torch.randn(self.batch_size, size, generator=stream), self.device)

    def uniform(self, stream: torch.Generator) -> Tensor:
        return devices.send(torch.rand(self.batch_size, generator=stream), self.device)

    def _unroll(self, step: int, stream: torch.Generator) -> Update:
        points, scores = self._unrolled
        rows = torch.randint(len(points), (self.batch_size,), generator=stream)
        cuts = torch.randint(scores.shape[1], (self.batch_size,), generator=stream) + 1
        batch = {
            "x": devices.gather(points, rows, self.device),
            "scores": devices.gather(scores, rows, self.device),
            "cuts": devices.send(cuts, self.device),
            "z0": self.normal(stream, scores.shape[1]),
        }
        if self.settings.noise_dim:
            batch["eta"] = self.normal(stream, self.settings.noise_dim)
        decay = cosine(step + self.lead_in - 1, self.lead_in)
        return Update(UNROLL, batch, {}, self.unroll_loss, decay)

    def unroll_loss(self, nets: GenerativeNets, given: Tensors) -> Loss:
        Q, G = nets.encoder if nets.has_encoder else None, nets.G(given.get("eta"))
        loss = unroll_loss(Q, G, given["x"], given["scores"], given["cuts"], given["z0"])
        return Loss(loss, {"unroll_loss": loss})

    def to_unroll(self, points: Tensor) -> Tensor:
        return points.flatten(1)

    @cached_property
    def _unrolled(self) -> tuple[Tensor, Tensor]:
        """Some training points, and the codes that they start from."""
        order = torch.randperm(len(self.samples), generator=torch_stream(self.seed, "unroll"))
        points = self.scaled(devices.gather(self.samples, order[:UNROLL_POINTS], self.device))
        scores = unrolled_scores(self.to_unroll(points).cpu().numpy(), self.nets.latent_dim)
        return points, torch.as_tensor(scores, dtype=torch.float32, device=self.device)
