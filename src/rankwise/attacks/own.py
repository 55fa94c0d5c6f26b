"""Running a user's own attack function as an `Attack`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor, nn

from rankwise.attacks.base import Attack, GradFn, Network, with_finite_gradients
from rankwise.errors import InputError, first_line

OFFERED = ("network", "model", "x", "y", "epsilon", "norm", "clip")


class _AsModule(nn.Module):
    """A network function as an `nn.Module`, whose one parameter shows libraries its device."""

    def __init__(self, f: Network, like: Tensor) -> None:
        super().__init__()
        self.f, self.marker = f, nn.Parameter(like.new_zeros(()))

    def forward(self, x: Tensor) -> Tensor:
        """Call the wrapped network function on x, and return its logits."""
        return self.f(x)


@dataclass(frozen=True)
class OwnAttack(Attack):
    """An attack that calls a user's `function` with the names in `OFFERED`.

    Its result is brought back into the threat's set, so an error under it is a real one.
    """

    function: Callable[..., Tensor]

    def noise(self, x: Tensor, stream: torch.Generator) -> Tensor:
        """Draw a seed for torch's global generators, which the user's function may draw from."""
        return torch.randint(2**62, (1, 1), generator=stream).expand(1, len(x))

    def perturb(self, f: Network, x: Tensor, y: Tensor, noise: Any, grad_fn: GradFn) -> Tensor:
        """Call the user's attack with seeded randomness, and return its result within the threat.

        A value that is not finite goes back to that of x. Raises `InputError` if the function fails
        or returns another shape.
        """
        threat, network = self.threat, _AsModule(with_finite_gradients(f), x).eval()
        given = {"epsilon": float(threat.epsilon), "norm": threat.norm, "clip": threat.clip}
        with torch.random.fork_rng(devices=[x.device] if x.is_cuda else []), torch.enable_grad():
            torch.manual_seed(int(noise[0, 0]))
            try:
                moved = self.function(network=network, model=network, x=x.clone(), y=y, **given)
            except Exception as error:  # it is the user's own function
                raise InputError(
                    f"attack fails: {type(error).__name__}: {first_line(error)}. An attack may "
                    f"take any of {', '.join(OFFERED)}."
                ) from None
        if not isinstance(moved, Tensor) or moved.shape != x.shape:
            raise InputError("attack must return the attacked batch, in the shape of x.")
        moved = moved.detach().to(x)
        return threat.project(x, moved.where(moved.isfinite(), x))
