"""What every data source returns."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import torch
from torch import Tensor

from rankwise.data.files.facts import MEASURED_VALUES, Fitted, Origin, Records, Source
from rankwise.data.streamed import Streamed
from rankwise.record.bracket import Dependence
from rankwise.record.notes import shareable
from rankwise.record.split import StoredSplit

LITTLE_VALIDATION = 1000
"""Enough for a training curve."""
PROBED_ITEMS = 64


@dataclass(frozen=True)
class Split:
    """Samples `x` of shape (n, ...), in fp32 and in the data's own units, and any labels `y`.

    Unlabelled images may be bytes instead; see `as_floats`. For a user's Dataset, `x` is
    `Streamed`: index or `split` it to get tensors.
    """

    x: Any
    y: Tensor | None = None
    groups: Tensor | None = None
    """The number of each sample's group, where some samples belong together."""

    @property
    def labels(self) -> Tensor:
        """The labels `y`. It raises if there are none."""
        if self.y is None:
            raise ValueError("These samples have no labels.")
        return self.y

    def __len__(self) -> int:
        return len(self.x)

    def __getitem__(self, rows: slice | Tensor) -> "Split":
        """The samples at `rows`. Streamed ones are read now, if they are few enough to measure."""
        part = self.only(rows)
        few = isinstance(part.x, Streamed) and part.x.numel() <= MEASURED_VALUES
        return part.in_memory() if few else part

    def only(self, rows: slice | Tensor) -> "Split":
        """The samples at `rows`. Streamed ones stay unread."""
        y = None if self.y is None else self.y[rows]
        groups = None if self.groups is None else self.groups[rows]
        return Split(self.x.only(rows) if isinstance(self.x, Streamed) else self.x[rows], y, groups)

    def read_alike(self, rows: Tensor, seed: int) -> Tensor:
        """Read the samples at `rows`, all with one `seed` for any random transforms.

        A sample then does not depend on its position in a Dataset.
        """
        if isinstance(self.x, Streamed):
            return self.x.only(rows).items([seed] * len(rows))[0]
        return self.x[rows]

    def varies(self, rows: Tensor | slice = slice(None)) -> bool:
        """Whether a Dataset has random transforms, judged by the first few of these `rows`."""
        if not isinstance(self.x, Streamed):
            return False
        some = self.x.only(rows).only(slice(PROBED_ITEMS))
        return not some.drawn(torch.arange(len(some)), 0).equal(some.items([0] * len(some))[0])

    def in_memory(self) -> "Split":
        """This split with any streamed samples read into a tensor."""
        return replace(self, x=self.x[:])

    def parts(self, size: int) -> Iterator["Split"]:
        """This split in pieces that fit in memory: whole, or if streamed, `size` rows at a time."""
        size = size if isinstance(self.x, Streamed) else len(self)
        return (self[start : start + size].in_memory() for start in range(0, len(self), size))

    def to(self, device: torch.device | str) -> "Split":
        """The samples and labels on `device`, for training, which needs no groups."""
        return Split(self.x.to(device), None if self.y is None else self.y.to(device))


@dataclass(frozen=True)
class Splits:
    """A data set's training, validation and test splits, with what is known of their origin.

    The three are disjoint. Images have shape (channels, rows, columns) and lie in [0, 1].

    `digest` identifies what was read from disk, so that a run cannot resume on other data.
    """

    train: Split
    validation: Split
    test: Split
    digest: str = ""
    classes: int = 0
    fresh: Callable[[int, int], Split] | None = None
    """For synthetic data: (n, seed) → n new samples, independent of the three splits."""
    layout: dict[str, Any] | None = None
    """For a user's file: how its columns became these samples, as `Layout.from_plain` reads it."""
    notes: tuple[str, ...] = ()
    """What was read, and then all that was set aside or changed."""
    stand_in: bool = False
    """The files are laid out like the named data set, but are not that data set."""
    augment: tuple[str, ...] = ()
    """What `training_batch` does to the training images."""
    origin: Origin | None = None
    records: Records | None = None
    stored: StoredSplit | None = None
    """For the user's own data: the split, as the run records it."""
    dependence: Dependence | None = None
    """Why the test samples support no bracket, if a reason is known."""
    fitted: Fitted = Fitted(0)  # noqa: RUF009
    between: Split | None = None
    """The windows of a series that overlap two splits, and so are in none."""
    sources: dict[str, Source] = field(default_factory=dict)
    """For the user's own data, by the name of each held-out split."""
    first_picks: np.ndarray | None = None
    """Under `model.pick`, the training rows that a table's preparation was fitted on."""

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of one sample."""
        return tuple(self.train.x.shape[1:])

    @property
    def held_out_in_blocks(self) -> bool:
        """Whether held-out samples come in groups, or as one stretch of a series.

        They then resemble each other more than they resemble any other real samples.
        """
        return self.test.groups is not None or bool(self.between)

    def first(self, n: int) -> "Splits":
        """The data cut to the first `n` samples of each split."""
        parts: Any = {name: getattr(self, name)[:n] for name in ("train", "validation", "test")}
        parts |= dict.fromkeys(("fresh", "origin", "records", "between", "first_picks"))
        return replace(self, **parts)

    def with_little_validation(self, kept: int = LITTLE_VALIDATION) -> "Splits":
        """The data with all but the first `kept` validation samples moved into training.

        The data is unchanged if it has no more than that. So it is if just one of the two splits is
        streamed or has random transforms, since they are then not alike.
        """
        ours, moved = self.train, self.validation.only(slice(kept, None))
        if not len(moved) or type(ours.x) is not type(moved.x) or ours.varies() != moved.varies():
            return self
        train = Split(
            ours.x.then(moved.x) if isinstance(ours.x, Streamed) else torch.cat([ours.x, moved.x]),
            torch.cat([ours.labels, moved.labels]),
            None if ours.groups is None else torch.cat([ours.groups, moved.groups]),  # type: ignore[list-item]
        )
        note = f"Moved {len(moved):,} validation samples into training (data.n_train keeps them)."
        return replace(
            self,
            train=train,
            validation=self.validation[:kept],
            notes=(*self.notes, shareable(note)),
        )


def is_image(shape: tuple[int, ...]) -> bool:
    """Whether samples of this shape are images: (channels, rows, columns)."""
    return len(shape) == 3


def as_floats(x: Tensor) -> Tensor:
    """Samples as floats. Images that are held as bytes, to save memory, go to [0, 1]."""
    return x.float().div_(255) if x.dtype == torch.uint8 else x


def for_statistics(x: Tensor | Streamed) -> Tensor:
    """Samples to compute statistics from: all of a tensor, or evenly spaced streamed ones."""
    return x[:: math.ceil(x.numel() / MEASURED_VALUES)] if isinstance(x, Streamed) else x


def first_samples(x: Tensor) -> Tensor:
    """As many of the first samples as a metric may take at once, as floats."""
    return as_floats(x[: max(MEASURED_VALUES // x[0].numel(), 4)])
