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
    """The standard version of AutoAttack, `attack=autoattack`, for a finished network.

    It runs APGD, APGD-T, FAB-T and Square, each on the samples that the earlier ones left unbroken.
    Square uses no gradients, so masking them does not stop it. It runs only on images of at least 5
    × 5. APGD-T needs four classes: three get the untargeted DLR loss, and two get neither.

    The data may have any range. A sample that it cannot break stays where it was, so read its
    errors and not its losses. In a run it attacks only held-out data, and its random starts follow
    from `seed` and `evaluation.seed`.

    Args:
        threat: The ball, and the range, that attacked samples must stay in.

    Raises:
        InputError: If pyautoattack, from the extra `autoattack`, is not installed.

    Example:
        >>> import torch
        >>> from rankwise.attacks.base import autograd_grad
        >>> from rankwise.attacks.threat import Threat
        >>> x, y = torch.tensor([[0.6, 0.4]]), torch.tensor([0])
        >>> attack = AutoAttack(Threat(0.25))
        >>> noise = attack.noise(x, torch.Generator().manual_seed(0))
        >>> attack.perturb(torch.nn.Identity(), x, y, noise, autograd_grad).argmax(1)
        tensor([1])
    """

    COSTLY: ClassVar = True

    def __post_init__(self) -> None:
        if find_spec("pyautoattack") is None:
            raise InputError(
                "attack=autoattack needs pyautoattack: pip install 'rankwise[autoattack]'"
            )

    def noise(self, x: Tensor, stream: torch.Generator) -> Tensor:
        """Draw one seed for pyautoattack, repeated for each sample."""
        return torch.randint(2**62, (1, 1), generator=stream).expand(1, len(x))

    def perturb(self, f: Network, x: Tensor, y: Tensor, noise: Any, grad_fn: GradFn) -> Tensor:
        """Run AutoAttack, and return x with each sample it broke replaced by its attacked point."""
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
            """Map points from the library's range [0, 1] back to the units and shape of x."""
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
    """Name the parts of AutoAttack that can run on this many classes and this sample shape.

    The DLR loss needs three classes, its targeted form four, and Square an image.
    """
    dlr = ["apgd-t"] if classes > 3 else ["apgd-dlr"] if classes == 3 else []
    square = ["square"] if len(shape) == 3 and min(shape[1:]) >= MIN_SIDE else []
    return ["apgd-ce", *dlr, "fab-t", *square]
