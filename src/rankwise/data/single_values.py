"""Keeping the values that one row alone holds out of what a run stores."""

import numpy as np

WEIGHTS = np.sqrt([1.0, 2.0, 3.0]) / np.sqrt([1.0, 2.0, 3.0]).sum()
"""Irrational, so that a mean of three evenly spaced values is not the middle one."""


def sorted_without_single_values(values: np.ndarray) -> np.ndarray:
    """Sort each column of (n, p) values, and blur those that occur only once in their column.

    Such a value becomes a weighted mean of three neighbours in the order, or NaN in a column that
    has fewer. The least and the greatest value enter no mean if five are there, since a far outlier
    would show through. So no median, extreme or quantile of the result is a single row's. Gaps go
    last.
    """
    ordered, n = np.sort(values, axis=0), len(values)
    single, equal = ~np.isnan(ordered), ordered[1:] == ordered[:-1]
    last = np.maximum(single.sum(0) - len(WEIGHTS), 0)
    margin = last >= 2
    first = np.clip(np.arange(n)[:, None] - 1, margin, last - margin)
    single[1:] &= ~equal
    single[:-1] &= ~equal
    padded = np.pad(ordered, ((0, len(WEIGHTS)), (0, 0)), constant_values=np.nan)
    lowest, *others = (np.take_along_axis(padded, first + k, 0) for k in range(len(WEIGHTS)))
    means = lowest + sum(w * (each - lowest) for w, each in zip(WEIGHTS[1:], others, strict=True))
    return np.sort(np.where(single, means, ordered), axis=0)
