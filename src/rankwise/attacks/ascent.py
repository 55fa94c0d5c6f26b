"""FGSM and PGD as pure functions, which also run under `torch.func.vmap`."""

from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from rankwise.attacks.base import Attack, GradFn, Network, autograd_grad
from rankwise.attacks.scores import lead
from rankwise.attacks.threat import choose, per_sample

PGD_REACH = 2.5
"""By default PGD's steps add up to this many ε, enough to cross the ball from any start."""

VALUES_AT_ONCE = 10_000
"""PGD's restarts share a batch of up to this many input values, which takes hardly longer."""


class NanRecovery:
    """Restarts an ascent from x once the network returns NaN, as a square root does below 0.

    An infinite slope marks the edge of the network's domain, so from then on the ascent leaves
    alone each feature that has one.
    """

    def __init__(self, x: Tensor, grad_fn: GradFn) -> None:
        self.x = x
        self.strayed: Tensor | None = None
        # Looking at values would make a GPU wait, and is not allowed under vmap.
        self.may_branch = x.is_cpu and grad_fn is autograd_grad

    def __call__(self, point: Tensor, gradient: Tensor, score: Tensor) -> tuple[Tensor, Tensor]:
        """Return the point to step from and the gradient to follow, restarting NaN `score`s."""
        lost = per_sample(score.isnan(), point)
        if self.may_branch and self.strayed is None and not lost.any():
            return point, gradient
        self.strayed = lost if self.strayed is None else self.strayed | lost
        held = lost | (self.strayed & gradient.isinf())
        return torch.where(lost, self.x, point), gradient.masked_fill(held, 0)


@dataclass(frozen=True)
class Fgsm(Attack):
    """The fast gradient sign method, `attack=fgsm` (Equation 4.1).

    It returns x + ε·sign(∇ₓg) in ℓ∞, or x + ε·∇ₓg / ‖∇ₓg‖₂ in ℓ2, for the cross-entropy g.
    `rankwise.attacks.fgsm` runs it on any module.

    Args:
        threat: The ball, and the range, that attacked samples must stay in.

    Example:
        >>> import torch
        >>> from rankwise.attacks.base import autograd_grad
        >>> from rankwise.attacks.threat import Threat
        >>> x, y = torch.tensor([[0.6, 0.4]]), torch.tensor([0])
        >>> Fgsm(Threat(0.25)).perturb(torch.nn.Identity(), x, y, None, autograd_grad)
        tensor([[0.3500, 0.6500]])
    """

    def perturb(self, f: Network, x: Tensor, y: Tensor, noise: Any, grad_fn: GradFn) -> Tensor:
        """Move each sample one full step of ε along its steepest ascent."""
        threat = self.threat
        return threat.clipped(x + threat.epsilon * threat.steepest(grad_fn(f, x, y)[0]))


@dataclass(frozen=True)
class Pgd(Attack):
    """Projected gradient ascent, `attack=pgd`.

    For each sample it returns the most wrongly classified point visited from any start, or the
    sample itself. `rankwise.attacks.pgd` runs it on any module.

    Args:
        threat: The ball, and the range, that attacked samples must stay in.
        steps: The gradient steps from each start.
        step_size: The length of a step. None is 2.5·ε / `steps`.
        restarts: The number of starts.
        random_start: Whether to start at a uniform point of the ball, or at the sample.

    Example:
        Two steps of 0.1 stop short of the ball's edge:

        >>> import torch
        >>> from rankwise.attacks.base import autograd_grad
        >>> from rankwise.attacks.threat import Threat
        >>> x, y = torch.tensor([[0.6, 0.4]]), torch.tensor([0])
        >>> attack = Pgd(Threat(0.5), steps=2, step_size=0.1, random_start=False)
        >>> noise = attack.noise(x, torch.Generator())
        >>> attack.perturb(torch.nn.Identity(), x, y, noise, autograd_grad)
        tensor([[0.4000, 0.6000]])
    """

    steps: int
    step_size: float | Tensor | None = None
    restarts: int = 1
    random_start: bool = True

    @property
    def stride(self) -> float | Tensor:
        """The length of one step: `step_size`, or its default."""
        default = PGD_REACH * self.threat.epsilon / self.steps
        return default if self.step_size is None else self.step_size

    def numbers(self) -> dict[str, float]:
        """Return ε and the step size, which may differ between stacked jobs."""
        return super().numbers() | {"step_size": float(self.stride)}

    def noise(self, x: Tensor, stream: torch.Generator) -> Tensor:
        """Draw each restart's offset from the sample, in the unit ball.

        The shape is (restarts, *x.shape). Without `random_start` there is one offset, of zeros.
        """
        if not self.random_start:
            return torch.zeros_like(x)[None]
        return self.threat.unit_noise(x, self.restarts, stream)

    def perturb(self, f: Network, x: Tensor, y: Tensor, noise: Any, grad_fn: GradFn) -> Tensor:
        """Run PGD from each start in `noise`, and return each sample's most wrong point, or x."""
        worst, worst_lead = x, lead(f(x), y)
        for starts in noise.split(max(VALUES_AT_ONCE // x.numel(), 1)):
            copies, labels = torch.cat([x] * len(starts)), y.repeat(len(starts))
            found = self._climb(f, copies, labels, starts.flatten(0, 1), grad_fn)
            for point, point_lead in zip(*(each.split(len(x)) for each in found), strict=True):
                worst = choose(point_lead > worst_lead, point, worst)
                worst_lead = torch.maximum(point_lead, worst_lead)
        return worst

    def _climb(
        self, f: Network, x: Tensor, y: Tensor, start: Tensor, grad_fn: GradFn
    ) -> tuple[Tensor, Tensor]:
        """Run PGD from the offset `start`; return the most wrong point visited, and its `lead`."""
        threat = self.threat
        point, recover = threat.project(x, x + threat.epsilon * start), NanRecovery(x, grad_fn)
        worst, worst_lead = x, x.new_full(y.shape, -torch.inf)
        for step in range(self.steps + 1):
            gradient, logits = grad_fn(f, point, y) if step < self.steps else (None, f(point))
            point_lead = lead(logits, y)
            worst = choose(point_lead > worst_lead, point, worst)
            worst_lead = torch.fmax(point_lead, worst_lead)
            if gradient is not None:
                point, gradient = recover(point, gradient, point_lead)
                point = threat.project(x, point + self.stride * threat.steepest(gradient))
        return worst, worst_lead
