"""What a user's own `data._target_` may return."""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset, IterableDataset

from rankwise.data.datamodule import datasets_of, is_datamodule
from rankwise.data.splits import Split, Splits, is_image
from rankwise.data.streamed import Streamed, global_generators_kept, read_item
from rankwise.errors import InputError
from rankwise.seeding import torch_stream
from rankwise.settings.data import MIN_SPLIT

PARTS = ("train", "validation", "test")

SCANNED_VALUES = 1_000_000
"""A Dataset is checked in chunks of this many values."""
REPEATED_ITEMS = 16
"""These are read twice, to see that the seed decides them."""


def as_splits(returned: Any, seed: int, labelled: bool) -> Splits:
    """x, (x, y) or a Dataset, which is shuffled and split 80/10/10; a dict of those by split; or
    a LightningDataModule.
    """
    if isinstance(returned, Splits):
        return returned
    notes = []
    if is_datamodule(returned):
        given = datasets_of(returned, seed)
        notes = [
            f"The DataModule has no {name} loader, so a random tenth of its training set is held "
            f"out as the {name} split."
            for name in PARTS
            if name not in given
        ]
    elif isinstance(returned, Mapping):
        if set(returned) != set(PARTS):
            raise InputError(
                f"data returned a dict of {list(returned)}. It must have {list(PARTS)}."
            )
        given = dict(returned)
    else:
        given = {"train": returned}
    parts = _completed({name: _split(each, seed, labelled) for name, each in given.items()}, seed)
    if min(map(len, parts)) < MIN_SPLIT or len({part.x.shape[1:] for part in parts}) > 1:
        raise InputError(
            f"data gives splits of shapes {[tuple(part.x.shape) for part in parts]}. Each needs at "
            f"least {MIN_SPLIT} samples, all of one shape."
        )
    digest = hashlib.sha256()
    parts = [_scanned(part, labelled, digest) for part in parts]
    classes = max(int(part.labels.max()) for part in parts) + 1 if labelled else 0
    return Splits(parts[0], parts[1], parts[2], digest.hexdigest(), classes, notes=tuple(notes))


def _completed(parts: dict[str, Split], seed: int) -> list[Split]:
    """Each missing split is a random tenth of the training samples."""
    whole, missing = parts["train"], [name for name in PARTS if name not in parts]
    if missing:
        order = torch.randperm(len(whole), generator=torch_stream(seed, "split"))
        sizes = [len(whole) // 10] * len(missing)
        shares = order.split([len(whole) - sum(sizes), *sizes])
        for name, rows in zip(["train", *missing], shares, strict=True):
            parts[name] = (
                Split(whole.x.only(rows)) if isinstance(whole.x, Streamed) else whole[rows]
            )
    return [parts[name] for name in PARTS]


def _scanned(part: Split, labelled: bool, digest: Any) -> Split:
    """One pass, which adds to the digest, and checks a Dataset's items and keeps their labels."""
    labels: list[int] = []  # small tensors, kept between the chunks, would fragment the heap
    for chunk in _chunks(part, labelled):
        digest.update(chunk.x.numpy().tobytes())
        labels += chunk.labels.tolist() if labelled else []
    if labelled:
        part = replace(part, y=torch.tensor(labels))
        digest.update(part.labels.numpy().tobytes())
    return part


def _chunks(part: Split, labelled: bool) -> Iterator[Split]:
    if not isinstance(part.x, Streamed):
        yield part
        return
    size = max(SCANNED_VALUES * len(part) // max(part.x.numel(), 1), 1)
    for start in range(0, len(part), size):
        x, labels = part.x.only(slice(start, start + size)).items()
        yield _in_memory((x.numpy(), None if labels[0] is None else labels), labelled)


def _split(given: Any, seed: int, labelled: bool) -> Split:
    return _streamed(given, seed) if isinstance(given, Dataset) else _in_memory(given, labelled)


def _streamed(dataset: Any, seed: int) -> Split:
    if isinstance(dataset, IterableDataset) or not hasattr(dataset, "__len__"):
        raise InputError(
            "data needs a Dataset with __len__ and __getitem__, and not an IterableDataset: each "
            "step reads the rows that the seed chooses, which is what lets a run resume exactly."
        )
    if len(dataset) == 0:
        raise InputError("data returned an empty Dataset.")
    with global_generators_kept():
        shape = tuple(read_item(dataset, 0, 0)[0].shape)
    x = Streamed(dataset, torch.arange(len(dataset)), shape, seed)
    for row in range(min(len(x), REPEATED_ITEMS)):
        if not x[row].allclose(x[row], rtol=0, atol=0, equal_nan=True):
            raise InputError(
                f"Item {row} of the Dataset changes between two reads with one seed, so the run "
                "could not be repeated or resumed. Let its transforms draw from the global "
                "generator of torch, numpy.random or random, and keep no generator of their own."
            )
    return Split(x)


def _in_memory(given: Any, labelled: bool) -> Split:
    x, y = given if isinstance(given, tuple) and len(given) == 2 else (given, None)
    try:
        x = torch.tensor(np.asarray(x, dtype=np.float32))
        y = torch.tensor(np.asarray(y, dtype=np.float64)) if labelled and y is not None else None
    except (TypeError, ValueError, RuntimeError):
        raise InputError(
            "data must return an array x, a tuple (x, y) with y of class numbers, a Dataset of "
            "such items, a dict of those, or a LightningDataModule."
        ) from None
    if x.ndim < 2 or not x.isfinite().all():
        raise InputError(
            f"data returned x of shape {tuple(x.shape)}. It must be (n, ...) and finite."
        )
    if is_image(tuple(x.shape[1:])) and (x.min() < 0 or x.max() > 1):
        raise InputError("data returned images outside [0, 1]. Normalise inside the network.")
    if labelled and (y is None or y.shape != x.shape[:1] or (y != y.long().abs()).any()):
        raise InputError(
            "A classifier needs data to return (x, y), with y of class numbers from 0."
        )
    return Split(x, None if y is None else y.long())
