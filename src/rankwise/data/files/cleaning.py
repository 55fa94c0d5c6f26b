"""Finding the rows and columns that would distort a dimension estimate."""

import hashlib

import numpy as np
from scipy.spatial.distance import cdist

from rankwise.data.files.content import blocks

PROBE_CELLS = 4_000_000
OUTLIER_SHARE = 0.02
OUTLIER_GAP = 1.4
OUTLIER_DISTANCE = 2.5
CLUSTER_ROWS = 15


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


def repeats(x: np.ndarray, rows: np.ndarray, labels: np.ndarray | None) -> np.ndarray:
    """A mask of the rows that equal an earlier one, label included."""
    keys = np.empty(len(rows), "S16")
    for i, row in enumerate(rows):
        label = b"" if labels is None else labels[row].encode()
        keys[i] = hashlib.blake2b(x[row].tobytes() + label, digest_size=16).digest()
    repeated = np.ones(len(rows), bool)
    repeated[np.unique(keys, return_index=True)[1]] = False
    return repeated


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
    step = max(1, len(points) // 500)
    company = step * (cdist(points, points[::step]) < radius).sum(1)
    return company >= max(CLUSTER_ROWS, n / 200)
