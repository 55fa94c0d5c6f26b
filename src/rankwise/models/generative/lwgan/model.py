"""Algorithm 1, and iWGAN, which is the same with A fixed. Each departure is a setting."""

import math
from collections.abc import Callable, Iterator
from functools import cache

import torch
from torch import Tensor

from rankwise.data.splits import Splits
from rankwise.models.generative.algorithm import GenerativeAlgorithm
from rankwise.models.generative.autoencoder import Autoencoder
from rankwise.models.generative.lwgan import objective
from rankwise.models.generative.lwgan.prior import (
    LwganNets,
    factorise,
    prior_matrix,
    support_projector,
)
from rankwise.models.generative.model import GenerativeModel
from rankwise.models.generative.nets import GenerativeNets
from rankwise.models.generative.rank import cheapest_rank
from rankwise.models.generative.warm_up import errors_by_rank, random_ranks
from rankwise.models.model import Metrics
from rankwise.ops.modes import evaluating
from rankwise.ops.precision import no_autocast
from rankwise.record.folder import Row
from rankwise.seeding import torch_stream
from rankwise.training.algorithm import Tensors, Update
from rankwise.training.loss import Loss

CRITIC, GENERATOR = range(2)
"""The optimisers, in order."""

RANKED_SAMPLES = 500


class Lwgan(GenerativeAlgorithm):
    shown = ("rank", "loss")

    def optimizers(self) -> list[torch.optim.Optimizer]:
        s, groups = self.settings, [(self.autoencoder_parameters(), self.settings.lr)]
        if isinstance(self.nets, LwganNets):
            groups.append(([self.nets.prior], s.prior_lr))
        return [
            self.critic_optimizer(),
            self.configured_optimizer(groups, s.betas),
            *self.warm_up_optimizers(),
        ]

    def start(self, device: torch.device) -> None:
        super().start(device)
        self.project_after = getattr(self.settings, "project_after", None)
        self.projecting = self.project_after is not None and bool(self.nets.projecting)

    def main_updates(self, step: int, stream: torch.Generator) -> Iterator[Update]:
        s, decay = self.settings, self.decay(step)
        if self.project_after is not None and step > self.project_after * self.steps:
            self.projecting = True
            self.nets.get_buffer("projecting").fill_(True)
        svd = self._lazy_svd()
        for _ in range(s.inner_steps):  # lines 3 to 8
            batch = self.batch(stream, passes=2) | {"epsilon": self.uniform(stream)}
            update = Update(CRITIC, batch, self.lambdas, self._critic_loss, decay)
            yield update._replace(variant=self.projecting, precomputed=svd)
        after = self._duality_gap if self.is_logged(step) else None
        for _ in range(s.inner_steps):  # lines 9 to 13
            batch = self.batch(stream, passes=2)
            update = Update(GENERATOR, batch, self.lambdas, self._generator_loss, decay, after)
            yield update._replace(variant=self.projecting, precomputed=svd)
            svd = self._lazy_svd()  # A has changed

    def _lazy_svd(self) -> Callable[[], Tensors]:
        """Gives A's `Factors`, computed at the first call. On a CPU the objective takes its own."""
        nets = self.nets
        if not isinstance(nets, LwganNets) or self.device.type == "cpu":
            return dict
        return cache(lambda: factorise(nets.prior)._asdict())

    @property
    def rank_chosen_at(self) -> int:
        """The first step after those of the warm-up that compare ranks."""
        share = getattr(self.settings, "search_share", None) or 1
        return 1 - math.floor((1 - share) * self.autoencoder_steps)

    @property
    def last_step_without_lambdas(self) -> int:
        return self.rank_chosen_at - 1

    def updates(self, step: int, stream: torch.Generator) -> Iterator[Update]:
        if (
            step == self.rank_chosen_at
            and self.autoencoder_steps
            and isinstance(self.nets, LwganNets)
        ):
            self._start_at_cheapest_rank(self.nets)
        return super().updates(step, stream)

    def shown_coordinates(self, step: int, stream: torch.Generator) -> Tensor:
        if not isinstance(self.nets, LwganNets):
            return super().shown_coordinates(step, stream)
        if step < self.rank_chosen_at:
            return random_ranks(self.uniform(stream), self.nets.latent_dim)
        return self.nets.prior.detach().diagonal().expand(self.batch_size, -1)

    @torch.no_grad()
    def _start_at_cheapest_rank(self, nets: LwganNets) -> None:
        """Gradients cannot compare two ranks, so from A = I the one they end at is partly luck."""
        stream = torch_stream(self.run.seed, "rank")
        errors = []
        with evaluating(nets), no_autocast(nets.prior):
            for _ in range(math.ceil(RANKED_SAMPLES / self.batch_size)):
                batch = self.batch(stream)
                errors.append(errors_by_rank(nets.encoder, nets.G(batch.get("eta")), batch["x"]))
        nets.rank_errors.copy_(torch.stack(errors).mean(0))
        rank = cheapest_rank(nets.rank_errors.tolist(), self.settings.lambda3)
        nets.prior.copy_(torch.diag(torch.arange(nets.latent_dim) < rank))

    def _players(self, nets: GenerativeNets, given: Tensors) -> objective.Players:
        if isinstance(nets, LwganNets) and "polar" in given:
            A = prior_matrix(nets.prior, nets.fix_scale, given["top"])
            projector, polar = given["support"] if self.projecting else None, given["polar"]
        else:
            A = nets.A
            projector, polar = support_projector(A) if self.projecting else None, None
        G = nets.G(given.get("eta"))
        return objective.Players(nets.encoder, G, nets.critic, A, projector, polar)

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


class Model(GenerativeModel):
    ALGORITHM = Lwgan

    def build(self, data: Splits | None) -> LwganNets:
        fix_scale = self.run.model.fix_scale
        return LwganNets(*self.parts(data), fix_scale=fix_scale)

    def measure(self, data: Splits) -> tuple[Metrics, list[str]]:
        from rankwise.models.generative.lwgan.doubts import rank_metrics, rank_warnings
        from rankwise.models.generative.measure import autoencoder_metrics, selection_metrics

        model = Autoencoder(self.nets)
        metrics, warnings = autoencoder_metrics(model, self.sampler(model, data), data, self.run)
        errors, lambda3 = self.nets.rank_errors.tolist(), self.run.model.lambda3
        metrics = {**rank_metrics(model.eigenvalues, errors, lambda3), **metrics}
        metrics["validation"] = selection_metrics(model, data, self.run)
        return metrics, rank_warnings(metrics, features=math.prod(data.shape)) + warnings
