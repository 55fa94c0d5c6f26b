"""Reading a user's array or table of numbers, with one sample in each row."""

import codecs
import csv
import io
import logging
import re
from pathlib import Path

import numpy as np

from rankwise.errors import InputError

log = logging.getLogger(__name__)

Line = tuple[int, list[str]]  # its number in the file, and its cells

TEXT_SUFFIXES = (".csv", ".tsv", ".txt")
NUMBER = re.compile(r"[+-]?((\d+\.?\d*|\.\d+)(e[+-]?\d+)?|nan|inf)", re.IGNORECASE)


def read_array(path: Path) -> np.ndarray:
    suffix = path.suffix.lower()
    if suffix not in (".npy", *TEXT_SUFFIXES):
        raise InputError(f"Cannot read {path}. Give a .npy, {', '.join(TEXT_SUFFIXES)} file.")
    try:
        return _read_npy(path) if suffix == ".npy" else _read_text(path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}. Check the path.") from None


def _read_npy(path: Path) -> np.ndarray:
    try:
        with path.open("rb") as file:
            return np.lib.format.read_array(file, allow_pickle=False)
    except (ValueError, EOFError):
        raise InputError(
            f"{path} is damaged, or holds pickled objects, which are never loaded. "
            "Save an array of numbers with numpy.save."
        ) from None


def _read_text(path: Path) -> np.ndarray:
    """Lines above the numbers are a title or a header; text below them is an error."""
    content = path.read_bytes()
    utf16 = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    text = content.decode("utf-16" if utf16 else "utf-8-sig", errors="replace")
    try:
        lines = _split(text)
    except csv.Error as error:
        raise InputError(f"{path} is not a table ({error}). Save it as CSV.") from None
    width = len(lines[-1][1]) if lines else 0
    start = next((i for i, (_, cells) in enumerate(lines) if _is_data(cells, width)), None)
    if start is None:
        raise InputError(f"{path} has no rows of numbers. Separate cells by commas, ; or tabs.")
    if start:
        log.info("%s: the numbers start at line %d.", path, lines[start][0])
    # pandas saves its index as a first column without a name.
    header = lines[start - 1][1] if start else []
    skip = int(len(header) == width > 1 and not header[0] and all(header[1:]))
    if skip:
        log.info("%s: the unnamed first column is left out, as a row index.", path)
    return np.array([_numbers(path, line, width, skip) for line in lines[start:]])


def _split(text: str) -> list[Line]:
    """The lines that are not blank. Where commas do not separate cells, they are decimal commas."""
    last = text.strip().rpartition("\n")[2]
    separator = next((mark for mark in "\t;, " if mark in last), ",")
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    decimal = "." if separator == "," else ","
    lines = [
        (reader.line_num, [cell.strip().replace(decimal, ".") for cell in row]) for row in reader
    ]
    return [line for line in lines if any(line[1])]


def _is_data(cells: list[str], width: int) -> bool:
    """A row with a few bad cells is data, so that they are reported and not skipped."""
    default_header = [str(i) for i in range(width)]  # what pandas calls unnamed columns
    if width > 1 and cells in (default_header, ["", *default_header[:-1]]):
        return False
    return any(NUMBER.fullmatch(cell) for cell in cells)


def _numbers(path: Path, line: Line, width: int, skip: int) -> list[float]:
    number, cells = line
    if len(cells) != width:
        raise InputError(
            f"{path}, line {number}, has {len(cells)} cells, and the last line has {width}. "
            "Make every row the same length."
        )
    for column, cell in enumerate(cells[skip:], start=skip + 1):
        if not NUMBER.fullmatch(cell):
            raise InputError(
                f"{path}, line {number}, column {column}: {cell!r} is not a number. "
                "Correct it, or remove that row or column."
            )
    return [float(cell) for cell in cells[skip:]]
