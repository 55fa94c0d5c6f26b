"""APGD (Croce and Hein 2020) as a pure function, which also runs under `torch.func.vmap`."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor

from rankwise.attacks.ascent import NanRecovery
from rankwise.attacks.base import Attack, GradFn, Network, Score
from rankwise.attacks.scores import lead, likeliest_wrong, log_odds, targeted_dlr
from rankwise.attacks.threat import choose, per_sample

ALPHA = 0.75
"""α: a step's weight. The rest goes to the step before it."""
RHO = 0.75
"""ρ: the step size is halved unless more than this share of the steps raised the score."""


@dataclass(frozen=True)
class Apgd(Attack):
    """Auto-PGD, `attack=apgd`: PGD with momentum, which chooses its own step sizes.

    From each start it ascends the cross-entropy, and then the targeted DLR loss (APGD-T) towards
    each target. For each sample it returns the most wrongly classified point visited, or the sample
    itself. `rankwise.attacks.apgd` runs it on any module.

    Args:
        threat: The ball, and the range, that attacked samples must stay in.
        steps: The gradient steps of each ascent.
        restarts: The number of random starts.
        targets: How many of the likeliest wrong classes to aim at as well.

    Example:
        >>> import torch
        >>> from rankwise.attacks.base import autograd_grad
        >>> from rankwise.attacks.threat import Threat
        >>> x, y = torch.tensor([[0.6, 0.4]]), torch.tensor([0])
        >>> attack = Apgd(Threat(0.25), steps=5)
        >>> noise = attack.noise(x, torch.Generator().manual_seed(0))
        >>> attack.perturb(torch.nn.Identity(), x, y, noise, autograd_grad)
        tensor([[0.3500, 0.6500]])
    """

    steps: int
    restarts: int = 1
    targets: int = 0

    def noise(self, x: Tensor, stream: torch.Generator) -> Tensor:
        """Draw each restart's offset from the sample, in the unit ball."""
        return self.threat.unit_noise(x, self.restarts, stream)

    def perturb(self, f: Network, x: Tensor, y: Tensor, noise: Any, grad_fn: GradFn) -> Tensor:
        """Run APGD from each start in `noise`, and return each sample's most wrong point, or x.

        Each start has one untargeted ascent, and one for each of the `targets` wrong classes.
        """
        clean = f(x)
        targets = likeliest_wrong(clean, y, self.targets)
        scores: list[Score] = [log_odds, *(partial(targeted_dlr, target=t) for t in targets)]
        worst, worst_lead = x, lead(clean, y)
        for start in noise:
            for score in scores:
                for point, logits in self._ascent(f, x, y, start, grad_fn, score):
                    point_lead = lead(logits, y)
                    further = point_lead > worst_lead
                    worst = choose(further, point, worst)
                    worst_lead = torch.where(further, point_lead, worst_lead)
        return worst

    def _ascent(
        self, f: Network, x: Tensor, y: Tensor, start: Tensor, grad_fn: GradFn, score: Score
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Run the paper's Algorithm 1 on `score`, yielding each point visited with its logits."""
        threat = self.threat
        point = threat.project(x, x + threat.epsilon * start)
        gradient, logits = grad_fn(f, point, y, score)
        yield point, logits
        value, recover = score(logits, y), NanRecovery(x, grad_fn)
        point, gradient = recover(point, gradient, value)
        before, value = point, value.where(~value.isnan(), -torch.inf)
        best, best_gradient, best_value = point, gradient, value
        size = 2 * threat.epsilon * torch.ones_like(value)
        halved = torch.ones_like(value, dtype=torch.bool)

        for stage in stages(self.steps):
            rises, earlier_best = torch.zeros_like(value), best_value
            for step in stage:
                ahead = threat.project(x, point + per_sample(size, x) * threat.steepest(gradient))
                if step > 0:
                    momentum = (1 - ALPHA) * (point - before)
                    ahead = threat.project(x, point + ALPHA * (ahead - point) + momentum)
                before, point, earlier = point, ahead, value
                gradient, logits = grad_fn(f, point, y, score)
                yield point, logits
                value = score(logits, y)
                point, gradient = recover(point, gradient, value)
                value = value.where(~value.isnan(), earlier)
                rises, better = rises + (value > earlier), value > best_value
                best = choose(better, point, best)
                best_gradient = choose(better, gradient, best_gradient)
                best_value = torch.where(better, value, best_value)

            # Conditions 1 and 2: go back to the best point, and on with steps of half the size.
            halved = (rises <= RHO * len(stage)) | (~halved & (best_value <= earlier_best))
            size = torch.where(halved, size / 2, size)
            point, gradient = choose(halved, best, point), choose(halved, best_gradient, gradient)
            value = torch.where(halved, best_value, value)


def stages(steps: int) -> Iterator[range]:
    """Split APGD's steps into the ranges after which it may halve its step size.

    The first holds 22% of the steps, and each next one 3 points fewer, down to 6%.
    """
    done, percent, length = 0, 0, 22
    while done < steps:
        percent, length = percent + length, max(length - 3, 6)
        end = min(math.ceil(percent * steps / 100), steps)
        if end > done:
            yield range(done, end)
        done = end
