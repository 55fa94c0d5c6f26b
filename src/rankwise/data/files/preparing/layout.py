"""How a user's data became a model's samples, kept with the run to repeat and to undo."""

import math
from dataclasses import dataclass, field, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from rankwise.data.files.content import ID_NAME, Column, RawImages, RawTable
from rankwise.data.files.options import Options
from rankwise.data.files.phrases import counted, listing
from rankwise.data.files.preparing.gaps import gap_mask
from rankwise.data.files.preparing.roles import find_ids, set_aside_note
from rankwise.data.files.preparing.units import TRANSFORMS, Units, check_and_transform
from rankwise.data.files.preparing.windows import windows
from rankwise.data.files.reading import as_array, read, read_values
from rankwise.data.files.reading.arrays import check_real, load_npy
from rankwise.data.files.reading.images import UNBOUNDED, with_channels
from rankwise.data.files.reading.spelling import parse_columns
from rankwise.errors import InputError
from rankwise.record.notes import Note, shareable

TRANSPOSED = "rankwise.transposed"


@dataclass(frozen=True)
class Rows:
    """The prepared samples `x` of a further file, in its order, with their IDs and notes."""

    x: np.ndarray
    ids: tuple[str, np.ndarray] | None = None
    """The name and the values of the column that identifies the rows, or the images' files."""
    notes: tuple[Note, ...] = ()


