"""Algorithm 1, and iWGAN, which is the same with A fixed. Each departure is a setting."""

from collections.abc import Iterator

import torch

from rankwise.nets.generative import GenerativeNets, LwganNets
from rankwise.objectives import lwgan as objective
from rankwise.objectives.loss import Loss
from rankwise.record.folder import Row
from rankwise.training.generative import GenerativeModule
from rankwise.training.stepped import Tensors, Update, adam

CRITIC, GENERATOR = range(2)
"""The optimisers, in order."""


class LwganModule(GenerativeModule):
    shown = ("rank", "loss")
    projecting = False

    def configure_optimizers(self) -> list[torch.optim.Optimizer]:
        s, groups = self.settings, [(self.autoencoder_parameters(), self.settings.lr)]
        if isinstance(self.nets, LwganNets):
            groups.append(([self.nets.prior], s.prior_lr))
        return [self.critic_optimizer(), adam(groups, s.betas), self.unroll_optimizer()]

    def on_train_start(self) -> None:
        super().on_train_start()
        self.projecting = self.settings.project_after is not None and bool(self.nets.projecting)

    def main_updates(self, step: int, stream: torch.Generator) -> Iterator[Update]:
        s, decay = self.settings, self.decay(step)
        if s.project_after is not None and step > s.project_after * self.steps:
            self.projecting = True
            self.nets.get_buffer("projecting").fill_(True)
        for _ in range(s.inner_steps):  # lines 3 to 8
            batch = self.batch(stream, passes=2) | {"epsilon": self.uniform(stream)}
            yield Update(CRITIC, batch, self.lambdas, self._critic_loss, decay)
        after = self._duality_gap if self.is_logged(step) else None
        for _ in range(s.inner_steps):  # lines 9 to 13
            batch = self.batch(stream, passes=2)
            yield Update(GENERATOR, batch, self.lambdas, self._generator_loss, decay, after)

    def _players(self, nets: GenerativeNets, given: Tensors) -> objective.Players:
        return nets.players(self.projecting, given.get("eta"))

    def _critic_loss(self, nets: GenerativeNets, given: Tensors) -> Loss:
        s = self.settings
        with torch.no_grad():
            out = objective.forward(self._players(nets, given), given["x"], given["z0"])
        anchor = out.reconstructed if s.penalty_anchor == "reconstructed" else given["x"]
        return objective.critic_loss(
            nets.critic, out, anchor, given["epsilon"], given["lambda1"], s.one_sided_penalty
        ).logged_as("critic_loss")

    def _generator_loss(self, nets: GenerativeNets, given: Tensors) -> Loss:
        return objective.generator_loss(
            self._players(nets, given),
            given["x"],
            given["z0"],
            given["lambda2"],
            given.get("lambda3"),
            self.settings.mmd_bandwidth or 1.0,
            self.penalties,
        ).logged_as("loss")

    def _duality_gap(self, nets: GenerativeNets, given: Tensors) -> Tensors:
        """§5.2's estimate: how far R̂ fell, on the same batch, over the update."""
        after = objective.risk(self._players(nets, given), given["x"], given["z0"])
        return {"duality_gap": given["reconstruction"] + given["critic_gap"] - after}

    def summarise(self, means: Row) -> Row:
        """Line 2: stop when both R̂ and the duality gap are within their tolerances."""
        s = self.settings
        risk = means["reconstruction"] + means["critic_gap"]
        if s.stop_risk is not None and s.stop_gap is not None:
            # Both estimates are noisy and can be negative, which is no sign of convergence.
            self.converged = abs(risk) <= s.stop_risk and abs(means["duality_gap"]) <= s.stop_gap
        rank = {"rank": self.nets.rank()} if isinstance(self.nets, LwganNets) else {}
        return {**means, "risk": risk, **rank}
