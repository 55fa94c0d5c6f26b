"""What `rankwise.load` returns for a classifier."""

import numpy as np
from numpy.typing import ArrayLike
from torch import nn

from rankwise.attacks.modules import logits_of
from rankwise.record.folder import RunFolder
from rankwise.record.result import Result
from rankwise.runs.arrays import as_batch
from rankwise.runs.family import Facts, Run


class ClassifierRun(Run):
    def __init__(self, folder: RunFolder, result: Result, network: nn.Module, facts: Facts) -> None:
        super().__init__(folder, result)
        self.network = network
        """From data in its own units to logits, ready for `rankwise.attacks` and `.bounds`."""
        self._shape, self._layout = tuple(facts["shape"]), facts.get("layout")
        self.class_names: list[str] | None = self._layout and self._layout["class_names"]

    def predict(self, x: ArrayLike) -> np.ndarray:
        """The number of each sample's class."""
        if self._layout:
            from rankwise.data.files import Layout

            batch = Layout.from_plain(self._layout).prepare(x)
        else:
            batch = as_batch(x, self._shape)
        return logits_of(self.network, batch).argmax(1).numpy()
