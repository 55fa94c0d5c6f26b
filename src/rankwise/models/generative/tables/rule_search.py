"""Finding the rules that every row of a table obeys: orders, sums, and columns that fix others."""

import math
from collections.abc import Iterator, Sequence

import numpy as np

from rankwise.models.generative.tables.marginals import Form, is_binary, possible_cells, resolution
from rankwise.models.generative.tables.rules import Implication, Rules, Sum

FEWEST_ROWS = 10
"""An order or a sum needs so many rows that could have broken it."""
SCREENED_ROWS = 32
UNEXPLAINED = 0.25
"""A column may be a total if others predict it to within this share of its spread."""
ROUNDING = 0.05
"""A sum may be off by its columns' rounding, up to this share of the spread of each."""
CHANCE = 0.01
"""About how often a table of independent columns has one that is said to fix another."""


def find_rules(cells: np.ndarray, forms: Sequence[Form]) -> Rules:
    """Find the orders, sums and implications that every row of the (n, 2p) `cells` obeys.

    Repeated rows count once, as they are no further evidence.
    """
    _, first = np.unique(np.nan_to_num(cells, nan=np.inf), axis=0, return_index=True)
    cells = cells[np.sort(first)]
    p = len(forms) // 2
    varies = np.fmin.reduce(cells) < np.fmax.reduce(cells)
    numeric = [j for j in range(p) if varies[j] and ("knots" in forms[j] or is_binary(forms[j]))]
    binary = [j for j in numeric if is_binary(forms[j])]
    sums = list(_sums(cells, forms, numeric))
    sums += _exclusive(cells, binary, {int(j) for rule in sums for j in rule.columns})
    implications = list(_implications(cells, forms, np.flatnonzero(varies)))
    return Rules(_orders(cells, np.array(numeric, int)), sums, implications)


