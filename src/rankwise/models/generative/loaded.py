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
from rankwise.models.generative.tables import Columns, with_whole_numbers
from rankwise.models.loaded import Run
from rankwise.processes import check_memory
from rankwise.record.result import Result
from rankwise.seeding import torch_stream

if TYPE_CHECKING:
    import pandas as pd


class GenerativeRun(Run):
    """A finished run of a generative model, with the members of `Run`.

    Attributes:
        intrinsic_dimension: The estimated dimension of the data. None for iWGAN, WAE and WGAN.
        latent_rank: The number of latent coordinates in use.
        eigenvalues: For LWGAN, the (latent_dim,) eigenvalues of the prior's covariance AAᵀ, the
            largest first. Empty for a model that has none.
        columns: The names of the columns of your table that the model uses. Else None.

    Example:
        >>> import rankwise
        >>> run = rankwise.load("runs/plane")
        >>> run.intrinsic_dimension == run.latent_rank <= len(run.eigenvalues)
        True
        >>> rankwise.load("runs/rows").columns
        ['length', 'width', 'mass']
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
        """Draw new samples.

        Args:
            n: How many.
            seed: The same seed gives the same samples.
            rank: The number of latent coordinates. Only `lwgan_nested` takes another than
                `latent_rank`, which is the default.
            label: The class to draw from, if the data had labels.

        Returns:
            An (n, ...) array: images as (n, channels, rows, columns), and a table's rows as
            (n, len(columns)), with NaN for gaps. `sample_table` has the table's other columns too.

        Example:
            >>> import rankwise
            >>> run = rankwise.load("runs/rows")
            >>> run.sample(100, seed=1).shape
            (100, 3)
        """
        return self._draw(n, seed, rank, label)[0]

    def sample_table(
        self, n: int, seed: int = 0, *, rank: int | None = None, label: object = None
    ) -> "pd.DataFrame":
        """Draw new rows of your table, with the columns of `data.categorical`.

        Args:
            n: How many.
            seed: The same seed gives the same rows, here and in `sample`.
            rank: The number of latent coordinates, as in `sample`.
            label: The class to draw from, if the data had labels.

        Returns:
            A DataFrame of `n` rows, in the file's own columns.

        Raises:
            InputError: If the run was not trained on a file of yours.

        Example:
            >>> import rankwise
            >>> table = rankwise.load("runs/rows").sample_table(5, label="cat")
            >>> list(table.columns), set(table["kind"])
            (['length', 'width', 'mass', 'kind'], {'cat'})
        """
        if not self._layout:
            raise InputError("This run was not trained on a file of yours. Use `sample`.")
        return self._layout.frame(*self._draw(n, seed, rank, label))

    def _draw(
        self, n: int, seed: int, rank: int | None, label: object
    ) -> tuple[np.ndarray, Columns]:
        """Draw `n` samples as an array and, for a table, also as typed columns by name.

        `label` chooses one class. A bad `n`, or one too large for the memory, is refused.
        """
        if not isinstance(n, int | np.integer) or n < 1:
            raise InputError(f"Cannot draw {n} samples. Ask for a whole number, at least 1.")
        model, stream = self._at(rank), torch_stream(int(seed), "sample")
        check_memory(3 * int(n) * (model.rank + math.prod(model.shape)), f"Drawing {n:,} samples")
        layout, name = self._layout, None if label is None else str(label)
        if not (layout and "limits" in model.fitted):
            return self._restored(model.sample(n, stream, name)), {}
        rows = model.rows(n, stream, name)
        features = layout.counted(np.column_stack([rows[each] for each in layout.names]))
        table = model.fitted.get("table")
        return features, with_whole_numbers(table, rows) if table else rows

    def encode(self, x: ArrayLike, *, rank: int | None = None) -> np.ndarray:
        """Map samples to their latent coordinates.

        The coordinates are scaled so that the prior of the training is N(0, I). LWGAN's lie along
        the kept eigenvectors of the prior's covariance AAᵀ.

        Args:
            x: (n, ...) samples like the run's. A DataFrame's columns are matched by name.
            rank: The number of coordinates, as in `sample`.

        Returns:
            An (n, rank) array.

        Raises:
            InputError: If the model has no encoder, as WGAN has not.

        Example:
            >>> import rankwise
            >>> run = rankwise.load("runs/plane")
            >>> run.encode(run.sample(10)).shape == (10, run.latent_rank)
            True
        """
        return self._encode_prepared(self._layout.prepare(x) if self._layout else x, rank)

    def decode(self, coordinates: ArrayLike) -> np.ndarray:
        """Map latent coordinates to samples, by the generator alone.

        Args:
            coordinates: An (n, rank) array, as `encode` returns it.

        Returns:
            The (n, ...) samples at those coordinates.

        Example:
            >>> import numpy as np, rankwise
            >>> run = rankwise.load("runs/rows")
            >>> run.decode(np.zeros((4, run.latent_rank))).shape
            (4, 3)
        """
        columns = np.shape(coordinates)[1:]
        model = self._at(columns[0] if len(columns) == 1 and columns[0] in self._ranks else None)
        return self._restored(model.decode(as_batch(coordinates, (model.rank,))))

    def reconstruct(self, x: ArrayLike, *, rank: int | None = None) -> np.ndarray:
        """Encode samples and decode them again: `decode(encode(x))`.

        Args:
            x: (n, ...) samples, as `encode` takes them.
            rank: The number of coordinates that they pass through, as in `sample`.

        Returns:
            The (n, ...) reconstructions.

        Example:
            >>> import rankwise
            >>> rankwise.load("runs/rows").reconstruct([[0.5, -1.0, 2.0]]).shape
            (1, 3)
        """
        return self.decode(self.encode(x, rank=rank))

    def _at(self, rank: int | None) -> Sampler:
        """The model at `rank`, or at `latent_rank` for None. A rank that it lacks is refused."""
        rank, ranks = self.latent_rank if rank is None else rank, self._ranks
        if not ranks:
            raise InputError("This run has no generator, as `generate` was false. Train another.")
        if rank not in ranks:
            has = f"ranks 1 to {ranks[-1]}" if len(ranks) > 1 else f"only rank {self.latent_rank}"
            remedy = "" if len(ranks) > 1 else " model=lwgan_nested works at any rank."
            raise InputError(f"This model has {has}, and not {rank}.{remedy}")
        return self._sampler_at(int(rank))

    def _encode_prepared(self, x: Any, rank: int | None) -> np.ndarray:
        """Return the latent coordinates at `rank` of samples that are already prepared.

        They have been through the file's preparation. A model without an encoder is refused.
        """
        model = self._at(rank)
        if not model.has_encoder:
            raise InputError("WGAN has no encoder. Use a run of lwgan, iwgan or wae.")
        batch = torch.from_numpy(x) if self._layout else as_batch(x, model.shape)
        return model.encode(batch).numpy()

    def _restored(self, x: Tensor) -> np.ndarray:
        """Convert the networks' output to a NumPy array in the data's own units."""
        return self._layout.restore(x) if self._layout else x.numpy()
