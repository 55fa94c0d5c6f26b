"""Gaps: how much wider a patch of neighbours is in its first d directions than in the next.

The first `PROBES` samples are the probes. Around each, patches hold 6, 12, 24, … neighbours, up to
the whole sample, and each size is one scale. The gap after d directions is the logarithm of the
d-th width of a patch over the next, as a median over the probes.

Curvature closes the gap at the true dimension, so each patch is also measured after taking out all
that its squares and cubes explain, and the best of the three counts. Chance is taken off: 1/√k for
k neighbours, and whatever the same fit makes of a patch whose coordinates were shuffled.
"""

import numpy as np

from rankwise.dimension.axes import PRECISION
from rankwise.dimension.curvature import unexplained_variances

POINTS_A_DIRECTION = 3
"""A patch needs this many points for each direction that it measures."""
SMALLEST_PATCH, PROBES = 6, 128
POINTS_A_SCALE, POINTS_A_PATCH = 6144, 1024
"""These limit the time: larger patches are fewer, and the largest are thinned."""


def patch_sizes(n: int) -> list[int]:
    """The numbers of neighbours in the patches of n samples: doubling, up to all the others."""
    sizes = [SMALLEST_PATCH]
    while 3 * sizes[-1] < n:
        sizes.append(2 * sizes[-1])
    return [size for size in sizes if size < n - 1] + [n - 1]


def patches(points: np.ndarray, nearest: np.ndarray, size: int) -> np.ndarray:
    """(probes, neighbours, features): the offsets from each probe to its `size` nearest points.

    `nearest` has a row for each probe, with the indices of all other points, the nearest first.
    """
    probes = min(max(POINTS_A_SCALE // size, 4), len(nearest))
    return points[nearest[:probes, : size : -(-size // POINTS_A_PATCH)]] - points[:probes, None]


def measure_gaps(offsets: np.ndarray) -> np.ndarray:
    """(5, probes, directions): the gaps of some `patches` at degree 1, 2 and 3, then those of their
    shuffled twins at degree 2 and 3.

    A twin has the patch's widths and no shape, so it shows what fitting alone makes of a gap.
    """
    _, size, features = offsets.shape
    offsets = offsets / np.sqrt((offsets**2).sum(2).mean(1)).clip(1e-30)[:, None, None]
    if features > size:
        offsets = offsets @ np.linalg.qr(offsets.swapaxes(1, 2)).Q
    centred = offsets - offsets.mean(1, keepdims=True)
    flat, axes = np.linalg.eigh(centred.swapaxes(1, 2) @ centred)
    offsets = offsets @ axes
    twins = np.random.default_rng(0).permuted(offsets, axis=1)
    bent = [unexplained_variances(each) for each in (offsets, twins)]
    widths = np.sqrt(np.concatenate([flat[None], *bent])[..., ::-1].clip(1e-300))
    logs = np.log(np.maximum(widths, PRECISION * widths[..., :1]))
    return -np.diff(logs)[..., : size // POINTS_A_DIRECTION]


def pooled_gaps(gaps: np.ndarray, size: int) -> np.ndarray:
    """The gap after each direction: the best degree's median over the probes, less what chance
    gives in a patch of `size` points. `gaps` are those of `measure_gaps`.
    """
    ordered, probes = np.sort(gaps, axis=1), gaps.shape[1]  # np.median takes far longer on so few
    medians = (ordered[:, (probes - 1) // 2] + ordered[:, probes // 2]) / 2
    flat, bent, twins = medians[0], medians[1:3], medians[3:]
    return np.maximum(flat, (bent - np.maximum(twins - flat, 0)).max(0)) - size**-0.5
