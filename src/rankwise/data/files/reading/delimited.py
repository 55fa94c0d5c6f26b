"""CSV and its relatives."""

import csv
import gzip
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import chardet

from rankwise.data.files.content import RawTable
from rankwise.data.files.options import Options
from rankwise.data.files.reading.cells import to_table
from rankwise.data.files.reading.header import Line
from rankwise.data.files.reading.limits import MAX_BYTES, check_limit
from rankwise.data.files.reading.spelling import NAME_THE_MARK, is_number
from rankwise.errors import InputError
from rankwise.record.files import unescape_formula
from rankwise.record.notes import shareable

HEAD_BYTES = 1_000_000
UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16")
END = "\0end\0"  # a last line, which an open quote would swallow


def read_delimited(path: Path, options: Options) -> RawTable:
    """Reads a text table, which may be gzipped.

    The text is Unicode, or else in `data.encoding`, which is Windows-1252 by default: a few column
    names cannot tell more encodings apart. Unicode always reads, as a run's own output is in UTF-8.
    """
    source, lines = str(path), _count_lines(path)
    with _open(path) as raw:
        found = chardet.detect(
            raw.read(),
            max_bytes=MAX_BYTES,
            include_encodings=(*UNICODE, options.encoding or "cp1252"),
            no_match_encoding=options.encoding or "cp1252",
            compat_names=False,
        )
    if not (encoding := found["encoding"] or options.encoding):
        raise InputError(f"{path} is not text. Save it as CSV, or name its data.encoding.")
    with io.TextIOWrapper(_open(path), encoding) as file:
        try:
            separator = _separator(source, head := file.readlines(HEAD_BYTES), options)
            cells = _split(chain(head, file), separator)
            table = to_table(source, cells, lines, options, separator)
        except UnicodeError:
            raise InputError(f"{path} is not in {encoding}. Check data.encoding.") from None
        except csv.Error as error:
            raise InputError(f"{path} is not a table ({error}). Check its quotes.") from None
    if not (encoding in UNICODE or options.encoding):
        table.notes.append(shareable("Read the text as Windows-1252 (see data.encoding)."))
    return table


def _open(path: Path) -> io.BufferedReader:
    """Opens a file for reading bytes, unpacking it if its name ends in .gz."""
    packed = path.suffix.lower() == ".gz"
    return io.BufferedReader(gzip.GzipFile(path)) if packed else path.open("rb")


def _count_lines(path: Path) -> int:
    """Counts a file's lines. Raises `InputError` if, unpacked, it is over the size limit."""
    lines = size = 0
    with _open(path) as file:
        while block := file.read(1 << 22):
            lines, size = lines + block.count(b"\n"), size + len(block)
            check_limit(path, size, MAX_BYTES, "bytes or more unpacked")
    return lines


def _split(text: Iterable[str], separator: str) -> Iterator[Line]:
    """Splits text at `separator`, and yields each line's number and its cells.

    A quoted cell may span several lines. A quote that is never closed raises `csv.Error`.
    """
    if separator == " ":
        text = (line.strip() + "\n" for line in text)
    lines, start = iter(text), 1
    for line in lines:
        if separator != " " and '"' not in line:  # several times quicker than csv
            cells, taken = line.split(separator), 1
        else:
            rest = chain([line], lines, [END])
            reader = csv.reader(rest, delimiter=separator, skipinitialspace=True)
            cells, taken = next(reader), reader.line_num
        if cells and cells[-1].endswith(END):
            raise csv.Error(f"a quote in line {start} is never closed")
        yield start, list(map(unescape_formula, cells)) if "'" in line or taken > 1 else cells
        start += taken


def _separator(source: str, head: list[str], options: Options) -> str:
    """The mark that separates a file's cells: the one that uncovers the most numbers in `head`.

    Spaces separate only where nothing else does. Raises `InputError` if a comma may as well be the
    decimal mark of a single column.
    """
    lines = [line.strip("\n") for line in head if line.strip()]
    late = lines[len(lines) // 2 :][-30:]
    if late and all(re.fullmatch(r"-?[0-9]+(,[0-9]+)?", line) for line in late):
        lone_name = not any(mark in lines[0] for mark in ",\t;") and not is_number(lines[0])
        two_columns = next((line for line in late if "," in line), None)
        if options.decimal == "comma":
            return ";"
        if lone_name and two_columns and is_number(lines[1]) and not options.decimal:
            number = [line.strip("\n") for line in head].index(two_columns) + 1
            raise InputError(
                f"{source}, line {number}: {two_columns!r} may be one number or two. "
                f"{NAME_THE_MARK}"
            )
    scores = {}
    for mark in "\t;,|":
        rows = [next(csv.reader([ln[:2000]], delimiter=mark, skipinitialspace=True)) for ln in late]
        if 2 * sum(len(cells) > 1 for cells in rows) >= max(len(rows), 1):
            scores[mark] = sum(is_number(cell.strip()) for cells in rows for cell in cells[:60])
    if not scores:
        return " " if late and " " in late[-1].strip() else ","
    best = max(scores, key=lambda mark: scores[mark])
    return " " if best == "," and _commas_are_in_numbers(lines, late) else best


def _commas_are_in_numbers(lines: list[str], late: list[str]) -> bool:
    """Whether spaces separate the cells and commas are within numbers, as in `6,10 42,36`."""
    rows = [line.split() for line in late if re.search("[0-9],[0-9]", line)]
    if len({*map(len, rows)}) != 1 or min(sum(map(is_number, row[:60])) for row in rows) < 2:
        return False
    commas = {"".join(row).count(",") for row in rows}
    headings = [line for line in lines[:20] if not re.search("[0-9],[0-9]", line)]
    return all(is_number(word) for row in rows for word in row[:60] if "," in word) and not any(
        {line.count(",")} == commas for line in headings
    )
