"""How one column of a generated table is fitted and drawn.

A column's *form* is all that is stored for that: a plain dict of arrays and lists, so that a
checkpoint can hold it. `x` holds what is known of each row so far, as numbers. A row's *donor* is a
similar training row, which a decision tree finds. A category is the donor's. A number is a linear
prediction plus the donor's error, as a *score*: on a scale that makes the column normal.
"""

from collections import Counter
from typing import Any

import numpy as np

from rankwise.models.generative.sampling.donors import draw_donors, fit_tree

Form = dict[str, Any]

COMMON = 0.02
"""A value in this share of the rows, such as a cost of 0, is drawn as it is."""
NEW = 0.05
"""A column takes no new values if fewer of its rows than this hold a value of their own."""
SHOWN_LEVELS = 32
"""Of a category's levels, later columns can depend on so many of the commonest."""
MOST_DECIMALS, FOLDS = 8, 4
KNOT_SCORES = np.linspace(-3, 3, 31)
QUANTILES = np.linspace(0, 1, 65)


def describe_column(values: np.ndarray) -> Form:
    """Start a column's form: a category's levels, or a number's scale and common values."""
    from scipy.special import ndtr, ndtri

    if values.dtype == object:
        return {"levels": [level for level, _ in Counter(values.tolist()).most_common()]}
    distinct, counts = np.unique(values, return_counts=True)
    shares = counts.cumsum() / len(values)
    common = counts > max(COMMON * len(values), 2)
    knots = common.copy()
    knots[[0, -1, *np.searchsorted(shares, ndtr(KNOT_SCORES))]] = True
    exact = (d for d in range(MOST_DECIMALS + 1) if (distinct.round(d) == distinct).all())
    return {
        "knots": distinct[knots],
        "scores": ndtri(shares - counts / (2 * len(values)))[knots],
        "common": distinct[common],
        "allowed": distinct if (counts == 1).sum() < NEW * len(values) else None,
        "decimals": next(exact, None),
    }


def numbers_per_value(form: Form) -> int:
    """How many numbers `as_numbers` gives for each value of this column."""
    return min(len(form["levels"]), SHOWN_LEVELS) if "levels" in form else 1


def as_numbers(form: Form, values: np.ndarray) -> np.ndarray:
    """Convert a column to (n, k) predictors: normal scores, or a category's indicators."""
    if "levels" in form:
        return _level_numbers(form, values)[:, None] == np.arange(numbers_per_value(form))
    return np.interp(values, form["knots"], form["scores"])[:, None]


def fit_form(form: Form, x: np.ndarray, values: np.ndarray) -> Form:
    """Add to a column's form how its `values` follow from `x`: donors, and a linear prediction."""
    from sklearn.linear_model import Ridge, RidgeCV
    from sklearn.model_selection import KFold, cross_val_predict

    if "levels" in form:
        tree, order = fit_tree(x, codes := _level_numbers(form, values), categories=True)
        return form | {"tree": tree, "codes": codes[order]}
    scores, alphas = as_numbers(form, values)[:, 0], np.logspace(-4, 3, 15)
    ridge = RidgeCV(alphas, scoring="neg_mean_squared_error", store_cv_results=True)
    ridge.fit(x, scores)
    left_out = ridge.cv_results_[:, np.searchsorted(alphas, ridge.alpha_)]
    # Not by `left_out`: among rows with equal x, that would give away each one's own value.
    folds = KFold(min(FOLDS, len(x)))
    by_fold = cross_val_predict(Ridge(ridge.alpha_), x, scores, cv=folds)
    tree, order = fit_tree(np.column_stack([by_fold, x]), scores, categories=False)
    usual = np.isin(values, form["common"])
    return form | {
        "weights": np.append(ridge.coef_, ridge.intercept_),
        "tree": tree,
        "errors": (scores - left_out)[order].astype(np.float32),
        "codes": np.where(usual, np.searchsorted(form["common"], values), -1)[order].astype("i1"),
    }


def calibrate_form(form: Form, x: np.ndarray, values: np.ndarray, rng: np.random.Generator) -> Form:
    """Adjust a form, so that its draws for the generated rows `x` are distributed as `values`.

    A common value that is drawn too seldom takes the draws that are nearest to it. The others are
    shifted, by at most the column's own error, so rows that lie on a manifold stay on it.
    """
    if "levels" in form:
        return form
    scores, codes = _draw_scores(form, x, rng)
    reach = np.zeros(len(form["common"]))
    for k, value in enumerate(form["common"]):
        missing = round(np.mean(values == value) * len(x)) - (codes == k).sum()
        distances = np.sort(np.abs(scores[codes < 0] - as_numbers(form, value[None])[0]))
        reach[k] = distances[:missing][-1] if missing > 0 and len(distances) else 0
    form = form | {"reach": reach}
    codes = _snap_to_common(form, scores, codes)
    real = as_numbers(form, values[~np.isin(values, form["common"])])
    if not len(real) or (codes >= 0).all():
        return form
    ours, limit = np.quantile(scores[codes < 0], QUANTILES), float(form["errors"].std())
    return form | {
        "shifts": np.stack([ours, (np.quantile(real, QUANTILES) - ours).clip(-limit, limit)])
    }


def draw_column(form: Form, x: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draw the column's value for each row of `x`, with the real column's limits and decimals."""
    if "levels" in form:
        return np.array(form["levels"], object)[form["codes"][draw_donors(form["tree"], x, rng)]]
    scores, codes = _draw_scores(form, x, rng)
    codes = _snap_to_common(form, scores, codes)
    if "shifts" in form:
        scores += np.interp(scores, *form["shifts"])
    values = np.interp(scores, form["scores"], form["knots"])
    if (allowed := form["allowed"]) is not None:
        values = allowed[np.searchsorted((allowed[1:] + allowed[:-1]) / 2, values)]
    elif form["decimals"] is not None:
        values = values.round(form["decimals"]) + 0.0
    values[codes >= 0] = form["common"][codes[codes >= 0]]
    return values


def _draw_scores(
    form: Form, x: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Draw a numeric column's score for each row of `x`: a prediction plus a donor's error.

    Also returns, for each row, the index in `form["common"]` of its donor's value, or −1 if that
    value is not a common one.
    """
    predicted = x @ form["weights"][:-1] + form["weights"][-1]
    donors = draw_donors(form["tree"], np.column_stack([predicted, x]), rng)
    return predicted + form["errors"][donors], form["codes"][donors]


def _snap_to_common(form: Form, scores: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Give each row that has no common value the index of one within `reach` of its score."""
    for k, (centre,) in enumerate(as_numbers(form, form["common"])):
        codes = np.where((codes < 0) & (np.abs(scores - centre) < form["reach"][k]), k, codes)
    return codes


def _level_numbers(form: Form, values: np.ndarray) -> np.ndarray:
    """The position of each of a category's `values` among the form's levels."""
    numbers = {level: i for i, level in enumerate(form["levels"])}
    return np.array([numbers[value] for value in values])
