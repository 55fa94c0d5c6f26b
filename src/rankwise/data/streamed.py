"""Samples that stay in a torch `Dataset`, and are read a batch at a time.

An item is `x` or `(x, y)`, where `x` is a tensor, an array or a PIL image. Only the labels are
kept, and measurements hold a chunk or a sample at a time. Random transforms are drawn afresh in
each step, from the seed and the step, so a resume is exact. Measurements see one fixed draw.

Each start reads the Dataset once to check it. A table of over 50 million values is standardised by
evenly spaced rows.
"""

import math
import random
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import ConcatDataset

from rankwise.errors import InputError, first_line
from rankwise.seeding import derive_seed


@dataclass(frozen=True, eq=False)
class Streamed:
    """A torch Dataset that stands in for a tensor of shape (n, ...). Indexing it reads those rows.

    A Dataset's random transforms follow from `seed` and the item's index, so a row is the same
    whenever it is indexed. Only `drawn` gives other versions of it.
    """

    dataset: Any
    indices: Tensor
    """The Dataset's index for each row."""
    sample_shape: tuple[int, ...]
    seed: int
    device: torch.device = torch.device("cpu")  # noqa: RUF009
    dtype = torch.float32

    @property
    def shape(self) -> torch.Size:
        """The shape (n, ...) that all the samples would have as one tensor."""
        return torch.Size((len(self), *self.sample_shape))

    @property
    def nbytes(self) -> int:
        """The bytes that all the samples would take as one fp32 tensor."""
        return self.numel() * self.dtype.itemsize

    def numel(self) -> int:
        """Count the values in all the samples, without reading any."""
        return math.prod(self.shape)

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, rows: int | slice | Tensor) -> Tensor:
        if isinstance(rows, int):
            return self[torch.tensor([rows])][0]
        return self.only(rows).items()[0]

    def only(self, rows: slice | Tensor) -> "Streamed":
        """The samples at `rows`, still unread."""
        return replace(self, indices=self.indices[rows.cpu() if isinstance(rows, Tensor) else rows])

    def then(self, other: "Streamed") -> "Streamed":
        """These samples followed by those of `other`, still unread."""
        if other.dataset is self.dataset:
            return replace(self, indices=torch.cat([self.indices, other.indices]))
        indices = torch.cat([self.indices, len(self.dataset) + other.indices])
        return replace(self, dataset=ConcatDataset([self.dataset, other.dataset]), indices=indices)

    def split(self, size: int) -> Iterator[Tensor]:
        """Reads the samples in order, as tensors of `size` rows."""
        return (self[start : start + size] for start in range(0, len(self), size))

    def to(self, device: torch.device | str) -> "Streamed":
        """The same samples, which will go to `device` as they are read."""
        return replace(self, device=torch.device(device))

    def float(self) -> "Streamed":
        """The same samples, which are fp32 already."""
        return self

    def drawn(self, rows: Tensor, seed: int) -> Tensor:
        """Reads the samples at `rows`, with random transforms that follow from `seed`."""
        return self.only(rows).items([derive_seed(seed, k) for k in range(len(rows))])[0]

    def items(self, seeds: list[int] | None = None) -> tuple[Tensor, list[Any]]:
        """Read every sample into one tensor, and return it with a list of the Dataset's labels.

        `seeds` fix each item's random transforms, in place of its usual seed. An item of another
        shape is refused.
        """
        indices = self.indices.tolist()
        seeds = seeds or [derive_seed(self.seed, "item", index) for index in indices]
        x, labels = torch.empty(self.shape), []
        with global_generators_kept():
            for k, (index, seed) in enumerate(zip(indices, seeds, strict=True)):
                sample, label = read_item(self.dataset, index, seed)
                if sample.shape != self.sample_shape:
                    raise InputError(
                        f"Item {index} of the Dataset has shape {tuple(sample.shape)}, and the "
                        f"first has {self.sample_shape}. Give them one size in the Dataset."
                    )
                x[k] = sample
                labels.append(label)
        return x.to(self.device), labels


@contextmanager
def global_generators_kept() -> Iterator[None]:
    """Restores the global generators of torch, NumPy and `random` when the context ends."""
    states = random.getstate(), np.random.get_state()
    try:
        with torch.random.fork_rng(devices=[]):
            yield
    finally:
        random.setstate(states[0])
        np.random.set_state(states[1])


def seed_global_generators(seed: int) -> None:
    """Seeds the global generators of torch, NumPy and `random`, for a user's transforms."""
    random.seed(seed)
    np.random.seed(seed % 2**32)
    torch.default_generator.manual_seed(seed)


def read_item(dataset: Any, index: int, seed: int) -> tuple[Tensor, Any]:
    """Reads one item of a Dataset, as its sample and any label, reseeding global generators."""
    seed_global_generators(seed)
    try:
        item = dataset[index]
    except Exception as error:  # it is the user's own code
        raise InputError(
            f"Item {index} of the Dataset cannot be read: {type(error).__name__}: "
            f"{first_line(error)}"
        ) from None
    parts = item if isinstance(item, tuple | list) and not _all_numbers(item) else (item,)
    try:
        x, label = (*parts, None) if len(parts) == 1 else parts
        return _as_sample(x), label
    except (TypeError, ValueError, RuntimeError):
        raise InputError(
            f"Item {index} of the Dataset is a {type(item).__name__} that is neither x nor (x, y), "
            "with x a tensor, an array or a PIL image."
        ) from None


def _all_numbers(item: tuple[Any, ...] | list[Any]) -> bool:
    """Whether a Dataset's item holds only plain numbers, and so is one sample and not (x, y)."""
    return all(isinstance(value, int | float) for value in item)


def _as_sample(x: Any) -> Tensor:
    """A Dataset's x as a tensor. An image of bytes becomes (channels, rows, columns) in [0, 1]."""
    if isinstance(x, Image.Image):
        if x.mode.startswith(("I", "F")):
            raise InputError(
                f"The Dataset gives PIL images of mode {x.mode}, whose range is unknown. Return "
                "tensors in [0, 1]."
            )
        pixels = np.array(x.convert("L" if Image.getmodebase(x.mode) == "L" else "RGB"))
        return torch.from_numpy(np.atleast_3d(pixels)).permute(2, 0, 1) / 255
    x = x.detach() if isinstance(x, Tensor) else torch.from_numpy(np.array(x))
    if x.dtype != torch.uint8 or x.ndim != 3:
        return x
    channels_last = x.shape[2] in (1, 3) and x.shape[0] not in (1, 3)
    return (x.permute(2, 0, 1) if channels_last else x) / 255
