"""What every attack is, and the two ways of taking its gradient."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Protocol, Self

import torch
from torch import Tensor

from rankwise.attacks.scores import log_odds
from rankwise.attacks.threat import Threat, finite_gradient

Network = Callable[[Tensor], Tensor]
Score = Callable[[Tensor, Tensor], Tensor]
"""(logits, y) → one number for each sample, which an attack raises"""


class GradFn(Protocol):
    def __call__(
        self, f: Network, x: Tensor, y: Tensor, score: Score = log_odds
    ) -> tuple[Tensor, Tensor]:
        """The gradient of each sample's score, and the logits at x."""


@dataclass(frozen=True)
class Attack:
    """A subclass adds its config keys as fields, and `perturb`."""

    threat: Threat

    COSTLY: ClassVar[bool] = False
    """Too slow for any samples but the test set's."""

    def perturb(self, f: Network, x: Tensor, y: Tensor, noise: Any, grad_fn: GradFn) -> Tensor:
        """x̃, within the threat's set around x. Its only randomness is `noise`."""
        raise NotImplementedError

    def noise(self, x: Tensor, stream: torch.Generator) -> Tensor | None:
        """(draws, *x.shape) random numbers, if it needs any."""
        return None

    def numbers(self) -> dict[str, float]:
        """The arguments of `resized` that may differ between the jobs of a stack."""
        return {"epsilon": float(self.threat.epsilon)}

    def resized(self, epsilon: float | Tensor, **others: Any) -> Self:
        return replace(self, threat=self.threat._replace(epsilon=epsilon), **others)


def with_finite_gradients(f: Network) -> Network:
    """`f`, for an attack that takes its own gradients: they pass through `finite_gradient`."""

    def guarded(x: Tensor) -> Tensor:
        if x.requires_grad and torch.is_grad_enabled():
            x = x.view_as(x)  # the hook must not stay on the attack's own tensor
            x.register_hook(finite_gradient)
        return f(x)

    return guarded


def functional_grad(
    f: Network, x: Tensor, y: Tensor, score: Score = log_odds
) -> tuple[Tensor, Tensor]:
    def total(points: Tensor) -> tuple[Tensor, Tensor]:
        logits = f(points)
        return score(logits, y).sum(), logits

    return torch.func.grad(total, has_aux=True)(x)


def autograd_grad(
    f: Network, x: Tensor, y: Tensor, score: Score = log_odds
) -> tuple[Tensor, Tensor]:
    """For any network, including those that `torch.func` cannot transform."""
    with torch.enable_grad():
        points = x.detach().requires_grad_()
        logits = f(points)
        loss = score(logits, y).sum() + 0 * points.sum()  # a network may cut the graph
        (gradient,) = torch.autograd.grad(loss, points)
    return gradient, logits.detach()
