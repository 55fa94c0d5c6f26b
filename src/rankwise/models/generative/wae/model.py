"""WAE's objective and its one update."""

from collections.abc import Iterator

import torch
from torch import Tensor

from rankwise.models.generative.algorithm import GenerativeAlgorithm
from rankwise.models.generative.model import GenerativeModel
from rankwise.models.generative.nets import GenerativeNets
from rankwise.ops.penalties import Network, mmd
from rankwise.ops.precision import widen
from rankwise.training.algorithm import Tensors, Update
from rankwise.training.loss import Loss, Penalties


def wae_loss(
    Q: Network,
    G: Network,
    x: Tensor,
    z: Tensor,
    lambda2: float | Tensor,
    bandwidth: float,
    extra: Penalties,
) -> Loss:
    """Return WAE's loss (Equation 2.5), mean ‖x − G(Q(x))‖ + λ₂ MMD²(Q(x), z).

    `z` is drawn from the prior, and the user's `extra` penalties are added.
    """
    codes = widen(Q(x))
    reconstructed = widen(G(codes))
    error = torch.linalg.vector_norm((x - reconstructed).flatten(1), dim=1).mean()
    j2 = mmd(codes, z, bandwidth)
    loss = Loss(error + lambda2 * j2, {"reconstruction": error, "mmd": j2})
    return loss.plus(extra, x=x, codes=codes, latents=z, reconstructed=reconstructed)


class Wae(GenerativeAlgorithm):
    """WAE's training: one update of Q and G in each step."""

    def optimizers(self) -> list[torch.optim.Optimizer]:
        """The optimisers of Q and G together, and of the warm-up."""
        s = self.settings
        return [
            self.configured_optimizer([(self.autoencoder_parameters(), s.lr)], s.betas),
            *self.shared_optimizers(),
        ]

    def main_updates(self, step: int, stream: torch.Generator) -> Iterator[Update]:
        """The step's one update of Q and G."""
        yield Update(0, self.batch(stream), self.lambdas, self._loss, self.decay(step))

    def _loss(self, nets: GenerativeNets, given: Tensors) -> Loss:
        """WAE's loss on one batch."""
        return wae_loss(
            nets.encoder,
            nets.G(given.get("eta")),
            given["x"],
            given["z0"],
            given["lambda2"],
            self.settings.mmd_bandwidth or 1.0,
            self.penalties,
        ).logged_as("loss")


class Model(GenerativeModel):
    """WAE: an encoder and a generator, with no critic."""

    ALGORITHM, OFFERS = Wae, ("codes", "reconstructed")
