"""How wrong a classifier is on each sample, from (m, classes) logits and (m,) labels."""

import torch
from torch import Tensor


def _leads(logits: Tensor, y: Tensor) -> Tensor:
    """zₖ − z_y for each wrong class k, and −∞ for the true one."""
    is_true = torch.arange(logits.shape[1], device=logits.device) == y[:, None]
    return torch.where(is_true, -torch.inf, logits - logits.gather(1, y[:, None]))


def log_odds(logits: Tensor, y: Tensor) -> Tensor:
    """ln((1 − p_y) / p_y). The cross-entropy is its softplus.

    So its gradient points exactly where the cross-entropy's does, and does not round to zero for
    a confident network, which would weaken an attack without a sign.
    """
    return _leads(logits, y).logsumexp(1)


def lead(logits: Tensor, y: Tensor) -> Tensor:
    """How far the best wrong class is ahead of the true one."""
    return _leads(logits, y).amax(1)


def likeliest_wrong(logits: Tensor, y: Tensor, count: int) -> Tensor:
    """(count, m) wrong classes, the likeliest first; fewer if there are not so many."""
    return _leads(logits, y).topk(min(count, logits.shape[1] - 1)).indices.T


def targeted_dlr(logits: Tensor, y: Tensor, target: Tensor) -> Tensor:
    """(z_t − z_y) / (z₍₁₎ − (z₍₃₎ + z₍₄₎) / 2), with z₍₁₎ the largest logit (Croce and Hein 2020).

    With fewer than four classes it is the numerator alone. Dividing by z₍₁₎ − z₍₃₎ instead would
    make it −1, with no gradient, wherever the target comes last of three.
    """
    ahead = (logits.gather(1, target[:, None]) - logits.gather(1, y[:, None]))[:, 0]
    if logits.shape[1] < 4:
        return ahead
    first, _, third, fourth = logits.topk(4).values.T
    return ahead / (first - (third + fourth) / 2 + 1e-12)


def is_wrong(logits: Tensor, y: Tensor) -> Tensor:
    """Logits that hold a NaN name no class, so they are wrong whatever the label."""
    return (logits.argmax(1) != y) | logits.isnan().any(1)
