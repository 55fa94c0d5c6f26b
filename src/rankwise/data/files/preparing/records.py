"""A table's rows as the user wrote them, with the columns that no network sees."""

import numpy as np
import pandas as pd

from rankwise.data.files.content import Column, RawTable
from rankwise.data.files.facts import Records
from rankwise.data.files.options import Options
from rankwise.data.files.phrases import counted, listing
from rankwise.data.files.preparing.cleaning import RowSelection, evenly_spaced
from rankwise.data.files.preparing.gaps import with_gaps
from rankwise.data.files.preparing.groups import IdColumn
from rankwise.data.files.preparing.layout import Layout
from rankwise.data.files.preparing.roles import (
    MAX_CLASSES,
    holds_classes,
    reason_to_set_aside,
    stored_features,
)
from rankwise.data.files.preparing.units import TRANSFORMS
from rankwise.data.single_values import sorted_without_single_values
from rankwise.errors import InputError
from rankwise.record.notes import Note, shareable
from rankwise.seeding import numpy_stream

MAX_AUTO_LEVELS = 100
MAX_ROWS, MAX_COLUMNS, MAX_CELLS = 10_000, 1000, 1_000_000
"""Of the rows that are kept. They bound the time that fitting the columns' forms takes."""


def categorical_columns(table: RawTable, label: int | None, options: Options) -> list[int]:
    """The positions of the columns that `data.categorical` generates beside the features.

    The label may be among them, even if it is a measurement.
    """
    if options.categorical is None:
        return []
    if options.needs_labels:
        raise InputError("data.categorical is for generative models. Remove it.")
    if options.categorical != "auto":
        named = table.pick(options.categorical, "categorical")
        for column in (table.columns[i] for i in named if i != label):
            if (levels := _levels(column)) > MAX_CLASSES:
                raise InputError(
                    f"data.categorical names {column.name}, which has {levels:,} distinct values. "
                    f"A category has at most {MAX_CLASSES:,}. Remove it."
                )
        return named
    wanted = table.pick(options.columns, "columns") or range(len(table.columns))
    excluded, features = table.pick(options.exclude, "exclude"), stored_features(table, options)
    most = min(MAX_AUTO_LEVELS, table.rows // 2)
    found = [
        i
        for i, column in enumerate(table.columns)
        if i in wanted and i not in excluded and i not in features and i != label
        if _is_boolean(column)
        or (reason_to_set_aside(column) in ("text", "code") and _levels(column) <= most)
    ]
    return found + ([] if label is None or label in excluded else [label])


def written_columns(
    table: RawTable, chosen: list[int], label: int | None, options: Options
) -> tuple[dict[str, np.ndarray], list[Note]]:
    """The values of the categorical columns by name, and a note that lists them.

    They are floats for a label that is a measurement, and objects for a category.
    """
    columns = [(table.columns[i], i == label) for i in sorted(chosen)]
    if options.categorical == "auto" and table.labels is not None:
        columns.append((table.labels, True))
    values = {column.name: _values(column, is_label) for column, is_label in columns}
    if not values:
        return {}, []
    said = f"Will generate {counted(len(values), 'more column')} beside the features"
    return values, [shareable(f"{said}: {listing(list(values))}.")]


def keep_records(
    x: np.ndarray,
    names: list[str],
    others: dict[str, np.ndarray],
    label: str | None,
    parts: list[np.ndarray],
    options: Options,
) -> Records:
    """The first rows of each split in the user's units, for fitting and scoring generated rows.

    `x` holds the features after `data.transform`.
    """

    def as_written(values: np.ndarray) -> np.ndarray:
        """Undoes `data.transform` on some values, and rounds off the error that this leaves."""
        values = TRANSFORMS[options.transform][1](values)
        return _without_rounding_error(values) if options.transform else values

    blurred = sorted_without_single_values(x[evenly_spaced(parts[0], len(names))])
    limits = as_written(np.nan_to_num([np.fmin.reduce(blurred), np.fmax.reduce(blurred)]))
    if len(names) + len(others) > MAX_COLUMNS:
        if others:
            raise InputError(f"data.categorical takes at most {MAX_COLUMNS:,} columns in all.")
        return Records([], limits)
    most = min(MAX_ROWS, MAX_CELLS // (len(names) + len(others)))
    splits = [
        dict(zip(names, as_written(x[rows]).T, strict=True))
        | {name: values[rows] for name, values in others.items()}
        for rows in (part[:most] for part in parts)
    ]
    return Records(splits, limits, label)


def with_ordinary_rows(
    parts: list[np.ndarray], chosen: RowSelection, ids: list[IdColumn], seed: int
) -> list[np.ndarray]:
    """The `parts`, with their shares of the incomplete and repeated rows that no network gets.

    Such rows belong to what a generated table should be like. Each joins its ID's other rows.
    """
    rows, rng = chosen.ordinary_removed, numpy_stream(seed, "removed rows")
    if not len(rows) or chosen.options.delay:
        return parts
    ends = np.cumsum([len(part) for part in parts]) / len(chosen.rows)
    roles = np.searchsorted(ends, rng.random(len(rows)))
    for each in ids:
        for role, part in enumerate(parts):
            roles[np.isin(each.hashes[rows], np.setdiff1d(each.hashes[part], 0))] = role
    return [rng.permutation(np.append(part, rows[roles == k])) for k, part in enumerate(parts)]


def second_file_records(
    layout: Layout, table: RawTable, records: Records, rows: np.ndarray
) -> dict[str, np.ndarray]:
    """The `rows` of `data.test_path` in the user's units, in those columns of `records` it has."""
    known = records.splits[0]
    found = dict(zip(layout.names, table.matrix(layout.match(table)).T, strict=True))
    others = list(known)[len(found) :]
    for name, at in zip(others, table.find(others), strict=True):
        column = table.labels if at is None else table.columns[at]
        if column is not None and column.name == name:
            found[name] = _values(column, known[name].dtype != object)
    found = with_gaps(found, layout.gaps)
    return {name: values[rows[:MAX_ROWS]] for name, values in found.items()}


def _without_rounding_error(values: np.ndarray) -> np.ndarray:
    """Rounds values to 12 digits, since expm1(log1p(10)) is not quite 10."""
    return np.char.mod("%.12g", values).astype(np.float64)


def _values(column: Column, is_label: bool) -> np.ndarray:
    """A category's cells as objects, with None for gaps; or a measured label's as floats."""
    if is_label and column.numbers is not None and not holds_classes(column):
        return column.numbers.astype(np.float64)
    cells = pd.Series(column.written())
    if column.is_boolean:
        cells = cells.map({0: False, 1: True})
    elif column.text is not None and column.numbers is None:
        cells = cells.str.strip()
    return cells.astype(object).where(cells.notna() & (cells != ""), None).to_numpy(copy=True)


def _is_boolean(column: Column) -> bool:
    """Whether a column holds true and false, by its type or its text."""
    if column.text is None or column.numbers is None:
        return column.is_boolean
    cells = {cell.strip().lower() for cell in column.text.unique().to_pylist() if cell}
    return not cells.isdisjoint(("true", "false"))


def _levels(column: Column) -> int:
    """The number of distinct values in a column."""
    return len(pd.unique(column.written()))
