"""How much wider a patch of neighbours is in its first d directions than in the next.

A gap is the logarithm of that ratio. Curvature closes the gap at the true dimension, so each patch
is also measured after taking out all that its squares and cubes explain.
"""

import numpy as np
import torch
from torch import Tensor

PRECISION = 1e-3
"""A direction this much thinner than the widest holds only rounding."""
BEND = 0.3
"""The weight of each higher power, in a patch of radius 1."""
POINTS_A_DIRECTION = 3
SMALLEST_PATCH, PROBES = 6, 128
POINTS_A_SCALE, POINTS_A_PATCH = 6144, 1024
"""These limit the time: larger patches are fewer, and the largest are thinned."""


def patch_sizes(n: int) -> list[int]:
    """Doubling, up to all the other samples."""
    sizes = [SMALLEST_PATCH]
    while 3 * sizes[-1] < n:
        sizes.append(2 * sizes[-1])
    return [size for size in sizes if size < n - 1] + [n - 1]


def patches(points: Tensor, nearest: Tensor, size: int) -> Tensor:
    """(probes, neighbours, features): offsets from the first points, to `size` of their nearest."""
    probes = min(max(POINTS_A_SCALE // size, 4), len(nearest))
    return points[nearest[:probes, : size : -(-size // POINTS_A_PATCH)]] - points[:probes, None]


def measure_gaps(offsets: Tensor, stream: torch.Generator) -> np.ndarray:
    """(5, probes, directions): the gaps of degree 1, 2 and 3, then of 2 and 3 in shuffled twins.

    A twin has the patch's widths and no shape, so it shows what fitting alone makes of a gap.
    """
    _, size, features = offsets.shape
    offsets = offsets / offsets.square().sum(2).mean(1).sqrt().clamp_min(1e-30)[:, None, None]
    if features > size:
        offsets = offsets @ torch.linalg.qr(offsets.mT).Q
    centred = offsets - offsets.mean(1, keepdim=True)
    flat, axes = torch.linalg.eigh(centred.mT @ centred)
    offsets = offsets @ axes
    twins = offsets.gather(1, torch.rand(offsets.shape, generator=stream).argsort(1))
    bent = [_unexplained(each, degree) for each in (offsets, twins) for degree in (2, 3)]
    widths = torch.stack([flat, *bent]).flip(-1).clamp_min(1e-300).sqrt()
    logs = widths.maximum(PRECISION * widths[..., :1]).log()
    return -logs.diff()[..., : size // POINTS_A_DIRECTION].numpy()


def pooled(gaps: np.ndarray, size: int) -> np.ndarray:
    """The best degree's median gap over the probes, less what chance gives in such a patch."""
    medians = np.median(gaps, axis=1)
    flat, bent, twins = medians[0], medians[1:3], medians[3:]
    return np.maximum(flat, (bent - np.maximum(twins - flat, 0)).max(0)) - size**-0.5


def _unexplained(offsets: Tensor, degree: int) -> Tensor:
    """The squared widths that ridge regression on a constant and the higher powers leaves.

    With K the kernel of those terms, they are the eigenvalues of XᵀK⁻¹X, up to a factor.
    """
    products = BEND * offsets @ offsets.mT
    kernel = (1 + products) ** degree - degree * products
    kernel.diagonal(dim1=1, dim2=2).mul_(1 + PRECISION**degree)
    left = torch.linalg.solve_triangular(torch.linalg.cholesky(kernel), offsets, upper=False)
    return torch.linalg.eigvalsh(left.mT @ left)
