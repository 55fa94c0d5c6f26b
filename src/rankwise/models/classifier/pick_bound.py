"""The bound of `model.pick`, and its compression set. docs/compression.md has the argument."""

import hashlib
from pathlib import Path
from typing import Any, TypedDict

import numpy as np
import torch
from torch import nn

from rankwise.attacks.modules import batch_size
from rankwise.attacks.threat import Threat
from rankwise.bounds.failures import failure_reason
from rankwise.bounds.occam import DELTA
from rankwise.bounds.pick_to_learn import compression_bound, grouped_compression_bound
from rankwise.data.pool import Pool, content_hashes
from rankwise.data.splits import Split, Splits
from rankwise.models.classifier.attack import build_attack
from rankwise.models.classifier.compression import NO_BOUND, reported_tries, unproved
from rankwise.models.classifier.pick_scores import Scorer
from rankwise.record.files import write_text
from rankwise.settings.run import RunSettings

EFFORT = 3.0
"""Times that of `model.quantize`, since each sample that is proved here shrinks the set by one."""
TRANSFORMED = (
    "The bound from the training set is for new samples under the training Dataset's random "
    "transforms. For plain samples, leave those out and use data.augment."
)


class PickRecord(TypedDict):
    """What a checkpoint's facts hold of a run's picks."""

    rows: list[int]
    rounds: list[int]
    """The picked rows of the training split, in their order, and the round that picked each."""
    pool: str
    """The `pool_digest` of the samples that they were picked from."""
    steps: int
    augment: list[str]


def pool_of(train: Split, seed: int) -> Pool:
    """Hash the training samples, and return them as a `Pool`."""
    hashes = [
        content_hashes(train.read_alike(rows, 0).numpy(), train.labels[rows].numpy())
        for rows in torch.arange(len(train)).split(batch_size(train.x))
    ]
    groups = None if train.groups is None else train.groups.numpy()
    return Pool(np.concatenate(hashes), groups, seed)


def pool_digest(pool: Pool) -> str:
    """A hash that changes with the content, the grouping or the order of a pool's rows."""
    return hashlib.sha256(pool.keys[pool.member_of].tobytes()).hexdigest()[:16]


def member_sizes(data: Splits) -> np.ndarray:
    """The number of samples in each member of the pool, before `data.n_train` cut any group."""
    if data.train.groups is None:
        return np.ones(len(data.train), int)
    ours = data.train.groups.numpy()
    return np.bincount(data.stored.groups if data.stored else ours)[np.unique(ours)]


def error_limit(outside: np.ndarray, sizes: np.ndarray, tries: int) -> float:
    """The limit on the error per sample, in new members of the pool that have these `sizes`.

    `outside` is 1 for each member outside the compression set, and 0 for those within it.
    """
    if sizes.max() > 1:
        return grouped_compression_bound(sizes, outside, DELTA / tries)
    return compression_bound(len(sizes) - round(outside.sum()), len(sizes), DELTA / tries)


def pick_metrics(
    network: nn.Module, data: Splits, run: RunSettings, record: PickRecord, tries: int
) -> tuple[dict[str, Any], list[str], np.ndarray | None]:
    """Return the bound of a picked network as metrics, any warnings, and the other wrong rows.

    Those rows and the picked ones make the compression set. Where the bound does not hold or cannot
    be computed, a warning says why, and there are no rows.
    """
    pool, picked = pool_of(data.train, run.seed), np.array(record["rows"])
    if run.trainer.fast_dev_run:
        return {}, [f"{NO_BOUND} trainer.fast_dev_run leaves most samples out."], None
    if pool_digest(pool) != record["pool"]:
        return {}, [f"{NO_BOUND} These are not the samples that it picked from."], None
    rest = np.setdiff1d(np.arange(len(data.train)), picked)
    threat = build_attack(run.measured_attack, data, run).threat
    effort = 1.0 if run.evaluation.effort is None else run.evaluation.effort
    try:
        wrong = rest[_not_proved(network, data.train.only(torch.from_numpy(rest)), threat, effort)]
    except Exception as error:  # the run's other results are worth more than this bound
        return {}, [f"{NO_BOUND} {failure_reason(error)}"], None
    wrong = pool.rows_of(pool.members_of(wrong))
    sizes, outside = member_sizes(data), np.ones(len(pool))
    outside[pool.member_of[np.concatenate([picked, wrong])]] = 0
    transformed = data.train.varies(torch.from_numpy(picked))
    metrics = {
        "picked": len(pool.members_of(picked)),
        "compression_size": len(pool) - int(outside.sum()),
        **({"train_groups": len(pool)} if sizes.max() > 1 else {}),
        **({"train_transformed": True} if transformed else {}),
        "tries": reported_tries(tries),
        "risk_upper_train": error_limit(outside, sizes, tries),
    }
    return metrics, [TRANSFORMED] * transformed, wrong


def _not_proved(network: nn.Module, samples: Split, threat: Threat, effort: float) -> np.ndarray:
    """A mask that holds every sample that is wrong, or that an attack can make so.

    The bound rises with the count, so any sound method may shrink the mask, whatever it reads.
    """
    if not len(samples):
        return np.zeros(0, bool)
    if threat.epsilon > 0:
        return unproved(network, samples, threat, EFFORT * effort)
    return Scorer(network, samples.x[:4], threat).possibly_wrong(samples)


def write_compression_set(path: Path, data: Splits, record: PickRecord, wrong: np.ndarray) -> None:
    """Write each row of the compression set with the round that picked it. The `wrong` have none.

    A row is counted from 0 in the user's file, or else through the training and validation data.
    """
    stored = data.stored
    places = np.concatenate(stored.parts[:2]) if stored else np.arange(len(data.train))
    rows, rounds = [*record["rows"], *wrong], [*record["rounds"], *[""] * len(wrong)]
    lines = (f"{place},{number}\n" for place, number in zip(places[rows], rounds, strict=True))
    write_text(path, "row,round\n" + "".join(lines))
