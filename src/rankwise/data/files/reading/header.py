"""Finding the column names and the first sample among the first lines of a table."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from rankwise.data.files.content import is_whole
from rankwise.data.files.options import Options
from rankwise.data.files.phrases import counted, listing
from rankwise.data.files.reading.spelling import is_missing, is_number
from rankwise.record.notes import Note, quoting, shareable

Line = tuple[int, list[str]]  # its number in the file, and its cells

PROBED_COLUMNS = 60
UNIT = re.compile(
    r"-+|[\[(].*[\])]|%|°.?|units?|counts?|[kcmµμn]?(m|g|s|l|V|A|W|Hz|Pa|mol)|h|min|years?|days?"
    r"|K|deg.?|rad|[pr]pm|bar|dB|USD|EUR|[$€£]|\w{1,4}/\w{1,4}"
)
HEADING = re.compile(r"(\w+[_ ])?id|name|sample|gene|index|label|class|date|country", re.IGNORECASE)
DETAIL = "[0-9]{2}|:"
ADDED = ("label", "labels", "class", "target", "y", "id", "name")


@dataclass(frozen=True)
class Header:
    """A table's column names, if it has any, its width, and where its samples start."""

    names: list[str] | None
    width: int
    start: int
    """The number of the first line of samples."""
    notes: list[Note]


