"""Errors and losses of a classifier, and the gaps between its training and held-out data."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from rankwise.attacks.base import Attack
from rankwise.attacks.modules import batch_size, logits_of, run_attack
from rankwise.attacks.scores import is_wrong
from rankwise.data.splits import Split
from rankwise.estimates import mean_estimate, share_estimate
from rankwise.ops.chunks import joined


@dataclass(frozen=True)
class Outcomes:
    """For each sample, whether it is misclassified, and its cross-entropy."""

    wrong: Tensor
    loss: Tensor
    groups: np.ndarray | None = None
    """The number of each sample's group, where some belong together."""

    @classmethod
    def of(cls, logits: Tensor, labels: Tensor, groups: Tensor | None = None) -> "Outcomes":
        """Build each sample's error and cross-entropy from (n, classes) logits and the labels."""
        # With a row for each class, a CPU's vector instructions run along the samples.
        by_class = logits.T.contiguous().double()
        loss = -by_class.log_softmax(0).gather(0, labels[None])[0]
        wrong = is_wrong(logits.contiguous(), labels)
        return cls(wrong, loss, None if groups is None else groups.numpy())


def outcomes(
    model: nn.Module, split: Split, attack: Attack | None, stream: torch.Generator
) -> Outcomes:
    """Run `model` on a split, under any `attack`, and return each sample's error and loss."""
    inputs = (
        run_attack(attack, model, part.x, part.labels, stream) if attack else part.x
        for part in split.parts(batch_size(split.x))
    )
    logits = joined((logits_of(model, x) for x in inputs), len(split))
    return Outcomes.of(logits, split.labels, split.groups)


def gap_metrics(
    train: Outcomes | None,
    test: Outcomes,
    fresh: Outcomes | None = None,
    *,
    prefix: str = "",
    sampled: bool = False,
) -> dict[str, Any]:
    """Return metrics of the errors and losses, and of their gaps: held-out minus training.

    The gap is Equation 4.2, and needs `train`. `fresh` is a second held-out set, and `prefix`
    starts each name. For a trained model the training risk is known exactly, so a gap's interval is
    that of the held-out one, unless `sampled` says that `train` is only a random sample.
    """
    metrics: dict[str, Any] = {}
    if train:
        metrics["train_error"] = train.wrong.double().mean().item()
        metrics["train_loss"] = train.loss.mean().item()
    for name, gap, held_out in (("test", "", test), ("fresh", "fresh_", fresh)):
        if held_out is None:
            continue
        error = share_estimate(held_out.wrong.numpy(), held_out.groups)
        loss = mean_estimate(held_out.loss.numpy(), held_out.groups)
        metrics |= error.as_metrics(f"{name}_error") | loss.as_metrics(f"{name}_loss")
        if train:
            seen_error = share_estimate(train.wrong.numpy()) if sampled else metrics["train_error"]
            seen_loss = mean_estimate(train.loss.numpy()) if sampled else metrics["train_loss"]
            metrics |= error.minus(seen_error).as_metrics(f"{gap}gap")
            metrics |= loss.minus(seen_loss).as_metrics(f"{gap}loss_gap")
    return {prefix + name: value for name, value in metrics.items()}
