"""Dividing a user's samples, so that the held-out ones are independent of all that trained.

There is one rule: samples that belong together lie in one split, and a sample that the network has
met is not tested. Where that cannot be had, the split names the `Dependence`.

A given test split is kept whole. Training rows that share a group with it are left out, as long as
half of them remain. Up to 5% of its own rows are left out if the network has met them.
"""

from dataclasses import replace

import numpy as np

from rankwise.data.files.phrases import counted
from rankwise.data.holdout.copies import repeats_too_many
from rankwise.data.holdout.drawing import (
    draw_groups,
    draw_in_time,
    lowest_by_group,
    spread_over_groups,
)
from rankwise.data.holdout.near_copies import cell_hashes, cell_size
from rankwise.data.holdout.samples import MIN_GROUPS, Samples, joint_hashes, linked_groups
from rankwise.errors import InputError
from rankwise.record.bracket import Dependence
from rankwise.record.notes import Note, shareable
from rankwise.record.split import TEST, TRAIN, UNUSED, VALIDATION, Past, StoredSplit
from rankwise.settings.data import MIN_SPLIT

MAX_LEFT_OUT = 0.05
"""At most this share of the test samples is left out because the network has met them."""
NO_HASHES = np.zeros(0, np.uint64)


def divide_samples(
    samples: Samples, seed: int, past: Past, trained_on: np.ndarray | None = None
) -> tuple[StoredSplit, list[Note]]:
    """Divide samples into training, validation and test, and return that split with notes on it.

    Copies and groups stay in one split, a series is split in time, and what the network met in its
    `past` is kept out of the test split. A run's own stored split is reused for the same samples.
    `trained_on` is a mask of the samples that a network from elsewhere was trained on.
    """
    if past.split and past.is_own and _same_samples(samples, past.split):
        return past.split, []
    division = _Division(samples, past, trained_on)
    if past.by_row:
        alone, unknown = np.arange(len(samples.given)), np.full(len(samples.given), UNUSED)
        roles = draw_groups(samples.order, alone, samples.given, unknown, samples.held)
    elif samples.window:
        roles = draw_in_time(samples.order, samples.given, samples.held, samples.window)
        division.notes.append(
            shareable("Split the series in time: training, then validation, then test.")
        )
    else:
        roles = division.drawn()
    return division.stored(roles, seed), division.notes


def _same_samples(samples: Samples, split: StoredSplit) -> bool:
    """Whether these are the samples and labels that `split` was drawn for, in the same order."""
    return np.array_equal(samples.keys, joint_hashes(split.contents, split.labels))


