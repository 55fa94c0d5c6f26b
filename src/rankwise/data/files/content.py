"""What a reader returns: everything in the file, before any of it is chosen or changed."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rankwise.data.files.options import Name
from rankwise.data.files.phrases import counted, listing
from rankwise.errors import InputError
from rankwise.record.notes import Note

BLOCK_CELLS = 1_000_000
MIN_SAMPLES = 20
ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|uuid|barcode)|id[\W_].*|unnamed: \d+)|.*[a-z](Id|ID)")
COUNTER_NAME = re.compile(
    r"(?i)index|idx|row([\W_]?(names?|num(ber)?))?|#|no\.?|nr\.?|sample|subject|patient|name|key"
    r"|unnamed: [\d.]+|\.\.\.1"
)
_WHO = (
    "(patient|subject|subj|participant|person|individual|respondent|user|customer|client|student"
    "|speaker|writer|donor|animal|mouse|rat|household|family|mrn)"
)
_NUMBER = r"[\W_]?(ids?|uid|identifier|(no|nr|nbr|num)\.?|number|code|key|#)"
INDIVIDUAL_NAME = re.compile(rf"(?i){_WHO}(s|[\W_]?name)?|.*{_WHO}{_NUMBER}")
OCCASION_NAME = re.compile(
    rf"(?i)(session|recording|video|series|specimen|slide)(s|{_NUMBER})?|groups"
    rf"|(visit|case|study|device|group){_NUMBER}"
)
CLERICAL_NAME = re.compile(r"(?i).*(ids?|number|nbr|code|key|[\W_](no|nr|num)\.?|#)")
"""Such a name may be an ID's, or a measurement's like `acid`."""
NUMBERED_NAME = re.compile(
    rf"(?i).*{_WHO}{_NUMBER}|mrn|[pu]id|.*(session|recording|video|series|specimen|slide|visit|case"
    r"|study|device|group|sample|record|row|order|item|product|account|employee|trial|site)ids?"
)
"""Whole numbers under such a name are IDs, however it is spaced: `patientid`, `Subject No`."""
GROUP_NAMES = (ID_NAME, INDIVIDUAL_NAME, OCCASION_NAME, CLERICAL_NAME)


@dataclass
class Column:
    """One column of a table as it was read.

    `numbers` is None for text, and NaN where a cell is missing. `text` holds the cells as written.
    """

    name: str
    numbers: np.ndarray | None = None
    text: pa.ChunkedArray | None = None
    flaw: tuple[int, str] | None = None
    """A row whose cell forbids using the column as numbers, and why."""
    has_unclear_mark: bool = False
    """The flaw is a mark, as in 1,234, that may stand before decimals or between thousands."""
    is_index: bool = False
    is_boolean: bool = False
    """By its type, in a file that has types."""
    is_group: bool = False
    """It says which rows belong together."""

    def written(self) -> np.ndarray:
        """The column's cells as the user gave them: its text if it has any, else its numbers."""
        if self.text is not None:
            return self.text.fill_null("").to_numpy()
        assert self.numbers is not None
        floats = self.numbers.dtype.kind == "f"
        whole = floats and is_whole(self.numbers) and (np.abs(self.numbers) < 2**53).all()
        return self.numbers.astype(np.int64) if whole else np.array(self.numbers)

    def is_id(self) -> bool:
        """Whether the column identifies rows, and so is no feature.

        That is a saved index, text or whole numbers under a name such as `sample_id`, or distinct
        consecutive integers in any order. A sorted measurement is not an ID.
        """
        numbers = self.numbers
        if self.is_index or self.is_group:
            return True
        named, counter = ID_NAME.fullmatch(self.name), COUNTER_NAME.fullmatch(self.name)
        if numbers is None:
            return bool(named or counter)
        if not is_whole(numbers):
            return False
        if named:
            return True
        span = float(numbers.max()) - float(numbers.min()) + 1
        # Up to a tenth of the rows may be repeats, number and all.
        counts = len(numbers) >= MIN_SAMPLES and 0.9 * len(numbers) <= span <= len(numbers)
        if not (counter or counts):
            return False
        distinct = len(np.unique(numbers))
        return distinct >= 0.9 * len(numbers) if counter else distinct == span


