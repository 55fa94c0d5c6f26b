"""From lines of cells, out of a text file or a worksheet, to a table."""

import re
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa

from rankwise.data.files.content import BLOCK_CELLS, Column, Table
from rankwise.data.files.header import Header, Line, is_remark
from rankwise.data.files.limits import check_table
from rankwise.data.files.phrases import counted, listing
from rankwise.data.files.spelling import is_number, parse_columns
from rankwise.errors import InputError

HEAD_LINES = 200
SUMMARY = re.compile(r"(grand )?totals?:?|sum:?|summe|gesamt|mean:?|average:?", re.IGNORECASE)


def first_lines(source: str, lines: Iterable[Line]) -> list[Line]:
    head: list[Line] = []
    for line in _stripped(lines):
        head.append(line)
        if len(head) == HEAD_LINES or len(head) > max(20, BLOCK_CELLS / 5 / len(line[1])):
            break
    if not head:
        raise InputError(f"{source} is empty: it has no rows of numbers. Save it again.")
    return head


def gather(source: str, lines: Iterable[Line], header: Header) -> Table:
    """Every line from the first sample on, as text. Remarks and footnotes are skipped."""
    width = header.width
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    numbers: list[int] = []
    pending: list[str] = []
    skipped: list[int] = []
    footnote = None

    def flush() -> None:
        check_table(source, len(numbers), width)
        for i, chunk in enumerate(chunks):
            chunk.append(pa.array(pending[i::width], pa.string()))
        pending.clear()

    for number, cells in _stripped(line for line in lines if line[0] >= header.start):
        uneven = len(cells) < width or any(cells[width:])
        if is_remark(cells) and (uneven or not any(map(is_number, cells))):
            skipped.append(number)
        elif uneven and not any(map(is_number, cells)):
            skipped.append(number)
            footnote = footnote or (number, cells)
        elif uneven or footnote:
            number, cells = footnote or (number, cells)
            raise InputError(
                f"{source}, line {number}, has {len(cells)} cells, and other lines have {width}. "
                "Make every row the same length, and quote cells that hold the separator."
            )
        else:
            numbers.append(number)
            pending += cells[:width]
            if len(pending) >= BLOCK_CELLS:
                flush()
    flush()
    notes = list(header.notes)
    if skipped:
        notes.append(f"Skipped {counted(len(skipped), 'line')} of remarks: {listing(skipped)}.")
    names = header.names or [""] * width
    columns = [Column(names[i], text=pa.chunked_array(chunks[i])) for i in range(width)]
    return Table(source, columns, len(numbers), bool(header.names), notes, np.array(numbers))


def interpret(table: Table, header: Header, decimal: str | None, point_is_safe: bool) -> Table:
    """Drops rows of totals and what a trailing separator leaves, and reads the numbers."""
    while table.rows > 1 and _ends_in_summary(table):
        table.rows -= 1
        table.notes.append(f"Skipped {table.place(table.rows)}, which sums up the others.")
        for column in table.columns:
            column.text = None if column.text is None else column.text[:-1]
            column.numbers = None if column.numbers is None else column.numbers[:-1]
    if not table.rows:
        raise InputError(f"{table.source} has no rows of numbers below its header. Save it again.")
    table.notes += parse_columns(table.columns, decimal, point_is_safe)
    last = table.columns[-1]
    unnamed = header.width > 1 and not (header.names and header.names[-1])
    if unnamed and last.text is not None and last.text.unique().to_pylist() == [""]:
        table.columns.pop()
    return table


def _stripped(lines: Iterable[Line]) -> Iterator[Line]:
    for number, cells in lines:
        if any(stripped := list(map(str.strip, cells))):
            yield number, stripped


def _ends_in_summary(table: Table) -> bool:
    for column in table.columns[:3]:
        if column.text is not None and (cell := column.text[-1].as_py()):
            repeats = column.text[-HEAD_LINES:].to_pylist().count(cell)
            return bool(SUMMARY.fullmatch(cell)) and repeats == 1
    return False
