"""How wrong a classifier is on each sample, from (m, classes) logits and (m,) labels."""

import torch
from torch import Tensor


def _leads(logits: Tensor, y: Tensor) -> Tensor:
    """Return zₖ − z_y for each wrong class k, and −∞ for the true class y, from the logits z."""
    is_true = torch.arange(logits.shape[1], device=logits.device) == y[:, None]
    return torch.where(is_true, -torch.inf, logits - logits.gather(1, y[:, None]))


def log_odds(logits: Tensor, y: Tensor) -> Tensor:
    """Return each sample's log odds against its true class, ln((1 − p_y) / p_y).

    The cross-entropy is their softplus. So their gradient points exactly where the cross-entropy's
    does, and does not round to zero for a confident network, which would silently weaken an attack.
    """
    return _leads(logits, y).logsumexp(1)


def lead(logits: Tensor, y: Tensor) -> Tensor:
    """Return how far each sample's best wrong logit is ahead of its true one."""
    return _leads(logits, y).amax(1)


def likeliest_wrong(logits: Tensor, y: Tensor, count: int) -> Tensor:
    """Return each sample's `count` likeliest wrong classes, or all there are, as (count, m)."""
    return _leads(logits, y).topk(min(count, logits.shape[1] - 1)).indices.T


def targeted_dlr(logits: Tensor, y: Tensor, target: Tensor) -> Tensor:
    """Return each sample's targeted DLR loss, which APGD-T ascends (Croce and Hein 2020).

    It is (z_t − z_y) / (z₍₁₎ − (z₍₃₎ + z₍₄₎) / 2), with z₍₁₎ the largest logit.

    With fewer than four classes it is the numerator alone. Dividing by z₍₁₎ − z₍₃₎ instead would
    make it −1, with no gradient, wherever the target comes last of three.
    """
    ahead = (logits.gather(1, target[:, None]) - logits.gather(1, y[:, None]))[:, 0]
    if logits.shape[1] < 4:
        return ahead
    first, _, third, fourth = logits.topk(4).values.T
    return ahead / (first - (third + fourth) / 2 + 1e-12)


def is_wrong(logits: Tensor, y: Tensor) -> Tensor:
    """Tell for each sample whether it is misclassified. Logits that hold a NaN count as wrong."""
    return (logits.argmax(1) != y) | logits.isnan().any(1)
