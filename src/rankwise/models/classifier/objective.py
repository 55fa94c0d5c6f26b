"""The adversarial training loss, Equation 4.8. Like LWGAN's, it is a pure function."""

from collections.abc import Callable

from torch import Tensor
from torch.nn.functional import cross_entropy

from rankwise.attacks.scores import is_wrong
from rankwise.attacks.threat import choose
from rankwise.ops.penalties import Network
from rankwise.ops.precision import no_autocast, widen
from rankwise.training.loss import Extra, Loss

Perturb = Callable[[Tensor, Tensor], Tensor]
"""(x, y) → x̃"""


def mixed_loss(
    f: Network,
    x: Tensor,
    y: Tensor,
    attack: Perturb | None,
    attacked: Tensor,
    extra: Extra = None,
) -> Loss:
    """The mean cross-entropy, with x̃ in place of x for the samples marked in `attacked`.

    `attack=None` is natural training. x̃ is computed in fp32, and is a constant to the gradient.
    """
    if attack is not None:
        with no_autocast(x):
            perturbed = attack(x, y).detach()
        x = choose(attacked, perturbed, x)
    logits = widen(f(x))
    loss = cross_entropy(logits, y)
    terms = {"loss": loss, "error": is_wrong(logits, y).float().mean()}
    return Loss(loss, terms).plus(extra, x=x, y=y, logits=logits).logged_as("loss")
