"""What a user's own `data._target_` may return."""

import hashlib
from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from rankwise.data.splits import Split, Splits, is_image
from rankwise.errors import InputError
from rankwise.seeding import torch_stream
from rankwise.settings.data import MIN_SPLIT

PARTS = ("train", "validation", "test")


def as_splits(returned: Any, seed: int, labelled: bool) -> Splits:
    """x, (x, y), or a dict of those by split. The first two are shuffled and split 80/10/10."""
    if isinstance(returned, Splits):
        return returned
    if isinstance(returned, Mapping):
        if set(returned) != set(PARTS):
            raise InputError(
                f"data returned a dict of {list(returned)}. It must have {list(PARTS)}."
            )
        parts = [_split(returned[name], labelled) for name in PARTS]
    else:
        whole = _split(returned, labelled)
        order = torch.randperm(len(whole), generator=torch_stream(seed, "split"))
        n = len(whole) // 10
        parts = [whole[rows] for rows in order.split([len(whole) - 2 * n, n, n])]
    if min(map(len, parts)) < MIN_SPLIT or len({part.x.shape[1:] for part in parts}) > 1:
        raise InputError(
            f"data gives splits of shapes {[tuple(part.x.shape) for part in parts]}. Each needs at "
            f"least {MIN_SPLIT} samples, all of one shape."
        )
    digest = hashlib.sha256()
    for part in parts:
        digest.update(
            part.x.numpy().tobytes() + (part.labels.numpy().tobytes() if labelled else b"")
        )
    classes = max(int(part.labels.max()) for part in parts) + 1 if labelled else 0
    return Splits(parts[0], parts[1], parts[2], digest.hexdigest(), classes)


def _split(given: Any, labelled: bool) -> Split:
    x, y = given if isinstance(given, tuple) and len(given) == 2 else (given, None)
    try:
        x = torch.tensor(np.asarray(x, dtype=np.float32))
        y = torch.tensor(np.asarray(y, dtype=np.float64)) if labelled and y is not None else None
    except (TypeError, ValueError, RuntimeError):
        raise InputError(
            "data must return an array x, a tuple (x, y), or a dict of those."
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
