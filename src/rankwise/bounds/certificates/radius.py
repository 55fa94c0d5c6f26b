"""The largest ε at which each sample is proved safe, by bisection."""

import torch
from torch import Tensor

from rankwise.bounds.certificates.certifier import Certifier

FIRST, STRIDE = 2.0**-6, 4
"""The first ε is this share of the sample's largest value. It moves by this factor at first."""
PRECISION, TRIES = 1.005, 30
"""Bisection ends when an ε this many times the proved one has failed, or after so many tries."""


def proved_radii(certifier: Certifier, x: Tensor, y: Tensor, effort: float) -> Tensor:
    """Return the largest ε that was proved for each sample, with this `effort` for each try."""
    x, y = x.detach().cpu(), y.cpu()
    size = x.flatten(1).abs().amax(1).double()
    trial, proved = FIRST * size.where(size > 0, 1), torch.zeros_like(size)
    failed = torch.where(certifier.verify(x, y, 0, epsilon=0).safe, torch.inf, proved)
    for _ in range(TRIES):
        (rows,) = (failed > PRECISION * proved).nonzero().T
        if len(rows) == 0:
            break
        safe = certifier.verify(x[rows], y[rows], effort, epsilon=trial[rows]).safe
        proved[rows[safe]], failed[rows[~safe]] = trial[rows[safe]], trial[rows[~safe]]
        trial = (proved * failed).sqrt().where(proved > 0, failed / STRIDE)
        trial = trial.where(failed.isfinite(), proved * STRIDE)
    return proved