@dataclass
class RawTable:
    """A table as it was read: all its columns, with no role given to any.

    `source` names it in messages, `named` says whether it came with column names, and `lines` holds
    each row's line in a text file.
    """

    source: str
    columns: list[Column]
    rows: int
    named: bool
    notes: list[Note] = field(default_factory=list)
    lines: np.ndarray | None = None
    labels: Column | None = None
    """Labels that came beside the table, as in an .npz file."""
    corner: str | None = None
    """After transposing, the name of the column that held the features' names."""
    annotations: list[Column] = field(default_factory=list)
    """Further columns that came beside the table. They are no features, but may group its rows."""

    def __post_init__(self) -> None:
        """Gives every column a name of its own, and finds an index that pandas saved."""
        names = [unicodedata.normalize("NFC", column.name).strip() for column in self.columns]
        if self.named and len(names) > 1 and names[0] in ("", "Unnamed: 0") and names[1]:
            self.columns[0].is_index, names[0] = True, "index"
        seen: Counter[str] = Counter()
        repeated = []
        for i, (column, name) in enumerate(zip(self.columns, names, strict=True)):
            column.name = name = name or f"x{i + 1}"
            while seen[column.name]:
                column.name = f"{name}.{seen[name]}"
                seen[name] += 1
            seen[column.name] += 1
            if column.name != name:
                repeated.append(column.name)
        if repeated:
            self.notes.append(
                Note(f"Numbered the columns with repeated names: {listing(repeated)}.")
            )

    @property
    def names(self) -> list[str]:
        """The columns' names, in order."""
        return [column.name for column in self.columns]

    def place(self, *rows: int) -> str:
        """These rows as a message names them, such as "lines 3, 7"."""
        unit = "row" if self.lines is None else "line"
        numbers = [row + 1 if self.lines is None else self.lines[row] for row in rows]
        return f"{unit}{'s' * (len(rows) > 1)} {listing(numbers)}"

    def others(self, used: Sequence[int]) -> list[Column]:
        """The columns whose positions are not in `used`."""
        return [self.columns[i] for i in sorted({*range(len(self.columns))} - {*used})]

    def find(self, names: Sequence[str]) -> list[int | None]:
        """The position of each named column, or None if the table lacks it.

        Case and spacing count only where they tell columns apart.
        """
        exact = {name: i for i, name in enumerate(self.names)}
        taken = set(names)
        loose = {_loose_name(name): i for name, i in exact.items() if name not in taken}
        return [exact.get(name, loose.get(_loose_name(name))) for name in names]

    def pick(self, wanted: Sequence[Name] | Name | None, key: str) -> list[int]:
        """The positions of the columns that the user named or numbered in `data.KEY`.

        Positions count from 1, or back from −1. One that matches no column raises `InputError`.
        """
        names = [] if wanted is None else [wanted] if isinstance(wanted, str | int) else wanted
        picked = []
        for name, at in zip(names, self.find([str(name) for name in names]), strict=True):
            if at is None and str(name).removeprefix("-").isdecimal():
                position, width = int(name), len(self.columns)
                at = (position - (position > 0)) % width if 0 < abs(position) <= width else None
            if at is None:
                raise InputError(
                    f"data.{key} names {name!r}, but {self.source} has "
                    f"{counted(len(self.columns), 'column')}: {listing(self.names)}. "
                    "Give a name, or a position from 1."
                )
            picked.append(at)
        return list(dict.fromkeys(picked))

    def matrix(self, chosen: Sequence[int]) -> np.ndarray:
        """The columns at `chosen` as a new float64 array, with NaN for gaps and infinities.

        A column of text, or one with a cell that is no number, raises `InputError`.
        """
        parts = []
        for i in chosen:
            column = self.columns[i]
            if column.flaw:
                row, reason = column.flaw
                place = f"{self.source}, {self.place(row)}, column {i + 1}"
                raise InputError(f"{place}: {reason}")
            if column.numbers is None:
                raise InputError(
                    f"{self.source}: column {column.name} holds text, such as "
                    f"{column.written()[0]!r}. Give numbers there, or leave the column out."
                )
            parts.append(column.numbers)
        matrix = np.empty((self.rows, len(parts)))
        for block in blocks(self.rows, min(len(parts), 500)):
            values = matrix[block]
            values[:] = np.array([part[block] for part in parts]).T
            values[~np.isfinite(values)] = np.nan
            values += 0.0  # −0 becomes 0, so that equal rows have equal bytes
        return matrix


@dataclass
class RawImages:
    """Images as they were read. `pixels` is (n, channels, rows, columns), in fp32 and [0, 1]."""

    source: str
    pixels: np.ndarray
    notes: list[Note] = field(default_factory=list)
    files: list[str] | None = None
    labels: Column | None = None
    span: list[float] | None = None
    """The values that became 0 and 1, for images in none of the usual pixel units."""
    parts: np.ndarray | None = None
    """Where folders give the split: 0, 1, 2 for training, validation, test, and −1 for none."""
    annotations: list[Column] = field(default_factory=list)
    """Columns that may group the images, such as the subfolders within their classes."""
    top_folders: bool = True
    """An image's top folder names its class, and not the folder that it lies in."""
    usual_size: bool = False
    """The images' sizes differed, and the commonest one chose the proportions of them all."""

    def place(self, *rows: int) -> str:
        """These images as a message names them: by file, or else by number."""
        return listing([self.files[i] if self.files else f"image {i + 1}" for i in rows])


def blocks(rows: int, width: int) -> Iterator[slice]:
    """Slices of rows that are small enough for temporary copies not to matter."""
    step = max(1, BLOCK_CELLS // max(width, 1))
    return (slice(start, start + step) for start in range(0, rows, step))


def is_whole(values: np.ndarray) -> bool:
    """Whether all the values that are present are whole numbers."""
    return values.dtype.kind != "f" or not any(
        (np.floor(part) < part).any() for part in (values[:64], values)
    )


def blanked(text: pa.ChunkedArray, mask: Any) -> pa.ChunkedArray:
    """A column's cells, with those under `mask` empty."""
    return pc.if_else(mask, "", text)


def text_column(name: str, cells: Sequence[str]) -> Column:
    """A column of these strings, which are not parsed as numbers."""
    return Column(name, text=pa.chunked_array([cells], pa.string()))


def _loose_name(name: str) -> str:
    """A column's name without case, spaces, underscores or a formula's escaping apostrophe."""
    return "".join(name.removeprefix("'").casefold().replace("_", " ").split())