class _Division:
    """The work of splitting some samples: their groups, their earlier roles, and notes on both."""

    def __init__(self, samples: Samples, past: Past, trained_on: np.ndarray | None) -> None:
        self.samples, self.past, self.notes = samples, past, list[Note]()
        self.dependence = Dependence.SERIES if samples.window else None
        self.usable = np.zeros(len(samples.given), bool)
        self.usable[samples.order] = True
        self.usable &= samples.given < UNUSED
        self.earlier, self.whole = np.full(len(self.usable), UNUSED, np.int8), True
        if trained_on is not None:
            self.earlier[trained_on] = TRAIN
        marks = [samples.copies() * self.usable, samples.near_copies() * self.usable]
        self.copies = linked_groups(len(self.usable), marks)
        self.groups = self._groups()
        if past.split:
            roles, self.whole = samples.earlier_roles(past.split)
            free = self.usable & (samples.given == TRAIN)
            if 2 * (roles[free] == TEST).sum() > free.sum():  # an earlier test file is now the data
                roles[free & (roles == TEST)] = UNUSED
            self.earlier = np.minimum(self.earlier, roles)
        self.by_group = lowest_by_group(self.groups, self.earlier)
        for ids in samples.ids:
            known = np.isin(ids, past.split.met_ids if past.split else NO_HASHES)
            met = lowest_by_group(self.groups, np.where(known, TRAIN, UNUSED)) == TRAIN
            self.by_group[met & (self.by_group >= TEST)] = TRAIN
        if past.refusal and (self.by_group[self.usable & (samples.given < TEST)] < TEST).any():
            raise InputError(past.refusal)

    def _groups(self) -> np.ndarray:
        """Each sample's group: those that are copies or share an ID have one number.

        Every sample stands alone if there would be too few groups to hold any out.

        That is recorded in `dependence`, and what was found is added to `notes`.
        """
        samples, copies, count = self.samples, self.copies, len(self.usable)
        groups = linked_groups(count, [1 + copies, *(ids * self.usable for ids in samples.ids)])
        if len(np.unique(groups[self.usable])) == self.usable.sum():
            return np.arange(count)
        free = self.usable & (samples.given == TRAIN) & (self.earlier == UNUSED)
        if 0 < len(np.unique(groups[free])) < (2 if (samples.given == TEST).any() else MIN_GROUPS):
            self.notes.append(
                shareable("There are too few groups to hold any out, so the rows were split.")
            )
            self.dependence = self.dependence or Dependence.FEW_GROUPS
            return np.arange(count)
        if repeats := count - len(np.unique(copies)):
            self.notes.append(
                shareable(
                    f"Found {counted(repeats, 'repeated sample')} that chance cannot explain."
                )
            )
        found = counted(len(np.unique(groups[self.usable])), "group")
        self.notes.append(shareable(f"Kept each of {found} in one split."))
        return groups

    def drawn(self) -> np.ndarray:
        """Assign each sample to training, validation, test or none, by whole groups.

        A test split that the user gave is kept, without a few samples that the network has met, and
        the rest of its groups leave training. This adds to `notes`, and may set `dependence`.
        """
        given = np.where(self.usable, self.samples.given, UNUSED)
        has_test = (given == TEST).any()
        tested = (given == TEST) if has_test else self.usable & (self.earlier == TEST)
        met = tested & (self.by_group < TEST)
        if met.sum() > MAX_LEFT_OUT * tested.sum():
            self.dependence = self.dependence or Dependence.SEEN
        elif has_test and met.any():
            given[met] = UNUSED
            left_out = counted(int(met.sum()), "test sample")
            self.notes.append(shareable(f"Left out {left_out} that the network has already met."))
        if has_test:  # it stands in for the earlier test split, which stays out of training
            given[(given == TRAIN) & (self.by_group == TEST)] = UNUSED
        for role in (TEST, VALIDATION):
            given = self._kept_apart(given, role)
        order = self.samples.order
        return draw_groups(order, self.groups, given, self.by_group, self.samples.held)

    def _kept_apart(self, given: np.ndarray, role: int) -> np.ndarray:
        """Return the roles, without the samples that share a group with the held-out `role`.

        Training samples, and for the test split also validation samples, become unused, and a note
        says how many. Nothing changes if under half of the training samples would stay.
        """
        shared = (given < role) & np.isin(self.groups, self.groups[given == role])
        left = ((given == TRAIN) & ~shared).sum()
        if not shared.any() or left < max((given == TRAIN).sum() / 2, 3 * MIN_SPLIT):
            return given
        name = "test" if role == TEST else "validation"
        self.notes.append(
            shareable(
                f"Left {counted(int(shared.sum()), 'sample')} out of training, since the {name} "
                "split has their copies or their IDs."
            )
        )
        given = np.where(shared, UNUSED, given)
        if (given == VALIDATION).sum() < MIN_SPLIT:
            given[given == VALIDATION] = UNUSED
        return given

    def stored(self, roles: np.ndarray, seed: int) -> StoredSplit:
        """Build the `StoredSplit` that these `roles` make, with all that the network met before.

        Its `dependence` says why the test samples are not independent, if they are not.
        """
        samples, past = self.samples, self.past.split
        roles = np.where(self.usable, roles, UNUSED).astype(np.int8)
        parts = [samples.order[roles[samples.order] == role] for role in (TRAIN, VALIDATION, TEST)]
        grouped = not np.array_equal(self.groups, np.arange(len(roles)))
        if grouped and not self.past.by_row:
            parts = [spread_over_groups(part, self.groups) for part in parts]
        train, validation, test = (part.astype(np.int32) for part in parts)
        earlier = past if past and samples.has_cells_of(past) else None
        met_cells = np.zeros((0, 2), np.uint64)
        met_contents, met_labels = (past.met_contents, past.met_labels) if past else [NO_HASHES] * 2
        # Where the earlier samples are all here, their roles say that they were met.
        met = past.roles < (TRAIN if self.whole else TEST) if past else None
        if past:
            met_contents = np.concatenate([met_contents, past.contents[met]])
            met_labels = np.concatenate([met_labels, past.labels[met]])
        if earlier:
            met_cells = np.concatenate([earlier.met_cells, earlier.cells[met]])
        pool = test if (samples.given == TEST).any() else np.concatenate(parts)
        sizes = np.unique(self.groups[pool], return_counts=True)[1]
        size = earlier.cell_size if earlier else self._cell_size()
        split = StoredSplit(
            seed,
            train,
            validation,
            test,
            contents=samples.contents,
            labels=samples.labels,
            cells=cell_hashes(samples.sketches, size),
            cell_size=size,
            sketch_units=samples.sketch_units,
            roles=np.minimum(roles, self.earlier),
            groups=self.groups.astype(np.int32)[: None if grouped else 0],
            group_sizes=sizes[: None if grouped else 0],
            met_contents=met_contents,
            met_labels=met_labels,
            met_cells=met_cells,
            met_ids=np.union1d(past.met_ids if past else NO_HASHES, samples.met_ids(roles)),
        )
        return replace(split, dependence=self.dependence or self._audit(roles, split))

    def _cell_size(self) -> float:
        """The side of the grid cells by which a later run recognises these samples once rounded."""
        if not len(sketches := self.samples.sketches):
            return 0.0
        rows = np.flatnonzero(self.usable)
        return cell_size(sketches[rows[np.unique(self.copies[rows], return_index=True)[1]]])

    def _audit(self, roles: np.ndarray, split: StoredSplit) -> Dependence | None:
        """Why the finished split's test samples are not independent, or None if they are."""
        samples, tested = self.samples, roles == TEST
        if (self.by_group[tested] < TEST).any():
            return Dependence.SEEN
        if (lowest_by_group(self.groups, roles)[tested] < TEST).any():
            return Dependence.SHARED
        if samples.read is None:
            return None
        # Where chance explains each single repeat, there may still be too many of them.
        new, met = samples.keys[tested], joint_hashes(split.met_contents, split.met_labels)
        if repeats_too_many(samples.keys[tested & (self.earlier == UNUSED)], met):
            return Dependence.SEEN
        if (samples.given == TEST).any() and repeats_too_many(
            new, samples.keys[split.roles < TEST]
        ):
            return Dependence.SHARED
        return None
