"""The user's samples as splitting sees them, and which of them belong together."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from rankwise.data.holdout.copies import (
    CELLS,
    Reader,
    beyond_chance,
    bookkeeping_columns,
    oversampled,
    sample_hashes,
)
from rankwise.data.holdout.near_copies import (
    SIZE,
    Sketcher,
    cell_hashes,
    near_copy_links,
    sketch_units,
)
from rankwise.record.split import TEST, TRAIN, UNUSED, Past, StoredSplit

NO_SKETCHES = np.zeros((0, SIZE), np.float32)

MIN_GROUPS = 5
"""Fewer groups cannot fill three splits."""
MIN_REPEATED_VALUES = 20
"""If so many different samples all occur a multiple of k times, the whole file was copied."""


@dataclass(frozen=True, eq=False)
class Samples:
    """What splitting needs to know of the user's samples.

    Arrays have an entry for each position: the data's samples, then any test file's.
    """

    order: np.ndarray
    """The positions that can be used, shuffled."""
    given: np.ndarray
    """The role that the user gave each sample. It is `TRAIN` for one that is still to be split."""
    held: int
    """How many of those each empty held-out split should get."""
    contents: np.ndarray
    labels: np.ndarray
    """The hashes of each sample, and of its label or 0."""
    read: Reader | None = None
    """Gives the values by which copies are told from chance. Without it, none are looked for."""
    ids: list[np.ndarray] = field(default_factory=list)
    """For each column that groups the samples, the hash of each one's ID, or 0."""
    sketches: np.ndarray = field(default_factory=lambda: NO_SKETCHES)
    sketch_units: np.ndarray = field(default_factory=lambda: np.zeros((2, 0)))
    """By which near copies are found, and how they were made. Without them, none are looked for."""
    window: int | None = None
    """The samples are the windows of one series, each of so many rows."""

    @cached_property
    def keys(self) -> np.ndarray:
        """For each sample, one hash of its values and its label together."""
        return joint_hashes(self.contents, self.labels)

    def identifiable(self, also: np.ndarray | None = None) -> np.ndarray:
        """Return a mask of the samples that have an exact duplicate which chance does not explain.

        The duplicate is another sample, or among the hashes `also`.
        """
        rows = np.sort(self.order)
        values, first, kind, counts = np.unique(
            self.contents[rows], return_index=True, return_inverse=True, return_counts=True
        )
        counts = counts + (0 if also is None else np.isin(values, also))
        found = counts > 1
        if self.read and found.any():
            distinct = rows[first]
            found[found] = beyond_chance(
                self.read, np.sort(distinct), distinct[found], counts[found]
            )
        mask = np.zeros(len(self.contents), bool)
        mask[rows] = found[kind]
        return mask

    def copies(self) -> np.ndarray:
        """For each sample, a number that only its copies share, or 0 if it has none."""
        if self.read is None:
            return np.zeros(len(self.contents), np.uint64)
        marks = np.where(self.identifiable(), self.contents, np.uint64(0))
        rows = np.sort(self.order[marks[self.order] == 0])
        counts = np.unique(self.keys[rows], return_counts=True)[1]
        if len(counts) >= MIN_REPEATED_VALUES and (times := np.gcd.reduce(counts)) > 1:
            marks[rows[np.argsort(self.keys[rows], kind="stable")]] = (
                1 + np.arange(len(rows)) // times
            )
        if len(counts) < len(rows):
            firsts = np.unique(self.keys[rows], return_index=True)[1]
            values, counts = rows[np.sort(firsts)], counts[np.argsort(firsts)]
            labels, kind = np.unique(self.labels[values], return_inverse=True)
            classes = [(values[kind == k], counts[kind == k]) for k in range(len(labels))]
            drawn = rows[np.isin(self.labels[rows], labels[oversampled(self.read, classes)])]
            marks[drawn] = self.keys[drawn]
        return marks

    def counted_copies(self) -> np.ndarray:
        """For each sample, a number shared by its copies that differ only in a counter, or else 0.

        Such columns are those that `bookkeeping_columns` finds.
        """
        none, read = np.zeros(len(self.contents), np.uint64), self.read
        if read is None or self.sketches.shape[1] > SIZE:  # an image has no such columns
            return none
        measured = self.sketch_units[1] > 0
        size = max(CELLS // len(measured), 50)
        kept = ~bookkeeping_columns(read(np.sort(self.order[:size])), measured)
        if kept.all():
            return none
        pieces = np.array_split(np.arange(len(none)), 1 + len(none) // size)
        contents = np.concatenate([sample_hashes(read(rows)[:, kept]) for rows in pieces])
        rest = replace(self, contents=contents, read=lambda rows: read(rows)[:, kept])
        return contents * rest.identifiable()

    def near_copies(self) -> np.ndarray:
        """For each sample, a number that only its near copies share, or 0 if it has none.

        Samples that are half of their class are that class, however alike they are.
        """
        marks = np.zeros(len(self.contents), np.uint64)
        if len(self.sketches):
            rows = np.sort(self.order)
            each_kind = np.hsplit(self.sketches[rows], self.sketches.shape[1] // SIZE)
            found = [1 + _connected(len(rows), *near_copy_links(each)) for each in each_kind]
            clusters = linked_groups(len(rows), [*found, self.counted_copies()[rows]])
            classes = self.labels[rows]
            within_class = _counts(joint_hashes(classes, clusters))
            copied = (_counts(clusters) > 1) & (2 * within_class < _counts(classes))
            marks[rows] = copied * (1 + clusters)
        return marks

    def earlier_roles(self, past: StoredSplit) -> tuple[np.ndarray, bool]:
        """Return each sample's role in the earlier split `past`, and whether all its data is here.

        A sample that `past` lacks is `UNUSED`. If all is here, as in a file that has grown or been
        sorted, equal samples take its roles one for one. If not, a sample is recognised only where
        chance does not explain the match.
        """
        old = joint_hashes(past.contents, past.labels)
        at = _positions(_numbered(self.keys), _numbered(old))
        whole = int((at >= 0).sum()) == len(old)
        roles = np.where(whole & (at >= 0), past.roles[at], UNUSED).astype(np.int8)
        own = slice(0 if whole else None)  # those of its samples that are still to be found
        contents = np.concatenate([past.met_contents, past.contents[own]])
        theirs = np.concatenate([np.full(len(past.met_contents), TRAIN), past.roles[own]])
        equal = _lowest_roles(self.contents, contents, theirs)
        if (equal < UNUSED).any():
            roles = np.minimum(roles, np.where(self.identifiable(contents), equal, UNUSED))
        if self.has_cells_of(past):
            cells = np.concatenate([past.met_cells, past.cells[own]])
            theirs = np.concatenate([np.full(len(past.met_cells), TRAIN), past.roles[own]])
            ours = cell_hashes(self.sketches, past.cell_size)
            near = np.minimum(*(_lowest_roles(ours[:, k], cells[:, k], theirs) for k in (0, 1)))
            if (near < roles).sum() >= 3 + len(roles) / 500:  # more than chance would give
                roles = np.minimum(roles, near)
        return roles.astype(np.int8), whole

    def has_cells_of(self, past: StoredSplit) -> bool:
        """Whether these samples' sketches can be compared with the cells of `past`."""
        return bool(past.cell_size) and np.array_equal(self.sketch_units, past.sketch_units)

    def met_ids(self, roles: np.ndarray) -> np.ndarray:
        """Return the distinct ID hashes of the samples whose `roles` are training or validation."""
        ids = np.concatenate([np.zeros(1, np.uint64), *(each[roles < TEST] for each in self.ids)])
        return np.unique(ids)[1:]


def sketcher_for(read: Reader, order: np.ndarray, past: Past, shape: tuple[int, ...]) -> Sketcher:
    """A `Sketcher` for this data. It keeps an earlier run's units, to recognise its samples."""
    width = read(order[:1]).size
    if past.split and past.split.sketch_units.shape[1] == width:
        return Sketcher(past.split.sketch_units, shape)
    some = read(np.sort(order[: min(max(CELLS // width, 50), 1000)]))
    return Sketcher(sketch_units(some), shape)


def linked_groups(count: int, marks: list[np.ndarray]) -> np.ndarray:
    """The number of each sample's group. Samples with an equal mark other than 0 share one."""
    rows, firsts = [], []
    for each in marks:
        marked = np.flatnonzero(each)
        _, first, kind = np.unique(each[marked], return_index=True, return_inverse=True)
        rows.append(marked)
        firsts.append(marked[first][kind])
    return _connected(count, np.concatenate(rows), np.concatenate(firsts))


def _connected(count: int, ours: np.ndarray, theirs: np.ndarray) -> np.ndarray:
    """The number of each sample's component, where each of `ours` is linked to one of `theirs`."""
    from scipy.sparse import coo_matrix
    from scipy.sparse.csgraph import connected_components

    graph = coo_matrix((np.ones(len(ours)), (ours, theirs)), shape=(count, count))
    return connected_components(graph, directed=False)[1]


def _counts(values: np.ndarray) -> np.ndarray:
    """For each value, how often it occurs."""
    _, kind, counts = np.unique(values, return_inverse=True, return_counts=True)
    return counts[kind]


def joint_hashes(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """One 64-bit hash for each pair of hashes."""
    return first + np.uint64(0x9E3779B97F4A7C15) * second.astype(np.uint64)


def _numbered(keys: np.ndarray) -> np.ndarray:
    """The hashes `keys`, made distinct by mixing in which occurrence of its value each is."""
    by_key = np.argsort(keys, kind="stable")
    occurrence = np.empty(len(keys), np.uint64)
    occurrence[by_key] = np.arange(len(keys)) - np.searchsorted(keys[by_key], keys[by_key])
    return keys + np.uint64(0xC2B2AE3D27D4EB4F) * occurrence


def _lowest_roles(wanted: np.ndarray, among: np.ndarray, roles: np.ndarray) -> np.ndarray:
    """For each hash `wanted`, the lowest of the `roles` that it has `among` those, or `UNUSED`."""
    if not len(among):
        return np.full(len(wanted), UNUSED)
    lowest_first = np.argsort(roles, kind="stable")
    at = _positions(wanted, among[lowest_first])
    return np.where(at >= 0, roles[lowest_first][at], UNUSED)


def _positions(wanted: np.ndarray, among: np.ndarray) -> np.ndarray:
    """Return the index in `among` at which each hash `wanted` first occurs, or else −1."""
    values, first = np.unique(among, return_index=True)
    at = np.searchsorted(values, wanted).clip(max=len(values) - 1)
    return np.where(values[at] == wanted, first[at], -1)
