"""Algorithm 1. Each departure from it is a switch in `LwganSettings`."""

from collections.abc import Iterator
from functools import cached_property

import torch
from torch import Tensor

from rankwise.dimension.unroll import unrolled_scores
from rankwise.nets.lwgan import LwganNets
from rankwise.objectives import lwgan as objective
from rankwise.objectives.loss import Loss
from rankwise.record.folder import Row
from rankwise.seeding import torch_stream
from rankwise.settings.lwgan import LwganSettings
from rankwise.training.stepped import SteppedModule, Tensors, Update, adam, cosine

CRITIC, GENERATOR, UNROLL = range(3)
"""The optimisers, in order."""

UNROLL_POINTS = 1500
"""Isomap's cost grows with the cube of this."""


class LwganModule(SteppedModule):
    nets: LwganNets
    shown = ("rank", "loss")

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
        s = self.settings
        self.samples = self.samples.to(self.device)
        self.lambdas = self.scalars(lambda1=s.lambda1, lambda2=s.lambda2, lambda3=s.lambda3)
        self.projecting = s.project_after is not None and bool(self.nets.projecting)

    def updates(self, step: int, stream: torch.Generator) -> Iterator[Update]:
        s = self.settings
        if step <= 0:
            yield self._unroll(step, stream)
            return
        if s.project_after is not None and step > s.project_after * self.steps:
            self.projecting = True
            self.nets.projecting.fill_(True)
        decay = cosine(step - 1, self.steps) if s.cosine_decay else 1.0
        for _ in range(s.inner_steps):  # lines 3 to 8
            batch = {"x": self._real(stream), "z0": self._noise(stream)}
            batch["epsilon"] = torch.rand(self.batch_size, generator=stream).to(self.device)
            yield Update(CRITIC, batch, self.lambdas, self._critic_loss, decay)
        after = self._duality_gap if self.is_logged(step) else None
        for _ in range(s.inner_steps):  # lines 9 to 13
            batch = {"x": self._real(stream), "z0": self._noise(stream)}
            yield Update(GENERATOR, batch, self.lambdas, self._generator_loss, decay, after)

    def _critic_loss(self, nets: LwganNets, given: Tensors) -> Loss:
        s = self.settings
        with torch.no_grad():
            out = objective.forward(nets.players(self.projecting), given["x"], given["z0"])
        anchor = out.reconstructed if s.penalty_anchor == "reconstructed" else given["x"]
        return objective.critic_loss(
            nets.critic, out, anchor, given["epsilon"], given["lambda1"], s.one_sided_penalty
        ).logged_as("critic_loss")

    def _generator_loss(self, nets: LwganNets, given: Tensors) -> Loss:
        return objective.generator_loss(
            nets.players(self.projecting),
            given["x"],
            given["z0"],
            given["lambda2"],
            given["lambda3"],
        ).logged_as("loss")

    def _duality_gap(self, nets: LwganNets, given: Tensors) -> Tensors:
        """§5.2's estimate: how far R̂ fell, on the same batch, over the update."""
        after = objective.risk(nets.players(self.projecting), given["x"], given["z0"])
        return {"duality_gap": given["reconstruction"] + given["critic_gap"] - after}

    def summarise(self, means: Row) -> Row:
        """Line 2: stop when both R̂ and the duality gap are within their tolerances."""
        s = self.settings
        risk = means["reconstruction"] + means["critic_gap"]
        if s.stop_risk is not None and s.stop_gap is not None:
            # Both estimates are noisy and can be negative, which is no sign of convergence.
            self.converged = abs(risk) <= s.stop_risk and abs(means["duality_gap"]) <= s.stop_gap
        return {**means, "risk": risk, "rank": self.nets.rank()}

    def _unroll(self, step: int, stream: torch.Generator) -> Update:
        points, scores = self._unrolled
        rows = torch.randint(len(points), (self.batch_size,), generator=stream).to(self.device)
        cuts = torch.randint(scores.shape[1], (self.batch_size,), generator=stream) + 1
        batch = {
            "x": points[rows],
            "scores": scores[rows],
            "cuts": cuts.to(self.device),
            "z0": self._noise(stream),
        }
        return Update(
            UNROLL, batch, {}, _unroll_loss, cosine(step + self.lead_in - 1, self.lead_in)
        )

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


def _unroll_loss(nets: LwganNets, given: Tensors) -> Loss:
    return Loss(objective.unroll_loss(nets.encoder, nets.generator, **given), {}).logged_as(
        "unroll_loss"
    )


def _pair(betas: list[float]) -> tuple[float, float]:
    return betas[0], betas[1]
