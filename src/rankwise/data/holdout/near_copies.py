"""Copies that are not exact: rounded, jittered or compressed again.

Each sample gets a sketch, a few random projections that keep distances roughly as they are. A near
copy is then far closer to its original than the next samples are.

Up to 10 samples are near copies if they are at most a tenth of the usual distance apart, and at
least three times closer than the next sample. They are found if more than about 1% of the samples
have one.
"""

import numpy as np

SIZE = 16
"""The projections in a sketch. Runs store hashes of sketches, so how they are made must stay."""
CELL_AXES = 8
MEASURED_VALUES = 20
"""A column with more distinct values than this is a measurement. Others are not sketched."""
PROBED_ROWS = 1000
MOST_COPIES = 10
"""More samples that lie close together are a mode of the distribution."""
NEAR = 0.1
"""Near copies are at most this share of the usual distance apart."""
GAPS = (1 / 3, 1 / 30)
"""The ratios that are tried, of the distance between copies to that of the next sample."""


def sketch_units(sample: np.ndarray) -> np.ndarray:
    """Each column's centre and weight for sketching, as (2, features), from a sample of rows."""
    sample = np.nan_to_num(sample.astype(np.float64)).clip(-1e30, 1e30)
    distinct = 1 + np.count_nonzero(np.diff(np.sort(sample, axis=0), axis=0), axis=0)
    measured = distinct > min(MEASURED_VALUES, len(sample) / 2)
    weights = np.divide(1, sample.std(0), out=np.zeros(len(distinct)), where=measured)
    return np.stack([np.median(sample, axis=0), weights])


class Sketcher:
    """Gives rows of shape (n, features) their sketches, of shape (n, SIZE)."""

    def __init__(self, units: np.ndarray) -> None:
        self.units, self._columns = units, np.flatnonzero(units[1])
        # Unlike NumPy's newer generators, RandomState promises the same numbers in every version.
        directions = np.random.RandomState(0).standard_normal((len(self._columns), SIZE))
        self._projection = units[1, self._columns, None] * directions

    def __call__(self, x: np.ndarray) -> np.ndarray:
        offsets = np.nan_to_num(x[:, self._columns] - self.units[0, self._columns])
        return (offsets.clip(-1e30, 1e30) @ self._projection).clip(-1e30, 1e30).astype(np.float32)


def near_copy_links(sketches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of rows that are near copies of each other, as two arrays of positions.

    Under any smooth density, a gap of ratio below r in a sample's neighbour distances is no
    commoner than one between r and 2r. There are near copies only if it is far commoner.
    """
    from scipy.spatial import KDTree

    as_bytes = np.ascontiguousarray(sketches).view(f"V{sketches.itemsize * SIZE}").ravel()
    _, first, kind = np.unique(as_bytes, return_index=True, return_inverse=True)
    points, none = sketches[first].astype(np.float64), np.zeros(0, int)
    if len(points) < 3 * MOST_COPIES:
        return none, none
    probes = points[np.random.default_rng(0).permutation(len(points))[:PROBED_ROWS]]
    reach = NEAR * np.median(np.linalg.norm(probes[1:] - probes[:-1], axis=1))
    nearest = _nearest_distances(probes, points)
    ratios = _gap_ratios(nearest, reach).min(1)
    for gap in GAPS:
        if (ratios < gap).sum() >= 10 + 2 * ((gap <= ratios) & (ratios < 2 * gap)).sum():
            break
    else:
        return none, none
    reach = min(reach, 2 * nearest[:, :-1][_gap_ratios(nearest, reach) < gap].max())
    distances, others = KDTree(points).query(
        points, MOST_COPIES + 1, distance_upper_bound=reach / gap
    )
    before_a_gap = (_gap_ratios(distances[:, 1:], reach) < gap)[:, ::-1].cumsum(1)[:, ::-1] > 0
    ours, neighbour = np.nonzero(before_a_gap)
    equals = np.flatnonzero(np.isin(kind, ours))
    return (
        np.concatenate([first[ours], equals]),
        np.concatenate([first[others[ours, neighbour + 1]], first[kind[equals]]]),
    )


def cell_size(sketches: np.ndarray) -> float:
    """The side of cells that these independent samples hardly ever share, or 0 if there is none."""
    for size in float(sketches.std()) / 2.0 ** np.arange(20):
        if size and len(np.unique(cell_hashes(sketches, size)[:, 0])) >= 0.999 * len(sketches):
            return float(size / 4)
    return 0.0


def cell_hashes(sketches: np.ndarray, size: float) -> np.ndarray:
    """(n, 2): a hash of each sketch's cell in two grids, which are half a cell apart.

    A sample that has been rounded keeps at least one of them, and they do not hold its values.
    """
    if not size:
        return np.zeros((0, 2), np.uint64)
    factors = np.random.RandomState(1).randint(2**62, size=CELL_AXES, dtype=np.int64) | 1
    scaled = (sketches[:, :CELL_AXES].astype(np.float64) / size).clip(-1e18, 1e18)
    cells = [np.floor(scaled + shift).astype(np.int64) @ factors for shift in (0.25, 0.75)]
    return np.column_stack(cells).astype(np.uint64)


def _nearest_distances(probes: np.ndarray, points: np.ndarray) -> np.ndarray:
    """The distances from each probe, one of the `points`, to its `MOST_COPIES` nearest others."""
    lengths, found = np.square(points).sum(1), []
    for block in np.array_split(
        probes, 1 + min(len(probes) * len(points) // 10**7, len(probes) - 1)
    ):
        at = np.argpartition(lengths - 2 * block @ points.T, MOST_COPIES, axis=1)
        found.append(np.linalg.norm(points[at[:, : MOST_COPIES + 1]] - block[:, None], axis=2))
    return np.sort(np.concatenate(found), axis=1)[:, 1:]


def _gap_ratios(distances: np.ndarray, reach: float) -> np.ndarray:
    """Each neighbour's distance over the next one's, or 1 where it is beyond `reach`."""
    near, following = distances[:, :-1], distances[:, 1:]
    within = (near <= reach) & (following > 0)
    return np.divide(near, following, out=np.ones_like(near), where=within)
