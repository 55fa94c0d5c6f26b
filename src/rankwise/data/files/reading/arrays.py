"""Values that come with a type: arrays, DataFrames, .npy, .npz and Parquet. None is unpickled."""

import math
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import IO

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import scipy.sparse

from rankwise.data.files.content import GROUP_NAMES, INDIVIDUAL_NAME, Column, RawImages, RawTable
from rankwise.data.files.options import Options
from rankwise.data.files.phrases import listing
from rankwise.data.files.reading.images import from_pixels
from rankwise.data.files.reading.limits import MAX_BYTES, check_limit, check_shape, check_table
from rankwise.data.files.reading.spelling import parse_columns
from rankwise.errors import InputError
from rankwise.record.notes import shareable

SAMPLE_NAMES = ("x", "data", "images", "features", "fea")
LABEL_NAMES = ("y", "labels", "label", "target", "targets", "class", "classes", "gnd")


def load_npy(path: Path) -> np.ndarray:
    """The array in an .npy file, whose size is checked first."""
    with path.open("rb") as file:
        return _load(file, str(path))


def read_npz(path: Path, options: Options) -> RawTable | RawImages:
    """Reads the samples and any labels in an .npz file, or a sparse matrix that SciPy saved."""
    with zipfile.ZipFile(path) as archive:
        members = {
            member.filename.removesuffix(".npy"): member
            for member in archive.infolist()
            if member.filename.endswith(".npy")
        }

        def load(name: str) -> np.ndarray:
            """Reads the array `name` from the open archive, after checking its size."""
            with archive.open(members[name]) as file:
                return _load(file, f"{path} ({name})")

        if {"format", "shape", "data"} <= members.keys():
            check_limit(path, sum(m.file_size for m in members.values()), MAX_BYTES, "bytes")
            check_table(path, *load("shape").tolist())
            return from_values(scipy.sparse.load_npz(path).toarray(), str(path), options)
        return from_named(path, list(members), load, options)


def from_named(
    path: Path, names: list[str], load: Callable[[str], np.ndarray], options: Options
) -> RawTable | RawImages:
    """Picks the samples and any labels among a file's arrays, and reads them with `load`.

    The result is a table or images. Arrays that may hold IDs become its annotations.
    """
    name, label = _choose(path, names, options)
    content = from_values(load(name), str(path), options)
    if label is not None:
        content.labels = label_column(label, load(label))
    if others := [other for other in names if other not in (name, label)]:
        content.notes.append(
            shareable(f"Read array {name}, not {listing(others)} (see data.array).")
        )
    if options.group != "none" and not options.past.by_row:
        content.annotations = _id_arrays(others, load, options)
    return content


def _id_arrays(
    names: list[str], load: Callable[[str], np.ndarray], options: Options
) -> list[Column]:
    """As columns, the arrays that `data.group` names, or whose names may be those of IDs."""
    stated = [options.group] if isinstance(options.group, str | int) else options.group or ()
    columns = []
    for name in names:
        short = name if name in stated else name.rpartition("/")[2]
        if name in stated or any(pattern.fullmatch(short) for pattern in GROUP_NAMES):
            try:
                columns.append(label_column(short, load(name)))
            except InputError as error:
                if name in stated or (options.needs_labels and INDIVIDUAL_NAME.fullmatch(short)):
                    raise InputError(
                        f"{error} It says which rows belong together: save its IDs as numbers or "
                        "with astype(str), or set data.group=none."
                    ) from None
    return columns


def from_values(array: np.ndarray, source: str, options: Options) -> RawTable | RawImages:
    """An array as a table if it has one or two axes, and as images if it has three or four.

    An array of records is a table too. Any other shape, or values that are not real, raise
    `InputError`.
    """
    if array.dtype.names and array.ndim == 1:
        return from_frame(pd.DataFrame(array), source, options)
    if array.dtype.kind in "OU" and array.ndim == 2:
        frame = pd.DataFrame(array, columns=[""] * array.shape[1]).infer_objects()
        table = from_frame(frame, source, options)
        table.named = False
        return table
    check_real(array, source)
    if not 1 <= array.ndim <= 4 or not array.size:
        raise InputError(
            f"{source} has shape {array.shape}. Give (samples, features), or images as "
            "(samples, rows, columns) with or without an axis of channels."
        )
    if array.ndim > 2:
        return from_pixels(array, source, options)
    array = array.reshape(len(array), -1)
    check_table(source, *array.shape)
    array = array.astype(np.uint8) if array.dtype.kind == "b" else array
    return RawTable(source, [Column("", values) for values in array.T], len(array), named=False)


def check_real(array: np.ndarray, source: str) -> None:
    """Raises `InputError` unless the array holds real numbers."""
    if array.dtype.kind not in "biuf":
        raise InputError(f"{source} holds {array.dtype} values. Give an array of real numbers.")


def label_column(name: str, values: np.ndarray) -> Column:
    """A column of the labels in a vector, in one column or in one-hot rows; otherwise empty."""
    if values.ndim == 2 and values.shape[1] > 1 and values.dtype.kind in "biuf":
        one_hot = np.isin(values, (0, 1)).all() and (values.sum(1) == 1).all()
        values = values.argmax(1) if one_hot else values
    if values.ndim == 0 or values.size != len(values):
        return Column(name, np.empty(0))
    values = values.astype(str) if values.dtype.kind == "S" else values
    return typed_column(name, pd.Series(values.ravel()))


