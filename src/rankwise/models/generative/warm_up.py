"""The warm-up's second part: Q and G train as an autoencoder alone, with no critic to pay for.

LWGAN reconstructs from the first s coordinates alone, with s drawn at random for each sample. One
pair of networks so learns the error at every rank: the metric `warm_up_errors`.
"""

import torch
from torch import Tensor

from rankwise.ops.penalties import Network
from rankwise.ops.precision import widen

NORMAL_WEIGHT = 0.05
RAMP_STEPS = 50
"""The learning rate rises over these, so as not to undo the unrolled start."""


def autoencoder_loss(Q: Network, G: Network, x: Tensor, shown: Tensor, noise: Tensor) -> Tensor:
    """Return the warm-up's loss: the mean of ‖x − G(Q(x) + noise)‖, and a term on the codes.

    G sees only the coordinates that the (m, d) mask `shown` leaves.

    A weak second term, the squared W₂ from each coordinate to N(0, 1), holds the codes' scale.
    """
    codes, m = widen(Q(x)), len(x)
    decoded = widen(G((codes + noise) * shown))
    error = torch.linalg.vector_norm((x - decoded).flatten(1), dim=1).mean()
    quantiles = torch.special.ndtri((torch.arange(m, device=x.device) + 0.5) / m)
    return error + NORMAL_WEIGHT * (codes.sort(0).values - quantiles[:, None]).square().sum() / m


def random_ranks(uniform: Tensor, d: int) -> Tensor:
    """(m, d) masks that each keep the first s coordinates, for a random rank s.

    log s is uniform, because low ranks are harder to learn.
    """
    return (torch.arange(1, d + 1, device=uniform.device) <= (d + 1) ** uniform[:, None]).float()


@torch.no_grad()
def errors_by_rank(Q: Network, G: Network, x: Tensor) -> Tensor:
    """The (d,) mean errors ‖x − G(Q(x))‖ through the first 1, 2, …, d coordinates."""
    codes = Q(x)
    masks = torch.ones(codes.shape[1], codes.shape[1], device=x.device).tril()
    errors = [torch.linalg.vector_norm((x - G(codes * m)).flatten(1), dim=1) for m in masks]
    return torch.stack(errors).mean(1)
