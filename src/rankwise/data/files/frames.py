"""Tables whose columns have types: DataFrames and Parquet files."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from rankwise.data.files.content import Column, Table
from rankwise.data.files.limits import MAX_BYTES, check_limit, check_table
from rankwise.data.files.options import Options
from rankwise.data.files.spelling import parse_columns
from rankwise.errors import InputError


def read_parquet(path: Path, options: Options) -> Table:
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


def from_frame(frame: pd.DataFrame, source: str, options: Options) -> Table:
    """An index other than pandas' default becomes an ID column."""
    check_table(source, *frame.shape)
    columns = [typed_column(_name(name), series) for name, series in frame.items()]
    if frame.index.name is not None or not frame.index.equals(pd.RangeIndex(len(frame))):
        index = typed_column(str(frame.index.name or "index"), frame.index.to_series())
        index.is_index = True
        columns.insert(0, index)
    table = Table(source, columns, len(frame), named=True)
    table.notes += parse_columns(columns, options.decimal)
    return table


def typed_column(name: str, series: pd.Series) -> Column:
    kind = series.dtype.kind
    if kind == "c":
        raise InputError(f"Column {name} is complex. Give its real and imaginary parts as two.")
    if kind in "biuf":
        if isinstance(series.dtype, np.dtype) or not series.hasnans:
            values = series.to_numpy()
            return Column(name, values.astype(np.uint8) if kind == "b" else values)
        return Column(name, series.to_numpy(np.float64, na_value=np.nan))
    text = pa.array(series.astype("string").fillna(""))
    return Column(name, text=pa.chunked_array(text if hasattr(text, "chunks") else [text]))


def _name(name: object) -> str:
    return " ".join(map(str, name)) if isinstance(name, tuple) else str(name)
