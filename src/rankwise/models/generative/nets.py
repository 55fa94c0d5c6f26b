"""Everything that a generative model learns, in one module."""

import torch
from torch import Tensor, nn

from rankwise.nets.scaling import Scaling
from rankwise.ops.penalties import Network


class GenerativeNets(nn.Module):
    """Q, G and f, with the prior N(0, I). WGAN has no Q, and WAE no f.

    The networks work in the units that `scaling` maps the data to.
    """

    def __init__(
        self,
        encoder: nn.Module | None,
        generator: nn.Module,
        critic: nn.Module | None,
        scaling: Scaling,
        latent_dim: int,
        noise_dim: int = 0,
    ) -> None:
        super().__init__()
        self.has_encoder, self.has_critic = encoder is not None, critic is not None
        self.encoder = nn.Identity() if encoder is None else encoder
        self.generator = generator
        self.critic = nn.Identity() if critic is None else critic
        self.scaling, self.latent_dim, self.noise_dim = scaling, latent_dim, noise_dim

    @property
    def A(self) -> Tensor:
        return torch.eye(self.latent_dim, device=self.scaling.scale.device)

    def G(self, eta: Tensor | None) -> Network:
        """The generator, or Corollary 5.1.1's G(η, ·) with a row of `eta` for each input."""
        if eta is None:
            return self.generator
        return lambda z: self.generator(torch.cat([z, eta.reshape(len(z), -1)], dim=1))
