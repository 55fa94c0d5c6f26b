"""LWGAN's generalization gap (Definition 5.3.1), beside the terms of Theorem 5.3.2."""

import math
from typing import Any, NamedTuple

import torch
from torch import Tensor

from rankwise.estimates import mean_estimate
from rankwise.metrics.distances import wasserstein_1
from rankwise.metrics.latent import LatentModel
from rankwise.metrics.reconstruction import reconstruction_errors
from rankwise.ops.penalties import Network
from rankwise.ops.recurrent import differentiable_rnns

SLOPE_POINTS, POWER_STEPS = 32, 8


class Slopes(NamedTuple):
    """The largest Jacobian norms found at some points: lower bounds on the Lipschitz constants."""

    encoder: float
    generator: float
    critic: float


def w1_gap_metrics(
    model: LatentModel, f: Network, train: Tensor, held_out: Tensor, generated: Tensor
) -> dict[str, Any]:
    """Return metrics of LWGAN's objective W̄₁ on training and held-out data, and of their gap.

    It is taken at the trained encoder and critic `f`, which is in the data's units.

    The same `generated` points serve both, so they cancel in the gap and add no noise to it.
    """

    def terms(x: Tensor) -> Tensor:
        """Return each sample's reconstruction error plus the critic's score of the result."""
        reconstructed = model.decode(model.encode(x))
        return (reconstruction_errors(x, reconstructed) + f(reconstructed)).double()

    seen, unseen, offset = terms(train), terms(held_out), f(generated).mean().item()
    gap = unseen.mean().item() - seen.mean().item()
    margins = [mean_estimate(each.numpy()).margin for each in (seen, unseen)]
    margin = math.hypot(*margins)
    return {
        "w1_bar_train": seen.mean().item() - offset,
        "w1_bar_test": unseen.mean().item() - offset,
        "generalization_gap": gap,
        "generalization_gap_interval": [gap - margin, gap + margin],
    }


def rademacher(points: Tensor) -> float:
    """Estimate the Rademacher complexity of the 1-Lipschitz functions on `points`.

    It is the supremum of the mean of δᵢ f(pᵢ) for evenly split random signs. By Kantorovich's
    duality that is half the W₁ between the two halves.
    """
    half = len(points) // 2
    return wasserstein_1(points[:half], points[half : 2 * half]) / 2


def largest_slope(network: Network, points: Tensor, stream: torch.Generator) -> float:
    """Estimate a network's Lipschitz constant from below, as its largest Jacobian norm.

    Only the first `SLOPE_POINTS` of `points` are used.

    It uses power iteration on each point's Jacobian J. Jv comes from differentiating Jᵀu by u.
    """
    points = points[:SLOPE_POINTS].clone().requires_grad_()
    with torch.enable_grad(), differentiable_rnns(network):
        outputs = network(points)
        u = torch.randn(outputs.shape, generator=stream).to(outputs).requires_grad_()
        (pulled,) = torch.autograd.grad(outputs, points, u, create_graph=True)
    v = pulled.detach()
    for _ in range(POWER_STEPS):
        lengths = torch.linalg.vector_norm(v, dim=tuple(range(1, v.ndim)), keepdim=True)
        (pushed,) = torch.autograd.grad(pulled, u, v / lengths.clamp_min(1e-30), retain_graph=True)
        (v,) = torch.autograd.grad(outputs, points, pushed, retain_graph=True)
    return torch.linalg.vector_norm(pushed.flatten(1), dim=1).max().item()


def theorem_epsilon(
    slopes: Slopes, norm_a: float, d: int, rank: int, encoder_parameters: int, m: int
) -> float:
    """Evaluate the error term ε of LWGAN's generalization bound (Equation 5.16) for m samples.

    Its constant and logarithms are taken as 1.
    """
    encoder, generator, _ = slopes
    spread = 1 + 2 * generator * encoder + math.sqrt(5 * d) * generator * norm_a
    return spread * math.sqrt((encoder_parameters + rank * d) / m)


def theorem_bounds(
    w1_bar_train: float, rademacher_encoded: float, rademacher_prior: float, epsilon: float
) -> dict[str, float]:
    """Return LWGAN's `gap_bound` (Equation 5.15), and the `w1_bound` on W₁(P_X, P_G) from it."""
    gap = 2 * rademacher_encoded + 2 * rademacher_prior + epsilon
    return {"gap_bound": gap, "w1_bound": w1_bar_train + gap}
