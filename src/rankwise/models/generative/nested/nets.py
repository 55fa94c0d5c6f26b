"""The nested LWGAN: an encoder, a generator and a critic for every rank at once."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from rankwise.data.splits import is_image
from rankwise.metrics.latent import LatentModel
from rankwise.models.generative.autoencoder import in_chunks
from rankwise.models.generative.nested.denoiser import Denoiser
from rankwise.models.generative.nested.frame import Frame

REACH = 3.0
"""The denoiser is trusted with moves of up to this many times the length of its noise."""


class NestedNets(nn.Module):
    """The encoder Q, generator G, critic f and denoiser P, in the frame's coordinates.

    Q, G and f get their input and the rank's mask side by side. Q and G are PCA at that rank, plus
    a learned correction, so flat directions cost them nothing.
    """

    noise_dim = 0

    def __init__(
        self,
        encoder: nn.Module,
        generator: nn.Module,
        critic: nn.Module,
        denoiser: Denoiser,
        frame: Frame,
        lens: Frame,
        latent_dim: int,
        plan: dict[str, Any],
    ) -> None:
        """`plan` holds the sizes and scales that were chosen from the training data.

        The denoiser sees the data through `lens`: the frame's first axes, or blurred images'.
        """
        super().__init__()
        self.encoder, self.generator, self.critic = encoder, generator, critic
        self.denoiser, self.frame, self.latent_dim, self.plan = denoiser, frame, latent_dim, plan
        self.lens = lens

    def coordinates(self, x: Tensor) -> Tensor:
        """Project samples `x` onto the principal axes of `frame` and of `lens`, side by side.

        Q, G and f work in the first, and the denoiser in the second.
        """
        return torch.cat([self.frame(x), self.lens(x)], dim=1)

    def split_coordinates(self, coordinates: Tensor) -> tuple[Tensor, ...]:
        """Split the result of `coordinates` into the frame's and the lens's."""
        return coordinates.split([len(self.frame.stds), len(self.lens.stds)], dim=1)

    def masks(self, ranks: Tensor) -> Tensor:
        """(n, latent_dim): for each rank s, s ones and then zeros."""
        return (torch.arange(self.latent_dim, device=ranks.device) < ranks[:, None]).float()

    def Q(self, y: Tensor, mask: Tensor) -> Tensor:
        """Encode the points `y`, at the ranks of `mask`."""
        whitened = (y / self.frame.stds)[:, : self.latent_dim]
        return (whitened + self.encoder(torch.cat([y, mask], dim=1))) * mask

    def G(self, z: Tensor, mask: Tensor) -> Tensor:
        """Generate points from the codes `z`, at the ranks of `mask`."""
        stds = self.frame.stds
        flat = pad(z, (0, len(stds) - self.latent_dim)) * stds
        return flat + self.generator(torch.cat([z, mask], dim=1))

    def f(self, y: Tensor, mask: Tensor) -> Tensor:
        """The critic's score for the points `y`, at the ranks of `mask`."""
        return self.critic(torch.cat([y, mask], dim=1))

    def P(self, y: Tensor, sigma: Tensor) -> Tensor:
        """Denoise the points `y`, which are in the lens's coordinates, at scales `sigma`."""
        return self.denoiser(y, sigma, self.lens.stds)

    def polished(self, y: Tensor, sigma: float) -> Tensor:
        """Denoise the points `y` at scale `sigma`, but leave those that it would move too far.

        That far from the data the denoiser is untrained, and can blow up.
        """
        moved = self.P(y, y.new_full((len(y), 1), sigma))
        reach = REACH * sigma * y.shape[1] ** 0.5
        return torch.where((moved - y).norm(dim=1, keepdim=True) <= reach, moved, y)


class AtRank(LatentModel):
    """A trained nested LWGAN at one rank."""

    def __init__(self, nets: NestedNets, rank: int, polish: Sequence[float] = ()) -> None:
        """G's output passes through the denoiser at each scale of `polish`, onto the manifold."""
        self._polish = polish if len(nets.lens.stds) == len(nets.frame.stds) else ()
        self.nets, self.rank, self.shape = nets.eval(), rank, nets.frame.shape
        self.device = nets.frame.unit.device
        self._mask = nets.masks(torch.tensor([rank], device=self.device))

    def encode(self, x: Tensor) -> Tensor:
        """Map (n, ...) samples to their (n, rank) latent coordinates."""

        def codes(batch: Tensor) -> Tensor:
            """Encode one batch into `latent_dim` codes, which are zero beyond the rank."""
            return self.nets.Q(self.nets.frame(batch), self._mask.expand(len(batch), -1))

        return in_chunks(codes, self.device, x)[:, : self.rank]

    def decode(self, coordinates: Tensor, stream: torch.Generator | None = None) -> Tensor:
        """Map (n, rank) coordinates to samples, through G and then any denoising.

        Images are clamped to [0, 1]. Nothing is random, so `stream` is not used.
        """

        def samples(z: Tensor) -> Tensor:
            """Generate a batch from the codes `z`, denoise it, and map it to the data's units."""
            y = self.nets.G(z, self._mask.expand(len(z), -1))
            for sigma in self._polish:
                y = self.nets.polished(y, sigma)
            return self.nets.frame.undo(y)

        x = in_chunks(samples, self.device, pad(coordinates, (0, self.nets.latent_dim - self.rank)))
        return x.clamp_(0, 1) if is_image(self.shape) else x
