"""The adversarial training loss, Equation 4.8."""

from torch import Tensor
from torch.nn import functional

from rankwise.attacks.base import Network
from rankwise.attacks.training import Attacker
from rankwise.ops.precision import widen


def cross_entropy(network: Network, x: Tensor, y: Tensor, attack: Attacker) -> Tensor:
    """Compute the mean cross-entropy on the attacked batch, `loss=cross_entropy`.

    Args:
        network: The classifier, from (n, ...) samples to (n, classes) logits.
        x: The clean batch, of shape (n, ...).
        y: Its class numbers, of shape (n,).
        attack: The run's attack. Without one it returns the batch as it is.

    Returns:
        The loss, a scalar in at least fp32.

    Example:
        An attack that erases the true class's lead leaves the loss of a coin flip, ln 2:

        >>> import torch
        >>> x, y = torch.tensor([[3.0, 0.0]]), torch.tensor([0])
        >>> cross_entropy(torch.nn.Identity(), x, y, attack=lambda x, y: 0 * x)
        tensor(0.6931)
    """
    return functional.cross_entropy(widen(network(attack(x, y))), y)
