"""Signs that a network's gradients mislead an attack, so that it only seems robust."""

import torch
from torch import Tensor, nn

from rankwise.attacks.base import autograd_grad
from rankwise.attacks.modules import full_precision
from rankwise.attacks.scores import is_wrong
from rankwise.attacks.threat import Threat, finite_gradient
from rankwise.seeding import torch_stream

SAMPLES, GUESSES = 100, 8
SUSPICIOUS = 0.1
"""A sign counts when it shows in this share of the samples that survived the attack."""


def masking_warnings(
    model: nn.Module, x: Tensor, y: Tensor, threat: Threat, guesses: int = GUESSES
) -> list[str]:
    """Test (x, y) for masked gradients, and return a list of one warning, or an empty one.

    (x, y) are the samples that an attack did not break, of which the first `SAMPLES` are tested. It
    warns if over a tenth have a zero gradient, fall to one of `guesses` random steps, or fall to a
    single gradient step.
    """
    if len(x) == 0 or threat.epsilon == 0:
        return []
    with full_precision(model, x) as (f, like):
        x, y = x[:SAMPLES].detach().to(like, copy=True), y[:SAMPLES].to(like.device).long().clone()

        def breaks(direction: Tensor) -> Tensor:
            """Tell for each sample whether a full step along `direction` makes it wrong."""
            moved = threat.project(x, x + threat.epsilon * threat.steepest(direction))
            return is_wrong(f(moved), y)

        gradient = finite_gradient(autograd_grad(f, x, y)[0])
        flat, stepped = ~gradient.flatten(1).any(1), breaks(gradient)
        guessed = torch.zeros_like(flat)
        for noise in threat.unit_noise(x, guesses, torch_stream(0, "guesses")) if guesses else ():
            guessed |= breaks(noise)
    signs = {
        "the gradient is zero at": flat,
        "random noise breaks": guessed,
        "a single gradient step breaks": stepped,
    }
    return [
        f"The gradients may be masked, or the attack too weak: {sign} {int(found.sum())} of "
        f"{len(x)} samples that it left unbroken. Try more steps and restarts, and attack the "
        "network without any rounding, thresholds or noise in its forward pass."
        for sign, found in signs.items()
        if found.sum() > SUSPICIOUS * len(x)
    ][:1]