def find_header(lines: list[Line], options: Options, separator: str) -> Header:
    """Finds the column names and the first sample among a table's first non-blank `lines`.

    Titles, comments, and rows of units or questions under the names are skipped.
    """
    wanted = options.header
    body = [line for line in lines if not is_remark(line[1])] or lines
    late = [cells for _, cells in body[len(body) // 2 :]]
    width = Counter(map(len, reversed(late))).most_common(1)[0][0]
    late = [cells for cells in late if len(cells) == width]
    numeric = [i for i in range(min(width, PROBED_COLUMNS)) if _mostly_numbers(late, i)]
    first = _first_sample(lines, width, numeric)
    # Samples may end in separators that the header lacks.
    spare = width - max((i + 1 for row in late for i, cell in enumerate(row) if cell), default=0)
    above = [(n, cells + [""] * min(spare, width - len(cells))) for n, cells in lines[:first]]
    at = _best_names(above, width, spare, separator, options.earlier_features)
    names = None if at is None else _as_names(above[at][1], width)
    notes = []
    if wanted is False:
        at = names = None
    elif at is None and (wanted or not numeric or _numbers_are_names(lines[first:], numeric)):
        at, names = first, _as_names(lines[first][1], width)
        if numeric and not wanted:
            notes.append(
                shareable(
                    f"Took line {lines[at][0]} for column names, though it holds numbers "
                    "(data.header=false makes it a sample)."
                )
            )
    start = first if at is None else at + 1
    while start < first and _is_heading(lines[start][1], numeric):
        start += 1
    if skipped := [number for i, (number, _) in enumerate(lines[:start]) if i != at]:
        notes.append(
            quoting(f"Skipped {counted(len(skipped), 'line')} of headings", listing(skipped))
        )
    if names is None:
        notes.append(
            shareable(
                f"Found no header: the samples start at line {lines[start][0]}, and the columns "
                "are called x1, x2, … (see data.header)."
            )
        )
    return Header(names, width, lines[start - 1][0] + 1 if start else 1, notes)


def is_remark(cells: list[str]) -> bool:
    """Whether a line is a comment or a code fence. One that starts with #N/A or #12 is a sample."""
    return cells[0] == "#" or cells[0].startswith(("# ", "##", "```"))


def _mostly_numbers(rows: list[list[str]], column: int) -> bool:
    """Whether at least half of a column's present cells are numbers."""
    present = [cells[column] for cells in rows if not is_missing(cells[column])]
    return 2 * sum(map(is_number, present)) >= max(len(present), 1)


def _first_sample(lines: list[Line], width: int, numeric: list[int]) -> int:
    """The position of the first line that is a sample.

    A line with a few bad cells is a sample, so that they are reported and not skipped.
    """

    def numbers(at: int) -> int:
        """Counts a line's numbers in the numeric columns. A short line or a remark has 0."""
        cells = lines[at][1]
        full = len(cells) >= width and not is_remark(cells)
        return sum(is_number(cells[i]) for i in numeric) if full else 0

    def is_detail(at: int) -> bool:
        """Whether a line is like "Exported,2024", with a header somewhere below it."""
        cells = lines[at][1]
        return (
            not is_number(cells[0])
            and not any(cells[2:])
            and any(
                len(below) >= width
                and not any(is_number(cell) or is_missing(cell) for cell in below[1:width])
                for _, below in lines[at + 1 : at + 12]
            )
        )

    everything = range(len(lines))
    if not numeric:
        return next(at for at in everything if len(lines[at][1]) == width)
    samples = [at for at in everything if numbers(at)]
    first = next((at for at in samples if width == 1 or not is_detail(at)), 0)
    while first and all(map(is_number, lines[first - 1][1])):  # too short, and to be reported
        first -= 1
    # A header may have a few numbers in it, as in "age,weight,2024".
    named = sum(not is_missing(cell) and not is_number(cell) for cell in lines[first][1])
    if named > numbers(first) < len(numeric) / 2 and _best_names(lines[:first], width) is None:
        return min(first + 1, len(lines) - 1)
    return first


def _as_names(cells: list[str], width: int) -> list[str]:
    """A header line's cells as exactly `width` names, without any comment mark."""
    if cells[0] in ("#", "##") and len(cells) > width:
        cells = cells[1:]
    cells = [cells[0].removeprefix("# "), *cells[1:]]
    if len(cells) == width - 1 > 1:  # R gives its row names no heading
        return ["", *cells]
    return (cells + [""] * width)[:width]


def _best_names(
    above: list[Line], width: int, spare: int = 0, separator: str = ",", known: Sequence[str] = ()
) -> int | None:
    """The position of the line `above` the samples that gives the column names, or None.

    It holds the names that a stored run has `known`, or else the most distinct ones. Of several
    such lines, it is the first in the lowest block of headings.
    """
    scores, block, end = {}, 0, 0
    for at, (number, cells) in enumerate(above):
        names = set(_as_names(cells, width)) - {""}
        if known and names.issuperset(known):
            return at
        # A blank line ends a block, and so does a comment or a detail such as "Author:,Bo".
        block += number > end
        end = number + 1 + "".join(cells).count("\n")
        if _has_a_name_for_each(cells, width, spare, separator):
            scores[at] = len(names) - _is_units(cells) * width / 2, block, -at
        block += is_remark(cells) or (width <= 2 and bool(re.search(DETAIL, "".join(cells))))
    return max(scores, key=scores.__getitem__, default=None)


def _has_a_name_for_each(cells: list[str], width: int, spare: int, separator: str) -> bool:
    """Whether a line has the cells to name `width` columns, of which the last `spare` are empty.

    A header may leave out the first name, as R's does, and a comment may leave out none. A lone #
    is a column's name, unless spaces separate the cells.
    """
    is_comment = cells[0].startswith("#")
    if not cells[0].strip("#") and is_comment and (separator == " " or len(cells) > width):
        cells = cells[1:]
    if is_comment:
        fits = len(cells) >= width - spare and all(cells[: width - spare])
    else:
        fits = len(cells) >= max(width - 1, min(width, 2))
    return fits and not any(cells[width:]) and (len(set(cells) - {""}) > 1 or any(cells[-1:]))


def _is_heading(cells: list[str], numeric: list[int]) -> bool:
    """Whether a line without numbers is a heading, and not a sample whose numbers are missing."""
    return _is_units(cells) or not all(is_missing(cells[i]) for i in numeric if i < len(cells))


def _is_units(cells: list[str]) -> bool:
    """Whether most of a line's cells are units of measurement, such as kg or (cm)."""
    present = [cell for cell in cells if cell]
    return 2 * sum(bool(UNIT.fullmatch(cell)) for cell in present) > len(present)


def _numbers_are_names(lines: list[Line], numeric: list[int]) -> bool:
    """Whether a first line of numbers is a header.

    It is if it is pandas' 0, 1, 2, …, or rises or falls like years or wavelengths while the rows
    below do not.
    """
    first = lines[0][1]
    # Beside them may stand the index's empty heading, and columns that were added by name.
    words = [(i, cell) for i, cell in enumerate(first) if not is_number(cell) and (i or cell)]
    counted_up = [cell for cell in first if is_number(cell)]
    added = all(
        not is_missing(cell) and (i in numeric or cell.lower() in ADDED) for i, cell in words
    )
    if len(first) > 1 and added and counted_up == [*map(str, range(max(len(counted_up), 1)))]:
        return True
    below = [cells for _, cells in lines[1:] if len(cells) == len(first)]
    if HEADING.fullmatch(first[0]) and all(cells[0] != first[0] for cells in below):
        return True

    columns = [i for i in numeric if i < len(first) and (i or is_number(first[0]))]
    cells = pd.DataFrame([[row[i].replace(",", ".") for i in columns] for row in (first, *below)])
    values = cells.apply(pd.to_numeric, errors="coerce").to_numpy(float)
    complete = np.isfinite(values).all(1)
    if len(columns) < 2 or not complete[0] or complete.sum() < 4:
        return False
    values = values[complete]
    steps, top, rest = np.diff(values), values[0], values[1:]
    ordered = (steps > 0).all(1) | (steps < 0).all(1)
    even = ordered & np.isclose(steps, steps[:, :1]).all(1)
    for pattern, length in ((even, 5), (ordered, 13)):
        if len(top) >= length and pattern[0] and not pattern[1:9].any():
            return True
    if not (ordered[0] and (is_whole(top) or (even[0] and len(top) > 2))):
        return False
    # A few such numbers must lie far from every sample, or be too even for chance.
    far = (np.abs(top - np.median(rest, 0)) > 3 * np.ptp(rest, 0)).all()
    bends = np.median(np.abs(np.diff(steps[1:])), 0) * (1 if is_whole(rest) else 1000)
    return bool(far or (even[0] and np.log(bends + 1).sum() > np.log(500)))
