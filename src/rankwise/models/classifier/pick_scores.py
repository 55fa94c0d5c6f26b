"""Which samples a network gets wrong under `model.pick`, whatever batch they stand in."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from rankwise.attacks.modules import batch_size, logits_of
from rankwise.attacks.scores import lead
from rankwise.attacks.threat import Threat
from rankwise.bounds.certificates import Certifier
from rankwise.bounds.certificates.certifier import NARROW
from rankwise.data.splits import Split
from rankwise.errors import InputError

SLACK = 1e-3
"""As a share of the logits' size: far more than rounding can move a margin between batches."""


class Scorer:
    """Tells which samples a network misclassifies or, under an attack, does not quickly certify.

    A margin's last bits depend on the batch around it, and a pick must not. So a batch only
    screens, and a sample whose margin is near 0 is decided alone.
    """

    def __init__(self, network: nn.Module, example: Tensor, threat: Threat) -> None:
        """Under an attack, read `network` on the `example`. One without certificates is refused."""
        self.network = network
        self.certifier = Certifier(network, example, threat) if threat.epsilon > 0 else None

    def wrong(self, x: Tensor, y: Tensor) -> np.ndarray:
        """A mask of the samples whose margin, taken alone, is not above 0."""
        margins, slack = self._screened(x, y)
        for i in (margins.abs() <= slack).nonzero():
            margins[i] = self._margins(x[i], y[i])[0]
        return (~(margins > 0)).numpy()

    def possibly_wrong(self, samples: Split) -> np.ndarray:
        """A mask of the samples that are wrong, or that rounding could make so in some batch."""
        parts = (self._screened(p.x, p.labels) for p in samples.parts(batch_size(samples.x)))
        return np.concatenate([(~(margins > slack)).numpy() for margins, slack in parts])

    def _screened(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """The margins and slacks of a batch. A network that mixes its samples is refused."""
        margins, slack = self._margins(x, y)
        if (self._margins(x[:1], y[:1])[0] - margins[:1]).abs() > slack[:1]:
            raise InputError(
                "model.pick=true needs a model.net whose answer in evaluation mode depends on the "
                "sample alone. This one is random, keeps a state, or mixes its batch as BatchNorm "
                "does with track_running_stats=False."
            )
        return margins, slack

    def _margins(self, x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """Each sample's lead for its true class, and how far rounding may have moved that.

        Under an attack the lead is a lower bound: CROWN's for a narrow network, else by intervals.
        """
        if self.certifier is None:
            logits = logits_of(self.network, x)
            return -lead(logits, y), SLACK * (1 + logits.abs().amax(1))
        narrow = self.certifier.graph.widest <= NARROW
        margins = self.certifier.margins(x, y, narrow, math.inf if narrow else 1)
        return margins, SLACK * (1 + torch.nan_to_num(margins).abs())
