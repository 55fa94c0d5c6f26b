"""The LWGAN objective, Equation 5.8:

    min over G, Q, A   max over f   R̂ − λ₁ J₁(f) + λ₂ J₂(Q, A) + λ₃ J₃(A),
    R̂ = mean of ‖x − G(Q(x))‖ + f(G(Q(x))) − f(G(Az₀)).

These are pure functions: they draw no random numbers, keep no state and never branch on a
tensor's value, so they also run under `torch.func.vmap`. Batches have shape (m, ...).
"""

from typing import NamedTuple

import torch
from torch import Tensor

from rankwise.ops.penalties import Network, gradient_penalty, mmd, nuclear_norm
from rankwise.ops.precision import no_autocast, widen
from rankwise.training.loss import Loss, Penalties

Weight = float | Tensor


class Players(NamedTuple):
    """The encoder Q, the generator G, the critic f and the prior's matrix A."""

    Q: Network
    G: Network
    f: Network
    A: Tensor
    projector: Tensor | None = None
    """If set, codes and latents are multiplied by this (d, d) matrix before G sees them."""
    polar: Tensor | None = None
    """UVᵀ of A's SVD, if it is known: ‖A‖∗ is then its inner product with A."""


class Forward(NamedTuple):
    """What one pass through Q and G gives for a batch."""

    codes: Tensor  # Q(x)
    latents: Tensor  # Az₀
    reconstructed: Tensor  # G(Q(x))
    generated: Tensor  # G(Az₀)


def forward(players: Players, x: Tensor, z0: Tensor) -> Forward:
    """Encode `x`, map the noise `z0` through A, and decode both in one call of G."""
    codes = widen(players.Q(x))
    with no_autocast(x):
        both = torch.cat([codes, z0 @ players.A.T])
        if players.projector is not None:
            both = both @ players.projector
    return Forward(*both.chunk(2), *widen(players.G(both)).chunk(2))


def reconstruction(x: Tensor, out: Forward) -> Tensor:
    """The mean of ‖x − G(Q(x))‖, not squared."""
    return torch.linalg.vector_norm((x - out.reconstructed).flatten(1), dim=1).mean()


def critic_gap(f: Network, out: Forward) -> Tensor:
    """The mean of f(G(Q(x))) − f(G(Az₀))."""
    reconstructed, generated = widen(f(torch.cat([out.reconstructed, out.generated]))).chunk(2)
    return reconstructed.mean() - generated.mean()


def risk(players: Players, x: Tensor, z0: Tensor) -> Tensor:
    """Return R̂ of Equation 5.9 on a batch: the reconstruction error plus the critic's gap."""
    out = forward(players, x, z0)
    return reconstruction(x, out) + critic_gap(players.f, out)


def critic_loss(
    f: Network, out: Forward, anchor: Tensor, epsilon: Tensor, lambda1: Weight, one_sided: bool
) -> Loss:
    """Return the critic's loss, −R̂ + λ₁J₁, less the reconstruction error, which has no f in it.

    J₁ is the gradient penalty at εᵢ·anchorᵢ + (1 − εᵢ)·G(Az₀ᵢ). With `one_sided` it counts only
    norms above 1. Algorithm 1 anchors at the real batch.
    """
    epsilon = epsilon.reshape(-1, *[1] * (anchor.ndim - 1))
    j1 = gradient_penalty(f, epsilon * anchor + (1 - epsilon) * out.generated, one_sided)
    return Loss(-critic_gap(f, out) + lambda1 * j1, {"gradient_penalty": j1})


def generator_loss(
    players: Players,
    x: Tensor,
    z0: Tensor,
    lambda2: Weight,
    lambda3: Weight | None,
    bandwidth: float = 1.0,
    extra: Penalties = None,
) -> Loss:
    """Return R̂ + λ₂J₂ + λ₃J₃, the loss that G, Q and A minimise together.

    R̂ is the reconstruction error plus the critic's gap, J₂ the MMD from codes to prior, and J₃ the
    nuclear norm of A. With A fixed, `lambda3` is None and J₃ is left out. The user's `extra`
    penalties are added.
    """
    out = forward(players, x, z0)
    error, gap = reconstruction(x, out), critic_gap(players.f, out)
    j2 = mmd(out.codes, out.latents, bandwidth)
    loss = Loss(error + gap + lambda2 * j2, {"reconstruction": error, "critic_gap": gap, "mmd": j2})
    if lambda3 is not None:
        j3 = nuclear_norm(players.A) if players.polar is None else (players.A * players.polar).sum()
        loss = Loss(loss.total + lambda3 * j3, {**loss.terms, "nuclear_norm": j3})
    return loss.plus(extra, x=x, A=players.A, **out._asdict())
