"""Training a CNN under an exponential schedule, while following its distance and its gap."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import torch
from torch import nn

from rankwise.attacks.modules import logits_of
from rankwise.attacks.scores import is_wrong
from rankwise.bounds.distance import distance_from_init
from rankwise.errors import InputError
from rankwise.nets.anchored import Anchored, plain
from rankwise.record.folder import Row
from rankwise.training.classifier import CURVE_SAMPLES, ClassifierModule
from rankwise.training.stepped import Update


class CnnModule(ClassifierModule):
    nets: Anchored
    shown = ("loss", "validation_error", "gap", "distance")

    def __init__(self, *arguments: Any, lr_decay: float, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self.lr_decay = lr_decay

    def network(self, nets: Any) -> nn.Module:
        return nets.net

    def updates(self, step: int, stream: torch.Generator) -> Iterator[Update]:
        decay = self.lr_decay ** self.position(step)[0]
        return (update._replace(decay=decay) for update in super().updates(step, stream))

    def summarise(self, means: Row) -> Row:
        row, seen = super().summarise(means), self.samples[:CURVE_SAMPLES]
        row["train_error"] = (
            is_wrong(logits_of(self.nets, seen.x), seen.labels).float().mean().item()
        )
        row["gap"] = row["validation_error"] - row["train_error"]
        with suppress(InputError):  # the run's warnings say why a network has no distance
            now, start = plain(self.nets.net), plain(self.nets.initial)
            row["distance"] = distance_from_init(now, start, seen.x[:2], tolerance=1e-3).total
        return row
