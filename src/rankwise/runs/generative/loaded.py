"""What `rankwise.load` returns for a generative model."""

import numpy as np
from numpy.typing import ArrayLike

from rankwise.record.folder import RunFolder
from rankwise.record.result import Result
from rankwise.runs.family import Run
from rankwise.runs.generative.samples import LatentSampler


class GenerativeRun(Run):
    """Takes array-likes and returns NumPy arrays, with data in its own units.

    `rank` defaults to `latent_rank`, and only a nested LWGAN takes another.
    """

    def __init__(self, folder: RunFolder, result: Result, sampler: LatentSampler) -> None:
        super().__init__(folder, result)
        self._sampler = sampler
        self.intrinsic_dimension: int | None = result.metrics.get("intrinsic_dimension")
        self.latent_rank: int = sampler.rank
        self.eigenvalues = np.array(result.metrics.get("eigenvalues", []))
        self.columns: list[str] | None = (sampler.layout and sampler.layout.names) or None

    def sample(self, n: int, seed: int = 0, *, rank: int | None = None) -> np.ndarray:
        """`n` new samples. The same seed gives the same ones."""
        return self._sampler.sample(n, seed, rank)

    def encode(self, x: ArrayLike, *, rank: int | None = None) -> np.ndarray:
        """(n, rank) coordinates, which are close to N(0, I) for data like the run's."""
        return self._sampler.encode(x, rank)

    def decode(self, coordinates: ArrayLike) -> np.ndarray:
        """The samples at these (n, rank) coordinates."""
        return self._sampler.decode(coordinates)

    def reconstruct(self, x: ArrayLike, *, rank: int | None = None) -> np.ndarray:
        return self.decode(self.encode(x, rank=rank))
