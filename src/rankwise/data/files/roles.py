"""Which columns are features, which is the label, and which identifies the rows."""

import re
from collections import defaultdict

import numpy as np

from rankwise.data.files.content import Column, Table, is_whole
from rankwise.data.files.limits import MIN_SAMPLES
from rankwise.data.files.options import Options
from rankwise.data.files.phrases import counted, listing
from rankwise.errors import InputError

ID_NAME = re.compile(r"(?i:(.*[\W_])?(id|uuid|barcode)|id[\W_].*|unnamed: \d+)|.*[a-z](Id|ID)")
COUNTER_NAME = re.compile(r"(?i)index|idx|row|#|no\.?|nr\.?|sample|subject|patient|name|key")
DATE_NAME = re.compile(r"(?i)(.*[\W_])?(date|datetime|timestamp)|date[\W_].*")
DATE = re.compile(r"\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}[ -][A-Za-z]{3,9}[ -]\d{2,4}")
LABEL_NAMES = ("label", "labels", "class", "target", "y")
MAX_OBVIOUS_CLASSES = 100


def is_id(column: Column) -> bool:
    """An index, a name such as sample_id, or whole numbers that count the rows."""
    numbers = column.numbers
    if column.is_index:
        return True
    named, counter = ID_NAME.fullmatch(column.name), COUNTER_NAME.fullmatch(column.name)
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


def find_ids(table: Table, used: set[int]) -> tuple[str, np.ndarray] | None:
    """Among the other columns: an ID, else text that differs in every row, else an index."""
    others = [column for i, column in enumerate(table.columns) if i not in used]
    ids = [column for column in others if is_id(column)]
    distinct = [
        column
        for column in others
        if column.numbers is None and column.text is not None
        if len(column.text.unique()) == table.rows
    ]
    named = [column for column in ids if not column.is_index or column.numbers is None]
    best = next(iter(named + distinct + ids), None)
    return None if best is None else (best.name, best.written())


def find_label(table: Table, options: Options) -> int | None:
    """`data.label`, or an obvious name. A column y beside an x, or of fractions, is not one."""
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
        if name != "y" or _holds_classes(table.columns[i])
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
    table: Table, label: int | None, options: Options
) -> tuple[list[int], list[str]]:
    """The positions of the features, and notes that name all the other columns."""
    excluded = set(table.pick(options.exclude, "exclude"))
    wanted = table.pick(options.columns, "columns")
    insisted = set(wanted)
    aside: dict[str, list[str]] = defaultdict(list)
    kept = set()
    for i, column in enumerate(table.columns):
        if i == label:
            continue
        if i in excluded or (wanted and i not in insisted):
            aside["unwanted"].append(column.name)
        elif not wanted and (reason := _unfit(column)):
            aside[reason].append(column.name)
        else:
            kept.add(i)
    notes = [set_aside(reason, names) for reason, names in aside.items()]
    if not kept:
        raise InputError(
            f"{table.source} has no numeric column to use. {' '.join(notes)} "
            "Add columns of numbers, or name the ones to use in data.columns."
        )
    return [i for i in wanted or range(len(table.columns)) if i in kept], notes


def set_aside(reason: str, names: list[str]) -> str:
    return f"Set aside {counted(len(names), f'{reason} column')}: {listing(names)}."


def _holds_classes(column: Column) -> bool:
    numbers = column.numbers
    return numbers is None or (
        is_whole(numbers) and len(np.unique(numbers)) <= min(MAX_OBVIOUS_CLASSES, len(numbers) / 2)
    )


def _unfit(column: Column) -> str | None:
    if is_id(column):
        return "ID"
    if DATE_NAME.fullmatch(column.name):
        return "date"
    if column.numbers is None:
        assert column.text is not None
        return "date" if DATE.match(column.text[0].as_py()) else "text"
    present = np.isfinite(column.numbers).mean()
    return None if present >= 0.5 else "mostly empty" if present else "empty"
