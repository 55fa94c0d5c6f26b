"""Finding the numbers, such as −999, that a table's author typed where a value was missing."""

from collections.abc import Mapping, Sequence

import numpy as np

from rankwise.data.files.phrases import listing
from rankwise.data.files.preparing.cleaning import evenly_spaced, extremes
from rankwise.record.notes import Note

GapValues = Mapping[str, Sequence[float]]
"""For each column's name, the values that stand for a gap in it."""

LEAST_ROWS = 3
FAR_RANGES, FAR_STEPS, NEGATIVE_STEPS = 3, 20, 8


def find_gap_values(
    x: np.ndarray, rows: np.ndarray, names: Sequence[str]
) -> dict[str, list[float]]:
    """The values that stand for gaps in each column of `x`, judged by these `rows`.

    Such a value has at most two decimals, is at least 1 in size, and lies far outside a column's
    other values in three rows or more. It is then a gap in every column where it lies apart. It is
    none if it is more often an ordinary value, as 255 is among pixels. Zero is never a gap.
    """
    ends = np.stack(extremes(x, rows))
    with np.errstate(over="ignore"):
        typed = (ends * [[-1], [1]] >= 1) & np.isclose(ends, ends.round(2), rtol=1e-7, atol=0)
    if not typed.any():
        return {}
    sample = x[evenly_spaced(rows, x.shape[1])]
    apart, far = _apart_and_far(sample, ends)
    found: dict[str, list[float]] = {}
    for value in np.unique(ends[far & typed]).tolist():
        is_far, is_apart = ((mask & (ends == value)).any(0) for mask in (far, apart))
        cells = sample[:, is_far] == value
        if cells.any(1).sum() >= LEAST_ROWS and cells.sum() > (sample == value)[:, ~is_apart].sum():
            for i in np.flatnonzero(is_apart).tolist():
                found.setdefault(names[i], []).append(value)
    return found


def _apart_and_far(sample: np.ndarray, ends: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two masks over the columns' least and greatest values `ends`, of shape (2, columns).

    An end is far if its distance from the values between the ends is 3 times their range, and 20
    times their widest step, which the 100 in doses of 0, 1, 10 and 100 is not. A column's only
    negative value is far at 8 times their finest step. An end is apart if it is far, or further
    from them than their widest step.
    """
    inner = np.sort(np.where((ends[0] < sample) & (sample < ends[1]), sample, np.nan), axis=0)
    low, high, steps = inner[0], np.fmax.reduce(inner), np.diff(inner, axis=0)
    distance = np.stack([low - ends[0], ends[1] - high])
    steps[steps == 0] = np.nan
    # With one value between the ends, the only step is that to the other end.
    finest, widest = (
        np.where(high > low, extreme.reduce(steps), distance[::-1])
        for extreme in (np.fmin, np.fmax)
    )
    far = distance > np.maximum(FAR_RANGES * (high - low), FAR_STEPS * widest)
    far |= (ends < 0) & (low >= 0) & (distance > NEGATIVE_STEPS * finest)
    return far | (distance > widest), far


def gap_mask(x: np.ndarray, names: Sequence[str], gaps: GapValues) -> np.ndarray:
    """A mask of the cells of `x` that hold one of their column's gap values."""
    mask = np.zeros(x.shape, bool)
    for i, name in enumerate(names):
        for value in gaps.get(name, ()):
            mask[:, i] |= x[:, i] == value
    return mask


def with_gaps(columns: dict[str, np.ndarray], gaps: GapValues) -> dict[str, np.ndarray]:
    """These named columns, with NaN for their gap values."""
    return {
        name: np.where(np.isin(values, gaps[name]), np.nan, values) if name in gaps else values
        for name, values in columns.items()
    }


def gap_notes(gaps: GapValues) -> list[Note]:
    """A note for each value that was taken for a gap, which says how to keep it."""
    notes = []
    for value in sorted({value for values in gaps.values() for value in values}):
        where = listing([name for name, values in gaps.items() if value in values])
        said = (
            f"for a gap in {where}, as it lies far outside the others (data.missing=[] keeps it)."
        )
        notes.append(Note(f"Took the value {value:g} {said}", f"Took one value {said}"))
    return notes
