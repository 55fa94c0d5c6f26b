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
    """The result of `empirical_rademacher`: how well random signs were fitted.

    Each fit finds a local maximum, so this estimates the complexity from below.

    Attributes:
        value: The mean of `draws`.
        interval: The mean's 95% interval, or None for a single draw.
        draws: The correlation between the losses and the signs that each fit reached.
        samples: The number of samples.

    Example:
        >>> import torch
        >>> from rankwise.bounds import empirical_rademacher
        >>> model = torch.nn.Linear(2, 2, bias=False)
        >>> model.weight.data = torch.tensor([[2.0, 0.0], [0.0, 1.0]])
        >>> x, y = torch.eye(2).repeat(50, 1), torch.tensor([0, 1]).repeat(50)
        >>> estimate = empirical_rademacher(model, x, y, 0, draws=2, steps=20)
        >>> [round(each, 2) for each in estimate.draws], round(estimate.value, 2)
        ([0.28, 0.07], 0.17)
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
    """Estimate the adversarial Rademacher complexity of networks like `chain` by fitting signs.

    E sup (1/m) Σ δᵢ g(f(x̃ᵢ), yᵢ), over the class that the theorems bound: networks without
    biases, with the chain's activations, norms and ranks, under FGSM.
    """
    x, y = x.detach().cpu().float().clone(), y.cpu().long().clone()  # out of inference mode
    norms, ranks, reached = torch.tensor(chain.norms()), chain.ranks(), []
    for _ in range(draws):
        signs = 2.0 * torch.randint(2, (len(x),), generator=stream) - 1
        correlation = partial(_correlation, chain, x, y, signs, threat)
        layers = [_factors(W.shape, r, stream) for W, r in zip(chain.weights, ranks, strict=True)]
        vectors = [torch.ones(len(W)) for W in chain.weights]
        trained = [F for factors in layers for F in factors]
        optimizer = torch.optim.Adam(trained, LEARNING_RATE, maximize=True)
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
    """Return the mean of sign × cross-entropy under FGSM, which each fit of random signs raises.

    The network is `chain` with the weights `matrices` times `scales`. The loss of a uniform guess
    is subtracted from each cross-entropy.
    """
    weights = [W * scale for W, scale in zip(matrices, scales, strict=True)]
    if threat.epsilon > 0:
        fixed = partial(chain.run, [W.detach() for W in weights])
        x = Fgsm(threat).perturb(fixed, x, y, None, autograd_grad)
    logits = chain.run(weights, x)
    # Subtracting the loss of a uniform guess leaves the expectation, and lowers the variance.
    return (signs * (cross_entropy(logits, y, reduction="none") - math.log(logits.shape[1]))).mean()


def _factors(shape: torch.Size, rank: int, stream: torch.Generator) -> list[Tensor]:
    """Draw trainable random factors of a matrix with this shape and at most this rank."""
    sizes = [shape] if rank in (0, min(shape)) else [(shape[0], rank), (rank, shape[1])]
    return [torch.randn(size, generator=stream).requires_grad_() for size in sizes]
