"""What `model.quantize` adds to a classifier's training.

Each weight is a whole number times its layer's step. Rounding comes in gradually, and then the
weights are fixed one after another, while the learning rate falls along a cosine. A higher
`model.bit_price` gives a shorter file and more training errors.
"""

from collections.abc import Iterator

import torch
from torch import nn

from rankwise.attacks.base import GradFn, autograd_grad
from rankwise.models.classifier.algorithm import ClassifierTraining
from rankwise.training.algorithm import Tensors, Update, cosine_decay
from rankwise.training.loss import Loss

PRICING, HARDENING, FREEZING = (0.0, 0.25), (0.2, 0.6), (0.6, 0.95)
"""Over these shares of the training the price of a bit rises from 0, rounding comes in, and the
weights are fixed one after another, so that the others can make up for each one's rounding.
"""
LEAST_SOFTNESS = 0.3


class QuantizedTraining(ClassifierTraining):
    """Trains a network whose weights end as whole numbers, with a price on its file's length.

    The loss gains `model.bit_price` times the bound's own term: the file's nats per sample.
    """

    def updates(self, step: int, stream: torch.Generator) -> Iterator[Update]:
        """Advance the price, the rounding and the freezing, and give this step's updates."""
        pricing, hardening, freezing = (
            min(max(((step - 1) / self.steps - start) / (end - start), 0), 1)
            for start, end in (PRICING, HARDENING, FREEZING)
        )
        net = self.network(self.nets)
        net.softness = 1 - hardening * (1 - LEAST_SOFTNESS)
        net.freeze(freezing)
        self.price = self.run.model.bit_price * pricing / len(self.samples)
        return super().updates(step, stream)

    def decay(self, step: int) -> float:
        """The learning rate's factor at `step`, which falls from 1 to 0 along a cosine."""
        return cosine_decay(step - 1, self.steps)

    def loss(self, nets: nn.Module, given: Tensors, grad_fn: GradFn = autograd_grad) -> Loss:
        """A classifier's loss, plus the price of the network's code length."""
        loss = super().loss(nets, given, grad_fn)
        return loss._replace(total=loss.total + self.price * self.network(nets).length())
