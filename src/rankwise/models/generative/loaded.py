"""What `rankwise.load` returns for a generative model."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from rankwise.errors import InputError
from rankwise.models.arrays import as_batch
from rankwise.models.generative.sampling import Sampler
from rankwise.models.generative.sampling.columns import Columns, with_integer_columns
from rankwise.models.loaded import Run
from rankwise.processes import check_memory
from rankwise.record.result import Result
from rankwise.seeding import torch_stream

if TYPE_CHECKING:
    import pandas as pd


class GenerativeRun(Run):
    """Takes array-likes and returns NumPy arrays, with data in its own units.

    `rank` defaults to `latent_rank`, and only a nested LWGAN takes another.
    """

    def __init__(
        self, result: Result, path: Path, facts: Any, ranks: range, at: Callable[[int], Sampler]
    ) -> None:
        super().__init__(result, path, facts)
        self._ranks, self._sampler_at = ranks, at
        self.intrinsic_dimension: int | None = result.metrics.get("intrinsic_dimension")
        self.latent_rank: int = result.metrics["latent_rank"]
        self.eigenvalues = np.array(result.metrics.get("eigenvalues", []))
        self.columns: list[str] | None = (self._layout and self._layout.names) or None

    def sample(
        self, n: int, seed: int = 0, *, rank: int | None = None, label: object = None
    ) -> np.ndarray:
        """`n` new samples, of the class `label` if given. The same seed gives the same ones.

        Of a table these are the `columns`. `sample_table` has the others too.
        """
        return self._draw(n, seed, rank, label)[0]

    def sample_table(
        self, n: int, seed: int = 0, *, rank: int | None = None, label: object = None
    ) -> "pd.DataFrame":
        """The same rows in the file's own columns, with those of `data.categorical`."""
        if not self._layout:
            raise InputError("This run was not trained on a file of yours. Use `sample`.")
        return self._layout.frame(*self._draw(n, seed, rank, label))

    def _draw(
        self, n: int, seed: int, rank: int | None, label: object
    ) -> tuple[np.ndarray, Columns]:
        """The samples, and any columns of a table that are not plain floats among them."""
        if not isinstance(n, int | np.integer) or n < 1:
            raise InputError(f"Cannot draw {n} samples. Ask for a whole number, at least 1.")
        model, stream = self._at(rank), torch_stream(int(seed), "sample")
        check_memory(3 * int(n) * (model.rank + math.prod(model.shape)), f"Drawing {n:,} samples")
        layout, name = self._layout, None if label is None else str(label)
        if not (layout and "limits" in model.fitted):
            return self._restored(model.sample(n, stream, name)), {}
        rows = model.rows(n, stream, name)
        features = layout.counted(np.column_stack([rows[each] for each in layout.names]))
        return features, with_integer_columns(model.fitted.get("columns"), rows)

    def encode(self, x: ArrayLike, *, rank: int | None = None) -> np.ndarray:
        """(n, rank) coordinates, which are close to N(0, I) for data like the run's."""
        return self._encode_prepared(self._layout.prepare(x) if self._layout else x, rank)

    def decode(self, coordinates: ArrayLike) -> np.ndarray:
        """The samples at these (n, rank) coordinates."""
        columns = np.shape(coordinates)[1:]
        model = self._at(columns[0] if len(columns) == 1 and columns[0] in self._ranks else None)
        return self._restored(model.decode(as_batch(coordinates, (model.rank,))))

    def reconstruct(self, x: ArrayLike, *, rank: int | None = None) -> np.ndarray:
        return self.decode(self.encode(x, rank=rank))

    def _at(self, rank: int | None) -> Sampler:
        rank, ranks = self.latent_rank if rank is None else rank, self._ranks
        if not ranks:
            raise InputError("This run has no generator, as `generate` was false. Train another.")
        if rank not in ranks:
            has = f"ranks 1 to {ranks[-1]}" if len(ranks) > 1 else f"only rank {self.latent_rank}"
            remedy = "" if len(ranks) > 1 else " model=lwgan_nested works at any rank."
            raise InputError(f"This model has {has}, and not {rank}.{remedy}")
        return self._sampler_at(int(rank))

    def _encode_prepared(self, x: Any, rank: int | None) -> np.ndarray:
        model = self._at(rank)
        if not model.has_encoder:
            raise InputError("WGAN has no encoder. Use a run of lwgan, iwgan or wae.")
        return model.encode(
            torch.from_numpy(x) if self._layout else as_batch(x, model.shape)
        ).numpy()

    def _restored(self, x: Tensor) -> np.ndarray:
        return self._layout.restore(x) if self._layout else x.numpy()
