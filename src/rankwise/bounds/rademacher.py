"""An empirical Rademacher complexity, by fitting random signs."""

import math
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from rankwise.attacks.ascent import autograd_slope, fast_gradient
from rankwise.attacks.threat import Threat
from rankwise.bounds.chain import Chain
from rankwise.estimates import mean_estimate
from rankwise.objectives.spectral import estimate_norm, with_exact_norm

FIT_STEPS = 100
LEARNING_RATE = 0.3
"""For Adam, on factors whose entries start as N(0, 1)."""


@dataclass(frozen=True)
class RademacherEstimate:
    """The mean over sign draws of what the fit reached, with its 95% interval.

    The fit finds a local maximum, so this estimates the complexity from below.
    """

    value: float
    interval: tuple[float, float] | None
    draws: tuple[float, ...]
    samples: int


def estimate_rademacher(
    chain: Chain,
    x: Tensor,
    y: Tensor,
    threat: Threat,
    draws: int,
    steps: int,
    stream: torch.Generator,
) -> RademacherEstimate:
    """E sup (1/m) Σ δᵢ g(f(x̃ᵢ), yᵢ), over the class that the theorems bound: networks without
    biases, with the chain's activations, norms and ranks, under FGSM.
    """
    x, y = x.detach().cpu().float(), y.cpu().long()
    shapes = [tuple(weight.shape) for weight in chain.weights]
    limits = list(zip(shapes, chain.norms(), chain.ranks(), strict=True))
    reached = []
    for _ in range(draws):
        signs = 2.0 * torch.randint(2, (len(x),), generator=stream) - 1
        correlation = partial(_correlation, chain, x, y, signs, threat)
        matrices = [_Matrix(*limit, stream) for limit in limits]
        factors = [factor for W in matrices for factor in W.factors]
        optimizer = torch.optim.Adam(factors, LEARNING_RATE, maximize=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
        for _ in range(steps):
            optimizer.zero_grad()
            correlation([W.estimated() for W in matrices]).backward()
            optimizer.step()
            schedule.step()
        reached.append(correlation([W.exact() for W in matrices]).item())
    estimate = mean_estimate(reached)
    return RademacherEstimate(estimate.value, estimate.interval, tuple(reached), len(x))


def _correlation(
    chain: Chain, x: Tensor, y: Tensor, signs: Tensor, threat: Threat, weights: list[Tensor]
) -> Tensor:
    no_biases = [None] * len(weights)
    if threat.epsilon > 0:
        fixed = partial(chain.run, [W.detach() for W in weights], no_biases)
        x = fast_gradient(fixed, x, y, threat, autograd_slope)
    logits = chain.run(weights, no_biases, x)
    # Subtracting the loss of a uniform guess leaves the expectation, and lowers the variance.
    return (signs * (cross_entropy(logits, y, reduction="none") - math.log(logits.shape[1]))).mean()


class _Matrix:
    """A random matrix of a given norm and rank, as a product of factors that can be trained."""

    def __init__(
        self, shape: tuple[int, ...], norm: float, rank: int, stream: torch.Generator
    ) -> None:
        sizes = [shape] if rank in (0, min(shape)) else [(shape[0], rank), (rank, shape[1])]
        self.factors = [torch.randn(size, generator=stream).requires_grad_() for size in sizes]
        self.norm = norm
        self.u = torch.linalg.svd(self._product().detach(), full_matrices=False).U[:, 0]

    def _product(self) -> Tensor:
        return self.factors[0] if len(self.factors) == 1 else self.factors[0] @ self.factors[1]

    def estimated(self) -> Tensor:
        W = self._product()
        estimate, self.u = estimate_norm(W, self.u)
        return W * (self.norm / estimate)

    def exact(self) -> Tensor:
        return with_exact_norm(self._product().detach(), self.norm)
