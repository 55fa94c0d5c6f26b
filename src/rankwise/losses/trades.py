"""TRADES (Zhang et al., 2019): fit the clean samples, and keep each prediction steady near them."""

from torch import Tensor
from torch.nn.functional import cross_entropy, kl_div

from rankwise.attacks.base import Network
from rankwise.attacks.training import Attacker
from rankwise.errors import InputError
from rankwise.ops.precision import widen


def trades(network: Network, x: Tensor, y: Tensor, attack: Attacker, beta: float) -> Tensor:
    """Compute the TRADES loss, `loss=trades`: CE(f(x), y) + β · max over x̃ of KL(f(x) ‖ f(x̃)).

    Args:
        network: The classifier, from (n, ...) samples to (n, classes) logits.
        x: The clean batch, of shape (n, ...).
        y: Its class numbers, of shape (n,).
        attack: The run's attack, whose `maximise` looks for the x̃.
        beta: β, the weight of the divergence.

    Returns:
        The mean over the batch, a scalar in at least fp32.

    Raises:
        InputError: If `beta` is not a number of at least 0.

    Example:
        If the attack moves a prediction of (½, ½) to (0.2, 0.8), the loss is ln 2 + 6 ln 1.25:

        >>> import torch, types
        >>> attack = types.SimpleNamespace(maximise=lambda x, _: torch.tensor([[0.2, 0.8]]).log())
        >>> trades(torch.nn.Identity(), torch.zeros(1, 2), torch.tensor([0]), attack, beta=6)
        tensor(2.0320)
    """
    if not isinstance(beta, int | float) or beta < 0:
        raise InputError(f"loss.beta={beta} must be a number of at least 0.")
    attacked = attack.maximise(x, divergence)
    clean = widen(network(x))
    return cross_entropy(clean, y) + beta * divergence(clean, widen(network(attacked))).mean()


def divergence(clean: Tensor, attacked: Tensor) -> Tensor:
    """Return KL(softmax(clean) ‖ softmax(attacked)) for each sample, from (n, classes) logits."""
    terms = kl_div(attacked.log_softmax(1), clean.log_softmax(1), reduction="none", log_target=True)
    return terms.sum(1)
