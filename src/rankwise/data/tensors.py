"""The data source `data=file`: what `rankwise.data.files` prepares, as tensors."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from rankwise.data import files
from rankwise.data.files.facts import Part
from rankwise.data.splits import Split, Splits


def file(seed: int, path: Any, root: str | None = None, **options: Any) -> Splits:
    """Read, prepare and split the table, array or images at `path`, and return `Splits` of tensors.

    This is `data=file`. The arguments are `prepare_file`'s.
    """
    return to_splits(files.prepare_file(seed, path, root, **options))


def to_splits(data: "files.PreparedData") -> Splits:
    """Prepared data as tensors that share its memory, with a layout that a checkpoint can hold."""
    layout = data.layout.to_plain()
    if layout["units"]:
        layout["units"] = {key: torch.tensor(value) for key, value in layout["units"].items()}
    return Splits(
        _to_split(data.train),
        _to_split(data.validation),
        _to_split(data.test),
        data.digest,
        classes=len(data.layout.class_names),
        layout=layout,
        notes=data.notes,
        origin=data.origin,
        sources=data.sources,
        records=data.records,
        stored=data.stored,
        dependence=data.stored.dependence,
        fitted=data.fitted,
        first_picks=data.first_picks,
        between=_to_split(data.between) if data.between else None,
    )


def same_preparation(a: dict[str, Any], b: dict[str, Any]) -> bool:
    """Whether two `Splits.layout`s have the same columns, classes, transform, range and scaling.

    The values that fill gaps may differ.
    """
    if any(a[key] != b[key] for key in ("names", "class_names", "transform", "range", "span")):
        return False
    ours, theirs = (
        {k: v for k, v in (each["units"] or {}).items() if k != "fill"} for each in (a, b)
    )
    return ours.keys() == theirs.keys() and all(
        ours[key].shape == theirs[key].shape and ours[key].allclose(theirs[key], atol=1e-5)
        for key in ours
    )


def optional_tensor(values: np.ndarray | None) -> Tensor | None:
    """A tensor that shares the memory of `values`, or None if they are None."""
    return None if values is None else torch.from_numpy(values)


def _to_split(part: Part) -> Split:
    """Convert one split's NumPy arrays to a `Split` of tensors that share their memory."""
    return Split(torch.from_numpy(part.x), optional_tensor(part.y), optional_tensor(part.groups))
