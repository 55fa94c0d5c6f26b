"""Data drawn from a formula: afresh for each seed, and independently for each split."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from numpy.random import Generator

from rankwise.data.splits import Split, Splits
from rankwise.seeding import numpy_stream


@dataclass(frozen=True)
class Sampled:
    """Turns a function that draws points into a data source."""

    draw: Callable[[int, Generator], np.ndarray]

    def __call__(
        self, seed: int, n_train: int, n_validation: int, n_test: int, root: str | None = None
    ) -> Splits:
        """`root` is not needed, but one `data.root` has to serve a sweep over data sets."""

        def split(name: str, n: int) -> Split:
            points = self.draw(n, numpy_stream(seed, "data", name))
            return Split(torch.as_tensor(points, dtype=torch.float32))

        return Splits(
            split("train", n_train), split("validation", n_validation), split("test", n_test)
        )
