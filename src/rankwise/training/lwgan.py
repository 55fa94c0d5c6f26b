"""Algorithm 1. Each departure from it is a switch in `LwganSettings`."""

from functools import cached_property

import torch
from torch import Tensor

from rankwise.dimension.unroll import unrolled_scores
from rankwise.nets.lwgan import LwganNets
from rankwise.objectives import lwgan as objective
from rankwise.record.folder import Row
from rankwise.seeding import torch_stream
from rankwise.settings.lwgan import LwganSettings
from rankwise.training.stepped import SteppedModule, adam, cosine

UNROLL_POINTS = 1500
"""Isomap's cost grows with the cube of this."""


class LwganModule(SteppedModule):
    nets: LwganNets
    shown = ("rank", "reconstruction")

    def __init__(
        self,
        nets: LwganNets,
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
        self.projecting = False

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        nets, s = self.nets, self.settings
        autoencoder = [*nets.encoder.parameters(), *nets.generator.parameters()]
        return [
            adam([(list(nets.critic.parameters()), s.critic_lr)], _pair(s.critic_betas)),
            adam([(autoencoder, s.lr), ([nets.prior], s.prior_lr)], _pair(s.betas)),
            adam([(autoencoder, s.unroll_lr)]),
        ]

    def on_train_start(self) -> None:
        self.samples = self.samples.to(self.device)
        self.projecting = self.settings.project_after is not None and bool(self.nets.projecting)

    def iterate(self, step: int, stream: torch.Generator) -> None:
        s = self.settings
        if step <= 0:
            self._unroll(step, stream)
            return
        if s.project_after is not None and step > s.project_after * self.steps:
            self.projecting = True
            self.nets.projecting.fill_(True)
        decay = cosine(step - 1, self.steps) if s.cosine_decay else 1.0
        for _ in range(s.inner_steps):
            self._update_critic(step, stream, decay)
        for _ in range(s.inner_steps):
            self._update_generator(step, stream, decay)

    def _update_critic(self, step: int, stream: torch.Generator, decay: float) -> None:
        """Lines 4 to 7."""
        s = self.settings
        x, z0 = self._real(stream), self._noise(stream)
        epsilon = torch.rand(self.batch_size, generator=stream).to(self.device)
        with torch.no_grad():
            out = objective.forward(self.nets.players(self.projecting), x, z0)
        anchor = out.reconstructed if s.penalty_anchor == "reconstructed" else x
        loss = objective.critic_loss(
            self.nets.critic, out, anchor, epsilon, s.lambda1, s.one_sided_penalty
        )
        self.history.add(step, {**loss.terms, "critic_loss": loss.total})
        self.descend(self._optimizer(0), loss.total, decay)

    def _update_generator(self, step: int, stream: torch.Generator, decay: float) -> None:
        """Lines 10 to 12, and at logged steps §5.2's estimate of the duality gap."""
        s = self.settings
        x, z0 = self._real(stream), self._noise(stream)
        players = self.nets.players(self.projecting)
        loss = objective.generator_loss(players, x, z0, s.lambda2, s.lambda3)
        self.history.add(step, {**loss.terms, "loss": loss.total})
        self.descend(self._optimizer(1), loss.total, decay)
        if self.is_logged(step):
            with torch.no_grad():
                before = loss.terms["reconstruction"] + loss.terms["critic_gap"]
                after = objective.risk(self.nets.players(self.projecting), x, z0)
            self.history.add(step, {"duality_gap": before - after})

    def summarise(self, means: Row) -> Row:
        """Line 2: stop when both R̂ and the duality gap are within their tolerances."""
        s = self.settings
        risk = means["reconstruction"] + means["critic_gap"]
        if s.stop_risk is not None and s.stop_gap is not None:
            # Both estimates are noisy and can be negative, which is no sign of convergence.
            self.converged = abs(risk) <= s.stop_risk and abs(means["duality_gap"]) <= s.stop_gap
        return {**means, "risk": risk, "rank": self.nets.rank()}

    def _unroll(self, step: int, stream: torch.Generator) -> None:
        points, scores = self._unrolled
        rows = torch.randint(len(points), (self.batch_size,), generator=stream).to(self.device)
        cuts = torch.randint(scores.shape[1], (self.batch_size,), generator=stream) + 1
        loss = objective.unroll_loss(
            self.nets.encoder,
            self.nets.generator,
            points[rows],
            scores[rows],
            cuts.to(self.device),
            self._noise(stream),
        )
        self.history.add(step, {"unroll_loss": loss})
        self.descend(self._optimizer(2), loss, cosine(step + self.lead_in - 1, self.lead_in))

    @cached_property
    def _unrolled(self) -> tuple[Tensor, Tensor]:
        """Some training points, and the codes that they start from."""
        order = torch.randperm(len(self.samples), generator=torch_stream(self.seed, "unroll"))
        points = self.nets.scaling(self.samples[order[:UNROLL_POINTS]])
        scores = unrolled_scores(points.flatten(1).cpu().numpy(), self.settings.latent_dim)
        return points, torch.as_tensor(scores, dtype=torch.float32, device=self.device)

    def _real(self, stream: torch.Generator) -> Tensor:
        rows = torch.randint(len(self.samples), (self.batch_size,), generator=stream)
        return self.nets.scaling(self.samples[rows])

    def _noise(self, stream: torch.Generator) -> Tensor:
        z0 = torch.randn(self.batch_size, self.settings.latent_dim, generator=stream)
        return z0.to(self.device)

    def _optimizer(self, index: int) -> object:
        optimizers = self.optimizers()
        assert isinstance(optimizers, list)
        return optimizers[index]


def _pair(betas: list[float]) -> tuple[float, float]:
    return betas[0], betas[1]
