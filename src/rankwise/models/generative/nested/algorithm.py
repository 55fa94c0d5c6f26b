"""Training the nested LWGAN: Algorithm 1 at random ranks, and the denoiser at random scales."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from rankwise.models.generative.algorithm import GenerativeAlgorithm
from rankwise.models.generative.lwgan import objective as lwgan
from rankwise.models.generative.nested import objective as nested
from rankwise.models.generative.nested.nets import NestedNets
from rankwise.models.generative.nested.scales import draw_scales
from rankwise.training import devices
from rankwise.training.algorithm import Tensors, Update, adam
from rankwise.training.loss import Loss

CRITIC, GENERATOR, DENOISER = range(3)

DENOISER_WARM_UP = 100
DENOISER_WEIGHT_DECAY = 0.05


class Nested(GenerativeAlgorithm):
    """Trains the nested LWGAN. Its `train` data is already in the networks' `coordinates`."""

    nets: NestedNets  # type: ignore[assignment]
    shown = ("reconstruction", "denoising")

    def optimizers(self) -> list[torch.optim.Optimizer]:
        """Build the optimisers of the critic, of Q and G, of the denoiser and of the warm-up."""
        s, denoiser = self.settings, list(self.nets.denoiser.parameters())
        return [
            self.critic_optimizer(),
            self.configured_optimizer([(self.autoencoder_parameters(), s.lr)], s.betas),
            adam([(denoiser, s.denoiser_lr)], (0.9, 0.98), DENOISER_WEIGHT_DECAY),
            *self.shared_optimizers(),
        ]

    def scaled(self, x: Tensor) -> Tensor:
        """Return `x` unchanged, since the training data is in the networks' units already."""
        return x

    def to_unroll(self, points: Tensor) -> Tensor:
        """Return the columns of `points` that Isomap lays flat: the denoiser's coordinates."""
        return self.nets.split_coordinates(points)[1]

    def main_updates(self, step: int, stream: torch.Generator) -> Iterator[Update]:
        """Yield a step's updates: the critic's, Q and G's, and several of the denoiser's."""
        s, decay = self.settings, self.decay(step)
        batch = self._ranked_batch(stream) | {"epsilon": self.uniform(stream)}
        yield Update(CRITIC, batch, self.lambdas, self._critic_loss, decay)
        batch = self._ranked_batch(stream)
        yield Update(GENERATOR, batch, self.lambdas, self._generator_loss, decay)
        warm_up = min(step * s.denoiser_steps / DENOISER_WARM_UP, 1)
        for _ in range(s.denoiser_steps):
            batch = self._noisy_batch(stream)
            yield Update(DENOISER, batch, {}, _denoising, decay * warm_up, max_norm=1.0)

    def _ranked_batch(self, stream: torch.Generator) -> Tensors:
        """Real samples and latent noise, with the mask of a random rank for each block of rows."""
        d, blocks = self.nets.latent_dim, nested.RANKS_IN_A_BATCH
        ranks = torch.randint(d, (blocks,), generator=stream) + 1
        mask = self.nets.masks(ranks.repeat_interleave(self.batch_size // blocks))
        batch = {
            "x": self.nets.split_coordinates(self.real(stream))[0],
            "z0": self.normal(stream, d),
        }
        return batch | {"mask": devices.to_device_async(mask, self.device)}

    def _noisy_batch(self, stream: torch.Generator) -> Tensors:
        """Real samples for the denoiser, each with a random scale and its noise."""
        sigma = draw_scales(self.uniform(stream), self.nets.plan)[:, None]
        x = self.nets.split_coordinates(self.real(stream))[1]
        return {"x": x, "sigma": sigma, "noise": self.normal(stream, x.shape[1])}

    def _critic_loss(self, nets: NestedNets, given: Tensors) -> Loss:
        """LWGAN's critic loss, at the batch's ranks."""
        s, mask = self.settings, given["mask"]
        with torch.no_grad():
            out = nested.forward(nets.Q, nets.G, given["x"], given["z0"], mask)
        f, anchor = nested.at_ranks(nets.f, mask), out.reconstructed
        return lwgan.critic_loss(
            f, out, anchor, given["epsilon"], given["lambda1"], s.one_sided_penalty
        ).logged_as("critic_loss")

    def _generator_loss(self, nets: NestedNets, given: Tensors) -> Loss:
        """The loss of the encoder and the generator, at the batch's ranks."""
        x, mask = given["x"], given["mask"]
        out = nested.forward(nets.Q, nets.G, x, given["z0"], mask)
        return nested.generator_loss(
            nets.f, x, out, mask, given["lambda2"], self.penalties
        ).logged_as("loss")

    def unroll_loss(self, nets: Any, given: Tensors) -> Loss:
        """Return the unrolled start's loss on one batch, with each sample at its own random rank.

        Q is regressed onto the Isomap coordinates, and G from them back to the samples.
        """
        mask = nets.masks(given["cuts"])
        loss = nested.unroll_loss(
            nets.Q, nets.G, nets.split_coordinates(given["x"])[0], given["scores"], mask
        )
        return Loss(loss, {"unroll_loss": loss})


def _denoising(nets: NestedNets, given: Tensors) -> Loss:
    """The denoiser's loss, on a batch of `_noisy_batch`."""
    loss = nested.denoising_loss(nets.P, **given)
    return Loss(loss, {"denoising": loss})
