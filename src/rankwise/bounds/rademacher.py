"""An empirical Rademacher complexity, by fitting random signs."""

import math
from dataclasses import dataclass
from functools import partial, reduce

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from rankwise.attacks.ascent import Fgsm
from rankwise.attacks.base import autograd_grad
from rankwise.attacks.threat import Threat
from rankwise.bounds.chain import Chain
from rankwise.estimates import mean_estimate
from rankwise.ops.spectral import estimate_norms, exact_norms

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
    x, y = x.detach().cpu().float().clone(), y.cpu().long().clone()  # out of inference mode
    norms, reached = torch.tensor(chain.norms()), []
    for _ in range(draws):
        signs = 2.0 * torch.randint(2, (len(x),), generator=stream) - 1
        correlation = partial(_correlation, chain, x, y, signs, threat)
        layers = [
            _factors(W.shape, rank, stream)
            for W, rank in zip(chain.weights, chain.ranks(), strict=True)
        ]
        vectors = [torch.ones(len(W)) for W in chain.weights]
        optimizer = torch.optim.Adam(
            [F for factors in layers for F in factors], LEARNING_RATE, maximize=True
        )
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, steps)
        for _ in range(steps):
            optimizer.zero_grad()
            matrices = [reduce(torch.matmul, factors) for factors in layers]
            correlation(matrices, norms / estimate_norms(matrices, vectors)).backward()
            optimizer.step()
            schedule.step()
        matrices = [reduce(torch.matmul, factors) for factors in layers]
        reached.append(correlation(matrices, norms / exact_norms(matrices)).item())
    estimate = mean_estimate(reached)
    return RademacherEstimate(estimate.value, estimate.interval, tuple(reached), len(x))


def _correlation(
    chain: Chain,
    x: Tensor,
    y: Tensor,
    signs: Tensor,
    threat: Threat,
    matrices: list[Tensor],
    scales: Tensor,
) -> Tensor:
    weights = [W * scale for W, scale in zip(matrices, scales, strict=True)]
    if threat.epsilon > 0:
        fixed = partial(chain.run, [W.detach() for W in weights])
        x = Fgsm(threat).perturb(fixed, x, y, None, autograd_grad)
    logits = chain.run(weights, x)
    # Subtracting the loss of a uniform guess leaves the expectation, and lowers the variance.
    return (signs * (cross_entropy(logits, y, reduction="none") - math.log(logits.shape[1]))).mean()


def _factors(shape: torch.Size, rank: int, stream: torch.Generator) -> list[Tensor]:
    """Trainable random factors of a matrix with at most this rank."""
    sizes = [shape] if rank in (0, min(shape)) else [(shape[0], rank), (rank, shape[1])]
    return [torch.randn(size, generator=stream).requires_grad_() for size in sizes]
