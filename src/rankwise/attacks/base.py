"""The base class of all attacks, and two ways of taking a score's gradient by the input."""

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
    """A way of differentiating a score by the input: `autograd_grad` or `functional_grad`."""

    def __call__(
        self, f: Network, x: Tensor, y: Tensor, score: Score = log_odds
    ) -> tuple[Tensor, Tensor]:
        """Return the gradient of each sample's `score` by x, and the logits at x."""


@dataclass(frozen=True)
class Attack:
    """The base class of attacks that a config can name as `attack._target_`.

    A subclass is a frozen dataclass. It adds its config keys as fields and defines `perturb`, and
    also `noise` if it needs random numbers.

    Args:
        threat: The ball, and the range, that attacked samples must stay in.

    Example:
        An attack that takes half of FGSM's step:

        >>> import torch
        >>> from rankwise.attacks.base import Attack, autograd_grad
        >>> from rankwise.attacks.threat import Threat
        >>> class HalfStep(Attack):
        ...     def perturb(self, f, x, y, noise, grad_fn):
        ...         gradient, _ = grad_fn(f, x, y)
        ...         return self.threat.project(x, x + self.threat.epsilon / 2 * gradient.sign())
        >>> x, y = torch.tensor([[0.6, 0.4]]), torch.tensor([0])
        >>> HalfStep(Threat(0.5)).perturb(torch.nn.Identity(), x, y, None, autograd_grad)
        tensor([[0.3500, 0.6500]])
    """

    threat: Threat

    COSTLY: ClassVar[bool] = False
    """Too slow for any samples but the test set's."""

    def perturb(self, f: Network, x: Tensor, y: Tensor, noise: Any, grad_fn: GradFn) -> Tensor:
        """Attack a batch.

        Args:
            f: The network, from (n, ...) samples to (n, classes) logits.
            x: The samples, of shape (n, ...).
            y: Their class numbers, of shape (n,).
            noise: What `noise` drew for this batch. It is the attack's only randomness.
            grad_fn: `grad_fn(f, x, y)` gives the gradient to ascend, and the logits.

        Returns:
            The attacked samples, in the shape of `x` and within the threat's set around it.
        """
        raise NotImplementedError

    def noise(self, x: Tensor, stream: torch.Generator) -> Tensor | None:
        """Draw the random numbers that `perturb` needs for a batch.

        Args:
            x: The samples, of shape (n, ...).
            stream: The generator to draw from.

        Returns:
            A tensor of shape (draws, n, ...), or None for an attack that needs none.
        """
        return None

    def numbers(self) -> dict[str, float]:
        """Return the sizes that may differ between stacked jobs, as `resized` takes them."""
        return {"epsilon": float(self.threat.epsilon)}

    def resized(self, epsilon: float | Tensor, **others: Any) -> Self:
        """Return a copy of the attack with a new ε, and new values of any other fields.

        Args:
            epsilon: The new radius.
            **others: New values of other fields.
        """
        return replace(self, threat=self.threat._replace(epsilon=epsilon), **others)


def with_finite_gradients(f: Network) -> Network:
    """Wrap the network `f` so that its input gradients have NaNs and infinities replaced.

    This is for attacks that take their own gradients, such as a library's or a user's.
    """

    def guarded(x: Tensor) -> Tensor:
        """Run the network with a hook that makes the gradient by x finite."""
        if x.requires_grad and torch.is_grad_enabled():
            x = x.view_as(x)  # the hook must not stay on the attack's own tensor
            x.register_hook(finite_gradient)
        return f(x)

    return guarded


def functional_grad(
    f: Network, x: Tensor, y: Tensor, score: Score = log_odds
) -> tuple[Tensor, Tensor]:
    """Return the score's gradient by x and the logits, with `torch.func`, as `vmap` needs."""

    def total(points: Tensor) -> tuple[Tensor, Tensor]:
        """Run the network on `points`, and return the sum of their scores, and the logits."""
        logits = f(points)
        return score(logits, y).sum(), logits

    return torch.func.grad(total, has_aux=True)(x)


def autograd_grad(
    f: Network, x: Tensor, y: Tensor, score: Score = log_odds
) -> tuple[Tensor, Tensor]:
    """Return the score's gradient by x and the logits, with autograd, which takes any network."""
    with torch.enable_grad():
        points = x.detach().requires_grad_()
        logits = f(points)
        loss = score(logits, y).sum() + 0 * points.sum()  # a network may cut the graph
        (gradient,) = torch.autograd.grad(loss, points)
    return gradient, logits.detach()
