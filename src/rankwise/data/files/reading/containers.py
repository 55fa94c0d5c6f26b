"""Files of several named arrays from other tools: MATLAB, HDF5 and AnnData."""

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

UNREADABLE = (ValueError, TypeError, IndexError, scipy.io.matlab.MatReadError)


def read_mat(path: Path, options: Options) -> RawTable | RawImages:
    """Reads the samples and any labels in a MATLAB file. From version 7.3 that is HDF5."""
    with refusing_damage(path, UNREADABLE), path.open("rb") as file:
        if scipy.io.matlab.matfile_version(file)[0] == 2:
            return read_hdf5(path, options)
        shapes = {name: shape for name, shape, _ in scipy.io.whosmat(file)}

        def load(name: str) -> np.ndarray:
            check_shape(path, shapes[name])
            value = scipy.io.loadmat(file, variable_names=[name], simplify_cells=True)[name]
            return _samples_first(_dense(value))

        return from_named(path, list(shapes), load, options)


def read_hdf5(path: Path, options: Options) -> RawTable | RawImages:
    """Reads the samples and any labels among an HDF5 file's dense and sparse arrays."""
    h5py = _library("h5py", path, "hdf5")
    with refusing_damage(path, UNREADABLE), h5py.File(path, "r") as file:
        found: dict[str, Any] = {}

        def visit(name: str, item: Any) -> None:
            is_array = isinstance(item, h5py.Dataset) and item.ndim > 0
            inside = name.startswith("#") or name.rpartition("/")[0] in found
            if not inside and (is_array or _sparse_parts(item)):
                found[name] = item

        def load(name: str) -> np.ndarray:
            item = found[name]
            array = _sparse(path, item) if _sparse_parts(item) else _whole(path, item)
            return _samples_first(array.T) if "MATLAB_class" in item.attrs else array

        file.visititems(visit)
        return from_named(path, list(found), load, options)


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
        names = [""] * values.shape[1] if name in file.get("obsm", {}) else genes.index
    content = from_values(_dense(values), str(path), options)
    assert isinstance(content, RawTable)
    index = typed_column("cell", cells.index.to_series())
    index.is_index = True
    columns = [Column(str(n), c.numbers) for n, c in zip(names, content.columns, strict=True)]
    table = RawTable(str(path), [index, *columns], content.rows, named=True)
    table.labels = _annotation(table, cells, options)
    table.annotations = [typed_column(str(n), c) for n, c in cells.items() if n != options.label]
    if others := [other for other in arrays if other != name]:
        table.notes.append(shareable(f"Read array {name}, not {listing(others)} (see data.array)."))
    return table


def _annotation(table: RawTable, cells: pd.DataFrame, options: Options) -> Column | None:
    """The column of AnnData's `obs` that `data.label` names, if it names one."""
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


def _samples_first(array: np.ndarray) -> np.ndarray:
    """A MATLAB stack of images with its last axis moved first, if that is the longest."""
    stacked = array.ndim > 2 and array.shape[-1] > max(array.shape[:-1])
    return np.moveaxis(array, -1, 0) if stacked else array


def _whole(path: Path, dataset: Any) -> np.ndarray:
    """Reads all of an HDF5 dataset, after checking its size."""
    check_shape(path, dataset.shape)
    return dataset.asstr()[()] if dataset.dtype.kind in "SO" else dataset[()]


def _sparse_parts(item: Any) -> list[str]:
    """The members of a group that holds a compressed sparse matrix, by either spelling."""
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
