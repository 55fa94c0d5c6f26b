"""What the theorems need to know of an activation function."""

import copy
from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn

from rankwise.bounds.tracing import Step

FUNCTIONS: dict[str, type[nn.Module]] = {
    "relu": nn.ReLU,
    "leaky_relu": nn.LeakyReLU,
    "elu": nn.ELU,
    "tanh": nn.Tanh,
    "sigmoid": nn.Sigmoid,
    "softplus": nn.Softplus,
    "silu": nn.SiLU,
    "gelu": nn.GELU,
}


@dataclass(frozen=True)
class Activation:
    """An activation function σ, with the properties of it that the theorems assume."""

    name: str
    function: Callable[[Tensor], Tensor]
    lipschitz: float
    """At least the largest |σ′|."""
    smooth: bool
    """Whether σ′ is 1-Lipschitz."""
    zero_at_zero: bool = True

    def unmet_assumptions(self) -> list[str]:
        """List in words how the activation fails to be 1-Lipschitz and 0 at 0."""
        failed = {"1-Lipschitz": self.lipschitz > 1, "0 at 0": not self.zero_at_zero}
        return [f"{self.name} is not {quality}" for quality in failed if failed[quality]]


def activation_of(step: Step) -> Activation | None:
    """Return the activation that a traced step applies, or None if it is no standard one.

    A call such as `F.elu(x, alpha=2)` is read as the module that does the same.
    """
    if step.call in FUNCTIONS:
        return describe_activation(FUNCTIONS[step.call](*step.args[1:], **step.kwargs))
    return describe_activation(step.layer)


def describe_activation(module: nn.Module | None) -> Activation | None:
    """Return the properties of a standard activation module, or None for any other module."""
    if module is None or type(module) not in FUNCTIONS.values():
        return None
    name, function = type(module).__name__, copy.deepcopy(module)
    function.__dict__["inplace"] = False
    match module:
        case nn.ReLU():
            return Activation(name, function, 1, smooth=False)
        case nn.LeakyReLU(negative_slope=slope):
            return Activation(name, function, max(1, abs(slope)), smooth=slope == 1)
        case nn.ELU(alpha=alpha):
            return Activation(name, function, max(1, abs(alpha)), smooth=alpha == 1)
        case nn.Sigmoid():
            return Activation(name, function, 0.25, smooth=True, zero_at_zero=False)
        case nn.Softplus(beta=beta):
            return Activation(name, function, 1, smooth=abs(beta) <= 4, zero_at_zero=False)
        case nn.SiLU():
            return Activation(name, function, 1.1, smooth=True)
        case nn.GELU():
            return Activation(name, function, 1.13, smooth=True)
    return Activation(name, function, 1, smooth=True)  # tanh
