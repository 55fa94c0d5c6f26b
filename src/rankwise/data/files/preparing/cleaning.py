"""Removing the rows that would distort a dimension estimate: incomplete, repeated and far ones."""

import hashlib

import numpy as np
import pandas as pd

from rankwise.data.files.content import MIN_SAMPLES, Column, RawImages, RawTable, blocks
from rankwise.data.files.facts import Fitted, Origin, Records
from rankwise.data.files.options import Options
from rankwise.data.files.phrases import counted, listing
from rankwise.data.files.preparing.roles import any_classes, label_texts
from rankwise.errors import InputError
from rankwise.record.notes import Note, quoting, shareable
from rankwise.settings.data import MIN_SPLIT

INCOMPLETE_SHARE = 0.1
PROBE_CELLS = 4_000_000

OUTLIER_SHARE = 0.02
OUTLIER_GAP = 1.4
OUTLIER_DISTANCE = 2.5
CLUSTER_ROWS = 15


class RowSelection:
    """The rows of a file that are still in use, and all that preparing it has found so far."""

    def __init__(self, content: RawTable | RawImages, n: int, options: Options) -> None:
        self.content, self.count, self.options = content, n, options
        self.rows = np.arange(n)
        self.ordinary_removed = np.arange(0)
        """The incomplete and repeated rows that were removed."""
        self.notes = list(content.notes)
        self.dropped: list[Note] = []
        self.labels: np.ndarray | None = None
        self.ids: tuple[str, np.ndarray] | None = None
        self.records: Records | None = None
        self.first_picks: np.ndarray | None = None
        self.fitted, self.cleaned = Fitted(0), False
        self.digest = hashlib.sha256()
        self._classes: np.ndarray | None = None
        self._originals = np.arange(n)
        self._check_enough()

    @property
    def removes_rows(self) -> bool:
        """Whether repeated, far and incomplete rows are removed.

        A classifier keeps them, because new data has them too.
        """
        return self.options.clean and (self.options.past.by_row or not self.options.needs_labels)

    def take_labels(self, column: Column | None) -> None:
        """Stores the labels. A classifier's unlabelled rows are dropped, and it must have labels.

        For any other model, a note says that they are no feature.
        """
        if self.options.needs_labels:
            self.labels = self._classes = label_texts(column, self.content.source, len(self.rows))
            self.drop(self.labels == "", "unlabelled sample")
        elif column is not None and len(set(column.written().tolist())) > 1:
            self.notes.append(
                shareable(f"Set aside the labels ({column.name}), so they are not a feature.")
            )
            self._classes = any_classes(column, len(self.rows))

    def add_to_digest(self, x: np.ndarray, labels: np.ndarray | None) -> None:
        """Adds these samples and labels to the hash that identifies the data."""
        self.digest.update(repr(x.shape).encode())
        self.digest.update(np.ascontiguousarray(x).data)
        self.digest.update(b"" if labels is None else "\n".join(labels).encode())

    def drop(self, mask: np.ndarray, what: str) -> None:
        """Stops using the rows under `mask`, with a note that calls each of them a `what`.

        Raises `InputError` if too few rows are left.
        """
        if mask.any():
            places = self.content.place(*self.rows[mask])
            self.dropped.append(quoting(f"Removed {counted(int(mask.sum()), what)}", places))
            self.notes.append(self.dropped[-1])
            self.rows = self.rows[~mask]
            self._check_enough()

    def drop_repeats(self, x: np.ndarray, what: str) -> None:
        """Drops each row of `x` that equals an earlier one, and remembers which one that is."""
        self._originals[self.rows] = first_equal_rows(x, self.rows, self.labels)
        self.drop_as_cleaning(self._originals[self.rows] != self.rows, what)

    def drop_as_cleaning(self, mask: np.ndarray, what: str) -> None:
        """Drops rows that new data would have too, and records that the data was cleaned."""
        self.cleaned |= bool(mask.any())
        self.drop(mask, what)

    def origin(self, parts: list[np.ndarray], rows: int) -> Origin:
        """Where each of the input's `rows` is among `parts`. A repeat counts as its original."""
        used, samples = np.concatenate(parts), np.full(rows, -1)
        here = used < len(self._originals)  # the others are of a test file
        samples[used[here]] = np.flatnonzero(here)
        samples[: len(self._originals)] = samples[self._originals]
        after = np.full(rows - len(self._originals), "", object)  # they start no whole window
        labels = None if self._classes is None else np.concatenate([self._classes, after])
        return Origin(samples, self.ids, labels)

    def _check_enough(self) -> None:
        """Raises `InputError` if too few samples are left. Only testing a network takes fewer."""
        least = MIN_SPLIT if self.options.pretrained else MIN_SAMPLES
        if len(self.rows) < least:
            remedy = "Add samples, or set data.transpose=true if they are its columns."
            if self.dropped:
                remedy = f"{' '.join(self.dropped)} Add samples, or see data.clean."
            elif isinstance(self.content, RawImages):
                remedy = "Add images."
            raise InputError(
                f"{self.content.source} has too few samples: {len(self.rows)}, and at least "
                f"{least} are needed. {remedy}"
            )


