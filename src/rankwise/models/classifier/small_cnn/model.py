"""The small CNN, which is measured as `all_conv` is and trained on a cosine schedule."""

from typing import Any

import torch

from rankwise.models.classifier.cnn import model as cnn
from rankwise.models.classifier.quantizing import QuantizedTraining
from rankwise.training.algorithm import cosine_decay
from rankwise.training.muon import classifier_muon


class SmallCnnTraining(cnn.CnnTraining):
    """Trains the small CNN, with a learning rate that falls along a cosine."""

    def optimizers(self) -> list[torch.optim.Optimizer]:
        """The run's optimiser, or else Muon, with `model.muon_lr` for the hidden weights."""
        model = self.run.model
        if not model.muon_lr:
            return super().optimizers()
        muon = classifier_muon(self.network(self.nets), model.lr, model.muon_lr)
        return [self.with_scheduler(muon)]

    def decay(self, step: int) -> float:
        """The learning rate's factor at `step`, which falls from 1 to 0 along a cosine."""
        return cosine_decay(step - 1, self.steps)

    def take_step(self, step: int, engine: Any) -> None:
        """Take one step with denormal numbers flushed to zero.

        Dead units leave values below 10⁻³⁸ in the gradients and in Adam's moments. A CPU computes
        so slowly with those that they double a step's time.
        """
        torch.set_flush_denormal(True)
        try:
            super().take_step(step, engine)
        finally:
            torch.set_flush_denormal(False)


class QuantizedCnnTraining(QuantizedTraining, SmallCnnTraining):
    """Trains the small CNN under `model.quantize`."""

    nets: cnn.WithInitialWeights


class Model(cnn.Model):
    """The small CNN, which differs from `all_conv`'s model only in its training."""

    ALGORITHM, QUANTIZING = SmallCnnTraining, QuantizedCnnTraining
