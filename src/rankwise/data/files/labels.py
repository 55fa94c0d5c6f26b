"""From labels as written to class numbers."""

import re
import unicodedata

import numpy as np
import pandas as pd

from rankwise.data.files.content import Column, is_whole
from rankwise.data.files.phrases import listing, natural
from rankwise.errors import InputError

MAX_CLASSES = 1000
UNLABELLED = ("", "NA", "N/A", "n/a", "nan", "NaN", "#N/A", "null", "NULL", "?")


def label_texts(column: Column | None, source: str, rows: int) -> np.ndarray:
    """One string a sample, empty where the label is missing. 3 and 3.0 are one label."""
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
    return np.array([_spelled(str(label)) for label in distinct], object)[codes]


def class_names(texts: np.ndarray, source: str, keep_numbers: bool) -> list[str]:
    """Classes in order. With `keep_numbers`, labels 0, 1, 5 leave room for classes 2 to 4."""
    names = set(texts.tolist()) - {""}
    if not 2 <= len(names) <= MAX_CLASSES:
        raise InputError(
            f"{source} has {len(names):,} distinct labels ({listing(sorted(names))}), and a "
            f"classifier takes 2 to {MAX_CLASSES:,}. Check data.label, or the subfolders."
        )
    if not all(re.fullmatch(r"-?[0-9]{1,18}", name) for name in names):
        return sorted(names, key=natural)
    ordered = sorted(names, key=int)
    if keep_numbers and ordered[0] == "0" and int(ordered[-1]) < MAX_CLASSES:
        return [str(number) for number in range(int(ordered[-1]) + 1)]
    return ordered


def class_numbers(texts: np.ndarray, names: list[str]) -> np.ndarray:
    return pd.Index(names).get_indexer(texts).astype(np.int64)


def _spelled(label: str) -> str:
    label = unicodedata.normalize("NFC", label).strip()
    if re.fullmatch(r"[+-]?[0-9]{1,15}(\.0*)?|[+-]?[0-9]\.[0-9]+e\+0[0-9]", label):
        return str(round(float(label)))
    return "" if label in UNLABELLED else label
