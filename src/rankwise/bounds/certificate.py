"""Which predictions no attack of a given size can change, by the network's Lipschitz constant."""

import math

import torch
from torch import Tensor

from rankwise.attacks.modules import batches
from rankwise.attacks.threat import Threat
from rankwise.bounds.chain import Chain


def uncertified(chain: Chain, x: Tensor, y: Tensor, threat: Threat) -> Tensor:
    """For each sample, whether some wrong class might reach the true one inside the threat's ball.

    z_y − zₖ changes by at most ‖w_y − wₖ‖·(the Lipschitz constant of all before the last layer)
    times the ℓ2 length of the change, and an ℓ∞ ball lies in an ℓ2 ball √(features) times larger.
    """
    length = float(threat.epsilon) * (math.sqrt(x[0].numel()) if threat.norm == "inf" else 1)
    slack = (_pair_constants(chain) * length).nan_to_num(0)  # 0·∞, at ε = 0 in a very deep network
    doubtful = []
    for points, labels in batches(x, y, like=chain.weights[0]):
        logits = chain(points)
        margins = logits.gather(1, labels[:, None]) - logits
        safe = margins > slack[labels]
        doubtful.append(~safe.scatter(1, labels[:, None], True).all(1))
    return torch.cat(doubtful)


def _pair_constants(chain: Chain) -> Tensor:
    """A Lipschitz constant of zᵢ − zⱼ for each pair of classes."""
    slopes = [activation.lipschitz for activation in chain.activations]
    before_last = math.prod([*chain.norms()[:-1], *slopes])
    last = chain.weights[-1]
    if len(last) == 1:  # the logit of class 0 is the constant 0
        last = torch.cat([torch.zeros_like(last), last])
    if chain.layers[-1].after:  # the two logits may then move apart on their own
        lengths = torch.linalg.vector_norm(last, dim=1)
        return before_last * (lengths[:, None] + lengths)
    return before_last * torch.cdist(last, last, compute_mode="donot_use_mm_for_euclid_dist")
