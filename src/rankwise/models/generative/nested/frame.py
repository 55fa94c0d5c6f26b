"""The data's principal axes, in which the nested LWGAN works."""

import math

import torch
from torch import Tensor, nn

from rankwise.data.splits import as_floats
from rankwise.nets.layers import Shape
from rankwise.ops.axes import PrincipalAxes


class Frame(nn.Module):
    """A fixed PCA projection of (n, *shape) samples onto `size` principal axes, and back.

    Its unit is the first axis's standard deviation.

    So nothing that is learned in it depends on the data's position, orientation or overall scale.
    """

    centre: Tensor
    axes: Tensor
    unit: Tensor
    stds: Tensor

    def __init__(self, shape: Shape, size: int) -> None:
        super().__init__()
        self.shape = shape
        self.register_buffer("centre", torch.zeros(math.prod(shape)))
        self.register_buffer("axes", torch.zeros(math.prod(shape), size))
        self.register_buffer("unit", torch.tensor(1.0))
        self.register_buffer("stds", torch.ones(size))

    def adopt(self, found: PrincipalAxes) -> None:
        """Set the frame to the first of these principal axes."""
        size = len(self.stds)
        self.centre.copy_(found.centre)
        self.axes.copy_(found.axes[:, :size])
        self.unit.copy_(found.stds[0])
        self.stds.copy_(found.stds[:size] / found.stds[0])

    def forward(self, x: Tensor) -> Tensor:
        """Project (n, *shape) samples onto the principal axes, giving (n, size) coordinates."""
        return (as_floats(x).flatten(1) - self.centre) / self.unit @ self.axes

    def undo(self, y: Tensor) -> Tensor:
        """The (n, *shape) samples that have the coordinates `y`."""
        return (y @ self.axes.T * self.unit + self.centre).unflatten(1, self.shape)
