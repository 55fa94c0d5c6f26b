"""The adversarial training loss, Equation 4.8."""

from torch import Tensor
from torch.nn import functional

from rankwise.attacks.base import Network
from rankwise.attacks.training import Attacker
from rankwise.ops.precision import widen


def cross_entropy(network: Network, x: Tensor, y: Tensor, attack: Attacker) -> Tensor:
    return functional.cross_entropy(widen(network(attack(x, y))), y)
