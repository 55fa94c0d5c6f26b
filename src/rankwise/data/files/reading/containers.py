"""Files of several named arrays from other tools: MATLAB, HDF5 and AnnData."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.io
import scipy.sparse

from rankwise.data.files.content import Column, RawImages, RawTable
from rankwise.data.files.options import Options
from rankwise.data.files.phrases import listing
from rankwise.data.files.reading.arrays import from_named, from_values, typed_column
from rankwise.data.files.reading.limits import check_shape, refusing_damage
from rankwise.errors import InputError
from rankwise.record.notes import Note, shareable

MAX_CHANNELS = 4
UNREADABLE = (ValueError, TypeError, IndexError, scipy.io.matlab.MatReadError)


def read_mat(path: Path, options: Options) -> RawTable | RawImages:
    """Reads the samples and any labels in a MATLAB file. From version 7.3 that is HDF5."""
    with refusing_damage(path, UNREADABLE), path.open("rb") as file:
        if scipy.io.matlab.matfile_version(file)[0] == 2:
            return read_hdf5(path, options)
        shapes, fields = {}, dict[str, Any]()

        def variable(name: str) -> Any:
            """Loads one variable from the open MATLAB file."""
            return scipy.io.loadmat(file, variable_names=[name], simplify_cells=True)[name]

        for name, shape, kind in scipy.io.whosmat(file):
            if kind == "struct":
                fields |= _fields(name, variable(name))
            else:
                shapes[name] = shape
        shapes |= {name: value.shape for name, value in fields.items()}

        def load(name: str) -> np.ndarray:
            """Checks the size of the array `name`, and loads it dense, with its samples first."""
            check_shape(path, shapes[name])
            return _samples_first(
                _dense(fields[name] if name in fields else variable(name)), options
            )

        return from_named(path, list(shapes), load, options)


def _fields(name: str, value: Any) -> dict[str, Any]:
    """The arrays within a MATLAB struct, as NAME/FIELD. Single numbers and words are left out.

    In an array of structs, each is a sample.
    """
    if isinstance(value, list) and value and isinstance(value[0], dict):
        value = {key: [each[key] for each in value] for key in value[0]}
    if isinstance(value, dict):
        inner = (_fields(f"{name}/{key}", each) for key, each in value.items())
        return {key: array for found in inner for key, array in found.items()}
    with suppress(ValueError):  # cells of several sizes
        array = value if scipy.sparse.issparse(value) else np.asarray(value)
        return {name: array} if array.size > 1 else {}
    return {}


def read_hdf5(path: Path, options: Options) -> RawTable | RawImages:
    """Reads the samples and any labels among an HDF5 file's dense and sparse arrays."""
    h5py = _library("h5py", path, "hdf5")
    with refusing_damage(path, UNREADABLE), h5py.File(path, "r") as file:
        found: dict[str, Any] = {}
        loaded = []

        def visit(name: str, item: Any) -> None:
            """Keeps an HDF5 item if it is a dense or sparse array, and no part of another."""
            is_array = isinstance(item, h5py.Dataset) and item.ndim > 0
            inside = name.startswith("#") or any(str(up) in found for up in Path(name).parents)
            if not inside and (is_array or _sparse_parts(item)):
                found[name] = item

        def load(name: str) -> np.ndarray:
            """Reads the array `name` dense, with its samples first, and notes that it was read."""
            loaded.append(item := found[name])
            array = _sparse(path, item) if _sparse_parts(item) else _whole(path, item)
            if "MATLAB_class" in item.attrs:
                return _samples_first(_from_matlab(path, item, array), options)
            return array.T if _is_10x(item, options) else array

        file.visititems(visit)
        content = from_named(path, list(found), load, options)
        if _is_10x(group := loaded[0], options):
            genes = group.get("features/name", group.get("gene_names"))
            names = None if genes is None else _whole(path, genes)
            return _with_cell_names(content, _whole(path, group["barcodes"]), names)
        return content


def _is_10x(item: Any, options: Options) -> bool:
    """Whether an HDF5 item is 10x Genomics' matrix, with a column for each cell's barcode.

    A stored run that took it as a bare matrix, with no names, goes on doing so.
    """
    if not (_sparse_parts(item) and "barcodes" in item):
        return False
    fits = options.transpose or len(options.earlier.get("all_names", ())) == len(item["barcodes"])
    return bool(options.earlier.get("named", True) or not fits)


def _with_cell_names(content: RawTable | RawImages, cells: Any, genes: Any) -> RawTable:
    """A matrix of cells × genes as a table, whose rows and columns have these names."""
    assert isinstance(content, RawTable)
    index = typed_column("cell", pd.Series(cells))
    index.is_index = True
    names = [""] * len(content.columns) if genes is None else genes
    columns = [Column(str(n), c.numbers) for n, c in zip(names, content.columns, strict=True)]
    return replace(content, columns=[index, *columns], named=True)


def _from_matlab(path: Path, item: Any, stored: np.ndarray) -> np.ndarray:
    """The values of a MATLAB 7.3 variable, which is `stored` transposed.

    Text is stored as UTF-16 numbers, and a cell array as references to further variables.
    """
    kind = np.asarray(item.attrs.get("MATLAB_class", "")).astype(str)
    if item.attrs.get("MATLAB_empty"):
        return np.array([""])
    if kind == "char":
        return np.array([row.astype("<u2").tobytes().decode("utf-16-le") for row in stored.T])
    if stored.dtype.kind != "O":
        return stored.T
    cells = [item.file[reference] for reference in stored.T.ravel()]
    check_shape(path, [sum(getattr(cell, "size", 0) for cell in cells)])
    if any(getattr(cell, "dtype", stored.dtype).kind == "O" for cell in cells):
        raise InputError(f"{path}: {item.name} has cells within cells. Save a matrix in its place.")
    values = [_from_matlab(path, cell, cell[()]).squeeze() for cell in cells]
    if len({value.shape for value in values}) > 1:
        raise InputError(f"{path}: the cells of {item.name} differ in size. Save a matrix.")
    return np.array(values).reshape(*stored.T.squeeze().shape, *values[0].shape)


