"""AutoAttack (Croce and Hein 2020), run by its authors' code in the package pyautoattack."""

from dataclasses import dataclass
from importlib.util import find_spec
from typing import Any, ClassVar

import torch
from torch import Tensor

from rankwise.attacks.base import Attack, GradFn, Network, with_finite_gradients
from rankwise.errors import InputError

MAX_TARGETS = 9
MIN_SIDE = 5
"""Square starts from a grid of this many tiles along an image's side."""


@dataclass(frozen=True)
class AutoAttack(Attack):
    """The standard version, less any part that cannot take this data."""

    COSTLY: ClassVar = True

    def __post_init__(self) -> None:
        if find_spec("pyautoattack") is None:
            raise InputError(
                "attack=autoattack needs pyautoattack: pip install 'rankwise[autoattack]'"
            )

    def noise(self, x: Tensor, stream: torch.Generator) -> Tensor:
        """The library's seed."""
        return torch.randint(2**62, (1, 1), generator=stream).expand(1, len(x))

    def perturb(self, f: Network, x: Tensor, y: Tensor, noise: Any, grad_fn: GradFn) -> Tensor:
        import pyautoattack

        # The library stays within [0, 1], so all that the threat allows is mapped into that.
        threat = self.threat
        low = threat.clipped(x - threat.epsilon).min()
        span = threat.clipped(x + threat.epsilon).max() - low
        if threat.epsilon == 0 or span == 0:
            return x
        unit = ((x - low) / span).float()
        unit = unit if x.ndim == 4 else unit.flatten(1)

        def restored(points: Tensor) -> Tensor:
            return low + span * points.to(x).reshape(-1, *x.shape[1:])

        classes = f(x[:1]).shape[1]
        suite = pyautoattack.AutoAttack(
            with_finite_gradients(lambda points: f(restored(points)).float()),
            attacks=applicable_attacks(classes, unit.shape[1:]),
            version="custom",
            eps=float(threat.epsilon / span),
            norm="Linf" if threat.norm == "inf" else "L2",
            seed=int(noise[0, 0]),
            device=x.device,
        )
        suite.apgd.n_restarts = suite.fab.n_restarts = 1
        targets = min(MAX_TARGETS, classes - 1)
        suite.apgd_targeted.n_target_classes = suite.fab.n_target_classes = targets
        with torch.random.fork_rng(devices=[x.device] if x.is_cuda else []):
            found, _ = suite.run_standard_evaluation(unit, y, batch_size=len(x))
        # Adding the change to x returns an unbroken sample exactly as it was.
        return threat.project(x, x + (restored(found) - restored(unit)).nan_to_num(0))


def applicable_attacks(classes: int, shape: tuple[int, ...]) -> list[str]:
    """The DLR loss needs three classes, its targeted form four, and Square an image."""
    dlr = ["apgd-t"] if classes > 3 else ["apgd-dlr"] if classes == 3 else []
    square = ["square"] if len(shape) == 3 and min(shape[1:]) >= MIN_SIDE else []
    return ["apgd-ce", *dlr, "fab-t", *square]
