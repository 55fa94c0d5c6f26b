"""The objectives that LWGAN is compared with (§2.2). Like its own, they are pure functions."""

import torch
from torch import Tensor

from rankwise.objectives.loss import Extra, Loss
from rankwise.objectives.lwgan import Weight
from rankwise.ops.penalties import Network, gradient_penalty, mmd
from rankwise.ops.precision import widen


def wgan_critic_loss(
    f: Network,
    x: Tensor,
    generated: Tensor,
    epsilon: Tensor,
    lambda1: Weight | None,
    one_sided: bool,
) -> Loss:
    """−(mean f(x) − mean f(G(z))) + λ₁J₁, for Equation 2.4. Weight clipping has no `lambda1`."""
    real, fake = widen(f(torch.cat([x, generated]))).chunk(2)
    gap = real.mean() - fake.mean()
    if lambda1 is None:
        return Loss(-gap, {"critic_gap": gap})
    epsilon = epsilon.reshape(-1, *[1] * (x.ndim - 1))
    j1 = gradient_penalty(f, epsilon * x + (1 - epsilon) * generated, one_sided)
    return Loss(-gap + lambda1 * j1, {"critic_gap": gap, "gradient_penalty": j1})


def wgan_generator_loss(G: Network, f: Network, x: Tensor, z: Tensor, extra: Extra) -> Loss:
    """−mean f(G(z))."""
    generated = widen(G(z))
    return Loss(-widen(f(generated)).mean(), {}).plus(extra, x=x, latents=z, generated=generated)


def wae_loss(
    Q: Network, G: Network, x: Tensor, z: Tensor, lambda2: Weight, bandwidth: float, extra: Extra
) -> Loss:
    """Equation 2.5: mean ‖x − G(Q(x))‖ + λ₂ MMD²(Q(x), z)."""
    codes = widen(Q(x))
    reconstructed = widen(G(codes))
    error = torch.linalg.vector_norm((x - reconstructed).flatten(1), dim=1).mean()
    j2 = mmd(codes, z, bandwidth)
    loss = Loss(error + lambda2 * j2, {"reconstruction": error, "mmd": j2})
    return loss.plus(extra, x=x, codes=codes, latents=z, reconstructed=reconstructed)
