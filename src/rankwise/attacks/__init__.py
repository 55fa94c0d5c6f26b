"""Attacks on any classifier: an `nn.Module` from (n, ...) inputs to (n, classes) logits.

`epsilon` is in the units of `x`, so normalise inside the model. An attack runs in evaluation mode
and in at least fp32, and leaves the model's mode, gradients and running statistics as they were.
"""

import warnings
from typing import Any

import torch
from torch import Tensor, nn

from rankwise.attacks.ascent import Fgsm, Pgd
from rankwise.attacks.auto_pgd import Apgd
from rankwise.attacks.base import Attack
from rankwise.attacks.masking import GUESSES, masking_warnings
from rankwise.attacks.modules import check_labelled, checked_threat, logits_of, run_attack
from rankwise.attacks.scores import is_wrong
from rankwise.errors import InputError
from rankwise.seeding import torch_stream
from rankwise.settings.attack import parse_size

__all__ = ["apgd", "fgsm", "pgd"]


def fgsm(
    model: nn.Module,
    x: Tensor,
    y: Tensor,
    epsilon: float,
    *,
    norm: str | float = "inf",
    clip: tuple[Any, Any] | None = None,
) -> Tensor:
    """One step of size `epsilon` up the cross-entropy (Equation 4.1); `norm` is "inf" or 2."""
    check_labelled(model, x, y)
    attack = Fgsm(checked_threat(x, epsilon, norm, clip))
    return _checked_run(attack, model, x, y, torch_stream(0), guesses=0)


def pgd(
    model: nn.Module,
    x: Tensor,
    y: Tensor,
    epsilon: float,
    *,
    norm: str | float = "inf",
    clip: tuple[Any, Any] | None = None,
    steps: int = 10,
    step_size: float | None = None,
    restarts: int = 1,
    random_start: bool = True,
    seed: int = 0,
) -> Tensor:
    """Projected gradient ascent. `step_size` defaults to 2.5·`epsilon` / `steps`.

    Returns each sample's most wrongly classified point over all steps and restarts, the clean one
    included, so the error under it is never below the clean error.
    """
    check_labelled(model, x, y)
    _check_counts(steps, restarts)
    if restarts > 1 and not random_start:
        raise InputError("Restarts would all be the same without random_start. Use restarts=1.")
    size = None if step_size is None else parse_size("step_size", step_size)
    attack = Pgd(checked_threat(x, epsilon, norm, clip), steps, size, restarts, random_start)
    return _checked_run(attack, model, x, y, torch_stream(seed, "pgd"), GUESSES)


def apgd(
    model: nn.Module,
    x: Tensor,
    y: Tensor,
    epsilon: float,
    *,
    norm: str | float = "inf",
    clip: tuple[Any, Any] | None = None,
    steps: int = 100,
    restarts: int = 1,
    targets: int = 0,
    seed: int = 0,
) -> Tensor:
    """PGD with momentum, which chooses its own step sizes (Croce and Hein 2020).

    After the cross-entropy it ascends the targeted DLR loss (APGD-T) towards each of the `targets`
    likeliest wrong classes. Like `pgd`, it returns each sample's most wrongly classified point.
    """
    check_labelled(model, x, y)
    _check_counts(steps, restarts)
    if targets < 0:
        raise InputError(f"targets={targets} must be at least 0.")
    attack = Apgd(checked_threat(x, epsilon, norm, clip), steps, restarts, targets)
    return _checked_run(attack, model, x, y, torch_stream(seed, "apgd"), GUESSES)


def _check_counts(steps: int, restarts: int) -> None:
    if steps < 1 or restarts < 1:
        raise InputError(f"steps={steps} and restarts={restarts} must both be at least 1.")


def _checked_run(
    attack: Attack, model: nn.Module, x: Tensor, y: Tensor, stream: torch.Generator, guesses: int
) -> Tensor:
    attacked = run_attack(attack, model, x, y, stream)
    left = ~is_wrong(logits_of(model, attacked), y.to(x.device))
    for text in masking_warnings(model, x[left], y[left.to(y.device)], attack.threat, guesses):
        warnings.warn(text, stacklevel=3)
    return attacked
