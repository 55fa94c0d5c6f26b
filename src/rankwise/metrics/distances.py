"""Distances between two samples."""

import ot
import torch
from torch import Tensor

from rankwise.ops.penalties import mmd


def wasserstein_1(a: Tensor, b: Tensor) -> float:
    """Compute the exact W₁ between two empirical distributions, under the Euclidean distance."""
    costs = torch.cdist(a.flatten(1).double(), b.flatten(1).double())
    return float(ot.emd2([], [], costs.cpu().numpy(), numItermax=100_000_000))


def mmd_median(real: Tensor, generated: Tensor) -> float:
    """Estimate the squared MMD, with the real points' median distance as the kernel's bandwidth.

    That makes Equation 5.20 independent of the data's units, and comparable between models of one
    data set.
    """
    real, generated = real.flatten(1).double(), generated.flatten(1).double()
    bandwidth = torch.pdist(real).median().item()
    return mmd(real, generated, bandwidth or 1.0).item()
