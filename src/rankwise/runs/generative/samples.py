"""A trained model at the user's end: arrays in their own units, in and out."""

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from torch import Tensor

from rankwise.data.splits import Splits, as_floats
from rankwise.errors import InputError
from rankwise.nets.autoencoder import Autoencoder
from rankwise.nets.nested import AtRank
from rankwise.record.identity import Config
from rankwise.runs.arrays import as_batch
from rankwise.seeding import torch_stream

if TYPE_CHECKING:
    from rankwise.data.files import Layout

Model = Autoencoder | AtRank

MEASURED_VALUES = 50_000_000
"""Metrics take at most this many values of a split, which bounds their memory."""


def first_samples(x: Tensor) -> Tensor:
    return as_floats(x[: max(MEASURED_VALUES // x[0].numel(), 4)])


def held_out(data: Splits, config: Config) -> Tensor:
    return first_samples(getattr(data, config["evaluation"]["split"]).x)


class LatentSampler:
    def __init__(
        self,
        at_rank: Callable[[int], Model],
        rank: int,
        ranks: range,
        layout: dict[str, Any] | None,
    ) -> None:
        self._at_rank, self.rank, self._ranks, self._layout = at_rank, rank, ranks, layout

    @cached_property
    def layout(self) -> "Layout | None":
        """How a user's file was prepared, if the data was one."""
        if self._layout is None:
            return None
        from rankwise.data.files import Layout

        return Layout.from_plain(self._layout)

    def model(self, rank: int | None = None) -> Model:
        rank, ranks = self.rank if rank is None else rank, self._ranks
        if rank not in ranks:
            has = f"ranks 1 to {ranks[-1]}" if len(ranks) > 1 else f"only rank {self.rank}"
            remedy = "" if len(ranks) > 1 else " model=lwgan_nested works at any rank."
            raise InputError(f"This model has {has}, and not {rank}.{remedy}")
        return self._at_rank(int(rank))

    def sample(self, n: int, seed: int, rank: int | None = None) -> np.ndarray:
        if not isinstance(n, int | np.integer) or n < 1:
            raise InputError(f"Cannot draw {n} samples. Ask for a whole number, at least 1.")
        model, stream = self.model(rank), torch_stream(int(seed), "sample")
        return self._restored(model.decode(model.draw(n, stream), stream))

    def encode(self, x: Any, rank: int | None = None) -> np.ndarray:
        return self.encode_prepared(self.layout.prepare(x) if self.layout else x, rank)

    def encode_prepared(self, x: Any, rank: int | None = None) -> np.ndarray:
        model = self.model(rank)
        if not model.has_encoder:
            raise InputError("WGAN has no encoder. Use a run of lwgan, iwgan or wae.")
        return model.encode(x if self.layout else as_batch(x, model.shape)).numpy()

    def decode(self, coordinates: Any) -> np.ndarray:
        """At the rank that the number of columns gives, if the model has it."""
        columns = np.shape(coordinates)[1:]
        model = self.model(columns[0] if len(columns) == 1 and columns[0] in self._ranks else None)
        return self._restored(model.decode(as_batch(coordinates, (model.rank,))))

    def _restored(self, x: Tensor) -> np.ndarray:
        return self.layout.restore(x) if self.layout else x.numpy()
