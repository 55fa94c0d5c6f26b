"""What the bound of `model.pick` pays for the steps of a preparation that all the samples chose.

For any one choice of columns, gap values, pixel range and image size, the procedure is fixed and
its bound holds. Each choice counts as a number of tries, and over all choices but the empty one
their reciprocals sum to less than 1. So the bound holds for all of them at once.
"""

import math
from collections import Counter

from rankwise.data.files.facts import Fitted
from rankwise.data.splits import Splits
from rankwise.errors import InputError
from rankwise.models.classifier.compression import broken_assumption
from rankwise.models.classifier.pick_settings import REFUSAL

FREE = Fitted.SCALES | Fitted.FILLED_GAPS | Fitted.CONSTANT_COLUMNS
"""Under `model.pick` these follow from the first picks, or from the other data of `init_from`."""
PAID = Fitted.SET_ASIDE_COLUMNS | Fitted.GAP_VALUES | Fitted.PIXEL_RANGE | Fitted.IMAGE_SIZE
MOST_TRIES = 10**100
"""Beyond this the bound would be poor, and soon beyond floating point."""
SYMBOLS = 15
"""In a written number: ten digits, two signs, the point, an exponent's e, and the end."""


def preparation_tries(data: Splits) -> int:
    """Count the tries that pay for the data's preparation, which is 1 if no sample chose a step.

    Raises `InputError` for samples that are not independent, or a step that cannot be paid for.
    """
    layout, chosen = data.layout or {}, data.fitted & PAID
    columns, tries = len(layout.get("all_names", ())), 2 ** len(PAID) if chosen else 1
    if Fitted.SET_ASIDE_COLUMNS in chosen:
        tries *= subset_tries(len(layout["names"]), columns)
    if Fitted.GAP_VALUES in chosen:
        uses = Counter(value for values in layout["gaps"].values() for value in values)
        for value, count in uses.items():  # the 2 says whether another value follows
            tries *= 2 * number_tries(value) * subset_tries(count, columns)
    if Fitted.PIXEL_RANGE in chosen:
        tries *= math.prod(map(number_tries, layout["span"]))
    if Fitted.IMAGE_SIZE in chosen:
        tries *= math.prod(map(number_tries, data.shape[1:]))
    if cause := broken_assumption(data, paid=FREE | PAID if tries <= MOST_TRIES else FREE):
        raise InputError(f"{REFUSAL} {cause}")
    return tries


def subset_tries(size: int, among: int) -> int:
    """The tries for naming a subset: first its size, and then which one of that size it is."""
    return (among + 1) * math.comb(among, size)


def number_tries(value: float) -> int:
    """The tries for naming a number: as it is written, or by its 64 bits if that is cheaper."""
    written = repr(float(value)).removesuffix(".0")
    return 2 * min(int(SYMBOLS ** (len(written) + 1)), 2**64)
