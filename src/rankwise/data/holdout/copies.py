"""Telling copies from samples that are equal by chance.

Twelve yes/no columns repeat by chance, and those repeats are the distribution. Ten measured numbers
never do, so two such rows that are equal are one observation.
"""

import hashlib
import math
from collections.abc import Callable, Iterable

import numpy as np

Reader = Callable[[np.ndarray], np.ndarray]
"""From the positions of some samples to their values, of shape (samples, features)."""

RARE = 0.01
"""Chance does not explain a row's repeat if it would give the row fewer equals than this."""
NEVER = 200.0
"""A row whose chance is below exp(−NEVER) needs no closer look."""
CELLS = 4_000_000
"""The most values that are compared at once."""
PROBED_ROWS = 100
NEAR_MISS = 2
"""A near miss differs in at most this many columns, as two levels of a one-hot category do."""


def hashed(items: Iterable[bytes]) -> np.ndarray:
    """A 64-bit hash of each item. Runs store these, so the function must never change."""
    digests = b"".join(hashlib.blake2b(item, digest_size=8).digest() for item in items)
    return np.frombuffer(digests, "<u8")


def sample_hashes(x: np.ndarray) -> np.ndarray:
    """The hash of each sample of `x`, in fp32, so that the type that it was saved in is ignored."""
    with np.errstate(over="ignore"):
        values = x.reshape(len(x), -1).astype("<f4") + np.float32(0)  # −0 becomes 0
    values[np.isnan(values)] = np.nan  # there are many kinds of NaN
    return hashed(row.tobytes() for row in values)


def text_hashes(texts: np.ndarray) -> np.ndarray:
    """The hash of each label or ID, or 0 where it is empty."""
    distinct, at = np.unique(texts.astype(str), return_inverse=True)
    return np.where(distinct == "", np.uint64(0), hashed(text.encode() for text in distinct))[at]


