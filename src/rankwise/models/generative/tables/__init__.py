"""A whole table, drawn one column after another.

G's output lies exactly on a manifold, knows only the numeric columns, and has neither their limits
nor their gaps. So it serves as a guide: each column is drawn given the guide and the columns before
it, in the way that the real rows follow from their own reconstructions, and within the rules that
all real rows obey. Whether a cell is empty is drawn just before it, as a category of its own.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from torch.utils._pytree import tree_map_only

from rankwise.models.generative.tables import conditionals, marginals
from rankwise.models.generative.tables.conditionals import Streams
from rankwise.models.generative.tables.draft import Draft
from rankwise.models.generative.tables.marginals import Form
from rankwise.models.generative.tables.rule_search import find_rules
from rankwise.models.generative.tables.rule_text import fixes_all_rows, rules_in_words
from rankwise.models.generative.tables.rules import Rules

Columns = dict[str, np.ndarray]

PARTNER_BUDGET, FEWEST_PARTNERS = 8000, 8
"""A column depends on at most the budget over the number of columns: those most like it."""
BLOCK_ROWS = 20_000


def fit_table(
    real: Columns,
    reconstructed: np.ndarray,
    guides: np.ndarray,
    labels: np.ndarray | None,
    label: str | None,
    rng: np.random.Generator,
) -> dict[str, Any]:
    """Fit how each column of a table is drawn, and find the rules that all its rows obey.

    Returns all that `draw_table` needs, in a form that a checkpoint can hold. A guide is a row of
    the generator's output.

    Args:
        real: The training rows, with their gaps. The networks' features come first.
        reconstructed: (n, features), the guide of each of these rows.
        guides: (m, features) generated guides, on which each column is calibrated.
        labels: The class that each generated guide was drawn for, if any.
        label: The column of those classes, which is drawn first.
        rng: For the calibration.
    """
    names, streams = list(real), Streams(rng, rng.spawn(1)[0])
    forms, cells = _forms_and_cells(real, label)
    rules = find_rules(cells, forms)
    order = list(_drawing_order(rules, forms, cells, names.index(label) if label else None))
    features = list(range(guides.shape[1]))
    known, trial = (Draft(forms, rules, features, rows) for rows in (reconstructed, guides))
    most = max(PARTNER_BUDGET // len(real), FEWEST_PARTNERS)
    for j in order:
        rows = ~np.isnan(cells[:, j])
        x, column = known.predictors()[rows], cells[rows, j]
        partners = _partners(x, marginals.as_predictors(forms[j], column), most)
        generated = trial.predictors()[:, partners]
        form = conditionals.fit(forms[j], x[:, partners], column, generated, streams.details)
        generated = generated[trial.present(j)]
        form = conditionals.calibrate(form, generated, column, streams, has_gaps=not rows.all())
        forms[j] = form | {"partners": partners}
        known.add(j, cells[:, j])
        trial.draw(j, labels if j == order[0] and label else None, streams)
    stored = {"names": names, "forms": forms, "order": order, "features": features, "label": label}
    stored |= {"rules": rules.to_plain(), "rules_in_words": rules_in_words(rules, forms, names)}
    return tree_map_only(np.ndarray, torch.from_numpy, stored)


def draw_table(
    stored: dict[str, Any], guides: np.ndarray, labels: np.ndarray | None, rng: np.random.Generator
) -> Columns:
    """Draw a table, column by column, with a row for each of the generator's raw rows, `guides`.

    `stored` comes from `fit_table`, and `labels` may give each row's class. The few rows that
    cannot be completed within the table's rules are dropped.
    """
    fitted = tree_map_only(torch.Tensor, torch.Tensor.numpy, stored)
    forms, order, rules = fitted["forms"], fitted["order"], Rules.from_plain(fitted["rules"])
    streams, blocks = Streams(rng, rng.spawn(1)[0]), []
    for start in range(0, len(guides), BLOCK_ROWS):
        block = slice(start, start + BLOCK_ROWS)
        draft = Draft(forms, rules, fitted["features"], guides[block])
        for j in order:
            given = labels is not None and fitted["label"] and j == order[0]
            draft.draw(j, labels[block] if given else None, streams)  # type: ignore[index]
        blocks.append(draft.cells[draft.valid, : len(fitted["names"])])
    columns = zip(fitted["names"], forms, np.concatenate(blocks).T, strict=False)
    return {name: marginals.as_values(form, cells) for name, form, cells in columns}


def with_whole_numbers(stored: dict[str, Any], rows: Columns) -> dict[str, Any]:
    """The rows, with integers for the columns that held only whole numbers."""
    import pandas as pd

    typed: dict[str, Any] = dict(rows)
    for name, form in zip(stored["names"], stored["forms"], strict=False):
        if form.get("decimals") == 0 and not (np.abs(rows[name]) >= 2**53).any():
            gaps = np.isnan(rows[name]).any()
            typed[name] = pd.array(rows[name], "Int64") if gaps else rows[name].astype(np.int64)
    return typed


def _forms_and_cells(real: Columns, label: str | None) -> tuple[list[Form], np.ndarray]:
    """Return the 2p forms and (n, 2p) cells of a table's p columns and of their gap indicators.

    In the column `label`, a missing value is a class like any other. A column with too few values
    to hide among is left empty.
    """
    import pandas as pd

    forms, cells, gaps = [], [], []
    for name, values in real.items():
        empty = pd.isna(values) & (name != label)
        form = marginals.describe(values[~empty])
        forms.append(form or marginals.describe(np.zeros(3)) or {})
        cells.append(marginals.as_cells(form, values) if form else np.full(len(values), np.nan))
        gaps.append(empty | (form is None))
    return forms + [{"levels": [False, True]} for _ in real], np.column_stack(cells + gaps)


def _drawing_order(
    rules: Rules, forms: list[Form], cells: np.ndarray, label: int | None
) -> Iterator[int]:
    """Yield the indices of a table's columns in the order in which they are drawn.

    The label comes first, then the free columns, those that another fixes, and totals. A column
    with gaps follows the indicator of its gaps.
    """
    p, pairs = len(forms) // 2, {i[:2] for i in rules.implications if fixes_all_rows(i, forms)}
    fixed = {effect for cause, effect in pairs if (effect, cause) not in pairs or cause < effect}
    totals = {int(rule.columns[-1]) for rule in rules.sums}
    for j in sorted(range(p), key=lambda j: (j != label, j in totals, j in fixed)):
        if cells[:, p + j].any():
            yield p + j
        if not cells[:, p + j].all():
            yield j


def _partners(known: np.ndarray, column: np.ndarray, most: int) -> np.ndarray:
    """The positions of the `most` known predictors that correlate best with a column."""
    spreads = known.std(0)
    likeness = np.linalg.norm(known.T @ (column - column.mean(0)), axis=1) / (spreads + 1e-12)
    return np.sort(np.argsort(-likeness * (spreads > 0), kind="stable")[:most])
