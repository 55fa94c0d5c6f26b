"""Everything that a generative model learns, in one module.

The recipes in `conf/recipe/` choose the networks, after Appendix A at `size=paper`. Two choices are
ours:

- The appendix gives no kernels, strides or output activation. We follow DCGAN: stride 2, padding 1,
  a kernel of 4 (3 between 7 × 7 and 4 × 4), and tanh at the end of G, with a slight linear leak so
  that it cannot saturate to an all-black image. Other images than digits get enough stages to
  shrink them to about 4 × 4.
- Appendix A.3 writes Q's fourth layer as FC₄ₓ₄ₓ₁₀₂₄, which as a dense layer would have 537 million
  weights. We make it a convolution, mirroring G. So Q has convolutions of 128, 256, 512 and 1,024
  channels with LeakyReLU, instance norm after the second and third, and a linear layer. G has a
  linear layer to 4 × 4 × 1,024, transposed convolutions of 512, 256 and 128 channels with BatchNorm
  and ReLU, and one to the image. f has Q's first three convolutions, and one over the 8 × 8 map.
"""

import torch
from torch import Tensor, nn

from rankwise.models.generative.refine.refiner import Refiner
from rankwise.nets.scaling import Scaling
from rankwise.ops.penalties import Network


class GenerativeNets(nn.Module):
    """Q, G and f, with the prior N(0, I). WGAN has no Q, and WAE no f.

    The networks work in the units that `scaling` maps the data to. Images may have a `refiner`.
    """

    def __init__(
        self,
        encoder: nn.Module | None,
        generator: nn.Module,
        critic: nn.Module | None,
        scaling: Scaling,
        latent_dim: int,
        noise_dim: int = 0,
        refiner: Refiner | None = None,
    ) -> None:
        super().__init__()
        self.has_encoder, self.has_critic = encoder is not None, critic is not None
        self.encoder = nn.Identity() if encoder is None else encoder
        self.generator = generator
        self.critic = nn.Identity() if critic is None else critic
        self.scaling, self.latent_dim, self.noise_dim = scaling, latent_dim, noise_dim
        self.refiner = refiner

    @property
    def A(self) -> Tensor:
        """The matrix of the prior N(0, AAᵀ), which here is the identity."""
        return torch.eye(self.latent_dim, device=self.scaling.scale.device)

    def within_rank(self, codes: Tensor) -> Tensor:
        """Project codes on the directions that the prior keeps, which here are all."""
        return codes

    def G(self, eta: Tensor | None) -> Network:
        """Return the generator as a function of z, with any noise `eta` appended to its input.

        That is Corollary 5.1.1's G(η, ·), and `eta` has a row for each input.
        """
        if eta is None:
            return self.generator
        return lambda z: self.generator(torch.cat([z, eta.reshape(len(z), -1)], dim=1))
