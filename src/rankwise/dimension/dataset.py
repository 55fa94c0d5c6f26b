"""The dimension of a prepared data set: of all its splits together, of each class, and of each row.

Nothing is fitted, so no sample need be held out. No seed has a part either: the samples' own values
put them in order, and a table's units are fitted to all its rows.
"""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from rankwise.data.files.facts import MEASURED_VALUES, Origin
from rankwise.data.files.phrases import listing, natural
from rankwise.data.holdout.copies import sample_hashes
from rankwise.dimension.classical import MAX_POINTS, classical_estimates
from rankwise.dimension.estimate import MAX_AXES, estimate_dimension
from rankwise.dimension.result import DimensionEstimate
from rankwise.errors import InputError
from rankwise.record.notes import quoting

if TYPE_CHECKING:
    from rankwise.data.files import PreparedData
    from rankwise.data.splits import Splits

MAX_SAMPLES = 10_000
"""The estimate rests on at most this many samples: the first in their `content_order`."""
MAX_CLASSES, LEAST_IN_A_CLASS, MOST_IN_A_CLASS = 100, 20, 1000


@dataclass(frozen=True)
class DatasetEstimate:
    """The dimension of a data set as a whole, by class and by row."""

    whole: DimensionEstimate
    classical: dict[str, float]
    """The estimates of MLE, TwoNN and PCA."""
    by_class: dict[str, int]
    small_classes: list[str]
    """The classes that have too few different samples for an estimate."""
    by_row: np.ndarray
    """The dimension around each row of the input, or NaN for one that was removed."""
    origin: Origin
    plane: np.ndarray
    """(at most 5,000, 2): random samples along the two widest axes."""
    plane_dimensions: np.ndarray
    """The dimension around each of those."""
    plane_rows: np.ndarray
    """The first row of the input that holds each of those, or −1 for a sample of a test file."""

    def metrics(self) -> dict[str, Any]:
        """The estimates under the names that they have in `result.json`."""
        by_class = {"dimension_by_class": self.by_class} if self.by_class else {}
        return self.whole.metrics() | {"classical": self.classical} | by_class

    def warnings(self) -> list[str]:
        """List warnings of any limit that cut the estimate off, and of classes that got none."""
        few = f"Classes with under {LEAST_IN_A_CLASS} different samples get no dimension"
        left_out = [quoting(few, listing(self.small_classes))] if self.small_classes else []
        return [*self.whole.warnings(), *left_out]

    def table(self) -> pd.DataFrame:
        """The content of `local_dimension.csv`: each row's number, ID, label and dimension."""
        table = pd.DataFrame({"row": np.arange(len(self.by_row)) + 1})
        if self.origin.ids:
            table["id"] = pd.Series(self.origin.ids[1])
        if self.origin.labels is not None:
            table["label"] = self.origin.labels
        return table.assign(dimension=pd.Series(self.by_row).astype("Int64"))


def estimate_dataset(
    data: "PreparedData | Splits",
    max_axes: int = MAX_AXES,
    threads: int | None = 1,
) -> DatasetEstimate:
    """Estimate the dimension of all the samples of `data`, of each class, and around each row.

    `threads` limits the linear algebra, whose matrices are too small for a second thread to pay.
    """
    joined = _JoinedSplits(data)
    origin = data.origin or joined.origin()
    samples = origin.pooled() if origin.pooled else joined
    at_once = max(MEASURED_VALUES // math.prod(data.shape), LEAST_IN_A_CLASS)
    step = min(MAX_SAMPLES, at_once)
    chunks = np.split(np.arange(len(samples)), range(step, len(samples), step))
    order = content_order(samples[chunk] for chunk in chunks)
    classes, by_class = _class_members(origin, order), {}
    with threadpool_limits(threads):
        x = samples[order[:step]]
        whole, local = estimate_dimension(x, max_axes)
        classical = classical_estimates(x.reshape(len(x), -1))
        plane = np.pad(local.axes.coordinates(x[:MAX_POINTS])[:, :2], ((0, 0), (0, 1)))[:, :2]
        by_sample = np.concatenate([local.at(samples[chunk]) for chunk in chunks])
        for name, members in classes.items():
            if len(members) >= LEAST_IN_A_CLASS:
                with suppress(InputError):  # its samples are all alike
                    x = samples[members[: min(MOST_IN_A_CLASS, at_once)]]
                    found, _ = estimate_dimension(x, max_axes)
                    by_class[name] = found.dimension
    held, first_rows = np.unique(origin.samples, return_index=True)
    row_of = np.full(len(samples), -1)
    row_of[held[held >= 0]] = first_rows[held >= 0]
    return DatasetEstimate(
        whole,
        classical,
        by_class,
        small_classes=[name for name in classes if name not in by_class],
        by_row=np.where(origin.samples < 0, np.nan, by_sample[origin.samples]),
        origin=origin,
        plane=plane,
        plane_dimensions=by_sample[order[: len(plane)]],
        plane_rows=row_of[order[: len(plane)]],
    )


def content_order(chunks: Iterable[np.ndarray]) -> np.ndarray:
    """The positions of the samples in some `chunks`, in the order of their values' hashes.

    That is as good as random, but the same however the samples were shuffled or split. Copies come
    last, so that they do not crowd out other samples.
    """
    hashes = np.concatenate([sample_hashes(chunk) for chunk in chunks])
    order = hashes.argsort(kind="stable")
    first = np.searchsorted(hashes[order], hashes[order])
    return order[(np.arange(len(order)) - first).argsort(kind="stable")]


def _class_members(origin: Origin, order: np.ndarray) -> dict[str, np.ndarray]:
    """The positions of each class's samples, in this `order`.

    There are no classes if the labels are all alike, or more than `MAX_CLASSES`.
    """
    if origin.labels is None or not 1 < len(names := set(origin.labels) - {""}) <= MAX_CLASSES:
        return {}
    labels, used = np.full(len(order), "", object), origin.samples >= 0
    labels[origin.samples[used]] = origin.labels[used]
    labels = labels[order]
    return {str(name): order[labels == name] for name in sorted(names, key=natural)}


class _JoinedSplits:
    """A data set's splits laid end to end. Only the samples that are asked for are copied."""

    def __init__(self, data: "PreparedData | Splits") -> None:
        splits = data.train, data.validation, data.test, data.between
        self._splits: list[Any] = [split for split in splits if split is not None]
        self._shape = data.shape

    def __len__(self) -> int:
        return sum(len(split.x) for split in self._splits)

    def __getitem__(self, positions: np.ndarray) -> np.ndarray:
        """The samples at these positions, as floats. Images held as bytes go to [0, 1]."""
        x, start = np.empty((len(positions), *self._shape), np.float32), 0
        for split in self._splits:
            if (here := (start <= positions) & (positions < start + len(split.x))).any():
                rows = np.asarray(split.x[positions[here] - start])
                x[here] = rows / np.float32(255) if rows.dtype == np.uint8 else rows
            start += len(split.x)
        return x

    def origin(self) -> Origin:
        """Make an `Origin` for data from no user's file: each sample is a row, with any label."""
        labels = [np.asarray(split.y) for split in self._splits if split.y is not None]
        names = np.concatenate(labels).astype(str) if len(labels) == len(self._splits) else None
        return Origin(np.arange(len(self)), labels=names)
