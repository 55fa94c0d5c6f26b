"""The objectives of the nested LWGAN, where A = diag(1, …, 1, 0, …, 0) with s ones.

A `mask` is that diagonal, for each sample. Q, G and f all take it as a second argument.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from rankwise.models.generative.lwgan import objective as lwgan
from rankwise.ops.penalties import mmd
from rankwise.ops.precision import no_autocast, widen
from rankwise.training.loss import Loss, Penalties

Conditioned = Callable[[Tensor, Tensor], Tensor]

RANKS_IN_A_BATCH = 4
"""A batch is this many blocks of rows, each with one rank."""


def at_ranks(network: Conditioned, mask: Tensor) -> Callable[[Tensor], Tensor]:
    """Return `network` as a function of its rows alone, with the rank `mask` bound to it.

    The mask is repeated if the rows are several batches laid end to end.
    """
    return lambda rows: network(rows, mask.repeat(len(rows) // len(mask), 1))


def forward(Q: Conditioned, G: Conditioned, x: Tensor, z0: Tensor, mask: Tensor) -> lwgan.Forward:
    """Encode `x`, and generate from its codes and from the noise `z0`, at the masks' ranks."""
    codes, latents = widen(Q(x, mask)), z0 * mask
    return lwgan.Forward(
        codes, latents, *widen(at_ranks(G, mask)(torch.cat([codes, latents]))).chunk(2)
    )


def generator_loss(
    f: Conditioned, x: Tensor, out: lwgan.Forward, mask: Tensor, lambda2: Tensor, extra: Penalties
) -> Loss:
    """Return the loss of Q and G: reconstruction error + critic gap + λ₂ MMD, over all ranks.

    That is R̂ + λ₂J₂ of Equation 5.8, plus the user's `extra` penalties. At rank s, the MMD's
    kernel has a bandwidth of √s.
    """
    error, gap = lwgan.reconstruction(x, out), lwgan.critic_gap(at_ranks(f, mask), out)
    scale = mask.sum(1, keepdim=True).sqrt()
    blocks = [(z / scale).unflatten(0, (RANKS_IN_A_BATCH, -1)) for z in (out.codes, out.latents)]
    j2 = torch.func.vmap(mmd)(*blocks).mean()
    loss = Loss(error + gap + lambda2 * j2, {"reconstruction": error, "critic_gap": gap, "mmd": j2})
    return loss.plus(extra, x=x, **out._asdict())


def denoising_loss(P: Conditioned, x: Tensor, sigma: Tensor, noise: Tensor) -> Tensor:
    """The mean of ‖P(x + σε, σ) − x‖² / σ², which tends to the dimension as σ falls.

    Each ε is used with both signs. That cancels most of the gradient's noise, without which one
    constraint among many free directions, as on a sphere, is not found.
    """
    with no_autocast(x):
        x, sigma, noise = x.repeat(2, 1), sigma.repeat(2, 1), torch.cat([noise, -noise])
        return ((P(x + sigma * noise, sigma) - x) / sigma).square().sum(1).mean()


def denoising_gain(P: Conditioned, x: Tensor, sigma: float, noise: Tensor, stds: Tensor) -> float:
    """The share of the loss that P saves over the best denoiser for a Gaussian with `stds`."""

    def linear(y: Tensor, sigma: Tensor) -> Tensor:
        """Denoise `y` at scale `sigma` as is best for Gaussian data: by shrinking each axis."""
        return y * stds.square() / (stds.square() + sigma.square())

    scale = x.new_full((len(x), 1), sigma)
    with torch.no_grad():
        ours, theirs = (denoising_loss(each, x, scale, noise) for each in (P, linear))
    return 1 - (ours / theirs).item()


def unroll_loss(Q: Conditioned, G: Conditioned, x: Tensor, scores: Tensor, mask: Tensor) -> Tensor:
    """Return the squared errors of Q from `x` to its Isomap `scores`, and of G back, summed.

    Only the scores that the rank `mask` keeps count.
    """
    shown = scores * mask
    return (widen(Q(x, mask)) - shown).square().mean() + (widen(G(shown, mask)) - x).square().mean()
