"""Drawing one column, given `x`: the predictors that are known of each row so far.

A category takes the level of a donor, a training row like the new one. A number is a linear
prediction plus an error like its donor's, on the scale of normal scores.
"""

from typing import NamedTuple

import numpy as np

from rankwise.models.generative.tables.donors import draw_donors, fit_tree
from rankwise.models.generative.tables.marginals import Form, as_predictors, rounded

FOLDS = 4
POOLED_ERRORS = 3
"""A form keeps only the mean and the spread of each so many rows' errors."""
LEAST_VARIANCE = 0.5
"""In any direction, real predictors are given this share of the generated ones' variance."""
QUANTILES = np.linspace(0, 1, 65)
REDRAWS, CALIBRATIONS, CALIBRATION_PRIOR = 6, 3, 20


class Streams(NamedTuple):
    """Separate random numbers for picking donors, and for all that follows from a pick."""

    donors: np.random.Generator
    details: np.random.Generator


def fit(
    form: Form, x: np.ndarray, cells: np.ndarray, generated: np.ndarray, rng: np.random.Generator
) -> Form:
    """Fit how a column follows from the predictors `x`, and return its form with that added.

    That is a decision tree that finds similar training rows and, for a number, a ridge regression
    with its errors.

    `x` and `cells` are the real rows', without gaps. `generated` are predictors of generated rows.
    """
    from sklearn.linear_model import Ridge, RidgeCV
    from sklearn.model_selection import KFold, cross_val_predict

    if "levels" in form:
        tree, order = fit_tree(x, codes := cells.astype(np.int64), categories=True)
        return form | {"tree": tree, "codes": codes[order], "kept": np.ones(len(form["levels"]))}
    scores, alphas = as_predictors(form, cells)[:, 0], np.logspace(-4, 3, 15)
    ridge = RidgeCV(alphas, scoring="neg_mean_squared_error", store_cv_results=True)
    blurred = _as_wide_as(x, generated, rng)
    ridge.fit(blurred, scores)
    left_out = ridge.cv_results_[:, np.searchsorted(alphas, ridge.alpha_)]
    # Not by `left_out`: among rows with equal x, that would give away each one's own value.
    folds = KFold(min(FOLDS, len(x)))
    by_fold = cross_val_predict(Ridge(ridge.alpha_), blurred, scores, cv=folds)
    tree, order = fit_tree(np.column_stack([by_fold, x]), scores, categories=False)
    codes = np.where(np.isin(cells, form["common"]), np.searchsorted(form["common"], cells), -1)
    leaves = np.searchsorted(tree["starts"], np.arange(len(x)), "right")
    errors, spreads = _pooled((scores - left_out)[order], leaves, codes[order] >= 0)
    return form | {
        "weights": np.append(ridge.coef_, ridge.intercept_),
        "tree": tree,
        "errors": errors.astype(np.float32),
        "spreads": spreads.astype(np.float32),
        "codes": codes[order].astype("i1"),
    }


def calibrate(
    form: Form, x: np.ndarray, cells: np.ndarray, streams: Streams, has_gaps: bool
) -> Form:
    """The form, corrected so that draws for generated rows `x` are spread like the real `cells`.

    A level that is drawn too often is drawn again some of the time. A common number that is drawn
    too seldom takes the draws that are nearest to it. The others are shifted, by at most the
    column's own error, so rows that lie on a manifold stay on it. A column that `has_gaps` is
    shifted in full, since G has learned the medians that filled them.
    """
    if "levels" in form:
        return _with_level_shares(form, x, cells, streams)
    scores, codes = _draw_scores(form, x, streams)
    reach = np.zeros(len(form["common"]))
    for k, value in enumerate(form["common"]):
        missing = round(np.mean(cells == value) * len(x)) - (codes == k).sum()
        distances = np.sort(np.abs(scores[codes < 0] - as_predictors(form, value[None])[0]))
        reach[k] = distances[:missing][-1] if missing > 0 and len(distances) else 0
    form = form | {"reach": reach}
    codes = _within_reach(form, scores, codes)
    real = as_predictors(form, cells[~np.isin(cells, form["common"])])
    if not len(real) or (codes >= 0).all():
        return form
    ours = np.quantile(scores[codes < 0], QUANTILES)
    error = float(form["errors"].var() + np.square(form["spreads"]).mean()) ** 0.5
    limit = np.inf if has_gaps else error
    shifts = (np.quantile(real, QUANTILES) - ours).clip(-limit, limit)
    return form | {"shifts": np.stack([ours, shifts])}


