"""CSV and its relatives."""

import csv
import gzip
import io
import re
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path

import chardet
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from rankwise.data.files.cells import first_lines, gather, interpret
from rankwise.data.files.content import Column, Table
from rankwise.data.files.header import Header, Line, find_header
from rankwise.data.files.limits import MAX_BYTES, check_limit, check_table
from rankwise.data.files.options import Options
from rankwise.data.files.spelling import MARKS, NAME_THE_MARK, is_number
from rankwise.errors import InputError

HEAD_BYTES = 1_000_000
ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")  # a few names cannot tell more apart
END = "\0end\0"  # a last line, which an open quote would swallow
NULLS = ["", "NA", "N/A", "#N/A", "null", "NULL"]


def read_delimited(path: Path, options: Options) -> Table:
    source, lines = str(path), _count_lines(path)
    with _open(path) as raw:
        start = raw.read(HEAD_BYTES)
    found = chardet.detect(start, max_bytes=HEAD_BYTES, include_encodings=ENCODINGS)
    encoding = (found["encoding"] or "utf-8").lower()
    with io.TextIOWrapper(_open(path), encoding, errors="backslashreplace") as file:
        head = file.readlines(HEAD_BYTES)
        if "".join(head[:5]).count("\0") > 20:
            raise InputError(f"{path} is not text. Give it its own extension, or save it as CSV.")
        try:
            separator = _separator(source, head, options)
            file.seek(0)
            top = first_lines(source, _split(file, separator))
            check_table(source, 1, len(top[-1][1]))
            header = find_header(top, options.header)
            table = None
            if len(start) == HEAD_BYTES:
                check_table(source, lines, header.width)
                table = _read_tidy(path, encoding, separator, header, top, options.decimal)
            if table is None:
                file.seek(0)
                table = gather(source, _split(file, separator), header)
        except csv.Error as error:
            raise InputError(f"{path} is not a table ({error}). Check its quotes.") from None
    try:
        return interpret(table, header, options.decimal, point_is_safe=separator != ";")
    finally:
        pa.default_memory_pool().release_unused()


def _open(path: Path) -> io.BufferedReader:
    packed = path.suffix.lower() == ".gz"
    return io.BufferedReader(gzip.GzipFile(path)) if packed else path.open("rb")


def _count_lines(path: Path) -> int:
    """It stops at the size limit, which a compressed file may hide."""
    lines = size = 0
    with _open(path) as file:
        while block := file.read(1 << 22):
            lines, size = lines + block.count(b"\n"), size + len(block)
            check_limit(path, size, MAX_BYTES, "bytes or more unpacked")
    return lines


def _split(text: Iterable[str], separator: str) -> Iterator[Line]:
    if separator == " ":
        text = (line.strip() + "\n" for line in text)
    reader = csv.reader(chain(text, [END]), delimiter=separator, skipinitialspace=True)
    start = 1
    for cells in reader:
        if cells == [END]:
            return
        if cells and cells[-1].endswith(END):
            raise csv.Error(f"a quote in line {start} is never closed")
        yield start, cells
        start = reader.line_num + 1


def _separator(source: str, head: list[str], options: Options) -> str:
    """The mark that uncovers the most numbers. Spaces separate only where nothing else does."""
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
    if scores:
        return max(scores, key=lambda mark: scores[mark])
    return " " if late and " " in late[-1].strip() else ","


def _read_tidy(
    path: Path, encoding: str, separator: str, header: Header, top: list[Line], decimal: str | None
) -> Table | None:
    """A large file through Arrow's parser, or None if it has lines that need a closer look."""
    rows = [cells for number, cells in top if number >= header.start]
    if not rows or any(len(cells) != header.width for cells in rows):
        return None
    by_column = ["\n".join(cells) for cells in zip(*rows, strict=True)]
    comma = separator != "," and any(re.search(r"(?m)^-?0,[0-9]+$", text) for text in by_column)
    mark = MARKS["comma" if comma else "point"][0]
    cell = rf"(-?(0|[1-9][0-9]{{0,14}})(\{mark}[0-9]+)?([eE][+-]?[0-9]+)?|NA|nan|NaN|)"
    plain = re.compile(rf"{cell}(\n{cell})*")
    # Where a point may separate thousands, it is decimal only if the file shows that somewhere.
    doubt = separator == ";" or decimal == "comma"
    unsure = doubt and not comma and not any(map(_shows_point, by_column))
    types = {
        str(i): pa.float64() if plain.fullmatch(text) and not unsure else pa.string()
        for i, text in enumerate(by_column)
    }
    try:
        read = pyarrow.csv.read_csv(
            path,
            pyarrow.csv.ReadOptions(
                use_threads=False,
                block_size=1 << 24,
                skip_rows=header.start - 1,
                column_names=list(types),
                encoding="utf8" if encoding == "utf-8-sig" else encoding,
            ),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=True),
            pyarrow.csv.ConvertOptions(column_types=types, null_values=NULLS, decimal_point=mark),
        )
    except (pa.ArrowInvalid, UnicodeError):
        return None
    parts, n = read.columns, read.num_rows
    del read
    columns = []
    blank = np.ones(n, bool)
    for name in header.names or [""] * header.width:
        part = parts.pop(0)
        if part.type == pa.string():
            if pc.any(pc.match_substring(part, "\n")).as_py():
                return None  # it may be a quote that was never closed
            columns.append(Column(name, text=(part := pc.utf8_trim_whitespace(part))))
            blank &= pc.equal(part, "").to_numpy()
        elif part.null_count == n:
            columns.append(Column(name, text=part.cast(pa.string()).fill_null("")))
        else:
            columns.append(Column(name, part.to_numpy()))
            blank &= part.is_null().to_numpy()
    if blank.any():
        return None
    notes = [*header.notes, *(["Read decimal commas."] if comma else [])]
    return Table(str(path), columns, n, bool(header.names), notes)


def _shows_point(text: str) -> bool:
    return bool(re.search(r"(?m)^-?(0\.[0-9]+|[0-9]+\.([0-9]{1,2}|[0-9]{4,}))$", text))
