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

    @abstractmethod
    def encode(self, x: Tensor) -> Tensor:
        """(n, *shape) → (n, rank)"""

    @abstractmethod
    def decode(self, coordinates: Tensor, stream: torch.Generator | None = None) -> Tensor:
        """(n, rank) → (n, *shape). A stochastic generator draws η from `stream`, or a fixed one."""

    def latents(self, coordinates: Tensor) -> Tensor:
        """The points that the generator takes for these coordinates."""
        return coordinates

    def draw(self, n: int, stream: torch.Generator) -> Tensor:
        """Coordinates from the normal prior that the model was trained with."""
        return torch.randn(n, self.rank, generator=stream)

    def sample(self, n: int, stream: torch.Generator) -> Tensor:
        """(n, *shape) new samples, as users get them."""
        return self.decode(self.draw(n, stream), stream)
