"""Between the data's own units and the units that the networks see."""

import torch
from torch import Tensor, nn

from rankwise.nets.layers import Shape


class Scaling(nn.Module):
    """A layer that computes (x − centre) / scale. One scale for all features keeps proportions."""

    centre: Tensor
    scale: Tensor

    def __init__(self, shape: Shape, centre: float = 0.0, scale: float = 1.0) -> None:
        super().__init__()
        self.register_buffer("centre", torch.full(shape, centre))
        self.register_buffer("scale", torch.tensor(scale))

    def fit(self, x: Tensor) -> None:
        """Set the centre and scale so that x gets a mean of 0, and a mean variance of 1."""
        self.centre.copy_(x.mean(0))
        self.scale.fill_(x.var(0).mean().sqrt().item() or 1.0)

    def forward(self, x: Tensor) -> Tensor:
        """Return (x − centre) / scale: x in the units that the networks see."""
        return (x - self.centre) / self.scale

    def undo(self, x: Tensor) -> Tensor:
        """Map scaled values back to the data's own units."""
        return x * self.scale + self.centre
