"""Principal axes, exactly for a few thousand features and by random projection beyond."""

from typing import NamedTuple

import torch
from torch import Tensor

from rankwise.seeding import global_stream

EXACT_FEATURES = 2000
CHUNK = 4096


class PrincipalAxes(NamedTuple):
    """The result of PCA: the mean, the axes, and the standard deviation along each axis."""

    centre: Tensor
    axes: Tensor
    """(features, count), the widest first."""
    stds: Tensor


def principal_axes(x: Tensor, count: int) -> PrincipalAxes:
    """Find the first `count` principal axes of (n, features) floats, or all there are."""
    centre = x.mean(0)
    if x.shape[1] <= EXACT_FEATURES:
        scatter = torch.zeros(len(centre), len(centre), dtype=torch.float64)
        for chunk in x.split(CHUNK):
            centred = (chunk - centre).double()
            scatter += centred.T @ centred
        squares, axes = (part.flip(-1) for part in torch.linalg.eigh(scatter))
    else:
        with global_stream(0, "axes"):
            _, values, axes = torch.svd_lowrank(x - centre, q=min(count + 10, *x.shape), niter=2)
        squares = values.double().square()
    stds = (squares[:count].clamp_min(0) / len(x)).sqrt()
    axes = axes[:, :count]
    axes = axes * axes.gather(0, axes.abs().argmax(0, keepdim=True)).sign()  # signs are arbitrary
    return PrincipalAxes(centre, axes.to(x.dtype), stds.to(x.dtype))
