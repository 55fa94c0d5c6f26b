"""Finding the column names and the first sample among the first lines of a table."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from rankwise.data.files.phrases import counted, listing
from rankwise.data.files.reading.spelling import is_missing, is_number

Line = tuple[int, list[str]]  # its number in the file, and its cells

PROBED_COLUMNS = 60
UNIT = re.compile(
    r"-+|[\[(].*[\])]|%|°.?|units?|counts?|[kcmµμn]?(m|g|s|l|V|A|W|Hz|Pa|mol)|h|min|years?|days?"
    r"|K|deg|rad|USD|EUR|[$€£]|\w{1,4}/\w{1,4}"
)
HEADING = re.compile(r"(\w+[_ ])?id|name|sample|gene|index|label|class|date|country", re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    names: list[str] | None
    width: int
    start: int
    """The number of the first line of samples."""
    notes: list[str]


def find_header(lines: list[Line], wanted: bool | None) -> Header:
    """`lines` are the first that are not blank. `wanted` is `data.header`."""
    body = [line for line in lines if not is_remark(line[1])] or lines
    late = [cells for _, cells in body[len(body) // 2 :]]
    width = Counter(map(len, reversed(late))).most_common(1)[0][0]
    late = [cells for cells in late if len(cells) == width]
    numeric = [i for i in range(min(width, PROBED_COLUMNS)) if _mostly_numbers(late, i)]
    first = _first_sample(lines, width, numeric)
    at = _best_names(lines[:first], width)
    names = None if at is None else _as_names(lines[at][1], width)
    notes = []
    if wanted is False:
        at = names = None
    elif at is None and (wanted or not numeric or _numbers_are_names(lines[first:], numeric)):
        at, names = first, _as_names(lines[first][1], width)
        if numeric and not wanted:
            notes.append(
                f"Took line {lines[at][0]} for column names, though it holds numbers "
                "(data.header=false makes it a sample)."
            )
    start = first if at is None else at + 1
    while start < first and _is_units(lines[start][1]):
        start += 1
    if skipped := [number for i, (number, _) in enumerate(lines[:start]) if i != at]:
        notes.append(f"Skipped {counted(len(skipped), 'line')} of headings: {listing(skipped)}.")
    if names is None:
        notes.append(
            f"Found no header: the samples start at line {lines[start][0]}, and the columns are "
            "called x1, x2, … (see data.header)."
        )
    return Header(names, width, lines[start - 1][0] + 1 if start else 1, notes)


def is_remark(cells: list[str]) -> bool:
    """A comment or a code fence. A first cell such as #N/A or #12 belongs to a sample."""
    return cells[0] == "#" or cells[0].startswith(("# ", "##", "```"))


def _mostly_numbers(rows: list[list[str]], column: int) -> bool:
    present = [cells[column] for cells in rows if not is_missing(cells[column])]
    return 2 * sum(map(is_number, present)) >= max(len(present), 1)


def _first_sample(lines: list[Line], width: int, numeric: list[int]) -> int:
    """A line with a few bad cells is a sample, so that they are reported and not skipped."""

    def numbers(at: int) -> int:
        cells = lines[at][1]
        full = len(cells) >= width and not is_remark(cells)
        return sum(is_number(cells[i]) for i in numeric) if full else 0

    def is_detail(at: int) -> bool:
        """A line such as "Exported,2024", with a header somewhere below it."""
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
    if cells[0] == "#" and len(cells) > width:
        cells = cells[1:]
    cells = [cells[0].removeprefix("# "), *cells[1:]]
    if len(cells) == width - 1 > 1:  # R gives its row names no heading
        return ["", *cells]
    return (cells + [""] * width)[:width]


def _best_names(above: list[Line], width: int) -> int | None:
    """The line with the most distinct names, then the lowest one. A line of units comes last."""
    ranked = []
    for at, (_, cells) in enumerate(above):
        names = set(_as_names(cells, width)) - {""}
        fits = width - 1 <= len(cells) and not any(cells[width + (cells[0] == "#") :])
        if fits and (len(names) > 1 or cells[-1]) and len(cells) >= min(width, 2):
            ranked.append((len(names) - _is_units(cells) * width / 2, at))
    return max(ranked)[1] if ranked else None


def _is_units(cells: list[str]) -> bool:
    present = [cell for cell in cells if cell]
    return 2 * sum(bool(UNIT.fullmatch(cell)) for cell in present) > len(present)


def _numbers_are_names(lines: list[Line], numeric: list[int]) -> bool:
    """pandas' 0, 1, 2, …, or years or wavelengths, which rise as no sample below them does."""
    first = lines[0][1]
    default = [str(i) for i in range(len(first))]
    if len(first) > 1 and first in (default, ["", *default[:-1]]):
        return True
    below = [cells for _, cells in lines[1:9] if len(cells) == len(first)]
    if HEADING.fullmatch(first[0]) and all(cells[0] != first[0] for cells in below):
        return True

    def rises(cells: list[str]) -> bool:
        texts = [cells[i].replace(",", ".") for i in numeric if i or is_number(first[0])]
        if not all(re.fullmatch(r"-?[0-9]+\.?[0-9]*", text) for text in texts):
            return False
        steps = np.diff([float(text) for text in texts])
        even = len(steps) >= 4 and np.allclose(steps, steps[0])
        return bool((even or len(steps) >= 12) and (steps > 0).all())

    return len(below) > 2 and rises(first) and not any(map(rises, below))
