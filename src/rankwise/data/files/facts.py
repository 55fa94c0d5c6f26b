"""The typed facts of how a user's data was prepared. Importing them loads only NumPy."""

from collections.abc import Callable
from dataclasses import dataclass
from enum import Flag, auto
from typing import Any, TypeVar

import numpy as np

from rankwise.errors import InputError
from rankwise.record.split import StoredSplit

MEASURED_VALUES = 50_000_000
"""Metrics take at most this many values of a split, which bounds their memory."""


@dataclass(frozen=True)
class Part:
    """One split: float32 samples `x` of shape (n, ...), and any class and group numbers (n,)."""

    x: np.ndarray
    y: np.ndarray | None = None
    groups: np.ndarray | None = None


@dataclass(frozen=True)
class Origin:
    """Where each row of a user's file went, in the file's order, with its ID and label."""

    samples: np.ndarray
    """Each row's position in the three splits and `Splits.between`, laid end to end, or −1."""
    ids: tuple[str, np.ndarray] | None = None
    labels: np.ndarray | None = None
    """As text, also where the model takes none."""
    pooled: Callable[[], np.ndarray] | None = None
    """For a table: gives all the samples at those positions, in units that were fitted to all of
    them, and so do not depend on the split. Nothing may train on these."""


@dataclass(frozen=True)
class Source:
    """Where the samples of one split lie in the user's file or Dataset, counted from 0."""

    rows: np.ndarray
    ids: np.ndarray | None = None
    """Their values in the column that identifies the rows, or their files."""


@dataclass(frozen=True)
class Records:
    """A table in the user's own units and with its gaps, as generated rows should be."""

    splits: list[dict[str, np.ndarray]]
    """The first rows of the three splits, by column: floats, or objects for a category. The
    features come first. It is empty for a table too wide to model column by column.
    """
    limits: np.ndarray
    """(2, features): about the least and greatest value of each, and no single row's."""
    label: str | None = None
    """The column to predict, if it is generated."""


class Fitted(Flag):
    """The steps of a file's preparation that its own samples chose."""

    REMOVED_ROWS = auto()
    CONSTANT_COLUMNS = auto()
    SCALES = auto()
    FILLED_GAPS = auto()
    PIXEL_RANGE = auto()
    GAP_VALUES = auto()
    SET_ASIDE_COLUMNS = auto()
    IMAGE_SIZE = auto()


Samples = TypeVar("Samples", bound=Any)


def first_of(part: Samples, n: int | None, key: str, noun: str = "images") -> Samples:
    """The first n samples of a split, or all for None. Too large an n raises `InputError`.

    `key` and `noun` name the `data.*` key and the samples in that message.
    """
    if n is not None and n > len(part):
        raise InputError(f"data.{key}={n}, but that split has {len(part):,} {noun}. Lower it.")
    return part[:n]


def groups_of(split: StoredSplit, part: np.ndarray) -> np.ndarray | None:
    """The group numbers of the samples at the positions `part`, or None if there are no groups."""
    return split.groups[part].astype(np.int64) if len(split.groups) else None
