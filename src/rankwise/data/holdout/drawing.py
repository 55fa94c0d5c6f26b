"""Giving each sample its role. Arrays here have an entry for each of the data's positions.

`order` holds the usable positions in random order, and `groups` each sample's group, as a number
below the count of samples.
"""

import numpy as np

from rankwise.record.split import TEST, TRAIN, UNUSED, VALIDATION
from rankwise.settings.data import MIN_SPLIT


def lowest_by_group(groups: np.ndarray, roles: np.ndarray) -> np.ndarray:
    """For each sample, the lowest of `roles` in its group."""
    lowest = np.full(len(groups), UNUSED, roles.dtype)
    np.minimum.at(lowest, groups, roles)
    return lowest[groups]


def shuffled_groups(order: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the distinct groups of the samples in `order`, in the random order that it gives.

    A large group is no more likely to come early.
    """
    rows = np.sort(order)
    firsts = rows[np.unique(groups[rows], return_index=True)[1]]
    return groups[order[np.isin(order, firsts)]]


def draw_groups(
    order: np.ndarray, groups: np.ndarray, given: np.ndarray, earlier: np.ndarray, held: int
) -> np.ndarray:
    """The `given` roles, with whole training groups moved to each held-out split that is empty.

    Such a split gets the groups whose `earlier` role it is, and of the groups that had none, the
    share that `held` samples are of all the training samples.
    """
    pool = order[given[order] == TRAIN]
    sizes = np.bincount(groups[pool], minlength=len(groups))
    was = np.full(len(groups), UNUSED)
    was[groups] = earlier
    candidates = shuffled_groups(pool, groups)
    new = candidates[was[candidates] == UNUSED]
    count = round(held * len(new) / max(len(pool), 1))
    by_group = np.full(len(groups), TRAIN)
    for role in (VALIDATION, TEST):
        if (given[order] == role).any():
            continue
        by_group[candidates[was[candidates] == role]] = role
        by_group[new[by_group[new] == TRAIN][:count]] = role
        # A split that is still too small takes more, and first those that no network has met.
        left = candidates[(by_group[candidates] == TRAIN) & (was[candidates] != TEST)]
        left = left[np.argsort(-was[left], kind="stable")]
        lacking = MIN_SPLIT - sizes[by_group == role].sum()
        by_group[left[np.cumsum(sizes[left]) - sizes[left] < lacking]] = role
    roles = given.copy()
    roles[pool] = by_group[groups[pool]]
    return roles


def draw_in_time(order: np.ndarray, given: np.ndarray, held: int, window: int) -> np.ndarray:
    """The `given` roles, with the last windows of a series held out, and test after validation.

    Only a held-out split that `given` lacks is drawn, from the training windows.
    The windows that overlap two splits are unused, unless those are half of the training windows.
    """
    rows = np.sort(order[given[order] == TRAIN])
    wanted = [role for role in (TEST, VALIDATION) if not (given[order] == role).any()]
    gap = window - 1 if 2 * len(wanted) * (window - 1) < len(rows) - len(wanted) * held else 0
    roles = given.copy()
    for role in wanted:
        taken, rows = rows[-held:], rows[:-held]
        overlapping = rows >= taken[0] - gap
        roles[taken], roles[rows[overlapping]] = role, UNUSED
        rows = rows[~overlapping]
    return roles


def spread_over_groups(part: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Reorders a split so that any start has each group's fair share of samples, in many groups."""
    place = np.empty(len(groups), int)
    shuffled = shuffled_groups(part, groups)
    place[shuffled] = np.arange(len(shuffled))
    places = place[groups[part]]
    by_group = np.argsort(places, kind="stable")
    turn = np.empty(len(part), int)
    turn[by_group] = np.arange(len(part)) - np.searchsorted(places[by_group], places[by_group])
    return part[np.argsort((turn + (places + 0.5) / len(shuffled)) / np.bincount(places)[places])]