def read_h5ad(path: Path, options: Options) -> RawTable | RawImages:
    """Reads AnnData's `X`, or the layer or embedding `data.array`, with one cell a row."""
    h5py, elements = _library("h5py", path, "anndata"), _library("anndata", path, "anndata").io
    with refusing_damage(path, UNREADABLE), h5py.File(path, "r") as file:
        arrays = {"X": file["X"]} if "X" in file else {}
        arrays |= {
            name: item for key in ("obsm", "layers") for name, item in file.get(key, {}).items()
        }
        name = options.array or "X"
        if name not in arrays:
            raise InputError(
                f"{path} has no {name}. Set data.array to one of {listing([*arrays])}."
            )
        check_shape(
            path, getattr(arrays[name], "shape", None) or arrays[name].attrs.get("shape", ())
        )
        cells, genes, values = map(elements.read_elem, (file["obs"], file["var"], arrays[name]))
        names = None if name in file.get("obsm", {}) else genes.index
    table = _with_cell_names(from_values(_dense(values), str(path), options), cells.index, names)
    table.labels = _annotation(table, cells, options)
    table.annotations = [typed_column(str(n), c) for n, c in cells.items() if n != options.label]
    if others := [other for other in arrays if other != name]:
        table.notes.append(shareable(f"Read array {name}, not {listing(others)} (see data.array)."))
    return table


def _annotation(table: RawTable, cells: pd.DataFrame, options: Options) -> Column | None:
    """The column of AnnData's `obs` that `data.label` names, or None.

    A label that names none raises `InputError`. With no label, `table` gets a note that the
    annotations were set aside.
    """
    if options.label in cells:
        return typed_column(str(options.label), cells[options.label])
    if options.label is not None and not options.follows:
        raise InputError(
            f"data.label={options.label} is none of {table.source}'s annotations: "
            f"{listing([*cells]) or 'it has none'}."
        )
    if len(cells.columns):
        table.notes.append(Note(f"Set aside the annotations {listing([*cells])} (see data.label)."))
    return None


def _library(name: str, path: Path, extra: str) -> Any:
    """Imports an optional library that `path` needs, or says which extra installs it."""
    if find_spec(name) is None:
        raise InputError(f"Reading {path} needs {name}: pip install 'rankwise[{extra}]'")
    return import_module(name)


def _dense(values: Any) -> np.ndarray:
    """A NumPy array of a sparse or dense matrix."""
    return values.toarray() if scipy.sparse.issparse(values) else np.asarray(values)


def _samples_first(array: np.ndarray, options: Options) -> np.ndarray:
    """A MATLAB array with its samples first. MATLAB stacks images along the last axis.

    Three axes are taken as (n, rows, columns) only if that makes the images square, or the first
    is over twice as long as the others. Where only one reading has the proportions of a stored
    run's images, that one is taken.
    """
    if array.ndim == 3:
        first, middle, last = array.shape
        stacked = not (first != middle == last or first > 2 * max(middle, last))
        if len(size := options.earlier.get("shape", ())[1:]) == 2 and not _is_resized(options):
            fits = [
                abs(rows * size[1] - columns * size[0]) <= max(rows, columns) / 2
                for rows, columns in ((first, middle), (middle, last))
            ]
            stacked = fits[0] if fits[0] != fits[1] else stacked
    else:
        stacked = array.ndim == 4 and array.shape[2] <= MAX_CHANNELS
    return np.moveaxis(array, -1, 0) if stacked else array


def _is_resized(options: Options) -> bool:
    """Whether the user's `data.image_size` gave the images other proportions than their own."""
    return isinstance(options.image_size, Sequence) and not options.follows


def _whole(path: Path, dataset: Any) -> np.ndarray:
    """Reads all of an HDF5 dataset, after checking its size."""
    check_shape(path, dataset.shape)
    return dataset.asstr()[()] if _is_text(dataset) else dataset[()]


def _is_text(dataset: Any) -> bool:
    """Whether an HDF5 dataset holds strings, of fixed or of varying length."""
    return import_module("h5py").check_string_dtype(dataset.dtype) is not None


def _sparse_parts(item: Any) -> list[str]:
    """The names of a sparse matrix's three arrays in an HDF5 group. Empty for any other item."""
    members = set(item) if hasattr(item, "keys") else set()
    spellings = (["data", "indices", "indptr"], ["data", "ir", "jc"])
    return next((parts for parts in spellings if members >= set(parts)), [])


def _sparse(path: Path, group: Any) -> np.ndarray:
    """The dense array of a sparse HDF5 group. MATLAB's comes transposed, as its dense ones do."""
    parts = tuple(_whole(path, group[name]) for name in _sparse_parts(group))
    lines, attributes = len(parts[2]) - 1, group.attrs
    shape: tuple[int, ...]
    if "MATLAB_sparse" in attributes:
        shape, by_rows = (lines, int(attributes["MATLAB_sparse"])), True
    else:
        shape = tuple(map(int, group["shape"] if "shape" in group else attributes["shape"]))
        by_rows = lines == shape[0] and attributes.get("encoding-type") != "csc_matrix"
    check_shape(path, shape)
    matrix = (scipy.sparse.csr_array if by_rows else scipy.sparse.csc_array)(parts, shape=shape)
    matrix.check_format()
    return matrix.toarray()
