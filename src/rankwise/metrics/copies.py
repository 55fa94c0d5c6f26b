"""Whether generated samples repeat the training data."""

import torch
from torch import Tensor

from rankwise.data.splits import as_floats

NEAR = 1 / 3
COPY_CHECKS = 500
"""The samples of each kind that a run checks."""
CHUNK_VALUES = 5_000_000


def near_copy_share(rows: Tensor, train: Tensor) -> float:
    """Return the share of `rows` that nearly copy a training row.

    Such a row is three times closer to a training row than any other training row is.
    """
    distances, nearest = neighbours_among(rows, train, 1)
    own, _ = neighbours_among(train[nearest[:, 0]], train, 2)
    return (distances[:, 0] < NEAR * own[:, 1]).double().mean().item()


def neighbours_among(rows: Tensor, train: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """Return the distances from each row to its k nearest in `train`, and their indices."""
    rows = as_floats(rows).flatten(1).double()
    size = max(CHUNK_VALUES // max(rows.shape), k)
    distances, indices = [], []
    for start in range(0, len(train), size):
        chunk = as_floats(train[start : start + size]).flatten(1).double()
        found = torch.cdist(rows, chunk).topk(min(k, len(chunk)), largest=False)
        distances.append(found.values)
        indices.append(found.indices + start)
    best = torch.cat(distances, dim=1).topk(k, largest=False)
    return best.values, torch.cat(indices, dim=1).gather(1, best.indices)
