"""`data.group`: the columns of IDs whose rows belong together, such as one patient's."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from rankwise.data.files.content import (
    CLERICAL_NAME,
    ID_NAME,
    INDIVIDUAL_NAME,
    OCCASION_NAME,
    Column,
    RawImages,
    RawTable,
    is_whole,
)
from rankwise.data.files.options import Options
from rankwise.data.files.preparing.roles import find_label, spelled_label
from rankwise.data.holdout.copies import text_hashes
from rankwise.data.holdout.samples import MIN_GROUPS

MANY_VALUES = 20
"""A column with fewer values may well be a category that decides the label."""


@dataclass(frozen=True)
class IdColumn:
    """A column that may group the rows."""

    name: str
    hashes: np.ndarray
    """Of each row's ID, or 0 where it has none."""
    rank: int
    """0 if it names individuals, 1 for another ID, and 2 for a counter or a saved index."""


def id_columns(content: RawTable | RawImages, options: Options) -> list[IdColumn]:
    """Finds the columns that may group the rows: `data.group`, or a classifier's likely IDs.

    Those that repeat are marked as IDs, so that they are no features. A network keeps the features
    that it was trained with. For one from elsewhere, those are taken to include such as `session`.
    """
    table = _with_annotations(content)
    if options.group is not None:
        named = [] if options.group == "none" else table.pick(options.group, "group")
        found = [(table.columns[i], 0) for i in named]
    elif options.needs_labels:
        label = find_label(content, options) if isinstance(content, RawTable) else None
        target = content.labels if label is None else table.columns[label]
        classes = pd.factorize(target.written() if target else np.empty(0))[0]
        found = [
            (column, rank)
            for column in table.columns
            if column is not target and len(classes) == table.rows
            if (rank := _rank(column, classes)) is not None and _divides_classes(column, classes)
        ]
    else:
        found = []
    columns = [IdColumn(column.name, id_hashes(column), rank) for column, rank in found]
    features = options.earlier_features
    for (column, rank), ids in zip(found, columns, strict=True):
        kept = options.past.by_row or column.name in features or (options.pretrained and rank > 0)
        column.is_group = (options.group is not None or has_repeats(ids.hashes)) and not kept
    return columns


def _with_annotations(content: RawTable | RawImages) -> RawTable:
    """A table of the content's own columns, and then of those that came beside it."""
    own, rows = (
        ([], len(content.pixels))
        if isinstance(content, RawImages)
        else (content.columns, content.rows)
    )
    beside = [column for column in content.annotations if len(column.written()) == rows]
    return RawTable(content.source, own + beside, rows, named=False)


def grouping_columns(
    columns: list[IdColumn], second: RawTable | RawImages | None
) -> tuple[list[IdColumn], bool]:
    """The columns that group the rows, with the IDs of any `second` file after their own.

    They are those of the lowest rank that repeats. Individuals are always among them, since one may
    come again in a later file. The flag says whether that file has every column that it needs.
    """
    chosen, complete, test = list[IdColumn](), True, second and _with_annotations(second)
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
    """The hash of each row's ID in a column. 7, 7.0 and 007 are one ID, and so are P7 and p7.

    Merged cells are exported with the ID in their first row only, so it holds for the gaps below.
    """
    codes, distinct = pd.factorize(column.written(), use_na_sentinel=False)
    hashes = text_hashes(np.array([spelled_label(str(each)).casefold() for each in distinct]))[
        codes
    ]
    written = hashes > 0
    merged = written[0] and (written.mean() < 0.5 or not has_repeats(hashes))
    return hashes[written][written.cumsum() - 1] if merged else hashes


def has_repeats(hashes: np.ndarray) -> bool:
    """Whether any ID occurs twice among these hashes. Missing ones do not count."""
    present = hashes[hashes > 0]
    return len(np.unique(present)) < len(present)


def _rank(column: Column, classes: np.ndarray) -> int | None:
    """A column's priority for grouping rows, as `IdColumn.rank`, or None if it is no ID.

    Under a name that only suggests one, such as `subject`, a few values are a category. A name such
    as `eid` or `account_number` needs more: equal values are adjacent or share their class, or the
    name ends in "id" and the values are text.
    """
    individual = INDIVIDUAL_NAME.fullmatch(column.name)
    if column.is_id():
        named = column.numbers is None or ID_NAME.fullmatch(column.name)
        return 0 if individual else 1 if named else 2
    if column.numbers is not None and not is_whole(column.numbers):
        return None
    named = individual or OCCASION_NAME.fullmatch(column.name)
    if not (named or CLERICAL_NAME.fullmatch(column.name)):
        return None
    codes, distinct = pd.factorize(id_hashes(column))
    if len(distinct) < MIN_GROUPS:
        return None
    if named or (column.numbers is None and column.name.lower().endswith("id")):
        return 0 if individual else 1
    adjacent = np.count_nonzero(np.diff(codes)) < len(distinct)
    alike = len(distinct) >= MANY_VALUES and _share_classes(codes, classes)
    return 1 if len(distinct) < len(codes) / 2 and (adjacent or alike) else None


def _share_classes(codes: np.ndarray, classes: np.ndarray) -> bool:
    """Whether rows with one code differ in class under a tenth as often as any two rows do."""
    order = np.argsort(codes, kind="stable")
    differ = np.diff(classes[order])[np.diff(codes[order]) == 0] != 0
    shares = np.unique(classes, return_counts=True)[1] / len(classes)
    return bool(differ.sum() < 0.1 * len(differ) * (1 - shares @ shares))


def _divides_classes(column: Column, classes: np.ndarray) -> bool:
    """Whether an ID says more than the class. A `species_id` beside the species does not."""
    ids = pd.factorize(column.written())[0]
    return not np.array_equal(ids, classes)
