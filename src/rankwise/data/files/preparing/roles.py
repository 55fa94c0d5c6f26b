"""Which columns are features, which identifies the rows, and which gives the classes."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from rankwise.data.files.content import (
    CLERICAL_NAME,
    COUNTER_NAME,
    ID_NAME,
    NUMBERED_NAME,
    Column,
    RawTable,
    is_whole,
)
from rankwise.data.files.options import Options
from rankwise.data.files.phrases import counted, listing, natural
from rankwise.data.holdout.samples import MIN_GROUPS
from rankwise.errors import InputError
from rankwise.record.notes import Note, doubt, shareable

DATE_NAME = re.compile(
    r"(?i:(.*[\W_])?(date|datetime|timestamp)|(date|timestamp)[\W_].*)|.*[a-z](Date|Timestamp)"
)
DATE = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}[ -][A-Za-z]{3,9}[ -]\d{2,4}")
_YEAR, _MONTH, _DAY = r"(19|20)\d\d", "(0[1-9]|1[0-2])", r"(0[1-9]|[12]\d|3[01])"
DATE_NUMBER = re.compile(
    rf"{_YEAR}{_MONTH}({_DAY}(\d\d){{0,3}})?|({_DAY}|[1-9]){_DAY}{_YEAR}"
    r"|1[1-9]\d{8}((\d{3}){0,3}|\.\d+)"
)
"""202303, 20230314 with any time of day, 14032023, or seconds to nanoseconds since 1970."""
LEAST_DATE = 190_001
SERIAL_DAYS = 36_526, 51_136
"""The years 2000 to 2039, as a spreadsheet counts days."""
PERSON_NAME = re.compile(r"(?i)patient|subj(ect)?|participant|respondent")
"""With only a few values, such a column is a category."""
CODE_NAME = re.compile(r"(?i)(.*[\W_])?(zip|fips|(zip|post|postal)?code|(tele)?phone[\W_]?number)")
PROBED_CELLS = 50
MOST = 0.9
"""The share of a column's values that must look like dates, or differ as IDs do."""
SERIAL_DIGITS = 5
LABEL_NAMES = ("label", "labels", "class", "target", "y")
MAX_OBVIOUS_CLASSES = 100
MAX_CLASSES = 1000
UNLABELLED = ("", "NA", "N/A", "n/a", "nan", "NaN", "#N/A", "null", "NULL", "?")


def find_ids(table: RawTable, used: list[int]) -> tuple[str, np.ndarray] | None:
    """The name and values of the column that best identifies the rows, among those not `used`.

    An ID comes first, then text that differs in every row, then a saved index.
    """
    others = table.others(used)
    ids = [column for column in others if reason_to_set_aside(column) == "ID"]
    distinct = [
        column
        for column in others
        if column.numbers is None and column.text is not None
        if len(column.text.unique()) == table.rows
    ]
    named = [column for column in ids if not column.is_index or column.numbers is None]
    best = next(iter(named + distinct + ids), None)
    return None if best is None else (best.name, best.written())


def find_label(table: RawTable, options: Options) -> int | None:
    """The position of the label column: `data.label`, or one with an obvious name.

    A column `y` beside an `x`, or one of fractions, is not a label. It is None if there is no such
    column, or the labels came beside the table. For a classifier, several candidates raise
    `InputError`.
    """
    if table.labels is not None:
        return None
    if options.label is not None:
        return table.pick(options.label, "label")[0]
    spoken = {*table.pick(options.columns, "columns"), *table.pick(options.exclude, "exclude")}
    names = [name.lower() for name in table.names]
    found = [
        i
        for i, name in enumerate(names)
        if name in LABEL_NAMES and i not in spoken
        if name != "y" or holds_classes(table.columns[i])
        if name != "y" or options.needs_labels or "x" not in names
    ]
    found = [i for i in found if names[i] != "y"] or found
    if len(found) > 1 and options.needs_labels:
        raise InputError(
            f"{table.source} has several columns that may be the label: "
            f"{listing([table.names[i] for i in found])}. Choose one with data.label."
        )
    return found[0] if found else None