def draw(form: Form, x: np.ndarray, streams: Streams) -> np.ndarray:
    """Draw a random cell of the column for each row of predictors `x`, by its fitted `form`."""
    if "levels" in form:
        codes, again = (
            form["codes"][draw_donors(form["tree"], x, streams.donors)],
            np.arange(len(x)),
        )
        for _ in range(REDRAWS):
            again = again[streams.details.random(len(again)) >= form["kept"][codes[again]]]
            codes[again] = form["codes"][draw_donors(form["tree"], x[again], streams.details)]
        return codes.astype(float)
    scores, codes = _draw_scores(form, x, streams)
    codes = _within_reach(form, scores, codes)
    if "shifts" in form:
        scores += np.interp(scores, *form["shifts"])
    cells = rounded(form, np.interp(scores, form["scores"], form["knots"]))
    cells[codes >= 0] = form["common"][codes[codes >= 0]]
    return cells


def _as_wide_as(x: np.ndarray, generated: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Real predictors `x`, with noise along each direction in which `generated` ones vary far more.

    A whole number and its guide may differ by almost nothing in real rows, and by up to a half in
    generated ones. A prediction that rested on that difference would be wild.
    """
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(generated.T, bias=True)))
    varies = variances > 1e-12 * variances.max()
    spreads, axes = np.sqrt(variances[varies]), axes[:, varies]
    whitened = (x - x.mean(0)) @ axes / spreads
    shares, directions = np.linalg.eigh(whitened.T @ whitened / len(x))
    missing = np.sqrt((LEAST_VARIANCE - shares).clip(0))
    noise = missing * rng.standard_normal((len(x), len(shares)))
    return x + noise @ directions.T * spreads @ axes.T


def _pooled(
    errors: np.ndarray, leaves: np.ndarray, common: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """For each donor, the mean and the spread of a few errors like its own, from its leaf.

    A row's own error would give its value back. Donors of a `common` value are pooled apart, since
    theirs are never drawn, and those with too little company in their leaf are pooled together.
    """
    groups = 2 * leaves + common
    groups = np.where(np.bincount(groups)[groups] >= POOLED_ERRORS, groups, common)
    order, sizes = np.lexsort((errors, groups)), np.bincount(groups)
    size, start = sizes[groups], (sizes.cumsum() - sizes)[groups]
    pools = start + (order.argsort() - start) * (size // POOLED_ERRORS) // size
    counts = np.bincount(pools)[pools]
    means = np.where(counts < POOLED_ERRORS, 0, np.bincount(pools, errors)[pools] / counts)
    spreads = np.sqrt(np.bincount(pools, (errors - means) ** 2)[pools] / counts)
    return means, np.where(counts < POOLED_ERRORS, errors.std(), spreads)


def _with_level_shares(form: Form, x: np.ndarray, cells: np.ndarray, streams: Streams) -> Form:
    """Return a category's form, tuned so that its levels are drawn as often as in `cells`.

    It sets `kept`, the chance for each level that a draw of it is not drawn again.
    """

    def counts(codes: np.ndarray) -> np.ndarray:
        """Count each level among `codes`, scaled to `len(x)` rows and smoothed by a prior count."""
        found = np.bincount(codes.astype(int), minlength=len(form["levels"]))
        return found * len(x) / max(len(codes), 1) + CALIBRATION_PRIOR

    for _ in range(CALIBRATIONS):
        kept = form["kept"] * counts(cells) / counts(draw(form, x, streams))
        form = form | {"kept": kept / kept.max()}
    return form


def _draw_scores(form: Form, x: np.ndarray, streams: Streams) -> tuple[np.ndarray, np.ndarray]:
    """Draw a numeric column's normal score for each row of `x`: a prediction plus a donor's error.

    Also returns which of the column's common values each donor holds, or −1 for none.
    """
    predicted = x @ form["weights"][:-1] + form["weights"][-1]
    donors = draw_donors(form["tree"], np.column_stack([predicted, x]), streams.donors)
    noise = form["spreads"][donors] * streams.details.standard_normal(len(x))
    return predicted + form["errors"][donors] + noise, form["codes"][donors]


def _within_reach(form: Form, scores: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """Return `codes`, with each −1 set to a common value's index if the row's score is near it.

    `form["reach"]` says how near, for each common value.
    """
    for k, (centre,) in enumerate(as_predictors(form, form["common"])):
        codes = np.where((codes < 0) & (np.abs(scores - centre) < form["reach"][k]), k, codes)
    return codes
