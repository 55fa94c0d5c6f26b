"""TRADES (Zhang et al., 2019): fit the clean samples, and keep each prediction steady near them."""

from torch import Tensor
from torch.nn.functional import cross_entropy, kl_div

from rankwise.attacks.base import Network
from rankwise.attacks.training import Attacker
from rankwise.errors import InputError
from rankwise.ops.precision import widen


def trades(network: Network, x: Tensor, y: Tensor, attack: Attacker, beta: float) -> Tensor:
    """CE(f(x), y) + β · max over x̃ of KL(f(x) ‖ f(x̃))."""
    if not isinstance(beta, int | float) or beta < 0:
        raise InputError(f"loss.beta={beta} must be a number of at least 0.")
    attacked = attack.maximise(x, divergence)
    clean = widen(network(x))
    return cross_entropy(clean, y) + beta * divergence(clean, widen(network(attacked))).mean()


def divergence(clean: Tensor, attacked: Tensor) -> Tensor:
    """KL(softmax(clean) ‖ softmax(attacked)), for each sample."""
    terms = kl_div(attacked.log_softmax(1), clean.log_softmax(1), reduction="none", log_target=True)
    return terms.sum(1)
