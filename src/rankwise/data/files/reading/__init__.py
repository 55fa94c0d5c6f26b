"""From a path, or values in memory, to a `RawTable` or `RawImages` with all that it holds."""

import gzip
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
import scipy.sparse

from rankwise.data.files.content import Column, RawImages, RawTable, blanked, text_column
from rankwise.data.files.options import Options
from rankwise.data.files.phrases import listing
from rankwise.data.files.reading.arrays import (
    from_frame,
    from_values,
    label_column,
    load_npy,
    read_npz,
    read_parquet,
)
from rankwise.data.files.reading.containers import read_h5ad, read_hdf5, read_mat
from rankwise.data.files.reading.delimited import read_delimited
from rankwise.data.files.reading.images import UNPACKING_ERRORS, read_folder, read_zip
from rankwise.data.files.reading.limits import MAX_BYTES, check_limit, check_table, refusing_damage
from rankwise.data.files.reading.workbook import read_workbook
from rankwise.errors import InputError
from rankwise.record.notes import Note, shareable

TEXT = (".csv", ".tsv", ".txt", ".tab", ".dat", ".data")
PACKED_TEXT = tuple(f"{suffix}.gz" for suffix in TEXT)
READERS: dict[str, Callable[[Path, Options], RawTable | RawImages]] = {
    **dict.fromkeys(TEXT, read_delimited),
    **dict.fromkeys((".xlsx", ".xlsm"), read_workbook),
    **dict.fromkeys((".parquet", ".pq"), read_parquet),
    ".npy": lambda path, options: from_values(load_npy(path), str(path), options),
    ".npz": read_npz,
    ".mat": read_mat,
    **dict.fromkeys((".h5", ".hdf5"), read_hdf5),
    ".h5ad": read_h5ad,
    ".zip": read_zip,
}
IN_MEMORY = "The input"
DAMAGE = (*UNPACKING_ERRORS, gzip.BadGzipFile, pa.ArrowException, SyntaxError, KeyError)


def read(path: Path, options: Options) -> RawTable | RawImages:
    """Reads a file or a folder of images. One that is damaged or unreadable is an `InputError`."""
    try:
        with refusing_damage(path, DAMAGE):
            return _oriented(_read(path, options), options)
    except OSError as error:
        raise InputError(
            f"Cannot read {path}: {error.strerror or error}. Check the path."
        ) from None


def read_values(values: Any, options: Options, labels: Any = None) -> RawTable | RawImages:
    """Reads an array or a DataFrame, with any `labels`, as `read` would a file of it."""
    if isinstance(values, pd.DataFrame):
        content: RawTable | RawImages = from_frame(values, IN_MEMORY, options)
    else:
        content = from_values(as_array(values), IN_MEMORY, options)
    if labels is not None:
        content.labels = label_column("labels", as_array(labels))
    return _oriented(content, options)


def as_array(values: Any) -> np.ndarray:
    """A NumPy array of a sparse matrix, a tensor, a DataFrame or nested lists."""
    if scipy.sparse.issparse(values):
        check_table(IN_MEMORY, *values.shape)
        return values.toarray()
    if hasattr(values, "detach"):
        values = values.detach().cpu()
        values = values.double() if values.is_floating_point() else values
    try:
        return np.asarray(values)
    except ValueError:
        raise InputError(f"{IN_MEMORY} is not an array. Make every row the same length.") from None


def _read(path: Path, options: Options) -> RawTable | RawImages:
    """Reads a folder of images, or a file with the reader for its suffix.

    A file that is too large, or has an unknown suffix, raises `InputError`.
    """
    if path.is_dir():
        return read_folder(path, options)
    suffix = path.suffix.lower()
    check_limit(path, path.stat().st_size, MAX_BYTES, "bytes")
    if reader := read_delimited if path.name.lower().endswith(PACKED_TEXT) else READERS.get(suffix):
        return reader(path, options)
    pickled = " Pickled files are never loaded." if suffix in (".pkl", ".pickle", ".pt") else ""
    raise InputError(
        f"Cannot read {path}.{pickled} Give a folder of images, or one of: {', '.join(READERS)}."
    )


def _oriented(content: RawTable | RawImages, options: Options) -> RawTable | RawImages:
    """Empties a table's `data.missing` cells, and transposes it if `data.transpose` is set.

    Images are returned as they are. An empty table raises `InputError`.
    """
    if isinstance(content, RawImages):
        return content
    if not (content.rows and content.columns):
        raise InputError(f"{content.source} is empty: it has no rows of numbers.")
    for cell in options.missing_cells:
        _empty_cells(content, float(pd.to_numeric(cell, errors="coerce")))
    return _transposed(content) if options.transpose else content


def _empty_cells(table: RawTable, value: float) -> None:
    """Makes a gap of each cell that holds the number `value`, however it was spelled."""
    for column in table.columns:
        if column.numbers is not None and (found := column.numbers == value).any():
            column.numbers = np.where(found, np.nan, column.numbers)
            column.text = column.text and blanked(column.text, found)


def _transposed(table: RawTable) -> RawTable:
    """A table with rows and columns swapped. Its first text or ID column names the features."""
    aside = [column.numbers is None or column.is_id() for column in table.columns]
    samples = [i for i, is_aside in enumerate(aside) if not is_aside]
    words = [column for column, is_aside in zip(table.columns, aside, strict=True) if is_aside]
    check_table(f"{table.source}, transposed,", len(samples), table.rows)
    names = [str(name) for name in words[0].written()] if words else [""] * table.rows
    columns = [Column(*pair) for pair in zip(names, table.matrix(samples), strict=True)]
    if table.named:
        columns.insert(0, text_column("sample", [table.columns[i].name for i in samples]))
        columns[0].is_index = True
    notes = [*table.notes, shareable("Transposed the table: each of its columns is a sample.")]
    if words[1:]:
        notes.append(Note(f"Set aside before transposing: {listing([c.name for c in words[1:]])}."))
    corner, beside = words[0].name if words else "", table.annotations
    return RawTable(
        table.source, columns, len(samples), bool(words), notes, None, table.labels, corner, beside
    )