def _orders(cells: np.ndarray, numeric: np.ndarray) -> np.ndarray:
    """Find the pairs of `numeric` columns with a ≤ b in all rows, though their ranges meet.

    Returns (k, 3): a, b, and 1 if they are never equal.

    Those come first that would be broken most often between the cells of different rows.
    """
    x = cells[:, numeric]
    found: list[tuple[int, int, bool]] = []
    low, high = np.fmin.reduce(x), np.fmax.reduce(x)

    def some_rows(values: np.ndarray) -> np.ndarray:
        """Return evenly spaced rows of `values`, a few dozen, for a quick first test."""
        return values[:: max(len(values) // SCREENED_ROWS, 1)]

    some = some_rows(x)
    for a in range(len(numeric)):
        others = np.flatnonzero((high[a] >= low) & ~(some[:, [a]] > some).any(0))
        gaps = x[:, others] - x[:, [a]]
        least, shared = np.fmin.reduce(gaps), (~np.isnan(gaps)).sum(0)
        strict = least > 0
        holds = (least >= 0) & (shared >= FEWEST_ROWS) & (strict | (high[a] > low[others]))
        holds &= others != a
        found += zip(numeric[[a] * holds.sum()], numeric[others[holds]], strict[holds], strict=True)
    orders, shuffled = np.array(found, np.int64).reshape(-1, 3), some_rows(cells[::-1])
    by_chance = (some_rows(cells)[:, orders[:, 0]] > shuffled[:, orders[:, 1]]).sum(0)
    return orders[np.argsort(-by_chance, kind="stable")]


def _sums(cells: np.ndarray, forms: Sequence[Form], numeric: list[int]) -> Iterator[Sum]:
    """Yield a `Sum` rule for each column that is whole multiples of others plus a constant.

    A total that is never below the sum of its parts gets one too.

    Gram–Schmidt takes the columns from the coarsest to the finest, so a total follows its parts.
    """
    from scipy.linalg import solve_triangular

    present = ~np.isnan(cells)
    numeric = sorted(numeric, key=lambda j: present[:, j].sum())
    while numeric and present[:, numeric].all(1).sum() < len(numeric) + FEWEST_ROWS:
        numeric.pop(0)
    x = cells[present[:, numeric].all(1)]
    numeric.sort(key=lambda j: (len(np.unique(x[:, j])), j))
    x = x - x.mean(0)
    basis, triangle = np.zeros((len(numeric), len(x))), np.zeros((len(numeric),) * 2)
    free: list[int] = []
    for j in numeric:
        k, length = len(free), np.linalg.norm(x[:, j])
        parts = basis[:k] @ x[:, j]
        rest = x[:, j] - parts @ basis[:k]
        left = np.linalg.norm(rest)
        if k and left < UNEXPLAINED * length:
            weights = np.append(-solve_triangular(triangle[:k, :k], parts).round(), 1)
            if rule := _checked_sum(cells, forms, np.array([*free, j]), weights):
                yield rule
                if rule.most < math.inf:
                    continue
        if left > 1e-9 * length:
            basis[k], triangle[: k + 1, k] = rest / left, np.append(parts, left)
            free.append(j)


def _checked_sum(
    cells: np.ndarray, forms: Sequence[Form], columns: np.ndarray, weights: np.ndarray
) -> Sum | None:
    """Return the `Sum` rule for these `columns` and `weights` if all rows obey one, or None.

    They do if the weighted sum is the same in all rows but for rounding, or if the last column is a
    total that is never below the sum of the others.
    """
    columns, weights = columns[weights != 0], weights[weights != 0]
    terms = cells[:, columns] * weights
    terms = terms[~np.isnan(terms).any(1)]
    totals, size = terms.sum(1), float(np.abs(terms).max())
    rounding = np.abs(weights) @ [resolution(forms[j]) for j in columns] + 1e-6 * size
    varied = (terms != np.median(terms, axis=0)).any(1).sum() >= FEWEST_ROWS
    least, most, slack = totals.min().item(), totals.max().item(), 1e-12 * size
    if varied and most - least <= min(rounding, ROUNDING * terms.std(0).min()):
        return Sum(columns, weights, least - slack, most + slack)
    covers_parts = len(columns) > 2 and (weights[:-1] == -1).all() and least >= -slack
    return Sum(columns, weights, -slack, math.inf) if varied and covers_parts else None


def _exclusive(cells: np.ndarray, binary: list[int], taken: set[int]) -> Iterator[Sum]:
    """Yield a `Sum` rule for each run of adjacent yes/no columns with at most one yes a row.

    Those are one-hot columns that lack one level. Columns in `taken` are skipped.
    """
    runs: list[list[int]] = []
    for j in (j for j in binary if j not in taken):
        if runs and runs[-1][-1] == j - 1 and np.nansum(cells[:, [*runs[-1], j]], 1).max() <= 1:
            runs[-1].append(j)
        else:
            runs.append([j])
    return (Sum(np.array(run), np.ones(len(run)), 0.0, 1.0) for run in runs if len(run) > 1)


def _implications(
    cells: np.ndarray, forms: Sequence[Form], varying: np.ndarray
) -> Iterator[Implication]:
    """Yield an `Implication` for each pair of columns where values of one decide the other.

    Only agreement that chance does not explain counts.

    m rows agree by chance on a value of share s with probability sᵐ⁻¹. Where all of a column's
    values leave one, their evidence adds up. Otherwise each value needs enough of its own.
    """
    x, p = cells[:, varying], len(forms) // 2
    needed = math.log(max(len(varying), 1) ** 2 / CHANCE)
    surprises = np.zeros(x.shape)
    for k, column in enumerate(x.T):
        _, which, counts = np.unique(column, return_inverse=True, return_counts=True)
        surprises[:, k] = np.log((~np.isnan(column)).sum() / counts[which])
    surprises[np.isnan(x)] = np.nan
    for cause in varying:
        closed = possible_cells(forms[cause])
        drawn_as_they_are = forms[cause]["common"] if closed is None else closed
        rows = np.flatnonzero(np.isin(cells[:, cause], drawn_as_they_are))
        if not len(rows):
            continue
        rows = rows[cells[rows, cause].argsort()]
        values, starts = np.unique(cells[rows, cause], return_index=True)
        part = x[rows]
        low, high = np.fmin.reduceat(part, starts), np.fmax.reduceat(part, starts)
        counts = np.add.reduceat(~np.isnan(part), starts, dtype=np.int64)
        agree = (low == high) & (counts > 1)
        evidence = np.where(agree, (counts - 1) * np.fmax.reduceat(surprises[rows], starts), 0)
        whole = ~(low < high).any(0) & (evidence.sum(0) >= needed)
        fixes = agree & (whole | (evidence >= needed))
        if closed is not None and cause < p:  # else the rule of the cause's gaps says the same
            fixes &= ~(fixes.all(0) & (low == low[0]).all(0))
        for k in np.flatnonzero(fixes.any(0) & (varying % p != cause % p)).tolist():
            yield Implication(int(cause), int(varying[k]), values[fixes[:, k]], low[fixes[:, k], k])