def beyond_chance(
    read: Reader, distinct: np.ndarray, suspects: np.ndarray, counts: np.ndarray
) -> np.ndarray:
    """A mask of the `suspects` that would not occur twice by chance.

    `distinct` holds the position of one sample of each value in the data. `suspects` are those of
    them that do occur again, `counts` times in all.

    A row's chance is the product of its cells' frequencies. Columns that depend on each other make
    that too small, but then other rows come within a cell or two of it, which copies' do not.
    """
    size = max(CELLS // read(distinct[:1]).size, 200)
    others = distinct[:: math.ceil(len(distinct) / size)]
    surprise = np.empty(len(suspects))
    for start in range(0, len(suspects), size):
        block = suspects[start : start + size]
        rows = np.union1d(others, block)
        surprise[start : start + size] = _row_surprise(read(rows), np.searchsorted(rows, block))
    expected = len(distinct) * np.exp(-surprise)
    rare = expected < RARE
    if rare.sum() < 5 + 2 * RARE * len(distinct):  # among many rare rows, a few do repeat
        rare &= expected < RARE / len(distinct)
    doubtful = np.flatnonzero(rare & (surprise < NEVER))
    if len(doubtful):
        by_count = np.repeat(suspects[doubtful], counts[doubtful])
        probed = by_count[:: math.ceil(len(by_count) / PROBED_ROWS)]
        rows = np.union1d(others, probed)
        if _have_near_misses(read(rows), np.searchsorted(rows, probed)).mean() >= 0.5:
            rare[doubtful] = False
    return rare


def _row_surprise(x: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """−ln of the chance of each row `wanted` of `x`, were the columns independent.

    It is 0 for a placeholder, such as a blank image or the row of a sensor that has failed.
    """
    x, surprise = _comparable(x), np.zeros(len(wanted))
    informative = ~_placeholders(x)[wanted]
    for column in np.random.default_rng(0).permutation(x.shape[1]):  # an image's corner is blank
        if (surprise[informative] >= NEVER).all():
            break
        surprise += _cell_surprise(x[:, column])[wanted]
    return surprise * informative


def _cell_surprise(column: np.ndarray) -> np.ndarray:
    """−ln of the chance that another row has each cell's value.

    A value that no other row has is as likely as one step of the column's resolution.
    """
    values, at, counts = np.unique(column, return_inverse=True, return_counts=True)
    finite = values[np.isfinite(values)].astype(np.float64)
    steps = (finite[-1] - finite[0]) / np.diff(finite).min() if len(finite) > 1 else 1
    shared = np.maximum(counts - 1, 1) / max(len(column) - 1, 1)
    return -np.log(np.where(counts > 1, shared, np.minimum(shared, 1 / steps)))[at]


def _placeholders(x: np.ndarray) -> np.ndarray:
    """A mask of the rows that hold no observation, such as a blank image or a failed sensor's.

    They have one value throughout, or only gaps, zeros and limits where most rows have more.
    """
    gaps = np.isinf(x)
    low, high = x.min(0), np.where(gaps, -np.inf, x).max(0)
    bare = (gaps | (x == 0) | (x == low) | (x == high)).all(1)
    return (bare & (bare.mean() < 0.5)) | ((x == x[:, :1]).all(1) & (x.shape[1] > 1))


def _have_near_misses(x: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    """For each row `wanted`, whether other rows of `x` might easily have equalled it."""
    x = _comparable(x)
    surprise = np.column_stack([_cell_surprise(column)[wanted] for column in x.T])
    found = []
    for row, its_surprise in zip(wanted, surprise, strict=True):
        differs = x != x[row]
        cells = differs.sum(1)
        near = differs[(cells > 0) & (cells <= NEAR_MISS)]
        found.append(np.exp(-(near @ its_surprise)).sum() >= RARE)
    return np.array(found)


def _comparable(x: np.ndarray) -> np.ndarray:
    """Values in fp32, as they are hashed, with gaps as infinities so that they compare equal."""
    with np.errstate(over="ignore"):
        return np.where(np.isnan(x), np.inf, x).astype(np.float32)


def bookkeeping_columns(x: np.ndarray, measured: np.ndarray) -> np.ndarray:
    """A mask of the few columns, such as a counter, in which alone a tenth of the rows differ.

    They are a minority that is not `measured`, or the column of whole numbers that tells most
    rows apart, or both. At least three others remain.
    """
    ignored = ~measured & (measured.sum() > max(len(measured) / 2, 2))
    factors = np.random.default_rng(0).integers(2**63, size=x.shape[1], dtype=np.uint64) * 2 + 1
    cells = _comparable(x).view(np.uint32) * factors
    rows = cells[:, ~ignored].sum(1)
    without = np.sort(rows - cells.T * ~ignored[:, None])  # each row's hash without each column
    distinct, kept = 1 + np.count_nonzero(np.diff(without), axis=1), len(np.unique(rows))
    distinct[(np.floor(x) != x).any(0)] = kept
    if (~ignored).sum() > 3 and distinct.min() < 0.9 * kept:
        ignored[distinct.argmin()], kept = True, distinct.min()
    return ignored & (kept < 0.9 * len(np.unique(cells.sum(1))))


def oversampled(read: Reader, classes: list[tuple[np.ndarray, np.ndarray]]) -> list[int]:
    """Which classes were drawn again and again from a few rows, even if each row could recur.

    A class is given as the ascending positions of its distinct values, and the count of each. Set
    against the most varied class, an oversampled one has at most half as many values, which repeat
    twice as often. Few occur once, and many far more often than their cells' frequencies explain.
    """
    from scipy.special import pdtrc

    def too_frequent(rows: np.ndarray, counts: np.ndarray) -> bool:
        """Whether a third of these values would hardly occur so often at twice their chance."""
        expected = np.full(len(rows), 2.0 * counts.sum())
        for column in _comparable(read(rows)).T:
            at = np.unique(column, return_inverse=True)[1]
            expected *= np.bincount(at, counts)[at] / counts.sum()
        return bool(((counts > 1) & (pdtrc(counts - 1, expected) < RARE)).mean() >= 1 / 3)

    varied = max(classes, key=lambda each: len(each[0]))
    found = [
        i
        for i, (rows, counts) in enumerate(classes)
        if 10 <= len(rows) <= len(varied[0]) / 2 and counts.mean() >= 2 * varied[1].mean()
        if (counts == 1).mean() < 1 / 3 and too_frequent(rows, counts)
    ]
    # Where the most varied class is like that too, the columns depend on each other.
    return [] if found and too_frequent(*varied) else found


def repeats_too_many(new: np.ndarray, old: np.ndarray) -> bool:
    """Whether more of the hashes `new` occur in `old` than fresh samples of one source would.

    Of the values that occur just once in both together, fresh samples hold their fair share. This
    notices a copied part of a file even where chance explains each single repeat.
    """
    from scipy.stats import binom

    if not np.isin(new, old).any():
        return False
    values, counts = np.unique(np.concatenate([new, old]), return_counts=True)
    once = values[counts == 1]
    fair = len(new) / (len(new) + len(old))
    return bool(binom.cdf(np.isin(once, new).sum(), len(once), fair) < 1e-5)
