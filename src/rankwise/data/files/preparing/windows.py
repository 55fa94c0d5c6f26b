"""`data.delay`: a time series as overlapping windows, whose dimension is that of its dynamics."""

from collections.abc import Sequence
from dataclasses import replace

from rankwise.data.files.content import Column, RawTable
from rankwise.data.files.options import Options
from rankwise.data.files.preparing.roles import choose_features, find_label
from rankwise.data.files.reading.limits import check_table
from rankwise.errors import InputError
from rankwise.record.notes import shareable


def lagged_names(names: Sequence[str], length: int) -> list[str]:
    """The column names of a window, such as "volts t+0" to "volts t+9"."""
    return [f"{name} t+{lag}" for lag in range(length) for name in names]


def windows(table: RawTable, used: list[int], names: list[str], length: int) -> RawTable:
    """The table with each row of the columns `used` followed by the next `length` − 1 rows.

    Other columns keep the cells of each window's first row.
    """
    rows = table.rows - length + 1
    if rows < 1:
        raise InputError(f"data.delay={length}, but {table.source} has {table.rows:,} rows.")
    check_table(f"{table.source}, in windows,", rows, length * len(used))
    x = table.matrix(used)
    values = [column for lag in range(length) for column in x[lag : lag + rows].T]
    columns = [_first(column, rows) for column in table.others(used)]
    columns += [Column(*pair) for pair in zip(lagged_names(names, length), values, strict=True)]
    labels = table.labels and _first(table.labels, rows)
    return RawTable(table.source, columns, rows, True, table.notes, table.lines, labels)


def windowed_table(table: RawTable, options: Options) -> tuple[RawTable, Options, list[str]]:
    """Turns a series into a table whose rows are windows of `data.delay` rows.

    Returns that table, options that pick its lagged columns, and the original features' names.
    """
    length, label = options.delay or 1, find_label(table, options)
    used, notes = choose_features(table, label, options)
    names = [table.names[i] for i in used]
    angles = [table.names[i] for i in table.pick(options.periodic, "periodic")]
    table.notes += [*notes, shareable(f"Made each row a window of {length:,} rows (data.delay).")]
    windowed = windows(table, used, names, length)  # it refuses too many, before they are named
    chosen = replace(
        options,
        columns=lagged_names(names, length),
        exclude=None,
        periodic=lagged_names(angles, length),
        label=options.label if label is None else table.names[label],
    )
    return windowed, chosen, names


def _first(column: Column, rows: int) -> Column:
    """A column cut to its first `rows` cells."""
    return replace(
        column,
        numbers=None if column.numbers is None else column.numbers[:rows],
        text=None if column.text is None else column.text[:rows],
    )
