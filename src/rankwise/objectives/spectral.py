"""The spectral norm of a weight matrix, for spectral normalisation."""

import torch
from torch import Tensor

from rankwise.objectives.penalties import singular_values

SMALL = 128
"""Up to this shorter side, powers of a matrix's Gram matrix are cheap."""


def estimate_norm(W: Tensor, u: Tensor) -> tuple[Tensor, Tensor]:
    """A differentiable estimate of ‖W‖₂ from below, and the left vector `u` for the next call.

    A small matrix's is always within 1%. A large one gets the usual single power iteration, which
    lags by some percent while two singular values change places.
    """
    return (_by_squaring(W), u) if min(W.shape) <= SMALL else _by_power_step(W, u)


def _by_squaring(W: Tensor) -> Tensor:
    """The mean of the σᵢ², weighted by σᵢ⁵¹², is all but the largest."""
    gram = W @ W.T if W.shape[0] < W.shape[1] else W.T @ W
    weights = gram.detach()
    for power in (8, 8, 4):  # rescaled in between, to stay within fp32's range
        weights = (weights / weights.trace()).matrix_power(power)
    return (weights / weights.trace() * gram).sum().sqrt()


def _by_power_step(W: Tensor, u: Tensor) -> tuple[Tensor, Tensor]:
    Wv = W @ _unit(u @ W.detach())
    u = _unit(Wv.detach())
    return u @ Wv, u


def _unit(vector: Tensor) -> Tensor:
    return vector / torch.linalg.vector_norm(vector)


def with_exact_norm(W: Tensor, norm: float | Tensor) -> Tensor:
    return W * (norm / singular_values(W)[0])
