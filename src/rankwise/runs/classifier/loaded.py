"""What `rankwise.load` returns for a classifier."""

import numpy as np
from numpy.typing import ArrayLike
from torch import nn

from rankwise.attacks.modules import logits_of
from rankwise.nets.layers import Shape
from rankwise.record.folder import RunFolder
from rankwise.record.result import Result
from rankwise.runs.arrays import as_batch
from rankwise.runs.family import Run


class ClassifierRun(Run):
    def __init__(self, folder: RunFolder, result: Result, network: nn.Module, shape: Shape) -> None:
        super().__init__(folder, result)
        self.network = network
        """From data in its own units to logits, ready for `rankwise.attacks` and `.bounds`."""
        self._shape = shape

    def predict(self, x: ArrayLike) -> np.ndarray:
        """The class of each sample."""
        return logits_of(self.network, as_batch(x, self._shape)).argmax(1).numpy()
