"""It is measured as `all_conv` is, and trained on a cosine."""

from typing import Any

import torch

from rankwise.models.classifier.cnn import model as cnn
from rankwise.models.classifier.quantizing import QuantizedTraining
from rankwise.training.algorithm import cosine_decay


class SmallCnnTraining(cnn.CnnTraining):
    def decay(self, step: int) -> float:
        return cosine_decay(step - 1, self.steps)

    def take_step(self, step: int, engine: Any) -> None:
        """Dead units leave values below 10⁻³⁸ in the gradients and in Adam's moments. A CPU
        computes so slowly with those that they double a step's time.
        """
        torch.set_flush_denormal(True)
        try:
            super().take_step(step, engine)
        finally:
            torch.set_flush_denormal(False)


class QuantizedCnnTraining(QuantizedTraining, SmallCnnTraining):
    nets: cnn.WithInitialWeights


class Model(cnn.Model):
    ALGORITHM, QUANTIZING = SmallCnnTraining, QuantizedCnnTraining
