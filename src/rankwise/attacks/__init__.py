"""Adversarial attacks on any PyTorch classifier.

An attack moves each sample by at most ε so as to make the classifier wrong. These rules hold for
all of them:

- The model is any `nn.Module` from (n, ...) inputs to (n, classes) scores. A last softmax or
  sigmoid is looked through: attacks, errors and certificates use the logits that go into it. A
  single output is the logit, or the probability, of class 1.
- `epsilon` and `clip` are in the units of `x`, so normalise inside the model.
- An attack runs in evaluation mode and in at least fp32. It leaves `x` and the model's mode,
  gradients and running statistics as they were.
- It ascends the log odds against the true class. Their gradient has the direction of the
  cross-entropy's, and does not round to zero for a confident network.
- A feature whose gradient is NaN, such as a length at 0, is left out of that step. An infinite
  gradient counts as large as the sample's largest finite one.
- Logits that hold a NaN count as an error. PGD and APGD do not return such points: they start again
  from the sample. Give `clip` if the network is defined only within a range.
- An attack warns of masked gradients if over a tenth of the samples that it left unbroken have a
  zero gradient, or fall to random noise or to a single gradient step.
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
    """Attack each sample with one gradient step: the fast gradient sign method.

    With g the cross-entropy, the result is x + ε·sign(∇ₓg) in ℓ∞ (Equation 4.1 of the
    dissertation), and x + ε·∇ₓg / ‖∇ₓg‖₂ in ℓ2.

    Args:
        model: A classifier from (n, ...) inputs to (n, classes) scores.
        x: The samples, floats of shape (n, ...).
        y: Their class numbers, of shape (n,).
        epsilon: The radius ε of the ball around each sample, in the units of `x`.
        norm: The ball's norm, `"inf"` or `2`.
        clip: The range `(low, high)` that attacked samples must stay in. Each end is one number, or
            one for each feature or image channel.

    Returns:
        The attacked samples, with the shape and device of `x`, in at least fp32.

    Raises:
        InputError: If the samples, labels and model do not fit together, `x` is not finite or lies
            outside `clip`, or a setting is out of range.

    Warns:
        UserWarning: If the gradients seem to be masked.

    Example:
        A lead of 0.2 does not survive a step of 0.25 in each feature:

        >>> import torch
        >>> from rankwise.attacks import fgsm
        >>> model = torch.nn.Identity()  # the two features are the two logits
        >>> fgsm(model, torch.tensor([[0.6, 0.4]]), torch.tensor([0]), 0.25)
        tensor([[0.3500, 0.6500]])
    """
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
    """Attack each sample by projected gradient ascent (PGD).

    Each step is x̃ ← Π(x̃ + `step_size`·sign(∇g)), where g is the cross-entropy and Π projects onto
    the ball and `clip`. In ℓ2 the gradient is scaled to length 1 instead.

    Args:
        model: A classifier from (n, ...) inputs to (n, classes) scores.
        x: The samples, floats of shape (n, ...).
        y: Their class numbers, of shape (n,).
        epsilon: The radius ε of the ball around each sample, in the units of `x`.
        norm: The ball's norm, `"inf"` or `2`.
        clip: The range `(low, high)` that attacked samples must stay in. Each end is one number, or
            one for each feature or image channel.
        steps: The gradient steps from each start.
        step_size: The length of a step. The default is 2.5·`epsilon` / `steps`.
        restarts: The number of starts. More than one needs `random_start`.
        random_start: Whether to start at a uniform point of the ball, or at the sample.
        seed: The seed of the random starts. torch's global random state is left alone.

    Returns:
        Each sample's most wrongly classified point over all steps and restarts, with the shape and
        device of `x`. The clean point counts too, so the error on the result is never below the
        clean error.

    Raises:
        InputError: If the samples, labels and model do not fit together, `x` is not finite or lies
            outside `clip`, or a setting is out of range.

    Warns:
        UserWarning: If the gradients seem to be masked.

    Example:
        The worst point is a corner of the ball, here cut short by `clip`:

        >>> import torch
        >>> from rankwise.attacks import pgd
        >>> model = torch.nn.Identity()  # the two features are the two logits
        >>> pgd(model, torch.tensor([[0.9, 0.8]]), torch.tensor([0]), 0.3, clip=(0, 1))
        tensor([[0.6000, 1.0000]])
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
    """Attack each sample by Auto-PGD, which needs no step size (Croce and Hein, 2020).

    It is PGD with momentum, which starts with steps of 2ε and halves them when it stops gaining. It
    first ascends the cross-entropy. Then, for each of the `targets` likeliest wrong classes, it
    ascends that class's lead over the true one, divided by the spread of the four largest logits
    (APGD-T, with the DLR loss). With two or three classes it ascends the lead itself.

    Args:
        model: A classifier from (n, ...) inputs to (n, classes) scores.
        x: The samples, floats of shape (n, ...).
        y: Their class numbers, of shape (n,).
        epsilon: The radius ε of the ball around each sample, in the units of `x`.
        norm: The ball's norm, `"inf"` or `2`.
        clip: The range `(low, high)` that attacked samples must stay in. Each end is one number, or
            one for each feature or image channel.
        steps: The gradient steps of each ascent.
        restarts: The number of random starts.
        targets: How many wrong classes to aim at as well. AutoAttack uses 9.
        seed: The seed of the random starts. torch's global random state is left alone.

    Returns:
        Each sample's most wrongly classified point over all ascents, the clean one included, with
        the shape and device of `x`.

    Raises:
        InputError: If the samples, labels and model do not fit together, `x` is not finite or lies
            outside `clip`, or a setting is out of range.

    Warns:
        UserWarning: If the gradients seem to be masked.

    Example:
        In ℓ2, the best move of length 0.5 changes each of two features by 0.5 / √2:

        >>> import torch
        >>> from rankwise.attacks import apgd
        >>> model = torch.nn.Identity()  # the two features are the two logits
        >>> x, y = torch.tensor([[0.6, 0.4]]), torch.tensor([0])
        >>> (apgd(model, x, y, 0.5, norm=2) - x).round(decimals=2)
        tensor([[-0.3500,  0.3500]])
    """
    check_labelled(model, x, y)
    _check_counts(steps, restarts)
    if targets < 0:
        raise InputError(f"targets={targets} must be at least 0.")
    attack = Apgd(checked_threat(x, epsilon, norm, clip), steps, restarts, targets)
    return _checked_run(attack, model, x, y, torch_stream(seed, "apgd"), GUESSES)


def _check_counts(steps: int, restarts: int) -> None:
    """Raise `InputError` unless there is at least one step and one start."""
    if steps < 1 or restarts < 1:
        raise InputError(f"steps={steps} and restarts={restarts} must both be at least 1.")


def _checked_run(
    attack: Attack, model: nn.Module, x: Tensor, y: Tensor, stream: torch.Generator, guesses: int
) -> Tensor:
    """Run `attack` on (x, y) and return the attacked samples.

    It warns if those left unbroken show masked gradients, trying `guesses` random steps on each.
    """
    attacked = run_attack(attack, model, x, y, stream)
    left = ~is_wrong(logits_of(model, attacked), y.to(x.device))
    for text in masking_warnings(model, x[left], y[left.to(y.device)], attack.threat, guesses):
        warnings.warn(text, stacklevel=3)
    return attacked
