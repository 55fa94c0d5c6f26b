"""The form of one column: which values it takes, whatever the other columns hold.

A form is a plain dict of arrays and lists, so that a checkpoint can hold it. It has no value that
one row alone holds. A column's *cells* are floats: its numbers, or the numbers of its levels, with
NaN where there is no value.
"""

from collections import Counter
from typing import Any

import numpy as np

from rankwise.data.single_values import sorted_without_single_values

Form = dict[str, Any]

COMMON = 0.02
"""A value in this share of the rows, such as a cost of 0, is drawn as it is."""
NEW = 0.05
"""A column takes no new values if fewer of its rows than this hold a value of their own."""
SHOWN_LEVELS = 32
"""Of a category's levels, later columns can depend on so many of the commonest."""
MOST_DECIMALS = 8
KNOT_SCORES = np.linspace(-3, 3, 31)
YES_AND_NO = {"false": 0, "0": 0, "0.0": 0, "true": 1, "1": 1, "1.0": 1}


def describe(values: np.ndarray) -> Form | None:
    """Return a column's form: a dict that sums up which values it takes.

    A category's has its repeated levels. A number's has quantiles, common values and decimals.
    Returns None if the column has too few values for that.
    """
    if values.dtype == object:
        levels = [level for level, count in Counter(values.tolist()).most_common() if count > 1]
        if is_binary({"levels": levels}):
            levels.sort(key=lambda level: YES_AND_NO[str(level).lower()])
        return {"levels": levels} if levels else None
    from scipy.special import ndtr, ndtri

    if len(values) < 3:
        return None
    distinct, counts = np.unique(sorted_without_single_values(values[:, None]), return_counts=True)
    shares = counts.cumsum() / len(values)
    real, repeats = np.unique(values, return_counts=True)
    common = common_values(values)
    knots = np.isin(distinct, common)
    knots[[0, -1, *np.searchsorted(shares, ndtr(KNOT_SCORES))]] = True
    exact = (d for d in range(MOST_DECIMALS + 1) if (real.round(d) == real).all())
    return {
        "knots": distinct[knots],
        "scores": ndtri(shares - counts / (2 * len(values)))[knots],
        "common": common,
        "allowed": real[repeats > 1] if (repeats == 1).sum() < NEW * len(values) else None,
        "decimals": next(exact, None),
    }


def common_values(values: np.ndarray) -> np.ndarray:
    """The numbers that fill over `COMMON` of a column, in order."""
    distinct, counts = np.unique(values, return_counts=True, equal_nan=False)
    return distinct[counts > max(COMMON * len(values), 2)]


def is_binary(form: Form) -> bool:
    """Whether a column takes just 0 and 1, or false and true."""
    values = form.get("levels", form.get("allowed"))
    return values is not None and sorted(
        YES_AND_NO.get(str(value).lower(), -1) for value in values
    ) == [0, 1]


def as_cells(form: Form, values: np.ndarray) -> np.ndarray:
    """Convert a column's values to floats: numbers as they are, and levels to their indices.

    A level that the form lacks becomes NaN.
    """
    if "levels" not in form:
        return values
    numbers = {level: i for i, level in enumerate(form["levels"])}
    return np.array([numbers.get(value, np.nan) for value in values], float)


def as_values(form: Form, cells: np.ndarray) -> np.ndarray:
    """The floats or the levels that cells stand for. A category's gap is None."""
    if "levels" not in form:
        return cells
    return np.array([*form["levels"], None], object)[np.nan_to_num(cells, nan=-1).astype(int)]


def as_predictors(form: Form, cells: np.ndarray) -> np.ndarray:
    """Convert a column's cells to (n, k) features, from which later columns are predicted.

    A number gives its normal score, which undoes any skew, and a category one-hot indicators.
    """
    if "levels" in form:
        return cells[:, None] == np.arange(min(len(form["levels"]), SHOWN_LEVELS))
    return np.nan_to_num(np.interp(cells, form["knots"], form["scores"]))[:, None]


def possible_cells(form: Form) -> np.ndarray | None:
    """All the cells that a column can take, in order. None if it takes new values."""
    return np.arange(float(len(form["levels"]))) if "levels" in form else form["allowed"]


def extent(form: Form) -> np.ndarray:
    """The least and the greatest cell that a column can take."""
    possible = possible_cells(form)
    return rounded(form, form["knots"][[0, -1]]) if possible is None else possible[[0, -1]]


def resolution(form: Form) -> float:
    """Return a column's smallest step: 0.01 for two decimals, and 1 for a category.

    For a column that is not rounded, it is 10⁻⁹ of the largest value.
    """
    decimals = form.get("decimals", 0)
    return 1e-9 * float(np.abs(form["knots"]).max()) if decimals is None else 10.0**-decimals


def rounded(form: Form, cells: np.ndarray) -> np.ndarray:
    """Round each of `cells` to the nearest value that its column can take."""
    if (possible := possible_cells(form)) is not None:
        return possible[np.searchsorted((possible[1:] + possible[:-1]) / 2, cells)]
    return cells if form["decimals"] is None else cells.round(form["decimals"]) + 0.0


def nearest_within(form: Form, cells: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Move each of `cells` to the nearest value that its column can take from `low` to `high`.

    Where there is no such value, the result lies outside those limits.
    """
    if (possible := possible_cells(form)) is not None:
        first, last = np.searchsorted(possible, low), np.searchsorted(possible, high, "right") - 1
        return possible[
            np.searchsorted(possible, cells).clip(first, last).clip(0, len(possible) - 1)
        ]
    cells, unit = rounded(form, cells.clip(low, high)), resolution(form)
    return rounded(form, cells + unit * (cells < low) - unit * (cells > high)).clip(*extent(form))
