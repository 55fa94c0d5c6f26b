"""Algorithm 1, and iWGAN, which is the same with A fixed. Each departure is a setting.

Gradients cannot compare two ranks: dropping a coordinate costs more at once than it saves later,
when the networks have adapted. So the warm-up compares them, with no critic and at a third of the
cost of a step. Its autoencoding learns the error at every rank, and A then starts as diag(1, …, 1,
0, …, 0) at the rank whose error plus λ₃ × rank is least. The final rank is read from A after
Equation 5.8 has trained everything, and in practice it is the chosen one.

Images choose after `model.search_share` of the autoencoding. They spend the rest at that rank, with
`model.code_noise` on the codes, so that G is smooth between them.
"""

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
    """Algorithm 1: the critic's updates, and then those of G, Q and A together."""

    shown = ("rank", "loss")

    def optimizers(self) -> list[torch.optim.Optimizer]:
        """The optimisers of the critic, of G, Q and A together, and of the warm-up."""
        s, groups = self.settings, [(self.autoencoder_parameters(), self.settings.lr)]
        if isinstance(self.nets, LwganNets):
            groups.append(([self.nets.prior], s.prior_lr))
        return [
            self.critic_optimizer(),
            self.configured_optimizer(groups, s.betas),
            *self.shared_optimizers(),
        ]

    def start(self, device: torch.device) -> None:
        """Start on the device, and recall whether a resumed run already projects its codes."""
        super().start(device)
        self.project_after = getattr(self.settings, "project_after", None)
        self.projecting = self.project_after is not None and bool(self.nets.projecting)

    def main_updates(self, step: int, stream: torch.Generator) -> Iterator[Update]:
        """One iteration of Algorithm 1: `inner_steps` updates of f, then of G, Q and A.

        After `model.project_after` of the steps, it turns on the projection of codes onto A's rank.
        """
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
        """Return a function that gives A's SVD `Factors` as a dict, computed at its first call.

        On a CPU, or with A fixed, the dict is empty, and the objective takes its own SVD.
        """
        nets = self.nets
        if not isinstance(nets, LwganNets) or self.device.type == "cpu":
            return dict
        return cache(lambda: factorise(nets.prior)._asdict())

    @property
    def rank_chosen_at(self) -> int:
        """The step at which the warm-up chooses the rank, after those that compare ranks."""
        share = getattr(self.settings, "search_share", None) or 1
        return 1 - math.floor((1 - share) * self.autoencoder_steps)

    @property
    def last_step_without_lambdas(self) -> int:
        """The last step that no λ affects: the one before λ₃ chooses the rank."""
        return self.rank_chosen_at - 1

    def updates(self, step: int, stream: torch.Generator) -> Iterator[Update]:
        """The updates of one step. At `rank_chosen_at`, A is first set to the chosen rank."""
        if (
            step == self.rank_chosen_at
            and self.autoencoder_steps
            and isinstance(self.nets, LwganNets)
        ):
            self._start_at_cheapest_rank(self.nets)
        return super().updates(step, stream)

    def shown_coordinates(self, step: int, stream: torch.Generator) -> Tensor:
        """Return the mask of the coordinates that G sees in the warm-up's autoencoding.

        It has a random rank for each sample until the rank is chosen, and then that rank. With A
        fixed, G sees all.
        """
        if not isinstance(self.nets, LwganNets):
            return super().shown_coordinates(step, stream)
        if step < self.rank_chosen_at:
            return random_ranks(self.uniform(stream), self.nets.latent_dim)
        return self.nets.prior.detach().diagonal().expand(self.batch_size, -1)

    @torch.no_grad()
    def _start_at_cheapest_rank(self, nets: LwganNets) -> None:
        """Measure the error at each rank, and set A to the one with least error + λ₃ × rank."""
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
        """Gather Q, G, f and A for the objective, with any SVD that the batch brings."""
        if isinstance(nets, LwganNets) and "polar" in given:
            A = prior_matrix(nets.prior, nets.fix_scale, given["top"])
            projector, polar = given["support"] if self.projecting else None, given["polar"]
        else:
            A = nets.A
            projector, polar = support_projector(A) if self.projecting else None, None
        G = nets.G(given.get("eta"))
        return objective.Players(nets.encoder, G, nets.critic, A, projector, polar)

    def _critic_loss(self, nets: GenerativeNets, given: Tensors) -> Loss:
        """The loss that the critic f minimises on one batch."""
        s = self.settings
        with torch.no_grad():
            out = objective.forward(self._players(nets, given), given["x"], given["z0"])
        anchor = out.reconstructed if s.penalty_anchor == "reconstructed" else given["x"]
        return objective.critic_loss(
            nets.critic, out, anchor, given["epsilon"], given["lambda1"], s.one_sided_penalty
        ).logged_as("critic_loss")

    def _generator_loss(self, nets: GenerativeNets, given: Tensors) -> Loss:
        """The loss that G, Q and A minimise on one batch."""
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
        """§5.2's duality gap: how far R̂ fell, on the same batch, over one update of G, Q and A."""
        after = objective.risk(self._players(nets, given), given["x"], given["z0"])
        return {"duality_gap": given["reconstruction"] + given["critic_gap"] - after}

    def summarise(self, means: Row) -> Row:
        """Add R̂ and the rank to a logged row, and apply the stopping rule of line 2.

        Training stops when the means since the last row have |R̂| within `model.stop_risk` and the
        duality gap's size within `model.stop_gap`.
        """
        s = self.settings
        risk = means["reconstruction"] + means["critic_gap"]
        if s.stop_risk is not None and s.stop_gap is not None:
            # Both estimates are noisy and can be negative, which is no sign of convergence.
            self.converged = abs(risk) <= s.stop_risk and abs(means["duality_gap"]) <= s.stop_gap
        rank = {"rank": self.nets.rank()} if isinstance(self.nets, LwganNets) else {}
        return {**means, "risk": risk, **rank}


class Model(GenerativeModel):
    """LWGAN, whose learned prior's rank is its estimate of the dimension."""

    ALGORITHM = Lwgan

    def build(self, data: Splits | None) -> LwganNets:
        """Build Q, G and f, and the prior's matrix A."""
        fix_scale = self.run.model.fix_scale
        return LwganNets(*self.build_parts(data), fix_scale=fix_scale)

    def measure(self, data: Splits) -> tuple[Metrics, list[str]]:
        """Measure the rank, the fit and the scores that choose λ₃, and warn of a doubtful rank."""
        from rankwise.models.generative.lwgan.doubts import rank_metrics, rank_warnings
        from rankwise.models.generative.measure import selection_metrics

        model = Autoencoder(self.nets)
        metrics, warnings = self.measure_fit(model, data)
        errors, lambda3 = self.nets.rank_errors.tolist(), self.run.model.lambda3
        metrics = {**rank_metrics(model.eigenvalues, errors, lambda3), **metrics}
        metrics["validation"] = selection_metrics(model, data, self.run)
        return metrics, rank_warnings(metrics, features=math.prod(data.shape)) + warnings