def clean_rows(x: np.ndarray, names: list[str], chosen: RowSelection) -> np.ndarray:
    """Drops incomplete, repeated and far rows. Returns a mask of the columns that still vary.

    If at most 10% of the rows have gaps, those rows go. Otherwise only those that are over half
    missing go, and other gaps later get the column's median, which can raise a dimension estimate.
    Rows are dropped from `chosen`, and only if its `removes_rows` is true.
    """
    varies = varying_columns(x, chosen.rows, names, chosen.content.source)
    if not chosen.removes_rows:
        return varies
    gaps = np.isnan(x).sum(1)[chosen.rows]
    # A filled cell moves its row off the manifold, so rows are filled only if many have gaps.
    few = (gaps > 0).mean() <= INCOMPLETE_SHARE
    chosen.drop_as_cleaning(gaps > (0 if few else len(names) / 2), "incomplete row")
    if chosen.options.categorical is None:  # else the rows may differ in another column
        chosen.drop_repeats(x, "duplicate row")
    chosen.ordinary_removed = np.setdiff1d(np.arange(len(x)), chosen.rows)
    chosen.drop_as_cleaning(far_outliers(x, chosen.rows), "far outlier")
    return varying_columns(x, chosen.rows, names, chosen.content.source)


def varying_columns(x: np.ndarray, rows: np.ndarray, names: list[str], source: str) -> np.ndarray:
    """A mask of the columns that are not constant in these rows.

    Raises `InputError` if there is none.
    """
    low, high = extremes(x, rows)
    varies = high - low > 2e-15 * np.abs(high)
    if not varies.any():
        raise InputError(
            f"{source} has no numeric column that varies: {listing(names)} "
            "hold one value each. Check that it is the right file."
        )
    return varies


def evenly_spaced(rows: np.ndarray, width: int) -> np.ndarray:
    """Evenly spaced ones of these rows: enough to estimate medians and spreads from."""
    return rows[:: max(1, len(rows) // max(2000, PROBE_CELLS // width))]


def centres_and_spreads(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's median, and its 5% to 95% range as a normal standard deviation."""
    absent = np.isnan(sample)
    if absent.any():
        sample = np.where(absent.all(0), 0.0, sample)
    quantile = np.nanquantile if absent.any() else np.quantile
    low, middle, high = quantile(sample, (0.05, 0.5, 0.95), axis=0)
    return middle, (high - low) / 3.29


def extremes(x: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each column's least and greatest value in these rows; NaN where it has none."""
    low = high = np.full(x.shape[1], np.nan)
    for block in blocks(len(rows), x.shape[1]):
        part = x[rows[block]]
        low, high = np.fmin(low, np.fmin.reduce(part)), np.fmax(high, np.fmax.reduce(part))
    return low, high


def first_equal_rows(x: np.ndarray, rows: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
    """For each of `rows`, the first row that equals it, label included."""
    keys = (x[row].tobytes() + (b"" if labels is None else labels[row].encode()) for row in rows)
    kinds = pd.Index([hashlib.blake2b(key, digest_size=16).digest() for key in keys]).factorize()[0]
    return rows[np.unique(kinds, return_index=True)[1][kinds]]


def far_outliers(x: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A mask of the few rows that lie beyond a wide gap in the distances from the centre.

    Under a power-law tail of index 1/γ, the log gap below the k-th largest distance is exponential
    with mean γ/k. A gap must be several times that, so a heavy tail is left whole.

    Distance is from the median, with each column's 5% to 95% range as its unit. A row goes if it is
    over 2.5 times the typical distance away, and beyond a gap where the sorted distances jump by at
    least 1.4 times. At most 2% of the rows go, or 5 in a small table. Far rows that form a cluster
    (15 rows, and 0.5% of all) stay.
    """
    sample = x[evenly_spaced(rows, x.shape[1])]
    centre, spread = centres_and_spreads(sample)
    low, high = extremes(x, rows)
    # A sparse column has no spread of its own, and its rare values must not look far.
    spread = np.where(spread > 0, spread, np.where(high > low, high - low, 1.0))

    def offsets(chosen: np.ndarray) -> np.ndarray:
        """These rows' offsets from the centre, in units of each column's spread. A gap is 0."""
        return np.nan_to_num((x[chosen] - centre) / spread).clip(-1e100, 1e100)

    distance = np.concatenate(
        [np.linalg.norm(offsets(rows[block]), axis=1) for block in blocks(len(rows), x.shape[1])]
    )
    far = np.zeros(len(rows), bool)
    most = min(max(5, int(OUTLIER_SHARE * len(rows))), len(rows) // 10)
    typical, lower, upper = np.quantile(distance, (0.5, 0.8, 0.9))
    if lower == 0 or most == 0:
        return far
    gamma = np.log(upper / lower) / np.log(2)
    top = np.sort(distance)[::-1][: most + 1]
    k = np.arange(1, most + 1)
    needed = np.maximum(np.log(OUTLIER_GAP), gamma * np.maximum((4 + np.log(k)) / k, 0.7))
    wide = (np.log(top[:-1] / top[1:]) > needed) & (top[:-1] > OUTLIER_DISTANCE * typical)
    if wide.any():
        far = distance >= top[np.flatnonzero(wide)[-1]]
        far[far] = ~_clustered(offsets(rows[far]), 2 * upper, len(rows))
    return far


def _clustered(points: np.ndarray, radius: float, n: int) -> np.ndarray:
    """A mask of the far `points` that have enough others within `radius` to be a cluster."""
    from scipy.spatial.distance import cdist  # slow to import, and few tables have far rows

    step = max(1, len(points) // 500)
    company = step * (cdist(points, points[::step]) < radius).sum(1)
    return company >= max(CLUSTER_ROWS, n / 200)
