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
        ends: Any = [end.to(x) if isinstance(end, Tensor) else end for end in self.clip or ()]
        return x.clamp(*ends) if ends else x

    def steepest(self, gradient: Tensor) -> Tensor:
        """The step of length 1 that gains most along `gradient`; zero where that is zero."""
        if self.norm == "inf":
            return gradient.sign()
        # Dividing by the largest entry first keeps a tiny gradient's squares from underflowing.
        largest = per_sample(gradient.flatten(1).abs().amax(1), gradient)
        scaled = gradient / torch.where(largest > 0, largest, 1)
        return scaled / _lengths(scaled).clamp_min(1)

    def project(self, x: Tensor, moved: Tensor) -> Tensor:
        """Bring `moved` back into the set around `x`."""
        if self.norm == "inf":
            moved = torch.minimum(torch.maximum(moved, x - self.epsilon), x + self.epsilon)
        else:
            lengths = _lengths(moved - x)
            shrunk = x + (moved - x) * self.epsilon / lengths.clamp_min(torch.finfo(x.dtype).tiny)
            moved = torch.where(lengths > self.epsilon, shrunk, moved)
        return self.clipped(moved)

    def unit_noise(self, like: Tensor, restarts: int, stream: torch.Generator) -> Tensor:
        """(restarts, *like.shape) points, uniform in the ball of radius 1."""
        shape = (restarts * len(like), *like.shape[1:])
        if self.norm == "inf":
            noise = 2 * torch.rand(shape, generator=stream) - 1
        else:
            noise = torch.randn(shape, generator=stream)
            radii = torch.rand(len(noise), generator=stream) ** (1 / like[0].numel())
            noise = noise / _lengths(noise) * per_sample(radii, noise)
        return noise.to(like).unflatten(0, (restarts, len(like)))


def per_sample(values: Tensor, like: Tensor) -> Tensor:
    return values.reshape(-1, *[1] * (like.ndim - 1))


def _lengths(x: Tensor) -> Tensor:
    return per_sample(torch.linalg.vector_norm(x.flatten(1), dim=1), x)


def choose(condition: Tensor, a: Tensor, b: Tensor) -> Tensor:
    """Sample i of `a` where `condition[i]`, and of `b` elsewhere."""
    return torch.where(per_sample(condition, a), a, b)
