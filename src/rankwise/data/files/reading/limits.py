"""How much is read. Sizes are checked before the content is."""

import math
from collections.abc import Sequence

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
    if amount > limit:
        raise InputError(f"{source} has {amount:,.0f} {unit}, and the limit is {limit:,}. {remedy}")


def check_shape(source: object, shape: Sequence[int]) -> None:
    if len(shape) == 2:
        check_table(source, *map(int, shape))
    check_limit(source, math.prod(map(int, shape)), MAX_PIXEL_VALUES, "values")


def check_table(source: object, rows: float, columns: int) -> None:
    check_limit(source, columns, MAX_COLUMNS, "columns")
    check_limit(source, rows * columns, MAX_CELLS, "cells", "Use a random sample of its rows.")
