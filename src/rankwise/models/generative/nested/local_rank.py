"""The number of directions that a denoiser keeps.

By Tweedie's formula, the best denoiser's Jacobian is the covariance of x given x + σε, over σ².
Along a direction in which the data extends by s, its eigenvalue is s² / (s² + σ²). So eigenvalues
above ½ count the directions in which the data is locally wider than σ, however it curves.
"""

from collections.abc import Callable

import torch
from torch import Tensor

PROBES = 96


def local_rank(
    P: Callable[[Tensor, Tensor], Tensor], points: Tensor, sigma: float, stream: torch.Generator
) -> int:
    """Count the directions that the denoiser `P` keeps at noise scale `sigma`: a local dimension.

    They are the eigenvalues of its Jacobian whose median over noisy `points` is above ½.
    """
    points = points[torch.arange(PROBES) % len(points)]
    noisy = points + sigma * torch.randn(points.shape, generator=stream).to(points)
    scale = points.new_full((1, 1), sigma)
    with torch.no_grad():
        jacobian = torch.func.jacrev(lambda y: P(y[None], scale)[0])
        jacobians = torch.func.vmap(jacobian, chunk_size=16)(noisy).cpu()
    eigenvalues = torch.linalg.eigvalsh((jacobians + jacobians.mT) / 2)
    return int((eigenvalues.median(0).values > 0.5).sum())
