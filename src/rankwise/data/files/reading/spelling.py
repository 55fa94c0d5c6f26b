"""Numbers as people write them: 1,234.5 and 1.234,5, (3) and 3- for −3, $5, NA.

True and false are 1 and 0. Currency and percent signs are dropped, so 12% is 12.
"""

import re
import unicodedata
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankwise.data.files.content import Column, blanked, is_whole
from rankwise.data.files.phrases import listing, shortened
from rankwise.record.notes import Note, doubt

MISSING = (
    *("", "-", "--", "—", "?", ".", "na", "n/a", "n.a.", "<na>", "nan", "-nan", "null", "none"),
    *("missing", "\\n", "#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!"),
)
REWRITES = (
    ("[−–]", "-"),
    (r"\s*[$€£¥%]\s*", ""),
    (r"^\((.+)\)$", r"-\1"),
    (r"^([0-9.,' ]+)-$", r"-\1"),
    (r"([0-9])[ '’]([0-9]{3})\b", r"\1\2"),
    (r"([0-9])[ '’]([0-9]{3})\b", r"\1\2"),  # again, as neighbouring groups share a digit
    ("^true$", "1"),
    ("^false$", "0"),
)
MARKS = {"point": (".", ","), "comma": (",", ".")}  # before the decimals, and between thousands
PATTERNS = {
    style: rf"^[+-]?((([0-9]+|[1-9][0-9]{{0,2}}(\{group}[0-9]{{3}})+)(\{mark}[0-9]*)?"
    rf"|\{mark}[0-9]+)(e[+-]?[0-9]+)?|inf|infinity)$"
    for style, (mark, group) in MARKS.items()
}
MANY_CELLS = 5000
NAME_THE_MARK = "Name the file's decimal mark: data.decimal=point or data.decimal=comma."
_NUMBER = re.compile("|".join(PATTERNS.values()))


def is_missing(cell: str) -> bool:
    """Whether a cell is empty, or spells "no value" as NA and #DIV/0! do."""
    return cell.lower() in MISSING


def is_number(cell: str) -> bool:
    """Whether a cell is a number in any spelling that is read."""
    if _NUMBER.match(cell):
        return True
    cell = unicodedata.normalize("NFKC", cell).lower()
    for pattern, replacement in REWRITES:
        cell = re.sub(pattern, replacement, cell)
    return bool(_NUMBER.match(cell))


def parse_columns(
    columns: list[Column],
    decimal: str | None,
    missing: Sequence[str] = (),
    point_is_safe: bool = True,
) -> list[Note]:
    """Parses, in place, each text column that is at least half numbers, and returns notes.

    What 1,234 means is settled by its column, else by `decimal`, else by the other columns.
    Failing those, 1.234 has a decimal point and a doubt if `point_is_safe`; all else is a flaw.
    Cells that are in `missing`, whatever their case, become empty.
    """
    shown: set[str] = set()
    doubtful = []
    commas = []
    for column in columns:
        if column.text is None or column.numbers is not None:
            continue
        if missing:
            stated = pa.array([cell.lower() for cell in missing])
            column.text = blanked(column.text, pc.is_in(pc.utf8_lower(column.text), stated))
        if _convert_plain(column, shown):
            continue
        cells = _tidy(column.text)
        point, comma = (_matches(cells, pattern) for pattern in PATTERNS.values())
        if 2 * (point | comma).sum() < len(cells) - cells.null_count:
            continue
        votes = int((point & ~comma).sum()), int((comma & ~point).sum())
        if not any(votes) and (point & _matches(cells, "[.,]")).any():
            doubtful.append((column, cells))
            continue
        style = "comma" if votes[1] > votes[0] else "point"
        shown.update([style] if any(votes) else [])
        commas += [column.name] if style == "comma" else []
        _convert(column, cells, style, comma if style == "comma" else point)
    settled = decimal or (shown.pop() if len(shown) == 1 else None)
    notes = (
        [Note(f"Read decimal commas in {listing(commas)}.", "Read decimal commas.")]
        if commas
        else []
    )
    grouped, assumed = [], []
    for column, cells in doubtful:
        style = settled or "point"
        _convert(column, cells, style, _matches(cells, PATTERNS[style]))
        marked = _matches(cells, "[0-9],[0-9]" if point_is_safe else "[0-9][.,][0-9]")
        if not settled and marked.any():
            row = int(marked.argmax())
            cause = f"{cells[row].as_py()!r} may have decimals or thousands. {NAME_THE_MARK}"
            column.flaw, column.has_unclear_mark = (row, cause), True
        elif _matches(cells, "\\" + MARKS[style][1]).any():
            grouped.append(column.name)
        elif not settled:
            assumed.append(column.name)
    if assumed:
        notes.append(
            doubt(
                f"took the points in {listing(assumed)} for decimal points, though three digits "
                "follow each. If they separate thousands, set data.decimal=comma."
            )
        )
    if grouped:
        said = "Read thousands separators"
        notes.append(Note(f"{said} in {listing(grouped)} (see data.decimal).", f"{said}."))
    return notes


def _convert_plain(column: Column, shown: set[str]) -> bool:
    """Parses a column quickly if it has only whole numbers or plain decimals; says if it did.

    The text of many fractions is let go: it is neither a label nor an ID, and it fills the memory.
    """
    text = column.text
    assert text is not None
    point, comma = (_matches(text[:200], pattern) for pattern in PATTERNS.values())
    shows_point = (point & ~comma).any()
    if not shows_point and pc.any(pc.match_substring(text, ".")).as_py():
        return False
    try:
        column.numbers = _without_missing(text).cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return False
    shown.update(["point"] if shows_point else [])
    if len(text) > MANY_CELLS and not is_whole(column.numbers):
        column.text = None
    return True


def _tidy(text: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column's cells with one spelling for each sign, and null where they are missing."""
    cells = text
    if not _matches(text, "^[0-9.,+e-]*[0-9]$|^$").all():
        cells = pc.utf8_trim_whitespace(pc.utf8_lower(pc.utf8_normalize(text, "NFKC")))
        for pattern, replacement in REWRITES:
            cells = pc.replace_substring_regex(cells, pattern, replacement)
    return _without_missing(cells)


def _without_missing(cells: pa.ChunkedArray) -> pa.ChunkedArray:
    """A column's cells, with null for each that spells "no value"."""
    return pc.if_else(pc.is_in(cells, pa.array([*MISSING, "NA", "N/A", "NULL"])), None, cells)


def _matches(cells: pa.ChunkedArray, pattern: str) -> np.ndarray:
    """A mask of the cells that match a regular expression."""
    return pc.match_substring_regex(cells, pattern).fill_null(False).to_numpy()


def _convert(column: Column, cells: pa.ChunkedArray, style: str, valid: np.ndarray) -> None:
    """Sets a column's numbers from its `valid` cells, and its flaw from the first invalid one."""
    assert column.text is not None
    mark, group = MARKS[style]
    plain = pc.replace_substring(pc.if_else(valid, cells, None), group, "")
    column.numbers = pc.replace_substring(plain, mark, ".").cast(pa.float64()).to_numpy()
    if (bad := ~valid & cells.is_valid().to_numpy()).any():
        row = int(bad.argmax())
        column.flaw = (
            row,
            f"{shortened(column.text[row].as_py())!r} is not a number. Correct or empty that "
            f"cell, or set the column aside with data.exclude=[{column.name}].",
        )
