"""A table as text and CSV. A user's text stays text in each."""

import csv
import io
import math
import re
import shutil
import sys
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import chain, count
from typing import Any

from rankwise.estimates import Estimate
from rankwise.record.files import escape_formula
from rankwise.report.panels import Bracketed, Cell, Spelled, Table
from rankwise.report.runs import aligned

LONGEST_NAME = 120


@dataclass(frozen=True)
class Export:
    """An exported table in pieces, so the page can export the rows that it shows, in order."""

    head: str
    rows: list[str]
    tail: str = ""

    def __str__(self) -> str:
        return self.head + "".join(self.rows) + self.tail


def as_text(cell: Cell) -> str:
    """A table's cell as it is shown. An interval follows its value as "[low, high]"."""
    if cell is None:
        return "–"
    if isinstance(cell, Spelled):
        return cell.text
    if isinstance(cell, str | int):
        return str(cell)
    if isinstance(cell, float):
        return _number(cell, abs(cell))
    if isinstance(cell, Bracketed):
        error = f"{cell.value:.1%}"
        if cell.interval is None:
            return error
        least, most = (1000 * Fraction(str(end)) for end in cell.interval)
        return f"{error} [{math.floor(least) / 10:.1f}, {math.ceil(most) / 10:.1f}]"
    # The margin is 0, but for rounding, when every seed scores the same samples.
    if cell.interval is None or cell.margin <= 1e-12 * abs(cell.value):
        return as_text(float(cell.value))
    low, high = cell.interval
    size = max(abs(cell.value), high - cell.value)
    return f"{_number(cell.value, size)} [{_number(low, size)}, {_number(high, size)}]"


def _number(value: float, size: float) -> str:
    """A number as text, with the digits that suit numbers of magnitude `size`."""
    if math.isinf(value):
        return "∞"
    style = ".3g" if size >= 1e4 or 0 < size < 1e-4 else ".1f" if size >= 100 else ".4f"
    return f"{value:z{'.2f' if 10 <= size < 100 else style}}".replace("-", "−")


def printed(table: Table) -> list[str]:
    """A table as aligned lines for the terminal, under its title."""
    return [table.title, *terminal_lines(table.columns, table.rows)]


def terminal_lines(columns: Sequence[str], rows: Sequence[Sequence[Cell]]) -> list[str]:
    """Rows under their headings as aligned lines. Columns beyond a terminal's edge are folded."""
    texts = [[*map(as_text, row)] for row in (columns, *rows)]
    if not sys.stdout.isatty():
        return aligned(texts)
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    folds = folded(texts[1:], widths, shutil.get_terminal_size().columns)
    blocks = (["", *aligned([[row[j] for j in fold] for row in texts])] for fold in folds)
    return list(chain(*blocks))[1:]


def folded(rows: Sequence[Sequence[object]], widths: Sequence[int], page: int) -> list[list[int]]:
    """Divide a table's columns into the fewest and most even groups that fit a `page`'s width.

    Widths are in characters, and columns stand two apart. Each group begins with as many of the
    first columns as it takes to tell the `rows` apart, or with one if none do.
    """
    counts = range(1, len(widths))
    repeated = next((n for n in counts if len({str(row[:n]) for row in rows}) == len(rows)), 1)

    def groups(room: int) -> list[list[int]]:
        """Fill groups of at most `room` characters in turn."""
        found = [list(range(repeated))]
        for j in range(repeated, len(widths)):
            if len(found[-1]) > repeated and sum(widths[k] + 2 for k in [*found[-1], j]) > room:
                found.append(list(range(repeated)))
            found[-1].append(j)
        return found

    fewest = len(groups(page))
    return next(
        found for room in range(page % 4, page + 1, 4) if len(found := groups(room)) == fewest
    )


def spread_out(table: Table) -> list[list[Any]]:
    """A table's header and rows as plain values, with each interval's ends in their own columns."""
    spans = [
        any(isinstance(row[j], Estimate) for row in table.rows) for j in range(len(table.columns))
    ]

    def parts(cell: Cell, span: bool) -> list[Any]:
        """Return a cell's value, followed by its interval's ends if its column has a `span`."""
        if isinstance(cell, Estimate):
            return [cell.value, *(cell.interval or (None, None))]
        value = cell.value if isinstance(cell, Spelled) else cell
        return [value, None, None] if span else [value]

    head = [
        name + end
        for name, span in zip(table.columns, spans, strict=True)
        for end in (("", " low", " high") if span else ("",))
    ]
    rows = [
        [part for cell, span in zip(row, spans, strict=True) for part in parts(cell, span)]
        for row in table.rows
    ]
    return [head, *rows]


def to_csv(table: Table) -> Export:
    """Export a table as CSV in full precision, escaping text that would run as a formula."""

    def line(cells: list[Any]) -> str:
        """Return one row of cells as a line of CSV."""
        text = io.StringIO()
        csv.writer(text).writerow(escape_formula(c) if isinstance(c, str) else c for c in cells)
        return text.getvalue()

    head, *rows = map(line, spread_out(table))
    return Export(head, rows)


def plain_name(title: str) -> str:
    """A title as a name for a file or a W&B key, in small ASCII letters.

    Accents are dropped, and a letter of another script is spelled as its Unicode name ends.
    """
    named = title.replace("λ₃", "lambda3").replace("ε", "epsilon")
    letters = [
        re.split("[ -]", unicodedata.name(each, "x"))[-1] if each.isalpha() else each
        for each in unicodedata.normalize("NFKD", named).casefold()
        if not unicodedata.combining(each)
    ]
    stem = re.sub(r"[^a-z0-9]+", "_", "".join(letters).lower())
    return stem.strip("_")[:LONGEST_NAME] or "untitled"


def distinct_names(titles: Iterable[str]) -> list[str]:
    """The `plain_name` of each title. Repeats are numbered."""
    names: dict[str, None] = {}
    for stem in map(plain_name, titles):
        numbered = chain([stem], (f"{stem}_{number}" for number in count(2)))
        names[next(name for name in numbered if name not in names)] = None
    return list(names)