@dataclass(frozen=True, eq=False)
class Layout:
    """The fitted preparation of a file, which prepares further data alike and can be undone."""

    shape: list[int]
    """Of one prepared sample."""
    class_names: list[str] = field(default_factory=list)
    range: list[float] | None = None
    reading: dict[str, Any] = field(default_factory=dict)
    """The options that a further file is read with."""
    span: list[float] | None = None
    names: list[str] = field(default_factory=list)
    """The columns that were kept."""
    all_names: list[str] = field(default_factory=list)
    named: bool = False
    constants: dict[str, float] = field(default_factory=dict)
    counts: list[bool] = field(default_factory=list)
    corner: str | None = None
    transform: str | None = None
    units: Units | None = None
    class_folders: bool = False
    split_folders: bool = False
    series: dict[str, Any] | None = None
    """Under `data.delay`: the window's `length`, and the names before windows were made."""
    gaps: dict[str, list[float]] = field(default_factory=dict)
    """For each column, the values such as −999 that were found to stand for a gap."""

    @classmethod
    def from_plain(cls, plain: dict[str, Any]) -> "Layout":
        """The layout that a run stored with `to_plain`. Its arrays may have become tensors."""
        arrays = {key: as_array(value) for key, value in (plain["units"] or {}).items()}
        return cls(**{**plain, "units": Units(**arrays) if arrays else None})

    def to_plain(self) -> dict[str, Any]:
        """This layout as the plain containers and arrays that runs store, for `from_plain`."""
        arrays = vars(self.units) if self.units else {}
        units = {key: value for key, value in arrays.items() if value is not None}
        return {**vars(self), "units": units or None}

    @property
    def is_table(self) -> bool:
        """Whether the data was a table, and not images."""
        return self.units is not None

    def prepare(self, values: Any) -> np.ndarray:
        """Prepares samples in the user's units, one a row, as the training data was prepared."""
        if not self.is_table:
            values = as_array(values)
            if values.shape[1:] == (math.prod(self.shape),):
                values = values.reshape(-1, *self.shape)
        return self.rows(read_values(values, self._options(transpose=False))).x

    def read(self, path: str | PathLike[str]) -> Rows:
        """Reads a further file, and prepares all its samples like the training data, in order."""
        return self.rows(self.content(Path(path)))

    def content(self, path: Path) -> RawTable | RawImages:
        """Reads a further file with the training file's options, and does not prepare it."""
        return read(path, self._options())

    def windowed(self, content: RawTable | RawImages) -> RawTable | RawImages:
        """Cuts a further series into windows like the training one's. Other data is unchanged."""
        if not self.series or isinstance(content, RawImages):
            return content
        series = dict(self.series)
        length, plain = series.pop("length"), replace(self, constants={}, **series)
        ready = len(content.columns) == len(self.names) and not content.named
        if ready or None not in content.find(self.names):
            return content
        return windows(content, plain.match(content), plain.names, length)

    def rows(self, content: RawTable | RawImages, label: Column | None = None) -> Rows:
        """Prepares every sample of a further table or set of images, in order, removing none.

        `label` is a column that the caller uses, so no note calls it set aside.
        """
        content = self.windowed(content)
        if isinstance(content, RawTable) != self.is_table:
            wanted = "a table" if self.is_table else "images"
            raise InputError(f"{content.source} must hold {wanted}, as the training data did.")
        if isinstance(content, RawImages):
            ends = None if self.span == UNBOUNDED else (0, 1)
            x = self.in_range(with_channels(content.pixels, self.shape[0], ends))
            changed = content.pixels.shape[1] != self.shape[0]
            notes = [shareable(f"Converted to {counted(self.shape[0], 'channel')}.")] * changed
            return Rows(x, file_ids(content), (*content.notes, *notes))
        assert self.units is not None
        used = self.match(content)
        x = self.values(content)
        notes = list(content.notes)
        ids = find_ids(content, used)
        unused = [column.name for column in content.others(used) if column is not label]
        if others := [name for name in unused if not ids or name != ids[0]]:
            notes.append(set_aside_note("other", others))
        notes += filled_note(np.isnan(x).sum(0), self.names)
        check_and_transform(x, content, self.names, self.transform, self.range)
        prepared = self.units.apply(x, np.arange(len(x)))
        return Rows(prepared, ids, tuple(notes))

    def values(self, table: RawTable) -> np.ndarray:
        """A further table's cells in the kept columns, in the user's units, with NaN for gaps."""
        x = table.matrix(self.match(table))
        x[gap_mask(x, self.names, self.gaps)] = np.nan
        return x

    def from_numbers(self, values: np.ndarray) -> np.ndarray:
        """Prepares an array of a table's kept columns, in the user's units. `restore` undoes it."""
        assert self.units is not None
        values = TRANSFORMS[self.transform][0](values)
        return self.units.apply(values, np.arange(len(values)))

    def in_range(self, pixels: np.ndarray) -> np.ndarray:
        """Maps pixels from [0, 1] to `data.range`, if that is set."""
        if self.range is None:
            return pixels
        return pixels * np.float32(self.range[1] - self.range[0]) + np.float32(self.range[0])

    def restore(self, x: Any) -> np.ndarray:
        """Undoes the preparation of samples, to give images or a table's kept columns.

        They are in the user's units, and int64 if all the columns are counts.
        """
        values = as_array(x).astype(np.float64)
        if self.units is None:
            low, high = self.range or (0, 1)
            black, white = self.span or (0, 1)
            pixels = ((values - low) / (high - low)).clip(0, 1)
            return (black + pixels * (white - black)).astype(np.float32)
        with np.errstate(over="ignore"):
            values = TRANSFORMS[self.transform][1](self.units.undo(values))
        return self.counted(values)

    def counted(self, values: np.ndarray) -> np.ndarray:
        """Rounds, in place, the columns that held counts. If all did, the result is int64."""
        values[:, self.counts] = values[:, self.counts].round().clip(0, 2**53) + 0.0
        return (
            values.astype(np.int64) if all(self.counts) and not np.isnan(values).any() else values
        )

    def frame(
        self, restored: np.ndarray, others: dict[str, np.ndarray] | None = None
    ) -> pd.DataFrame:
        """Restored samples as a DataFrame with the user's columns, constants and `others` too.

        It has one sample a row. `write_table` undoes a transposition.
        """
        if not self.is_table:
            flat = restored.reshape(len(restored), -1)
            return pd.DataFrame(flat, columns=[f"x{i + 1}" for i in range(flat.shape[1])])
        columns = {
            name: values.astype(np.int64) if is_count and not np.isnan(values).any() else values
            for name, values, is_count in zip(self.names, restored.T, self.counts, strict=True)
        }
        for name, value in self.constants.items():
            whole = value.is_integer() and abs(value) < 2**53
            columns[name] = np.full(len(restored), int(value) if whole else value)
        columns |= others or {}
        frame = pd.DataFrame({k: columns[k] for k in (*self.all_names, *columns) if k in columns})
        if self.corner is not None:
            frame.attrs[TRANSPOSED] = self.corner
        return frame

    def _options(self, **changes: Any) -> Options:
        """The options with which a further file is read like the training file."""
        size = None if self.is_table else self.shape[1:]
        reading = {key: value for key, value in self.reading.items() if key != "top_folders"}
        return Options(**reading | changes, image_size=size, follows=True, stored=vars(self))

    def match(self, table: RawTable) -> list[int]:
        """Where `table` has each training column: by name if both have names, else by order.

        Raises `InputError` if it lacks one.
        """
        found = table.find(self.names)
        if table.named and None not in found:
            return [at for at in found if at is not None]
        if table.named and self.named:
            missing = [name for name, at in zip(self.names, found, strict=True) if at is None]
            raise InputError(
                f"{table.source} lacks {counted(len(missing), 'column')} that the run was trained "
                f"on: {listing(missing)}. It has {listing(table.names)}. Add or rename them."
            )
        everything = list(range(len(table.columns)))
        numeric = [
            i for i, c in enumerate(table.columns) if c.numbers is not None and not c.is_id()
        ]
        written = {*self.names, *self.constants}
        for present in (everything, numeric):
            for names in (self.all_names, self.names, [n for n in self.all_names if n in written]):
                if len(present) == len(names):
                    position = dict(zip(names, present, strict=True))
                    return [position[name] for name in self.names]
        raise InputError(
            f"{table.source} has {counted(len(everything), 'column')}, and this run needs "
            f"{len(self.names):,}: {listing(self.names)}. Give those, or all of the training "
            "data's columns, with one sample a row."
        )


