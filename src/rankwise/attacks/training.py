"""The run's attack on one batch, as a loss sees it."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn

from rankwise.attacks.ascent import Fgsm
from rankwise.attacks.base import Attack, GradFn, Network
from rankwise.attacks.threat import Threat, choose
from rankwise.ops.precision import no_autocast

JITTER = 0.01
"""In units of ε. A divergence from the clean output has no gradient at the clean point itself."""


@dataclass(frozen=True)
class Attacker:
    """The run's attack on one training batch, which a loss receives as `attack`.

    What it returns is computed in fp32, and is a constant to the gradient.
    """

    attack: Attack | None
    frozen: Callable[[], AbstractContextManager[Network]]
    """The network as the attack sees it: without dropout, and leaving its statistics alone."""
    attacked: Tensor
    """Which samples are in Equation 4.8's Sₐ. The others are returned as they are."""
    noise: Callable[[Tensor], Tensor | None]
    grad_fn: GradFn

    @property
    def threat(self) -> Threat:
        """The attack's ball and range, with a radius of 0 if the run has no attack."""
        return self.attack.threat if self.attack else Threat(0.0)

    def __call__(self, x: Tensor, y: Tensor) -> Tensor:
        """Return points near x that the network classifies as wrongly as the attack can make it."""
        if self.attack is None:
            return x
        with no_autocast(x), self.frozen() as f:
            moved = self.attack.perturb(f, x, y, self.noise(x), self.grad_fn)
        return choose(self.attacked, moved.detach(), x)

    def one_step(self, threat: Threat) -> "Attacker":
        """Return an attacker of the same network and samples that runs FGSM within `threat`."""
        return replace(self, attack=Fgsm(threat), noise=lambda _: None)

    def maximise(self, x: Tensor, score: Callable[[Tensor, Tensor], Tensor]) -> Tensor:
        """Run the attack to raise `score(logits at x, logits there)`, and return its points.

        Samples outside `attacked` stay as they are, and all do if the run has no attack. To the
        attack, the score is the lead of a wrong class over the right one.
        """
        if self.attack is None:
            return x
        with no_autocast(x), self.frozen() as f:
            clean, noise = f(x).detach(), self.noise(x)
            jitter = JITTER * self.threat.epsilon * torch.randn_like(x) if noise is None else 0

            def leads(points: Tensor) -> Tensor:
                """Return two logits for each point, of which the second leads by the score."""
                return nn.functional.pad(score(clean, f(points + jitter))[:, None], (1, 0))

            right = torch.zeros(len(x), dtype=torch.long, device=x.device)
            moved = self.attack.perturb(leads, x, right, noise, self.grad_fn)
        return choose(self.attacked, moved.detach(), x)
