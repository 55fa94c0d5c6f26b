"""What the metrics of a generative model ask of it."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor


class LatentModel(ABC):
    """A map between the data, in its own units, and `rank` coordinates. Tensors are on the CPU."""

    rank: int
    shape: tuple[int, ...]
    device: torch.device
    has_encoder = True
    refines = False

    @abstractmethod
    def encode(self, x: Tensor) -> Tensor:
        """Map (n, *shape) samples to (n, rank) coordinates."""

    @abstractmethod
    def decode(self, coordinates: Tensor, stream: torch.Generator | None = None) -> Tensor:
        """Map (n, rank) coordinates to (n, *shape) samples.

        A stochastic generator draws its noise η from `stream`, or else from a fixed one.
        """

    def latents(self, coordinates: Tensor) -> Tensor:
        """Return the latent points that the generator receives for these coordinates."""
        return coordinates

    def refined(self, x: Tensor, stream: torch.Generator, same_noise: bool = False) -> Tensor:
        """Add detail to the decoded samples `x`, if the model `refines`.

        With `same_noise` all get the same draw of noise, as the frames of an interpolation do.
        """
        return x

    def draw(self, n: int, stream: torch.Generator) -> Tensor:
        """Draw n coordinates from the normal prior that the model was trained with."""
        return torch.randn(n, self.rank, generator=stream)

    def sample(self, n: int, stream: torch.Generator) -> Tensor:
        """Generate (n, *shape) new samples, as users get them."""
        return self.refined(self.decode(self.draw(n, stream), stream), stream)
