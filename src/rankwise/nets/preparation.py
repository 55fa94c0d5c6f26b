"""The steps that prepared a user's file, as layers to put in front of a classifier."""

import torch
from torch import Tensor, fx, nn


class Transform(nn.Module):
    """An element-wise function of torch, by its name, such as `log1p`."""

    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    def forward(self, x: Tensor) -> Tensor:
        """Apply the named function of torch to each element of x."""
        return getattr(torch, self.name)(x)

    def extra_repr(self) -> str:
        """Return the function's name, to be shown when the module is printed."""
        return self.name


class Standardize(nn.Module):
    """A layer that computes (x − mean) / std, with fixed tensors that broadcast to a sample."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: Tensor, std: Tensor) -> None:
        super().__init__()
        self.register_buffer("mean", mean)
        self.register_buffer("std", std)

    def forward(self, x: Tensor) -> Tensor:
        """Return (x − mean) / std."""
        return (x - self.mean) / self.std


class OnCircles(nn.Module):
    """Replaces the columns `angles` by their cosines, and appends their sines."""

    angles: Tensor

    def __init__(self, angles: Tensor) -> None:
        super().__init__()
        self.register_buffer("angles", angles)

    def forward(self, x: Tensor) -> Tensor:
        """Return the rows x with each angle replaced by its cosine, and the sines appended."""
        radians = x.index_select(1, self.angles)
        return torch.cat([x.index_copy(1, self.angles, radians.cos()), radians.sin()], dim=1)


class DropColumns:
    """A forward pre-hook: of rows with all of a table's features, keep those that the network uses.

    Rows that hold only the used columns pass unchanged, and certificates follow those.
    """

    def __init__(self, used: list[bool]) -> None:
        self.used = used

    def __call__(self, module: nn.Module, inputs: tuple[Tensor, ...]) -> Tensor | None:
        (x,) = inputs
        if isinstance(x, fx.Proxy) or x.shape[-1] != len(self.used):
            return None
        return x[..., self.used]
