"""What a user's own `data._target_` may return."""

import hashlib
from collections.abc import Mapping
from dataclasses import replace
from itertools import accumulate
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset, IterableDataset

from rankwise.data.datamodule import datasets_of, is_datamodule
from rankwise.data.files.facts import Source, groups_of
from rankwise.data.holdout import divide_samples
from rankwise.data.holdout.copies import sample_hashes
from rankwise.data.holdout.near_copies import Sketcher
from rankwise.data.holdout.samples import Samples, sketcher_for
from rankwise.data.splits import Split, Splits, is_image
from rankwise.data.streamed import Streamed, global_generators_kept, read_item
from rankwise.data.tensors import optional_tensor
from rankwise.errors import InputError
from rankwise.record.notes import shareable
from rankwise.record.split import Past
from rankwise.seeding import numpy_stream, torch_stream
from rankwise.settings.data import MIN_SPLIT

PARTS = ("train", "validation", "test")

SCANNED_VALUES = 1_000_000
"""A Dataset is checked in chunks of this many values."""
REPEATED_ITEMS = 16
"""These are read twice, to see that the seed decides them."""


def as_splits(returned: Any, seed: int, labelled: bool, past: Past | None = None) -> Splits:
    """Check what a user's own data function returned, and turn it into `Splits`.

    That is x, (x, y) or a Dataset, which is shuffled and split 80/10/10; a dict of those by split;
    or a LightningDataModule. If `labelled`, it must have classes, and copies stay in one split. A
    split that `past` records is kept.
    """
    if isinstance(returned, Splits):
        return returned
    notes = []
    if is_datamodule(returned):
        given = datasets_of(returned, seed)
        notes = [
            shareable(
                f"The DataModule has no {name} loader, so a random tenth of its training set is "
                f"held out as the {name} split."
            )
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
    sources = {name: _split(given[name], seed, labelled) for name in PARTS if name in given}
    drawn = _independent_draw(sources, seed)
    shapes = [(len(rows), *sources[name].x.shape[1:]) for name, rows in drawn]
    if min(shape[0] for shape in shapes) < MIN_SPLIT or len({shape[1:] for shape in shapes}) > 1:
        raise InputError(
            f"data gives splits of shapes {shapes}. Each needs at least {MIN_SPLIT} samples, all "
            "of one shape."
        )
    pool, past = _GivenSplits(sources), past or Past()
    order = [rows + pool.starts[name] for name, rows in (*drawn[1:], drawn[0])]
    sketch = (
        sketcher_for(
            pool.values, numpy_stream(seed, "sketch").permutation(order[-1]), past, shapes[0][1:]
        )
        if labelled
        else None
    )
    digest, contents, labels, sketches = pool.scanned(drawn, sketch)
    for k, name in enumerate(PARTS[1:]):
        if labelled and name in given and not past.by_row:  # any start of it is then a fair draw
            order[k] = numpy_stream(seed, "given", name).permutation(order[k])
    roles = [np.full(len(part), PARTS.index(name)) for name, part in sources.items()]
    samples = Samples(
        np.concatenate(order),
        np.concatenate(roles),
        len(sources["train"]) // 10,
        contents,
        labels.astype(np.uint64),
        pool.values if labelled else None,
    )
    if sketch:
        samples = replace(samples, sketches=sketches, sketch_units=sketch.units)
    split, more = divide_samples(samples, seed, past)
    train, validation, test = (
        Split(
            pool.rows(part),
            torch.from_numpy(labels[part]) if labelled else None,
            optional_tensor(groups_of(split, part)),
        )
        for part in split.parts
    )
    return Splits(
        train,
        validation,
        test,
        digest,
        int(labels.max()) + 1 if labelled else 0,
        notes=(*notes, *more),
        stored=split,
        dependence=split.dependence,
        sources={name: Source(pool.located(getattr(split, name))[1]) for name in PARTS[1:]},
    )


def _independent_draw(sources: dict[str, Split], seed: int) -> list[tuple[str, np.ndarray]]:
    """Return the source and the row numbers of the training, validation and test splits.

    This draw takes no account of copies or groups.

    A split that is not given is a random tenth of the training samples.
    """
    drawn = {name: (name, np.arange(len(part))) for name, part in sources.items()}
    if missing := [name for name in PARTS if name not in sources]:
        count = len(sources["train"])
        order = torch.randperm(count, generator=torch_stream(seed, "split"))
        sizes = [count // 10] * len(missing)
        shares = order.split([count - sum(sizes), *sizes])
        for name, rows in zip(["train", *missing], shares, strict=True):
            drawn[name] = "train", rows.numpy()
    return [drawn[name] for name in PARTS]


class _GivenSplits:
    """The splits that the user gave, laid end to end."""

    def __init__(self, sources: dict[str, Split]) -> None:
        ends = list(accumulate(map(len, sources.values())))
        self.sources, self.count = sources, ends[-1]
        self.starts = dict(zip(sources, [0, *ends], strict=False))

    def scanned(
        self, drawn: list[tuple[str, np.ndarray]], sketch: Sketcher | None
    ) -> tuple[str, np.ndarray, np.ndarray, np.ndarray]:
        """Read and check every sample once, and return the digest, hashes, labels and sketches.

        The digest is of all the data, and the others have an entry for each sample. Without a
        `sketch`, which only a classifier gives, the labels are 0 and the sketches empty.
        """
        digest, labelled = hashlib.sha256(), sketch is not None
        sketches = np.zeros((self.count, sketch.size if sketch else 0), np.float32)
        contents, labels = np.zeros(self.count, np.uint64), np.zeros(self.count, np.int64)
        for name, rows in drawn:
            source = self.sources[name]
            size = _chunk_size(source)
            for start in range(0, len(rows), size):
                chunk = _read(source, torch.from_numpy(rows[start : start + size]), labelled)
                at = self.starts[name] + rows[start : start + size]
                digest.update(chunk.x.numpy().tobytes())
                contents[at] = sample_hashes(chunk.x.numpy())
                if sketch:
                    labels[at] = chunk.labels.numpy()
                    sketches[at] = sketch(chunk.x.flatten(1).numpy())
            digest.update(labels[self.starts[name] + rows].tobytes() if labelled else b"")
        return digest.hexdigest(), contents, labels, sketches

    def located(self, positions: np.ndarray) -> tuple[str, np.ndarray]:
        """The name of the one source in which these positions lie, and their rows in it."""
        name = [name for name, start in self.starts.items() if start <= positions[0]][-1]
        return name, positions - self.starts[name]

    def rows(self, positions: np.ndarray) -> Any:
        """The samples at positions that lie in one source. A Dataset's stay unread."""
        name, within = self.located(positions)
        x, rows = self.sources[name].x, torch.from_numpy(within).long()
        return x.only(rows) if isinstance(x, Streamed) else x[rows]

    def values(self, positions: np.ndarray) -> np.ndarray:
        """The flattened samples at ascending positions."""
        pieces = np.split(positions, np.searchsorted(positions, list(self.starts.values())))
        size = _chunk_size(self.sources["train"])
        chunks = [chunk for each in pieces if len(each) for chunk in self.rows(each).split(size)]
        return torch.cat(chunks).flatten(1).numpy()


def _chunk_size(source: Split) -> int:
    """How many of a split's samples are read at a time."""
    return max(SCANNED_VALUES * len(source) // max(source.x.numel(), 1), 1)


def _read(source: Split, rows: torch.Tensor, labelled: bool) -> Split:
    """Reads `rows` of a split into memory. A Dataset's items are checked as they are read."""
    if not isinstance(source.x, Streamed):
        return source[rows]
    x, labels = source.x.only(rows).items()
    return _in_memory((x.numpy(), None if labels[0] is None else labels), labelled)


def _split(given: Any, seed: int, labelled: bool) -> Split:
    """A user's Dataset, x or (x, y) as a `Split`."""
    return _streamed(given, seed) if isinstance(given, Dataset) else _in_memory(given, labelled)


def _streamed(dataset: Any, seed: int) -> Split:
    """Wrap a Dataset as a `Split` that is read on demand.

    It is refused if it is iterable or has no length, is empty, or gives different items on two
    reads with one seed.
    """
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
    """Convert a user's x or (x, y) to a `Split` of tensors.

    x must be finite and of shape (n, ...), and images must lie in [0, 1]. If `labelled`, y must
    hold class numbers from 0; if not, it is dropped.
    """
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
