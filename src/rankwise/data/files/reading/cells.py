"""From lines of cells, out of a text file or a worksheet, to a table."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain

import numpy as np
import pyarrow as pa

from rankwise.data.files.content import BLOCK_CELLS, Column, RawTable
from rankwise.data.files.options import Options
from rankwise.data.files.phrases import counted, listing
from rankwise.data.files.reading.header import PROBED_COLUMNS, Header, Line, find_header, is_remark
from rankwise.data.files.reading.limits import check_table
from rankwise.data.files.reading.spelling import is_missing, is_number, parse_columns
from rankwise.errors import InputError
from rankwise.record.notes import Note, quoting

HEAD_LINES = 200
BLOCK_LINES = 2000  # few enough to stay in the processor's cache
FOOT_LINES = 30
STATISTIC = re.compile(
    r"(?i)((\w+ )?((sub)?totals?|mean|average|median|summary|statistics)( values?)?|sum(me)?|avg"
    r"|gesamt|mittelwert|(min|max)(imum)?|mode|range|count|n|s\.?d|sem?|iqr|cv|q[13]|var(iance)?"
    r"|(std?|standard)\W*(dev(iation)?|abweichung|err(or)?)?)[.:]?( ?\(.*\))?"
)


def to_table(
    source: str, lines: Iterable[Line], count: int, options: Options, separator: str
) -> RawTable:
    """Makes a table of `count` lines: finds the header, drops the footer, and parses numbers."""
    rest = _stripped(lines)
    head = _first_lines(source, rest)
    check_table(source, 1, len(head[-1][1]))
    header = find_header(head, options, separator)
    check_table(source, count, header.width)
    table = _gather(source, chain(head, rest), header)
    if footer := _footer(table):
        table.rows -= footer
        place = table.place(*range(table.rows, table.rows + footer))
        table.notes.append(Note(f"Skipped {place}: statistics or remarks below the samples."))
        for column in table.columns:
            column.text = column.text and column.text[:-footer]
    if not table.rows:
        raise InputError(f"{source} has no rows of numbers below its header. Save it again.")
    # Those who group thousands by points separate cells by neither commas nor spaces. A stored
    # run has settled the question, and `rankwise encode` could not answer it.
    safe = separator in ", " or (bool(options.stored) and separator != ";")
    table.notes += parse_columns(table.columns, options.decimal, options.missing_cells, safe)
    last = table.columns[-1].text
    unnamed = header.width > 1 and not (header.names and header.names[-1])
    if unnamed and last is not None and last.unique().to_pylist() == [""]:
        table.columns.pop()  # what a separator at the end of each line leaves
    return table


def _first_lines(source: str, lines: Iterator[Line]) -> list[Line]:
    """Takes enough of the first lines to find the header in.

    Raises `InputError` if there are none.
    """
    head: list[Line] = []
    for line in lines:
        head.append(line)
        if len(head) == HEAD_LINES or len(head) > max(20, BLOCK_CELLS / 5 / len(line[1])):
            break
    if not head:
        raise InputError(f"{source} is empty: it has no rows of numbers. Save it again.")
    return head


def _gather(source: str, lines: Iterable[Line], header: Header) -> RawTable:
    """A table of every line from the first sample on, as text, without remarks and footnotes.

    Raises `InputError` for a row with the wrong number of cells.
    """
    width = header.width
    chunks: list[list[pa.Array]] = [[] for _ in range(width)]
    numbers: list[int] = []
    pending: list[str] = []
    skipped: list[int] = []
    footnote = None

    def flush() -> None:
        """Moves the pending cells into their columns, after checking the table's size so far."""
        check_table(source, len(numbers), width)
        block = pa.array(pending, pa.string())
        for i, chunk in enumerate(chunks):
            chunk.append(block.take(np.arange(i, len(block), width)))
        pending.clear()

    for number, cells in (line for line in lines if line[0] >= header.start):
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
            if len(pending) >= min(BLOCK_CELLS, BLOCK_LINES * width):
                flush()
    flush()
    notes = list(header.notes)
    if skipped:
        notes.append(
            quoting(f"Skipped {counted(len(skipped), 'line')} of remarks", listing(skipped))
        )
    names = header.names or [""] * width
    columns = [Column(names[i], text=pa.chunked_array(chunks[i])) for i in range(width)]
    return RawTable(source, columns, len(numbers), bool(header.names), notes, np.array(numbers))


def _stripped(lines: Iterable[Line]) -> Iterator[Line]:
    """The lines that are not blank, without the spaces around each cell."""
    for number, cells in lines:
        if any(stripped := list(map(str.strip, cells))):
            yield number, stripped


def _footer(table: RawTable) -> int:
    """The number of last rows that are no samples, but remarks or statistics such as `Total`.

    The first of those rows must be a statistic or a remark, and so must most of them.
    """
    texts = [column.text for column in table.columns[:PROBED_COLUMNS] if column.text is not None]
    columns = [text[-HEAD_LINES:].to_pylist() for text in texts]
    rows = list(zip(*columns, strict=True))[1:][-FOOT_LINES:]
    length = found = 0
    for count, cells in enumerate(reversed(rows), start=1):
        words = [i for i, cell in enumerate(cells) if not (is_missing(cell) or is_number(cell))]
        if not words or columns[words[0]].count(word := cells[words[0]]) > 1:
            continue
        among_numbers = is_number(columns[words[0]][0])
        if STATISTIC.fullmatch(word):
            found += 1
            sure = among_numbers or found > 1 or len(word) > 2  # SD may be South Dakota
        else:
            sparse = 2 * sum(map(bool, cells)) <= len(cells) + 1 and not any(map(is_number, cells))
            sure = sparse and ((among_numbers and len(cells) > 1) or bool(re.search("[ :]", word)))
            found += sure
        length = count if sure and 2 * found > count else length
    return length