def _choose(path: Path, names: list[str], options: Options) -> tuple[str, str | None]:
    """The names of the arrays that hold the samples and their labels, among a file's `names`.

    The second is None if there are no labels. If the samples' array is unclear, it raises
    `InputError`.
    """
    stated = _among(names, options.array)
    if options.array is not None and not (stated or options.follows):
        raise InputError(f"data.array={options.array} is none of {path}'s: {listing(names)}.")
    labels = _among(names, options.label)
    found = (
        stated
        or _among(names, *SAMPLE_NAMES)
        or [n for n in names if n not in labels and _short(n).split("_")[0] not in LABEL_NAMES]
        or names
    )
    if len(found) != 1:
        raise InputError(
            f"{path} holds the arrays {listing(names) or '(none)'}. Name the one with the samples "
            "in data.array."
        )
    others = [name for name in names if name != found[0]]
    labels = _among(others, options.label)
    if options.label is None or (options.follows and not labels):
        partners = (found[0].lower().replace("x", "y", 1), *LABEL_NAMES)
        labels = _among(others, *partners)
    return found[0], next(iter(labels), None)


def _among(names: list[str], *wanted: object) -> list[str]:
    """The arrays that have a `wanted` name: exactly, or else in any case, or else within a group.

    The field `x` of a struct `s` is called s/x, s.x or x.
    """
    spelled = {str(name) for name in wanted if name is not None}
    loose = {name.lower().replace(".", "/") for name in spelled}
    exact = [name for name in names if len(wanted) == 1 and name in spelled]
    return (
        exact
        or [name for name in names if name.lower() in loose]
        or [name for name in names if _short(name) in loose]
    )


def _short(name: str) -> str:
    """An array's name in lower case, without the group or struct that holds it."""
    return name.rpartition("/")[2].lower()


def _load(file: IO[bytes], source: str) -> np.ndarray:
    """The array in an open .npy file. Its size is checked first, and nothing is unpickled."""
    try:
        old = np.lib.format.read_magic(file) == (1, 0)
        read = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
        shape, _, dtype = read(file)
        check_shape(source, shape)
        check_limit(source, math.prod(shape) * dtype.itemsize, MAX_BYTES, "bytes")
        file.seek(0)
        return np.lib.format.read_array(file, allow_pickle=False)
    except InputError:
        raise
    except (ValueError, EOFError):
        raise InputError(
            f"{source} is damaged, or holds pickled objects, which are never loaded. "
            "Save an array of numbers with numpy.save."
        ) from None


def read_parquet(path: Path, options: Options) -> RawTable:
    """Reads a Parquet file as a table, after checking its size."""
    with pyarrow.parquet.ParquetFile(path) as file:
        about = file.metadata
        check_table(path, about.num_rows, about.num_columns)
        size = sum(about.row_group(i).total_byte_size for i in range(about.num_row_groups))
        check_limit(path, size, MAX_BYTES, "bytes unpacked")
        read = file.read(use_threads=False)
    frame = read.to_pandas(split_blocks=True, self_destruct=True, use_threads=False)
    del read
    pa.default_memory_pool().release_unused()
    return from_frame(frame, str(path), options)


def from_frame(frame: pd.DataFrame, source: str, options: Options) -> RawTable:
    """A DataFrame as a table. An index other than pandas' default becomes an ID column."""
    check_table(source, *frame.shape)
    columns = [
        column for name, series in frame.items() for column in _spread(_name(name), series, source)
    ]
    check_table(source, len(frame), len(columns))
    if frame.index.name is not None or not frame.index.equals(pd.RangeIndex(len(frame))):
        index = typed_column(str(frame.index.name or "index"), frame.index.to_series())
        index.is_index = True
        columns.insert(0, index)
    table = RawTable(source, columns, len(frame), named=True)
    table.notes += parse_columns(columns, options.decimal, options.missing_cells)
    return table


def _spread(name: str, series: pd.Series, source: str) -> list[Column]:
    """A Series as one column, or as NAME_0, NAME_1, … if it holds equally long lists of numbers."""
    cells = series.dropna() if series.dtype.kind == "O" else series[:0]
    if len(cells) and isinstance(cells.iloc[0], list | tuple | np.ndarray):
        check_table(source, len(series), len(cells.iloc[0]))
        with suppress(ValueError):  # the lists differ in length, and count as text
            lists = np.array(cells.tolist())
            if lists.ndim == 2 and lists.dtype.kind in "biuf":
                values = np.full((lists.shape[1], len(series)), np.nan)
                values[:, series.notna().to_numpy()] = lists.T
                return [Column(f"{name}_{i}", numbers) for i, numbers in enumerate(values)]
    return [typed_column(name, series)]


def typed_column(name: str, series: pd.Series) -> Column:
    """A pandas Series as a column: of numbers if its type is numeric, and otherwise of text."""
    kind = series.dtype.kind
    if kind == "c":
        raise InputError(f"Column {name} is complex. Give its real and imaginary parts as two.")
    if kind in "biuf":
        if isinstance(series.dtype, np.dtype) or not series.hasnans:
            values = series.to_numpy()
            values = values.astype(np.uint8) if kind == "b" else values
        else:
            values = series.to_numpy(np.float64, na_value=np.nan)
        return Column(name, values, is_boolean=kind == "b")
    text = pa.array(series.astype("string").fillna(""))
    return Column(name, text=pa.chunked_array(text if hasattr(text, "chunks") else [text]))


def _name(name: object) -> str:
    """A DataFrame's column label as text, with the levels of a MultiIndex joined."""
    return " ".join(map(str, name)) if isinstance(name, tuple) else str(name)
