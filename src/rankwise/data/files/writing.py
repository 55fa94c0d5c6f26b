"""Writing a table in the format that its name asks for."""

import io
from contextlib import suppress
from os import PathLike
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd
from pandas.api.types import is_numeric_dtype

from rankwise.data.files.preparing.layout import TRANSPOSED
from rankwise.errors import InputError
from rankwise.record.files import TABLE_SUFFIXES, atomic_write, escape_formula

SHEET_ROWS, SHEET_COLUMNS = 1_048_575, 16_384


def write_table(
    target: BinaryIO | str | PathLike[str], frame: pd.DataFrame, suffix: str | None = None
) -> None:
    """Writes a DataFrame as CSV, TSV, Parquet or Excel, by `suffix` or by the path's own.

    `target` is an open file, or a path whose file is replaced. Text is never made a formula.
    """
    if isinstance(target, str | PathLike):
        with atomic_write(Path(target)) as file:
            return write_table(file, frame, suffix or Path(target).suffix)
    suffix = (suffix or "").lower()
    if suffix not in TABLE_SUFFIXES:
        raise InputError(f"Cannot write a {suffix} table. Use one of {', '.join(TABLE_SUFFIXES)}.")
    if (corner := frame.attrs.get(TRANSPOSED)) is not None:
        names = list(frame.columns)
        samples = [f"sample{i + 1}" for i in range(len(frame))]
        frame = pd.DataFrame(frame.to_numpy().T, columns=samples)
        if corner:
            frame.insert(0, corner, names, allow_duplicates=True)
    if suffix == ".parquet":
        frame.to_parquet(target, index=False)
    elif suffix == ".xlsx":
        _write_workbook(target, frame)
    else:
        frame = frame.rename(columns=_as_text)
        for j in np.flatnonzero([not is_numeric_dtype(kind) for kind in frame.dtypes]).tolist():
            frame.isetitem(j, frame.iloc[:, j].map(_as_text))
        frame.to_csv(
            target, sep="," if suffix == ".csv" else "\t", index=False, lineterminator="\n"
        )
    return None


def _as_text(value: object) -> object:
    """A cell for a CSV file, escaped if a spreadsheet would run it as a formula."""
    return escape_formula(value) if isinstance(value, str) else value


def _write_workbook(file: BinaryIO, frame: pd.DataFrame) -> None:
    """Writes a DataFrame as an Excel file of one sheet, in which text stays text."""
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    if len(frame) > SHEET_ROWS or frame.shape[1] > SHEET_COLUMNS:
        raise InputError(
            f"A worksheet cannot hold {len(frame):,} × {frame.shape[1]:,} cells. "
            "Write .csv or .parquet."
        )
    book = Workbook(write_only=True)
    sheet = book.create_sheet("data")

    def cell(value: object) -> object:
        """A value for a worksheet: None for a gap, and text in a cell that is never a formula."""
        if not isinstance(value, str):
            return None if pd.isna(value) else value
        text = WriteOnlyCell(sheet, ILLEGAL_CHARACTERS_RE.sub("", value))
        text.data_type = "s"
        return text

    try:
        sheet.append([cell(str(name)) for name in frame.columns])
        for row in frame.itertuples(index=False, name=None):
            sheet.append([cell(value) for value in row])
    except OSError:  # openpyxl streams the rows into a temporary file
        with suppress(OSError):
            sheet.close()  # or it would fail again, with a traceback, when it is collected
        raise
    book.save(content := io.BytesIO())  # and so would its zip file, if it wrote to ours
    file.write(content.getbuffer())
