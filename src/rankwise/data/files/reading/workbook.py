"""Excel workbooks. A formula gives the value that was saved with it."""

import re
import warnings
import zipfile
from pathlib import Path
from typing import Any

from rankwise.data.files.content import RawTable
from rankwise.data.files.options import Options
from rankwise.data.files.phrases import listing
from rankwise.data.files.reading.cells import to_table
from rankwise.data.files.reading.header import Line
from rankwise.data.files.reading.limits import MAX_WORKBOOK_BYTES, check_limit
from rankwise.data.files.reading.spelling import is_number
from rankwise.errors import InputError
from rankwise.record.notes import shareable


def read_workbook(path: Path, options: Options) -> RawTable:
    """Reads one worksheet of an Excel file as a table."""
    import openpyxl  # slow to import

    with zipfile.ZipFile(path) as archive:
        size = sum(member.file_size for member in archive.infolist())
    check_limit(path, size, MAX_WORKBOOK_BYTES, "bytes unpacked", "Save the sheet as CSV.")
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions, which are not read
        book = openpyxl.load_workbook(file, read_only=True, data_only=True)
        sheet = _choose(path, book.worksheets, options)
        lines = _lines(sheet)
    width = max((len(cells) for _, cells in lines), default=0)
    check_limit(path, width * len(lines), MAX_WORKBOOK_BYTES // 10, "cells", "Save it as CSV.")
    margin = next((i for i in range(width) if any(any(c[i : i + 1]) for _, c in lines)), 0)
    lines = [(number, (cells + [""] * (width - len(cells)))[margin:]) for number, cells in lines]
    table = to_table(str(path), lines, len(lines), options, separator="\t")
    if others := [other.title for other in book.worksheets if other is not sheet]:
        table.notes.append(
            shareable(f"Read sheet {sheet.title}, not {listing(others)} (see data.sheet).")
        )
    return table


def _choose(path: Path, sheets: list[Any], options: Options) -> Any:
    """The worksheet that `data.sheet` names, or else the only visible one with rows of numbers.

    If several have numbers, or `data.sheet` names none, it raises `InputError`. If none has, it is
    the first.
    """
    titles = [sheet.title for sheet in sheets]
    if options.sheet is not None:
        for spellings in (titles, [str(i + 1) for i in range(len(titles))]):
            if str(options.sheet) in spellings:
                return sheets[spellings.index(str(options.sheet))]
        if not options.follows:
            raise InputError(f"data.sheet={options.sheet} is none of {path}'s: {listing(titles)}.")
    filled = [
        sheet
        for sheet in sheets
        if sheet.sheet_state == "visible"
        and sum(any(map(is_number, cells)) for _, cells in _lines(sheet, 50)) >= 5
    ]
    if len(filled) > 1:
        raise InputError(
            f"{path} has numbers in several sheets: {listing([sheet.title for sheet in filled])}. "
            "Choose one with data.sheet."
        )
    return (filled or sheets)[0]


def _lines(sheet: Any, last: int | None = None) -> list[Line]:
    """The number and the cells, as text, of each non-empty row of a worksheet up to row `last`."""
    sheet.reset_dimensions()  # the size that a sheet declares is often wrong
    lines = []
    for number, row in enumerate(sheet.iter_rows(max_row=last, values_only=True), start=1):
        cells = [_text(value) for value in row]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            lines.append((number, cells))
    return lines


def _text(value: object) -> str:
    """A worksheet's cell as text. A stored 1.234 becomes 1.2340, which cannot be thousands."""
    text = "" if value is None else str(value)
    return text + "0" if isinstance(value, float) and re.search(r"\.\d{3}$", text) else text
