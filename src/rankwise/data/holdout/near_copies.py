"""Copies that are not exact: rounded, jittered or compressed again.

Each sample gets a sketch, a few random projections that keep distances roughly as they are. A near
copy is then far closer to its original than the next samples are.

Samples are near copies if they are at most a tenth of the usual distance apart, and at least three
times closer than the next sample. They are found if more than about 1% of the samples have one. An
image has a second sketch, without its brightness, its contrast and its orientation.
"""

import math

import numpy as np

SIZE = 16
"""The projections in a sketch. Runs store hashes of sketches, so how they are made must stay."""
CELL_AXES = 8
MEASURED_VALUES = 20
"""A column with more distinct values than this is a measurement. Others are not sketched."""
PROBED_ROWS = 1000
FEW_COPIES, MOST_COPIES, MODE_SHARE = 10, 1000, 0.05
"""Close samples are a mode of the distribution if they are over this share of all, and not few."""
KEPT_LEVELS = (0.15, 0.7)
"""An image is clipped to these quantiles, since a brighter or harder copy saturates beyond them."""
NEAR = 0.1
"""Near copies are at most this share of the usual distance apart."""
GAPS = (1 / 3, 1 / 30)
"""The ratios that are tried, of the distance between copies to that of the next sample."""


def appearance(x: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Return features of flat images `x` that ignore brightness, contrast and orientation.

    `shape` is that of one image.

    An image is standardised, and each pixel is sorted with those that mirroring or a quarter turn
    would put in its place. A trace of the original stays, so that such copies are near, not equal.
    """
    levels, mean = np.sort(x), x.mean(1, keepdims=True)
    dark, light = (levels[:, [int(share * x.shape[1])]] for share in KEPT_LEVELS)
    plain = x.clip(np.minimum(dark, mean), np.maximum(light, mean))
    plain = (plain - plain.mean(1, keepdims=True)) / np.maximum(plain.std(1, keepdims=True), 1e-6)
    images = plain.reshape(-1, *shape)
    views = [images[..., ::down, ::across] for down in (1, -1) for across in (1, -1)]
    views += [view.swapaxes(2, 3) for view in views if shape[1] == shape[2]]
    quarter = (..., slice(math.ceil(shape[1] / 2)), slice(math.ceil(shape[2] / 2)))
    folded = np.sort(np.stack([view[quarter] for view in views], axis=-1), axis=-1)
    return (folded + 1e-3 * x.reshape(images.shape)[quarter][..., None]).reshape(len(x), -1)


def sketch_units(sample: np.ndarray) -> np.ndarray:
    """Each column's centre and weight for sketching, as (2, features), from a sample of rows."""
    sample = np.nan_to_num(sample.astype(np.float64)).clip(-1e30, 1e30)
    distinct = 1 + np.count_nonzero(np.diff(np.sort(sample, axis=0), axis=0), axis=0)
    measured = distinct > min(MEASURED_VALUES, len(sample) / 2)
    weights = np.divide(1, sample.std(0), out=np.zeros(len(distinct)), where=measured)
    return np.stack([np.median(sample, axis=0), weights])


class Sketcher:
    """Maps (n, features) rows to (n, `size`) sketches: random projections that keep distances.

    Samples whose `shape` is an image's get two side by side: the second is of their `appearance`.
    """

    def __init__(self, units: np.ndarray, shape: tuple[int, ...]) -> None:
        self.units, self._shape, self._columns = units, shape, np.flatnonzero(units[1])
        # Unlike NumPy's newer generators, RandomState promises the same numbers in every version.
        draw = np.random.RandomState(0).standard_normal
        self._projection = units[1, self._columns, None] * draw((len(self._columns), SIZE))
        self.size = 2 * SIZE if len(shape) == 3 and min(shape[1:]) >= 4 else SIZE
        if self.size > SIZE:
            self._second = draw((appearance(units[:1], shape).size, SIZE)).astype(np.float32)

    def __call__(self, x: np.ndarray) -> np.ndarray:
        offsets = np.nan_to_num(x[:, self._columns] - self.units[0, self._columns])
        sketches = [offsets.clip(-1e30, 1e30) @ self._projection]
        if self.size > SIZE:
            sketches.append(np.nan_to_num(appearance(x, self._shape) @ self._second))
        return np.hstack(sketches).clip(-1e30, 1e30).astype(np.float32)


def near_copy_links(sketches: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pairs of rows that are near copies of each other, as two arrays of positions.

    Under any smooth density, a gap of ratio below r in a sample's neighbour distances is no
    commoner than one between r and 2r. There are near copies only if it is far commoner.
    """
    from scipy.spatial import KDTree

    as_bytes = np.ascontiguousarray(sketches).view(f"V{sketches.itemsize * SIZE}").ravel()
    _, first, kind = np.unique(as_bytes, return_index=True, return_inverse=True)
    points, none = sketches[first].astype(np.float64), np.zeros(0, int)
    if len(points) < 3 * FEW_COPIES:
        return none, none
    probes = points[np.random.default_rng(0).permutation(len(points))[:PROBED_ROWS]]
    reach = NEAR * np.median(np.linalg.norm(probes[1:] - probes[:-1], axis=1))
    most = int(np.clip(MODE_SHARE * len(points), FEW_COPIES, MOST_COPIES))
    nearest = _nearest_distances(probes, points, most)
    ratios = _gap_ratios(nearest, reach).min(1)
    for gap in GAPS:
        if (ratios < gap).sum() >= 10 + 2 * ((gap <= ratios) & (ratios < 2 * gap)).sum():
            break
    else:
        return none, none
    at_a_gap = _gap_ratios(nearest, reach) < gap
    reach = min(reach, 2 * nearest[:, :-1][at_a_gap].max())
    most = int(np.clip(2 * np.nonzero(at_a_gap)[1].max(), FEW_COPIES, most))
    tree, lowest = KDTree(points), np.arange(len(points))
    for rows in np.array_split(lowest.copy(), 1 + len(points) * most // 10**6):
        distances, others = tree.query(points[rows], most + 1, distance_upper_bound=reach / gap)
        before_a_gap = (_gap_ratios(distances[:, 1:], reach) < gap)[:, ::-1].cumsum(1)[:, ::-1] > 0
        lowest[rows] = np.where(before_a_gap, others[:, 1:-1], len(points)).min(1)
    ours = np.flatnonzero(lowest < len(points))
    equals = np.flatnonzero(np.isin(kind, ours))
    return (
        np.concatenate([first[ours], equals]),
        np.concatenate([first[lowest[ours]], first[kind[equals]]]),
    )


def cell_size(sketches: np.ndarray) -> float:
    """Return a side for grid cells so small that these distinct `sketches` hardly ever share one.

    It is 0 if there is no such size.
    """
    for size in float(sketches[:, :SIZE].std()) / 2.0 ** np.arange(20):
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


def _nearest_distances(probes: np.ndarray, points: np.ndarray, count: int) -> np.ndarray:
    """The distances from each probe, one of the `points`, to its `count` nearest others."""
    from scipy.spatial.distance import cdist

    pieces = min(1 + len(probes) * len(points) // 10**7, len(probes))
    found = [
        np.sort(np.partition(cdist(block, points), count)[:, : count + 1])
        for block in np.array_split(probes, pieces)
    ]
    return np.concatenate(found)[:, 1:]


def _gap_ratios(distances: np.ndarray, reach: float) -> np.ndarray:
    """Each neighbour's distance over the next one's, or 1 where it is beyond `reach`."""
    near, following = distances[:, :-1], distances[:, 1:]
    within = (near <= reach) & (following > 0)
    return np.divide(near, following, out=np.ones_like(near), where=within)
