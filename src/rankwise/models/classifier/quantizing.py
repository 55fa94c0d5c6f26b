"""What `model.quantize` adds to a classifier's training."""

from collections.abc import Iterator

import torch
from torch import nn

from rankwise.attacks.base import Slope, autograd_slope
from rankwise.models.classifier.algorithm import Classifier
from rankwise.training.algorithm import Tensors, Update, cosine
from rankwise.training.loss import Loss

HARDENING = 0.2, 0.9
"""Rounding comes in between these shares of the training."""
WARM_UP = 0.25
"""The share over which the price of a bit rises from 0."""


class Quantizing(Classifier):
    """The loss gains `model.bit_price` times the bound's own term: the file's nats per sample."""

    def updates(self, step: int, stream: torch.Generator) -> Iterator[Update]:
        (start, end), done = HARDENING, (step - 1) / self.steps
        self.network(self.nets).softness = min(max((end - done) / (end - start), 0), 1)
        self.price = self.run.model.bit_price * min(done / WARM_UP, 1) / len(self.samples)
        decay = cosine(step - 1, self.steps)
        return (update._replace(decay=decay) for update in super().updates(step, stream))

    def loss(self, nets: nn.Module, given: Tensors, slope: Slope = autograd_slope) -> Loss:
        loss = super().loss(nets, given, slope)
        return loss._replace(total=loss.total + self.price * self.network(nets).length())