def base_layout(shape: list[int], options: Options) -> Layout:
    """The part of a layout that follows from the options and the samples' shape alone."""
    keys = ("label", "header", "decimal", "encoding", "sheet", "array", "transpose", "pretrained")
    bounds = None if options.range is None else [float(bound) for bound in options.range]
    reading = {key: getattr(options, key) for key in (*keys, "framing")}
    reading["missing"] = None if options.missing is None else options.missing_cells
    return Layout(shape, range=bounds, reading=reading)


def filled_note(gaps: np.ndarray, names: list[str]) -> list[Note]:
    """The note on filled cells, if there are any, from each column's number of `gaps`."""
    if not gaps.any():
        return []
    cells = counted(int(gaps.sum()), "missing or infinite cell")
    where = listing([names[i] for i in np.flatnonzero(gaps)])
    return [shareable(f"Filled {cells} with the training median, in {where}.")]


def read_rows(path: str | PathLike[str]) -> Rows:
    """Reads a file's numbers unprepared, in float64, for a run whose data has no layout.

    Text and ID columns are set aside. With no training file to fill it from, a gap is an error.
    """
    path = Path(path)
    if path.suffix.lower() == ".npy" and path.is_file():
        array = load_npy(path)
        check_real(array, str(path))
        return Rows(array.astype(np.float64))
    table = read(path, Options())
    if isinstance(table, RawImages):
        return Rows(table.pixels, file_ids(table), tuple(table.notes))
    _assume_decimals(table)
    used = [
        i
        for i, column in enumerate(table.columns)
        if column.numbers is not None and not (column.is_index or ID_NAME.fullmatch(column.name))
    ]
    if not used:
        raise InputError(f"{path} has no rows of numbers. Separate cells by commas, ; or tabs.")
    x = table.matrix(used)
    if np.isnan(x).any():
        row, at = np.argwhere(np.isnan(x))[0]
        cell = str(table.columns[used[at]].written()[row])
        raise InputError(
            f"{path}, {table.place(row)}, column {used[at] + 1}: {cell!r} is not a number. "
            "Correct it, or remove that row or column."
        )
    others = [column.name for column in table.others(used)]
    notes = table.notes + ([set_aside_note("text or ID", others)] if others else [])
    return Rows(x, find_ids(table, used), tuple(notes))


def file_ids(images: RawImages) -> tuple[str, np.ndarray] | None:
    """The images' file names as a column of IDs, or None if they came from an array."""
    return ("file", np.array(images.files, object)) if images.files else None


def _assume_decimals(table: RawTable) -> None:
    """Reads an unclear 1,234 or 1.234 as having decimals, where no `data.decimal` can be set."""
    for column in table.columns:
        if column.flaw and column.text is not None and column.has_unclear_mark:
            cell = column.text[column.flaw[0]].as_py()
            column.numbers = column.flaw = None
            parse_columns([column], "comma" if "," in cell else "point")
            table.notes.append(
                Note(f"Took {cell} in {column.name} to have decimals, not thousands.")
            )
