"""`data.group`: the columns of IDs whose rows belong together, such as one patient's."""

import re
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rankwise.data.files.content import ID_NAME, Column, RawTable, is_whole
from rankwise.data.files.options import Options
from rankwise.data.files.preparing.roles import find_label, spelled_label
from rankwise.data.holdout.copies import text_hashes
from rankwise.data.holdout.samples import MIN_GROUPS

INDIVIDUAL = re.compile(
    r"(?i)(patient|subject|subj|participant|person|individual|respondent|user|customer|client"
    r"|student|speaker|writer|donor|animal|mouse|rat|household|family|mrn)"
    r"[\W_]?(id|no\.?|nr\.?|num|number|code|name|key|#)?"
)
OCCASION = re.compile(
    r"(?i)(session|recording|video|series|visit|case|study|specimen|slide|device|group)"
    r"[\W_]?(id|no\.?|nr\.?|num|number|code|key|#)|session|recording|video|series|specimen|slide"
)
CLERICAL = re.compile(r"(?i).*(id|number|code|key|[\W_](no|nr|num)\.?|#)")
"""Such a name may be a measurement's, like `acid`. It is an ID if equal values are adjacent."""


@dataclass(frozen=True)
class IdColumn:
    """A column that may group the rows."""

    name: str
    hashes: np.ndarray
    """Of each row's ID, or 0 where it has none."""
    rank: int
    """0 if it names individuals, 1 for another ID, and 2 for a counter or a saved index."""


def id_columns(table: RawTable, options: Options) -> list[IdColumn]:
    """The columns that may group the rows: `data.group`, or for a classifier each likely ID.

    Those that repeat are marked as IDs, so that they are no features. A likely ID is an ID column,
    a name such as `subject` or `session` with at least 5 values, or a name such as `hospitalid` or
    `account_number` whose equal values are adjacent.
    """
    if options.group is not None:
        named = [] if options.group == "none" else table.pick(options.group, "group")
        found = [(table.columns[i], 0) for i in named]
    elif options.needs_labels:
        label = find_label(table, options)
        target = table.labels if label is None else table.columns[label]
        found = [
            (column, rank)
            for column in table.columns
            if column is not target and (rank := _rank(column)) is not None
            if target is None or not _same_partition(column, target)
        ]
    else:
        found = []
    columns = [IdColumn(column.name, id_hashes(column), rank) for column, rank in found]
    layout = options.past.layout or {}
    features = (layout.get("series") or layout).get("names", ())
    for (column, _), ids in zip(found, columns, strict=True):
        trained_with = options.past.by_row or column.name in features
        column.is_group = (
            options.group is not None or has_repeats(ids.hashes)
        ) and not trained_with
    return columns


def grouping_columns(columns: list[IdColumn], test: RawTable | None) -> tuple[list[IdColumn], bool]:
    """The columns that group the rows, with the IDs of any `test` file after their own.

    They are those of the lowest rank that repeats. Individuals are always among them, since one may
    come again in a later file. The flag says whether `test` has every column that it needs.
    """
    chosen, complete = list[IdColumn](), True
    for ids in sorted(columns, key=lambda ids: ids.rank):
        if any(each.rank < ids.rank and has_repeats(each.hashes) for each in chosen):
            break
        at = test.find([ids.name])[0] if test else None
        more = np.zeros(test.rows if test else 0, np.uint64)
        if test and at is not None:
            more = id_hashes(test.columns[at])
        if ids.rank == 0 or has_repeats(ids.hashes) or has_repeats(more):
            complete &= not test or at is not None or ids.rank == 2 or not has_repeats(ids.hashes)
            if ids.rank == 2:  # a counter starts anew in each file, so it links no two files
                more = more * np.uint64(3)
            chosen.append(IdColumn(ids.name, np.concatenate([ids.hashes, more]), ids.rank))
    return chosen, complete


def id_hashes(column: Column) -> np.ndarray:
    """The hash of each row's ID in a column. 7, 7.0 and 007 are one ID, and so are P7 and p7."""
    codes, distinct = pd.factorize(column.written(), use_na_sentinel=False)
    return text_hashes(np.array([spelled_label(str(each)).casefold() for each in distinct]))[codes]


def has_repeats(hashes: np.ndarray) -> bool:
    """Whether any ID occurs twice among these hashes. Missing ones do not count."""
    present = hashes[hashes > 0]
    return len(np.unique(present)) < len(present)


def _rank(column: Column) -> int | None:
    """A column's priority for grouping rows, as `IdColumn.rank`, or None if it is no ID.

    Under a name that only suggests one, such as `subject`, a few values are a category.
    """
    individual = INDIVIDUAL.fullmatch(column.name)
    if column.is_id():
        named = column.numbers is None or ID_NAME.fullmatch(column.name)
        return 0 if individual else 1 if named else 2
    if column.numbers is not None and not is_whole(column.numbers):
        return None
    named = individual or OCCASION.fullmatch(column.name)
    if not (named or CLERICAL.fullmatch(column.name)):
        return None
    codes, distinct = pd.factorize(column.written(), use_na_sentinel=False)
    adjacent = np.count_nonzero(np.diff(codes)) < len(distinct) < len(codes) / 2
    return (0 if individual else 1) if len(distinct) >= MIN_GROUPS and (named or adjacent) else None


def _same_partition(column: Column, label: Column) -> bool:
    """Whether an ID only numbers the classes, as a `species_id` beside the species does."""
    ids, classes = pd.factorize(column.written())[0], pd.factorize(label.written())[0]
    return np.array_equal(ids, classes)
