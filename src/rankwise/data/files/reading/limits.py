"""Refusing files that are too large or damaged. Sizes are checked before the content is."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from rankwise.errors import InputError

MAX_BYTES = 4_000_000_000
MAX_CELLS = 100_000_000
MAX_COLUMNS = 100_000
MAX_WORKBOOK_BYTES = 300_000_000
MAX_IMAGES = 500_000
MAX_IMAGE_BYTES = 250_000_000
MAX_IMAGE_PIXELS = 80_000_000
MAX_PIXEL_VALUES = 400_000_000


def check_limit(
    source: object, amount: float, limit: int, unit: str, remedy: str = "Use a part of it."
) -> None:
    """Raises `InputError` if `source` has more than `limit` of some `unit`."""
    if amount > limit:
        raise InputError(f"{source} has {amount:,.0f} {unit}, and the limit is {limit:,}. {remedy}")


def check_shape(source: object, shape: Sequence[int]) -> None:
    """Raises `InputError` if an array of this shape is too large to read."""
    if len(shape) == 2:
        check_table(source, *map(int, shape))
    check_limit(source, math.prod(map(int, shape)), MAX_PIXEL_VALUES, "values")


def check_table(source: object, rows: float, columns: int) -> None:
    """Raises `InputError` if a table has too many columns or cells."""
    check_limit(source, columns, MAX_COLUMNS, "columns")
    check_limit(source, rows * columns, MAX_CELLS, "cells", "Use a random sample of its rows.")


@contextmanager
def refusing_damage(path: Path, errors: tuple[type[Exception], ...]) -> Iterator[None]:
    """Turns these `errors` of a library that parses `path` into an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except errors as error:
        raise InputError(
            f"{path} is damaged, or not a {path.suffix} file ({error}). Save it again."
        ) from None
