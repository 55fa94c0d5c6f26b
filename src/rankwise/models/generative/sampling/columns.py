"""A whole table, drawn one column after another.

G's output lies exactly on a manifold, knows only the numeric columns, and ignores their limits. So
it serves as a guide: each column is drawn given the guide and the columns before it, the label
first, in the way that the real rows follow from their own reconstructions. So rows that lie on a
manifold stay on it, and noisy ones get their noise back. `forms.py` draws one column.
"""

from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_map_only

from rankwise.models.generative.sampling.forms import (
    Form,
    as_numbers,
    calibrate_form,
    describe_column,
    draw_column,
    fit_form,
    numbers_per_value,
)

Columns = dict[str, np.ndarray]

PARTNER_BUDGET, FEWEST_PARTNERS = 8000, 8
"""A column depends on at most the budget over the number of columns: those most like it."""
BLOCK_ROWS = 20_000


def fit_columns(
    real: Columns,
    reconstructed: np.ndarray,
    guides: np.ndarray,
    labels: np.ndarray | None,
    label: str | None,
    rng: np.random.Generator,
) -> dict[str, Any]:
    """Fit how each real column follows from the rows' reconstructions and the earlier columns.

    `guides` are generated rows, of the classes `labels`. The column `label` is drawn first.
    """
    features = list(real)[: guides.shape[1]]
    described = {name: describe_column(values) for name, values in real.items()}
    known, trial = (_Predictors(described, features, rows) for rows in (reconstructed, guides))
    most, fitted = max(PARTNER_BUDGET // len(real), FEWEST_PARTNERS), {}
    for name in sorted(real, key=lambda name: name != label):
        numbers = as_numbers(described[name], real[name])
        partners = _partners(known.numbers[:, : known.width], numbers, most)
        form = fit_form(described[name], known.numbers[:, partners], real[name])
        form = calibrate_form(form, trial.numbers[:, partners], real[name], rng)
        fitted[name] = form | {"partners": partners}
        known.add(form, real[name])
        trial.draw(fitted[name], labels if name == label else None, rng)
    stored = {"forms": fitted, "features": features, "label": label}
    return tree_map_only(np.ndarray, torch.from_numpy, stored)


def draw_columns(
    stored: dict[str, Any], guides: np.ndarray, labels: np.ndarray | None, rng: np.random.Generator
) -> Columns:
    """Draw a table's columns for these `guides`, by the forms that `fit_columns` stored."""
    fitted = tree_map_only(torch.Tensor, torch.Tensor.numpy, stored["forms"])
    parts: dict[str, list[np.ndarray]] = {name: [] for name in fitted}
    for start in range(0, len(guides), BLOCK_ROWS):
        block = slice(start, start + BLOCK_ROWS)
        known = _Predictors(fitted, stored["features"], guides[block])
        for name, form in fitted.items():
            given = labels[block] if labels is not None and name == stored["label"] else None
            parts[name].append(known.draw(form, given, rng))
    return {name: np.concatenate(blocks) for name, blocks in parts.items()}


def with_integer_columns(stored: dict[str, Any] | None, rows: Columns) -> Columns:
    """Convert to integers the generated columns whose real values were all whole numbers."""
    whole = (
        [k for k, form in stored["forms"].items() if form.get("decimals") == 0] if stored else []
    )
    return rows | {k: rows[k].astype(np.int64) for k in whole if np.abs(rows[k]).max() < 2**53}


class _Predictors:
    """The matrix that the next column is predicted from: the guides, then the columns so far."""

    def __init__(self, described: dict[str, Form], features: list[str], guides: np.ndarray) -> None:
        widths = [numbers_per_value(form) for form in described.values()]
        self.numbers, self.width = np.zeros((len(guides), len(features) + sum(widths))), 0
        for name, values in zip(features, guides.T, strict=True):
            self.add(described[name], values)

    def add(self, form: Form, values: np.ndarray) -> None:
        """Append a column's values to the matrix, as numbers."""
        numbers = as_numbers(form, values)
        self.numbers[:, self.width : self.width + numbers.shape[1]] = numbers
        self.width += numbers.shape[1]

    def draw(self, form: Form, labels: np.ndarray | None, rng: np.random.Generator) -> np.ndarray:
        """Draw the next column, and append it. Given `labels`, it holds those classes instead."""
        from rankwise.data.files.preparing.roles import spelled_label

        if labels is None:
            values = draw_column(form, self.numbers[:, form["partners"]], rng)
        else:
            names = ["" if level is None else spelled_label(str(level)) for level in form["levels"]]
            levels = dict(zip(names[::-1], form["levels"][::-1], strict=True))
            values = np.array([levels[name] for name in labels], object)
        self.add(form, values)
        return values


def _partners(known: np.ndarray, column: np.ndarray, most: int) -> np.ndarray:
    """The indices of the `most` columns of `known` that are most correlated with `column`."""
    spreads = known.std(0)
    likeness = np.linalg.norm(known.T @ (column - column.mean(0)), axis=1) / (spreads + 1e-12)
    return np.sort(np.argsort(-likeness * (spreads > 0), kind="stable")[:most])
