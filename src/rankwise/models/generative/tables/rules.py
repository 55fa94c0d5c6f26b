"""Rules that every real row of a table obeys, and the limits that they put on a new cell.

Rules are about a matrix of cells with 2p columns: the table's p, and then one for each of them
that is 1 where it is empty. A rule says nothing of a row that lacks one of its values.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from rankwise.models.generative.tables.marginals import Form, extent, resolution


class Sum(NamedTuple):
    """The rule that least ≤ Σ weight × cell ≤ most over `columns`, in every row of a table.

    The last column is drawn after the others.
    """

    columns: np.ndarray
    weights: np.ndarray
    least: float
    most: float


class Implication(NamedTuple):
    """The rule that where column `cause` holds `when[k]`, column `effect` holds `then[k]`."""

    cause: int
    effect: int
    when: np.ndarray
    then: np.ndarray

    def required(self, cells: np.ndarray) -> np.ndarray:
        """The effect's value for each of the cause's `cells`, or NaN where it is free."""
        at = np.searchsorted(self.when, cells).clip(max=len(self.when) - 1)
        return np.where(self.when[at] == cells, self.then[at], np.nan)


class Rules(NamedTuple):
    """All the rules of one table."""

    orders: np.ndarray
    """(k, 3): a column, one that is never below it, and 1 if the two are never equal."""
    sums: list[Sum]
    implications: list[Implication]

    def to_plain(self) -> list:
        """The rules as lists and arrays, which a checkpoint can hold."""
        return [self.orders, [*map(list, self.sums)], [*map(list, self.implications)]]

    @classmethod
    def from_plain(cls, plain: list) -> "Rules":
        """Rebuild the rules from what `to_plain` returned."""
        orders, sums, implications = plain
        return cls(orders, [Sum(*s) for s in sums], [Implication(*i) for i in implications])


class Limits:
    """What the rules allow in `column` of each row, given the `cells` of the columns `known`."""

    def __init__(
        self, rules: Rules, forms: Sequence[Form], column: int, cells: np.ndarray, known: np.ndarray
    ) -> None:
        self.cells = cells
        self.low, self.high = np.full(len(cells), -np.inf), np.full(len(cells), np.inf)
        lower, upper, strict = rules.orders.T
        margins = strict * resolution(forms[column]) / 100
        for k in np.flatnonzero((upper == column) & known[lower]):
            self._narrow(cells[:, lower[k]] + margins[k], np.inf)
        for k in np.flatnonzero((lower == column) & known[upper]):
            self._narrow(-np.inf, cells[:, upper[k]] - margins[k])
        for rule in rules.sums:
            if column in rule.columns:
                self._narrow(*_room_in_sum(rule, forms, column, cells, known))
        for each in rules.implications:
            if each.effect == column and known[each.cause]:
                self._narrow(*[each.required(cells[:, each.cause])] * 2)
        self.implied = [i for i in rules.implications if i.cause == column and known[i.effect]]

    def broken(self, rows: np.ndarray, values: np.ndarray) -> np.ndarray:
        """A mask of those `rows` whose new `values` would break a rule."""
        broken = (values < self.low[rows]) | (values > self.high[rows])
        for each in self.implied:
            broken |= np.abs(each.required(values) - self.cells[rows, each.effect]) > 0
        return broken

    def _narrow(self, low: np.ndarray | float, high: np.ndarray | float) -> None:
        """Tighten each row's allowed range to lie within `low` and `high`. A NaN sets no limit."""
        self.low, self.high = np.fmax(self.low, low), np.fmin(self.high, high)


def _room_in_sum(
    rule: Sum, forms: Sequence[Form], column: int, cells: np.ndarray, known: np.ndarray
) -> np.ndarray:
    """(2, n): the ends of the values of `column` with which later ones can complete a sum."""
    ends = np.array([[rule.least], [rule.most]]) - np.zeros(len(cells))
    for other, weight in zip(rule.columns, rule.weights, strict=True):
        if known[other]:
            ends -= weight * cells[:, other]
        elif other != column:
            ends -= np.sort(weight * extent(forms[other]))[::-1, None]
    return np.sort(ends / rule.weights[rule.columns == column], axis=0)