def choose_features(
    table: RawTable, label: int | None, options: Options, categories: Sequence[int] = ()
) -> tuple[list[int], list[Note]]:
    """The positions of the features, and notes that name the columns that nothing will use.

    They are those of `data.columns`, or else of a stored run, or else all that hold measurements.
    Raises `InputError` if there is none.
    """
    excluded = set(table.pick(options.exclude, "exclude"))
    wanted = table.pick(options.columns, "columns")
    given = set(wanted) or stored_features(table, options)
    aside: dict[str, list[Column]] = defaultdict(list)
    kept = set()
    for i, column in enumerate(table.columns):
        if i == label or i in categories:
            continue
        reason = None if i in given else reason_to_set_aside(column)
        if reason == "code" and options.needs_labels:  # it may decide the class
            reason = None
        if i in excluded or (given and i not in given and (wanted or not reason)):
            reason = "unwanted"
        if reason:
            aside[reason].append(column)
        else:
            kept.add(i)
    notes = [
        set_aside_note(
            reason,
            [column.name for column in columns],
            reason in ("ID", "date", "code") and any(c.numbers is not None for c in columns),
        )
        for reason, columns in aside.items()
    ]
    if not kept:
        raise InputError(
            f"{table.source} has no numeric column to use. {' '.join(notes)} "
            "Add columns of numbers, or name the ones to use in data.columns."
        )
    doubtful = [table.names[i] for i in sorted(kept - {*wanted}) if _is_doubtful(table.columns[i])]
    if doubtful:
        notes.append(
            doubt(
                f"kept {listing(doubtful)} among the features, but such whole numbers may be "
                "IDs or dates. If so, name them in data.exclude."
            )
        )
    return [i for i in wanted or range(len(table.columns)) if i in kept], notes


def values_chose_columns(table: RawTable, used: Sequence[int | None], options: Options) -> bool:
    """Whether a column of numbers that is not `used` was set aside because of its values.

    It was not if the user named the columns, or if its name or its place shows what it is.
    """
    if options.columns:
        return False
    settled = {*used, *table.pick(options.exclude, "exclude")}
    return any(
        column.numbers is not None
        and not (column.is_index or column.is_group)
        and not any(name.fullmatch(column.name) for name in (ID_NAME, NUMBERED_NAME, DATE_NAME))
        for i, column in enumerate(table.columns)
        if i not in settled
    )


def stored_features(table: RawTable, options: Options) -> set[int]:
    """The positions of the columns that a stored run took as features, if the table has them all.

    They stay its features, whatever the rules would make of them now.
    """
    names = set(options.earlier_features)
    found = {i for i, name in enumerate(table.names) if name in names}
    return found if len(found) == len(names) else set()


def set_aside_note(reason: str, names: list[str], may_keep: bool = False) -> Note:
    """The note that names the columns which are set aside for one `reason`.

    With `may_keep`, it also says how to keep one.
    """
    remedy = " To keep one, list it with the other features in data.columns." * may_keep
    columns = counted(len(names), f"{reason} column")
    return shareable(f"Set aside {columns}: {listing(names)}.{remedy}")


def holds_classes(column: Column) -> bool:
    """Whether a column could be class labels: text, or few distinct whole numbers."""
    numbers = column.numbers
    return numbers is None or (
        is_whole(numbers) and len(np.unique(numbers)) <= min(MAX_OBVIOUS_CLASSES, len(numbers) / 2)
    )


def reason_to_set_aside(column: Column) -> str | None:
    """Why a column is no feature: "ID", "date", "text", "code", or being empty. Else None.

    A column is text if under half of its cells are numbers, and mostly empty if over half are
    missing.
    """
    if column.is_id():
        return "ID"
    if DATE_NAME.fullmatch(column.name):
        return "date"
    if column.numbers is None:
        assert column.text is not None
        return "date" if DATE.match(column.text[0].as_py()) else "text"
    present = column.numbers[np.isfinite(column.numbers)]
    if 2 * len(present) < len(column.numbers):
        return "mostly empty" if len(present) else "empty"
    if _are_dates(present):
        return "date"
    if not is_whole(present):
        return None
    if NUMBERED_NAME.fullmatch(column.name) or (
        PERSON_NAME.fullmatch(column.name) and len(np.unique(present)) >= MIN_GROUPS
    ):
        return "ID"
    if CODE_NAME.fullmatch(column.name) or _has_leading_zeros(column):
        return "code"
    return "ID" if _hints_at_id(column.name) and _are_serial_numbers(present) else None


