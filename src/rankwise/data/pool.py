"""Ordering training samples by their content alone, for `model.pick`. Imports no torch.

Pick-to-Learn must make the same picks from any set that holds them. So no order here depends on a
row's position, or on which other rows there are.
"""

import numpy as np

from rankwise.data.holdout.copies import hashed
from rankwise.seeding import derive_seed


def content_hashes(x: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each sample's exact values together with its label."""
    pairs = zip(x, labels.tolist(), strict=True)
    return hashed(row.tobytes() + str(label).encode() for row, label in pairs)


class Pool:
    """The members that can be picked: single training rows, or whole groups of them.

    Members are numbered from 0. Each has a `key`, which is a hash of its rows' content.
    """

    def __init__(self, hashes: np.ndarray, groups: np.ndarray | None, seed: int) -> None:
        """Form the members from each row's `content_hashes`, and from its group if it has one."""
        groups = np.arange(len(hashes)) if groups is None else groups
        _, self.member_of, self.sizes = np.unique(groups, return_inverse=True, return_counts=True)
        self._rows = np.lexsort((hashes, self.member_of))
        self._starts = np.cumsum(self.sizes) - self.sizes
        self.keys, self.seed = np.add.reduceat(hashes[self._rows], self._starts), seed

    def __len__(self) -> int:
        return len(self.keys)

    def rows_of(self, members: np.ndarray) -> np.ndarray:
        """The rows of these members, one member after another."""
        sizes = self.sizes[members]
        offsets = np.repeat(self._starts[members] - (np.cumsum(sizes) - sizes), sizes)
        return self._rows[offsets + np.arange(sizes.sum())]

    def members_of(self, rows: np.ndarray) -> np.ndarray:
        """The members that these rows belong to, in the order in which they first occur."""
        members = self.member_of[rows]
        return members[np.sort(np.unique(members, return_index=True)[1])]

    def shuffled(self, round_number: int, members: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Put `members` in one round's order, and return them with their draws, from 0 up to 1.

        A draw is a hash of the seed, the round and the member's key. Of equal members only one is
        returned, so that a round does not spend its picks on copies.
        """
        draws = self.keys[members] ^ np.uint64(derive_seed(self.seed, "pick", round_number))
        for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1)):
            draws = (draws ^ (draws >> np.uint64(shift))) * np.uint64(factor)  # SplitMix64's mixer
        draws, order = np.unique(draws, return_index=True)
        return members[order], draws / 2.0**64

    def first_picks(
        self, labels: np.ndarray, count: int, table: np.ndarray | None = None
    ) -> np.ndarray:
        """The rows that training starts from: of `count` members, and one for each missing class.

        So the list of classes, which shapes the network, follows from picked rows alone. For a
        `table` that will be scaled, up to `count` more show the units of columns that seldom vary.
        """
        rows = self.rows_of(self.shuffled(0, np.arange(len(self)))[0])
        of_each_class = rows[np.sort(np.unique(labels[rows], return_index=True)[1])]
        first = self.rows_of(self.members_of(rows)[:count])
        members = self.members_of(np.concatenate([first, of_each_class]))
        if table is not None:
            more = self.members_of(_first_to_vary(table, rows))
            members = np.concatenate([members, more[~np.isin(more, members)][:count]])
        return self.rows_of(members)


def _first_to_vary(table: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Those of `rows`, in their order, that hold a column's first or second distinct value."""
    places = set[int]()
    for column in table.T:
        present = np.flatnonzero(~np.isnan(values := column[rows]))
        others = present[values[present] != values[present[:1]]]
        places.update(present[:1], others[:1])
    return rows[sorted(places)]
