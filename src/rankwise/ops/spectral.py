"""The spectral norms of weight matrices, for spectral normalisation."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import pad

from rankwise.ops.penalties import singular_values

SMALL = 128
"""Up to this shorter side, powers of a matrix's Gram matrix are cheap."""


def estimate_norms(matrices: Sequence[Tensor], vectors: Sequence[Tensor]) -> Tensor:
    """Estimate each matrix's spectral norm ‖W‖₂ from below, differentiably.

    A small matrix's is always within 1%. A large one gets the usual single power iteration, which
    moves its left vector in `vectors` on, in place, and lags by some percent while two singular
    values change places.
    """
    small = [W for W in matrices if min(W.shape) <= SMALL]
    if len(small) == len(matrices):
        return _by_squaring(small)
    known = iter(_by_squaring(small) if small else ())
    pairs = zip(matrices, vectors, strict=True)
    norms = [next(known) if min(W.shape) <= SMALL else _by_power_step(W, u) for W, u in pairs]
    return torch.stack(norms)


def _by_squaring(matrices: Sequence[Tensor]) -> Tensor:
    """Estimate small matrices' spectral norms by repeatedly squaring their Gram matrices.

    The mean of the σᵢ², weighted by σᵢ⁵¹², is all but the largest.
    """
    grams = [W @ W.T if W.shape[0] < W.shape[1] else W.T @ W for W in matrices]
    size = max(map(len, grams))
    gram = torch.stack([pad(G, (0, size - len(G)) * 2) for G in grams])
    weights = gram.detach()
    for power in (16, 8, 2):
        # Rescaled to stay within fp32's range. Squaring a unit Frobenius norm gives a unit trace.
        frobenius = torch.linalg.vector_norm(weights, dim=(1, 2), keepdim=True)
        weights = (weights / frobenius).matrix_power(power)
    return (weights * gram).sum((1, 2)).sqrt()


def _by_power_step(W: Tensor, u: Tensor) -> Tensor:
    """Estimate ‖W‖₂ by one step of power iteration, which updates the left vector u in place."""
    Wv = W @ _unit(u @ W.detach())
    u.copy_(_unit(Wv.detach()))
    return torch.linalg.vector_norm(Wv)


def _unit(vector: Tensor) -> Tensor:
    """Scale a vector to length 1."""
    return vector / torch.linalg.vector_norm(vector)


def exact_norms(matrices: Sequence[Tensor]) -> Tensor:
    """Compute each matrix's spectral norm by SVD."""
    return torch.stack([singular_values(W)[0] for W in matrices])