def _are_dates(numbers: np.ndarray) -> bool:
    """Whether nearly all numbers are a `DATE_NUMBER`, or a spreadsheet's days and whole seconds."""
    probed = numbers[:: max(1, len(numbers) // PROBED_CELLS)]
    if probed.max() < SERIAL_DAYS[0]:
        return False
    large = probed[probed >= LEAST_DATE].tolist()
    dates = sum(bool(DATE_NUMBER.fullmatch(f"{n:.3f}".removesuffix(".000"))) for n in large)
    if _are_serial_days(probed):
        days = probed.astype(np.float64)
        timed = np.abs(days * 86_400 - np.round(days * 86_400)) < 0.01
        # Any number with two decimals is a whole number of seconds, so some must have more.
        dates = int(timed.sum() * (np.abs(days - days.round(2)) > 1e-6).any())
    return dates >= MOST * len(probed)


def _are_serial_days(numbers: np.ndarray) -> bool:
    """Whether all the numbers could be a spreadsheet's dates from 2000 to 2039, in days."""
    return bool(
        SERIAL_DAYS[0] <= np.fmin.reduce(numbers) and np.fmax.reduce(numbers) < SERIAL_DAYS[1]
    )


def _has_leading_zeros(column: Column) -> bool:
    """Whether any cell is typed like 0311, as a code is and an amount is not."""
    text = column.text
    return text is not None and bool(pc.any(pc.match_substring_regex(text, "^0[0-9]")).as_py())


def _hints_at_id(name: str) -> bool:
    """Whether a name may be an ID's, as `eid` may, or a measurement's, as `acid` is."""
    return bool(CLERICAL_NAME.fullmatch(name) or COUNTER_NAME.fullmatch(name))


def _is_doubtful(column: Column) -> bool:
    """Whether a feature's whole numbers may be IDs by their name, or a spreadsheet's dates."""
    numbers = column.numbers
    assert numbers is not None
    return is_whole(numbers) and (_hints_at_id(column.name) or _are_serial_days(numbers))


def _are_serial_numbers(numbers: np.ndarray) -> bool:
    """Whether whole numbers are long, all equally so, and nearly all different."""
    shortest, longest = (len(str(int(end))) for end in (numbers.min(), numbers.max()))
    return SERIAL_DIGITS <= shortest == longest and len(np.unique(numbers)) >= MOST * len(numbers)


def label_texts(column: Column | None, source: str, rows: int) -> np.ndarray:
    """Each sample's label as a string, which is empty if it has none. 3 and 3.0 are one label.

    Raises `InputError` if there is no column, it holds fractions, or it has not one label a row.
    """
    if column is None:
        raise InputError(
            f"A classifier needs labels, and {source} has none. Name their column or array in "
            "data.label, or put each class's images in a subfolder."
        )
    numbers = column.numbers
    if numbers is not None and not column.flaw and not is_whole(numbers):
        raise InputError(
            f"{source}: the labels in {column.name} are not whole numbers or names. Name a column "
            "of classes in data.label."
        )
    codes, distinct = pd.factorize(column.written(), use_na_sentinel=False)
    if len(codes) != rows:
        raise InputError(
            f"{source} has {rows:,} samples, and {column.name} does not hold one label for each. "
            "Name another in data.label."
        )
    return np.array([spelled_label(str(label)) for label in distinct], object)[codes]


def any_classes(column: Column | None, rows: int) -> np.ndarray | None:
    """Each sample's label as a string, or None if the column holds no classes at all."""
    with suppress(InputError):
        return label_texts(column, "", rows)
    return None


def class_names(texts: np.ndarray, source: str, options: Options) -> list[str]:
    """The names of the classes in the order of their numbers: as stated, or else sorted.

    Without `data.clean`, the labels 0, 1 and 5 leave room for classes 2 to 4. A label outside the
    stated classes, or too few or too many classes, raise `InputError`.
    """
    names = set(texts.tolist()) - {""}
    if stated := options.classes or (options.stored or {}).get("class_names"):
        known = [spelled_label(str(name)) for name in stated]
        if names - set(known) or len(set(known)) < len(known):
            raise InputError(
                f"{source} has the labels {listing(sorted(names, key=known.__contains__))}, and "
                f"the classes are {listing(known)}. Each label must be just one of those."
            )
        return known
    if not 2 - options.pretrained <= len(names) <= MAX_CLASSES:
        raise InputError(
            f"{source} has {len(names):,} distinct labels ({listing(sorted(names))}), and a "
            f"classifier takes 2 to {MAX_CLASSES:,}. Check data.label, or the subfolders."
        )
    if not all(re.fullmatch(r"-?[0-9]{1,18}", name) for name in names):
        return sorted(names, key=natural)
    ordered = sorted(names, key=int)
    if not options.clean and ordered[0] == "0" and int(ordered[-1]) < MAX_CLASSES:
        return [str(number) for number in range(int(ordered[-1]) + 1)]
    return ordered


def class_numbers(texts: np.ndarray | None, names: list[str]) -> np.ndarray | None:
    """The position of each label among the class `names`, or None if there are no labels."""
    return None if texts is None else pd.Index(names).get_indexer(texts).astype(np.int64)


def spelled_label(label: str) -> str:
    """A label in one standard spelling: " 3.0" becomes "3", and "NA" becomes empty."""
    label = unicodedata.normalize("NFC", label).strip()
    if re.fullmatch(r"[+-]?[0-9]{1,15}(\.0*)?|[+-]?[0-9]\.[0-9]+e\+0[0-9]", label):
        return str(round(float(label)))
    return "" if label in UNLABELLED else label
