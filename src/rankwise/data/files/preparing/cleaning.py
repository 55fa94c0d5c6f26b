"""Which samples are used: not those that would distort a dimension estimate."""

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

INCOMPLETE_SHARE = 0.1
PROBE_CELLS = 4_000_000
OUTLIER_SHARE = 0.02
OUTLIER_GAP = 1.4
OUTLIER_DISTANCE = 2.5
CLUSTER_ROWS = 15


class Selection:
    """The samples that are still in use, and what became of the others."""

    def __init__(self, content: RawTable | RawImages, n: int, options: Options) -> None:
        self.content, self.count, self.options = content, n, options
        self.rows = np.arange(n)
        self.notes = list(content.notes)
        self.dropped: list[Note] = []
        self.labels: np.ndarray | None = None
        self.ids: tuple[str, np.ndarray] | None = None
        self.records: Records | None = None
        self.fitted, self.cleaned = Fitted(0), False
        self.digest = hashlib.sha256()
        self._classes: np.ndarray | None = None
        self._originals = np.arange(n)
        self._check_enough()

    @property
    def removes_rows(self) -> bool:
        """A classifier keeps repeated, far and incomplete rows, because new data has them too."""
        return self.options.clean and (self.options.past.by_row or not self.options.needs_labels)

    def take_labels(self, column: Column | None) -> None:
        if self.options.needs_labels:
            self.labels = self._classes = label_texts(column, self.content.source, len(self.rows))
            self.drop(self.labels == "", "unlabelled sample")
        elif column is not None and len(set(column.written().tolist())) > 1:
            self.notes.append(
                shareable(f"Set aside the labels ({column.name}), so they are not a feature.")
            )
            self._classes = any_classes(column, len(self.rows))

    def record(self, x: np.ndarray, labels: np.ndarray | None) -> None:
        self.digest.update(repr(x.shape).encode())
        self.digest.update(np.ascontiguousarray(x).data)
        self.digest.update(b"" if labels is None else "\n".join(labels).encode())

    def drop(self, mask: np.ndarray, what: str) -> None:
        if mask.any():
            places = self.content.place(*self.rows[mask])
            self.dropped.append(quoting(f"Removed {counted(int(mask.sum()), what)}", places))
            self.notes.append(self.dropped[-1])
            self.rows = self.rows[~mask]
            self._check_enough()

    def drop_repeats(self, x: np.ndarray, what: str) -> None:
        self._originals[self.rows] = originals(x, self.rows, self.labels)
        self.clean_out(self._originals[self.rows] != self.rows, what)

    def clean_out(self, mask: np.ndarray, what: str) -> None:
        """Drops rows that new data would have too."""
        self.cleaned |= bool(mask.any())
        self.drop(mask, what)

    def origin(self, parts: list[np.ndarray], rows: int) -> Origin:
        """Of all the input's `rows`. A repeated one stands for the sample that it repeats."""
        used, samples = np.concatenate(parts), np.full(rows, -1)
        here = used < len(self._originals)  # the others are of a test file
        samples[used[here]] = np.flatnonzero(here)
        samples[: len(self._originals)] = samples[self._originals]
        after = np.full(rows - len(self._originals), "", object)  # they start no whole window
        labels = None if self._classes is None else np.concatenate([self._classes, after])
        return Origin(samples, self.ids, labels)

    def _check_enough(self) -> None:
        if len(self.rows) < MIN_SAMPLES:
            remedy = "Add samples, or set data.transpose=true if they are its columns."
            if self.dropped:
                remedy = f"{' '.join(self.dropped)} Add samples, or see data.clean."
            elif isinstance(self.content, RawImages):
                remedy = "Add images."
            raise InputError(
                f"{self.content.source} has too few samples: {len(self.rows)}, and at least "
                f"{MIN_SAMPLES} are needed. {remedy}"
            )


def clean(x: np.ndarray, names: list[str], chosen: Selection) -> np.ndarray:
    """Drops incomplete, repeated and far rows. Returns a mask of the columns that still vary."""
    varies = varying(x, chosen.rows, names, chosen.content.source)
    if not chosen.removes_rows:
        return varies
    gaps = np.isnan(x).sum(1)[chosen.rows]
    # A filled cell moves its row off the manifold, so rows are filled only if many have gaps.
    few = (gaps > 0).mean() <= INCOMPLETE_SHARE
    chosen.clean_out(gaps > (0 if few else len(names) / 2), "incomplete row")
    if chosen.options.categorical is None:  # else the rows may differ in another column
        chosen.drop_repeats(x, "duplicate row")
    chosen.clean_out(outliers(x, chosen.rows), "far outlier")
    return varying(x, chosen.rows, names, chosen.content.source)


def varying(x: np.ndarray, rows: np.ndarray, names: list[str], source: str) -> np.ndarray:
    """A mask of the columns that are not constant in these rows."""
    low, high = extremes(x, rows)
    varies = high - low > 2e-15 * np.abs(high)
    if not varies.any():
        raise InputError(
            f"{source} has no numeric column that varies: {listing(names)} "
            "hold one value each. Check that it is the right file."
        )
    return varies


def probe(rows: np.ndarray, width: int) -> np.ndarray:
    """Enough of these rows, evenly spaced, for medians and spreads."""
    return rows[:: max(1, len(rows) // max(2000, PROBE_CELLS // width))]


def centres_and_spreads(sample: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Medians, and the 5% to 95% range on the scale of a normal standard deviation."""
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


def originals(x: np.ndarray, rows: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
    """For each row, the first that equals it, label included."""
    keys = (x[row].tobytes() + (b"" if labels is None else labels[row].encode()) for row in rows)
    kinds = pd.Index([hashlib.blake2b(key, digest_size=16).digest() for key in keys]).factorize()[0]
    return rows[np.unique(kinds, return_index=True)[1][kinds]]


def outliers(x: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """A mask of the few rows that lie beyond a wide gap in the distances from the centre.

    Under a power-law tail of index 1/γ, the log gap below the k-th largest distance is exponential
    with mean γ/k. A gap must be several times that, so a heavy tail is left whole.
    """
    sample = x[probe(rows, x.shape[1])]
    centre, spread = centres_and_spreads(sample)
    low, high = extremes(x, rows)
    # A sparse column has no spread of its own, and its rare values must not look far.
    spread = np.where(spread > 0, spread, np.where(high > low, high - low, 1.0))

    def offsets(chosen: np.ndarray) -> np.ndarray:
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
    """Far rows with enough company within the main body's width are a cluster."""
    from scipy.spatial.distance import cdist  # slow to import, and few tables have far rows

    step = max(1, len(points) // 500)
    company = step * (cdist(points, points[::step]) < radius).sum(1)
    return company >= max(CLUSTER_ROWS, n / 200)
