"""The set of points that an attacker may choose from."""

from typing import Any, NamedTuple

import torch
from torch import Tensor


class Threat(NamedTuple):
    """A ball of radius `epsilon` around each sample, cut to the range `clip` if there is one."""

    epsilon: float | Tensor
    norm: str = "inf"  # or "2"
    clip: tuple[float, float] | tuple[Tensor, Tensor] | None = None
    """The lowest and highest value, for all features or for each."""

    def clipped(self, x: Tensor) -> Tensor:
        """Clamp x to the range `clip`, if there is one."""
        ends: Any = [end.to(x) if isinstance(end, Tensor) else end for end in self.clip or ()]
        return x.clamp(*ends) if ends else x

    def steepest(self, gradient: Tensor) -> Tensor:
        """Return the unit step in the threat's norm that gains most along each sample's gradient.

        It is zero where the gradient is zero or NaN.
        """
        if self.norm == "inf":
            return gradient.sign()  # torch's sign of NaN is 0
        # Dividing by the largest entry first keeps the squares from underflowing or overflowing.
        gradient = finite_gradient(gradient)
        scaled = gradient / _largest(gradient)
        return scaled / _lengths(scaled).clamp_min(1)

    def project(self, x: Tensor, moved: Tensor) -> Tensor:
        """Project `moved` onto the ε-ball around `x`, and clamp it to `clip`."""
        if self.norm == "inf":
            moved = torch.minimum(torch.maximum(moved, x - self.epsilon), x + self.epsilon)
        else:
            lengths = _lengths(moved - x)
            shrunk = x + (moved - x) * self.epsilon / lengths.clamp_min(torch.finfo(x.dtype).tiny)
            moved = torch.where(lengths > self.epsilon, shrunk, moved)
        return self.clipped(moved)

    def unit_noise(self, like: Tensor, restarts: int, stream: torch.Generator) -> Tensor:
        """Draw (restarts, *like.shape) points, uniform in the threat's ball of radius 1."""
        shape = (restarts * len(like), *like.shape[1:])
        if self.norm == "inf":
            noise = 2 * torch.rand(shape, generator=stream) - 1
        else:
            noise = torch.randn(shape, generator=stream)
            radii = torch.rand(len(noise), generator=stream) ** (1 / like[0].numel())
            noise = noise / _lengths(noise) * per_sample(radii, noise)
        return noise.to(like).unflatten(0, (restarts, len(like)))


def finite_gradient(gradient: Tensor) -> Tensor:
    """Replace a gradient's NaNs by 0, and its infinities by each sample's largest finite size.

    A length at 0 has no slope, and a square root there has an infinite one. Neither may keep the
    attack from using the other features.
    """
    largest = _largest(gradient.nan_to_num(0, 0, 0))
    return gradient.nan_to_num(0).clamp(-largest, largest)


def _largest(x: Tensor) -> Tensor:
    """Return each sample's largest absolute value, or 1 if all its values are 0."""
    largest = per_sample(x.flatten(1).abs().amax(1), x)
    return torch.where(largest > 0, largest, 1)


def per_sample(values: Tensor, like: Tensor) -> Tensor:
    """Reshape one value for each sample so that it broadcasts against the batch `like`."""
    return values.reshape(-1, *[1] * (like.ndim - 1))


def _lengths(x: Tensor) -> Tensor:
    """Return each sample's ℓ2 norm, in a shape that broadcasts against x."""
    return per_sample(torch.linalg.vector_norm(x.flatten(1), dim=1), x)


def choose(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """Take sample i from `a` where `condition[i]` holds, and from `b` elsewhere."""
    return torch.where(per_sample(condition, a), a, b)
