"""What `rankwise.load` returns for a generative model."""

import numpy as np
from numpy.typing import ArrayLike

from rankwise.errors import InputError
from rankwise.nets.autoencoder import Autoencoder
from rankwise.record.folder import RunFolder
from rankwise.record.result import Result
from rankwise.runs.arrays import as_batch
from rankwise.runs.family import Run
from rankwise.seeding import torch_stream


class GenerativeRun(Run):
    """Takes array-likes and returns NumPy arrays, with data in its own units."""

    def __init__(self, folder: RunFolder, result: Result, model: Autoencoder) -> None:
        super().__init__(folder, result)
        self._model = model
        self.intrinsic_dimension: int = result.metrics["intrinsic_dimension"]
        self.latent_rank: int = model.rank
        self.eigenvalues = np.array(model.eigenvalues)

    def sample(self, n: int, seed: int = 0) -> np.ndarray:
        """`n` new samples. The same seed gives the same ones."""
        if not isinstance(n, int | np.integer) or n < 1:
            raise InputError(f"Cannot draw {n} samples. Ask for a whole number, at least 1.")
        stream = torch_stream(int(seed), "sample")
        return self._model.decode(self._model.draw(n, stream)).numpy()

    def encode(self, x: ArrayLike) -> np.ndarray:
        """(n, `latent_rank`) coordinates, which are close to N(0, I) for data like the run's."""
        return self._model.encode(as_batch(x, self._model.shape)).numpy()

    def decode(self, coordinates: ArrayLike) -> np.ndarray:
        """The samples at these (n, `latent_rank`) coordinates."""
        return self._model.decode(as_batch(coordinates, (self.latent_rank,))).numpy()

    def reconstruct(self, x: ArrayLike) -> np.ndarray:
        return self.decode(self.encode(x))
