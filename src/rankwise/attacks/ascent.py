"""FGSM and PGD as pure functions, which also run under `torch.func.vmap`."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from rankwise.attacks.scores import lead, log_odds
from rankwise.attacks.threat import Threat, choose

Network = Callable[[Tensor], Tensor]
Slope = Callable[[Network, Tensor, Tensor], tuple[Tensor, Tensor]]
"""(f, x, y) → (a gradient along which each sample's loss rises fastest, the logits at x)"""

PGD_REACH = 2.5
"""By default PGD's steps add up to this many ε, enough to cross the ball from any start."""


def functional_slope(f: Network, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    def total(points: Tensor) -> tuple[Tensor, Tensor]:
        logits = f(points)
        return log_odds(logits, y).sum(), logits

    return torch.func.grad(total, has_aux=True)(x)


def autograd_slope(f: Network, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    """For any network, including those that `torch.func` cannot transform."""
    with torch.enable_grad():
        points = x.detach().requires_grad_()
        logits = f(points)
        (gradient,) = torch.autograd.grad(log_odds(logits, y).sum(), points)
    return gradient, logits.detach()


class Attack(NamedTuple):
    """FGSM when `steps` is None, and otherwise PGD."""

    threat: Threat
    steps: int | None = None
    step_size: float | Tensor | None = None
    restarts: int = 1
    random_start: bool = True

    @property
    def stride(self) -> float | Tensor:
        """The length of one of PGD's steps."""
        default = PGD_REACH * self.threat.epsilon / (self.steps or 1)
        return default if self.step_size is None else self.step_size

    def resized(self, epsilon: float | Tensor, step_size: float | Tensor | None = None) -> "Attack":
        return self._replace(threat=self.threat._replace(epsilon=epsilon), step_size=step_size)

    def noise(self, x: Tensor, stream: torch.Generator) -> Tensor | None:
        """PGD's starting points, in the unit ball."""
        if self.steps is None:
            return None
        if not self.random_start:
            return torch.zeros_like(x)[None]
        return self.threat.unit_noise(x, self.restarts, stream)

    def perturb(
        self,
        f: Network,
        x: Tensor,
        y: Tensor,
        noise: Tensor | None,
        slope: Slope = functional_slope,
    ) -> Tensor:
        if self.steps is None or noise is None:
            return fast_gradient(f, x, y, self.threat, slope)
        return projected_ascent(f, x, y, self.threat, self.steps, self.stride, noise, slope)


def fast_gradient(f: Network, x: Tensor, y: Tensor, threat: Threat, slope: Slope) -> Tensor:
    """Equation 4.1: x + ε·sign(∇ₓg), or x + ε·∇ₓg / ‖∇ₓg‖₂."""
    moved = x + threat.epsilon * threat.steepest(slope(f, x, y)[0])
    return moved.clamp(*threat.clip) if threat.clip else moved


def projected_ascent(
    f: Network,
    x: Tensor,
    y: Tensor,
    threat: Threat,
    steps: int,
    step_size: float | Tensor,
    starts: Tensor,
    slope: Slope,
) -> Tensor:
    """For each sample, the most wrongly classified point visited from any start, or x itself."""
    worst, worst_lead = x, lead(f(x), y)
    for start in starts:
        point = threat.project(x, x + threat.epsilon * start)
        for step in range(steps + 1):
            gradient, logits = slope(f, point, y) if step < steps else (None, f(point))
            point_lead = lead(logits, y)
            worst = choose(point_lead > worst_lead, point, worst)
            worst_lead = torch.maximum(point_lead, worst_lead)
            if gradient is not None:
                point = threat.project(x, point + step_size * threat.steepest(gradient))
    return worst
