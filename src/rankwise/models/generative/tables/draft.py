"""Rows of a table while their columns are being drawn."""

import numpy as np

from rankwise.models.generative.tables import conditionals
from rankwise.models.generative.tables.conditionals import Streams
from rankwise.models.generative.tables.marginals import Form, as_predictors, nearest_within
from rankwise.models.generative.tables.rules import Limits, Rules

REDRAWS, WIDE_REDRAWS = 5, 20


def class_name(level: object) -> str:
    """The name of the class that a level of the label stands for. It is empty for no label."""
    from rankwise.data.files.preparing.roles import spelled_label

    return "" if level is None else spelled_label(str(level))


class Draft:
    """Rows of a table while they are drawn, one column after another.

    It holds the cells so far, and the predictors that they give the next column.

    `guides` are (n, len(features)), in the units of the columns `features`.
    """

    def __init__(
        self, forms: list[Form], rules: Rules, features: list[int], guides: np.ndarray
    ) -> None:
        self.forms, self.rules = forms, rules
        self.cells = np.full((len(guides), len(forms)), np.nan, order="F")
        self.known, self.valid = np.zeros(len(forms), bool), np.ones(len(guides), bool)
        width = len(features) + sum(as_predictors(form, np.zeros(1)).size for form in forms)
        self._predictors, self._width = np.zeros((len(guides), width), order="F"), 0
        for j, values in zip(features, guides.T, strict=True):
            self._append(as_predictors(forms[j], values))

    def predictors(self) -> np.ndarray:
        """The guides and then the columns so far, side by side as numbers."""
        return self._predictors[:, : self._width]

    def present(self, column: int) -> np.ndarray:
        """The numbers of the rows that are to have a value in `column`."""
        p = len(self.forms) // 2
        return np.flatnonzero((column >= p) | (self.cells[:, p + column % p] != 1))

    def add(self, column: int, cells: np.ndarray) -> None:
        """Fill `column` with these `cells`, mark it as known, and add it to the predictors."""
        self.cells[:, column], self.known[column] = cells, True
        self._append(as_predictors(self.forms[column], cells))

    def draw(self, column: int, labels: np.ndarray | None, streams: Streams) -> None:
        """Draw the cells of `column` within the table's rules, and add them to the draft.

        Given `labels`, it takes the levels that those class names stand for instead.
        """
        form, cells = self.forms[column], np.full(len(self.cells), np.nan)
        if labels is None:
            rows = self.present(column)
            cells[rows] = self._within_rules(column, rows, streams)
        else:
            names = [class_name(level) for level in form["levels"]]
            cells[:] = [names.index(name) for name in labels]
        self.add(column, cells)

    def _within_rules(self, column: int, rows: np.ndarray, streams: Streams) -> np.ndarray:
        """Draw and return a cell of `column` for each of `rows`, that obeys the table's rules.

        One that breaks a rule is drawn again, then moved within its limits, and at last drawn as
        for other rows. A row for which all this fails is marked as not `valid`.
        """
        form, limits = (
            self.forms[column],
            Limits(self.rules, self.forms, column, self.cells, self.known),
        )
        x = self._predictors[np.ix_(rows, form["partners"])]
        cells, again = (
            conditionals.draw(form, x, streams),
            Streams(streams.details, streams.details),
        )
        wrong = np.flatnonzero(limits.broken(rows, cells))
        for attempt in range(1, REDRAWS + WIDE_REDRAWS + 1):
            if not len(wrong):
                break
            like = (
                wrong if attempt <= REDRAWS else streams.details.integers(len(x), size=len(wrong))
            )
            new, at = conditionals.draw(form, x[like], again), rows[wrong]
            if attempt >= REDRAWS:
                new = nearest_within(form, new, limits.low[at], limits.high[at])
            cells[wrong] = new
            wrong = wrong[limits.broken(at, new)]
        self.valid[rows[wrong]] = False
        return cells

    def _append(self, predictors: np.ndarray) -> None:
        """Add these (n, k) columns to the right of the predictors so far."""
        self._predictors[:, self._width : self._width + predictors.shape[1]] = predictors
        self._width += predictors.shape[1]
