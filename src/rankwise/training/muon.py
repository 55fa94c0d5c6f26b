"""Muon (Jordan et al., 2024): momentum whose matrices are made orthogonal before each step.

Every direction of a layer then learns at the same rate, which saves steps in a short training.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor, nn

from rankwise.ops.precision import no_autocast
from rankwise.training.algorithm import parameter_groups

NEWTON_SCHULZ, ITERATIONS = (3.4445, -4.7750, 2.0315), 5
MOMENTUM, SQUARES_MOMENTUM, WEIGHT_DECAY = 0.9, 0.99, 0.1
ADAM_RMS = 0.2
"""The usual size of an entry of Adam's update. Muon's get the same, so one rate serves both."""


def orthogonalised(matrices: Tensor) -> Tensor:
    """Move the singular values of each of the (n, rows, columns) `matrices` to about 1."""
    if matrices.shape[1] > matrices.shape[2]:
        return orthogonalised(matrices.mT).mT
    a, b, c = NEWTON_SCHULZ
    x = matrices / torch.linalg.matrix_norm(matrices, keepdim=True).clamp_min(1e-12)
    for _ in range(ITERATIONS):
        gram = x @ x.mT
        x = torch.baddbmm(x, torch.baddbmm(gram, gram, gram, beta=b, alpha=c), x, beta=a)
    return x


class Muon(torch.optim.Optimizer):
    """Muon with weight decay for matrices and kernels, and Adam for biases and gains.

    torch's own Muon takes neither kernels nor vectors, and an `Update` has one optimiser.
    """

    def __init__(
        self, parameters: Iterable[nn.Parameter], lr: float, weight_decay: float = WEIGHT_DECAY
    ) -> None:
        super().__init__(parameters, {"lr": lr, "initial_lr": lr})
        self.weight_decay = weight_decay

    @torch.no_grad()
    def step(self, closure: Callable[[], Any] | None = None) -> None:  # type: ignore[override]
        """Update every parameter that has a gradient, after calling any `closure`."""
        if closure:
            with torch.enable_grad():
                closure()
        for group in self.param_groups:
            alike = defaultdict(list)
            for parameter in group["params"]:
                if parameter.grad is not None:
                    alike[parameter.shape].append(parameter)
            for parameters in alike.values():
                with no_autocast(parameters[0]):
                    self._update(parameters, group["lr"])

    def _update(self, parameters: list[Any], lr: float) -> None:
        """Update parameters of one shape as one tensor. The first holds the state of them all."""
        gradients, state = torch.stack([p.grad for p in parameters]), self.state[parameters[0]]
        if not state:
            state |= {"updates": 0, "momentum": torch.zeros_like(gradients)}
            state |= {"squares": torch.zeros_like(gradients)} if gradients.ndim <= 2 else {}
        state["updates"] += 1
        momentum = state["momentum"].lerp_(gradients, 1 - MOMENTUM)
        if "squares" in state:
            squares = state["squares"].lerp_(gradients.square(), 1 - SQUARES_MOMENTUM)
            first, second = (1 - beta ** state["updates"] for beta in (MOMENTUM, SQUARES_MOMENTUM))
            change = momentum / first / ((squares / second).sqrt() + 1e-8)
        else:
            matrices = gradients.lerp(momentum, MOMENTUM).flatten(2)  # Nesterov's look ahead
            size = ADAM_RMS * math.sqrt(max(matrices.shape[1:]))
            change = (size * orthogonalised(matrices)).reshape(gradients.shape)
            torch._foreach_mul_(parameters, 1 - lr * self.weight_decay)
        torch._foreach_add_(parameters, change.unbind(), alpha=-lr)


def classifier_muon(
    network: nn.Module, lr: float, hidden_lr: float, weight_decay: float = WEIGHT_DECAY
) -> Muon:
    """Build Muon with `hidden_lr` for the hidden layers' weights, and `lr` for the rest."""
    parameters = list(network.parameters())
    hidden = [each for each in parameters if each.ndim > 1][:-1]
    others = [each for each in parameters if all(each is not matrix for matrix in hidden)]
    groups: Any = parameter_groups([(others, lr), (hidden, hidden_lr)])
    return Muon(groups, lr, weight_decay)
