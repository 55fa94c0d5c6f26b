"""How good generated rows are. A table is a dict of columns: floats, or objects for a category."""

import numpy as np
import pandas as pd
from scipy import stats
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.model_selection import StratifiedKFold, cross_val_predict

from rankwise.estimates import Estimate, auc_estimate

Columns = dict[str, np.ndarray]

FOLDS, TREES = 4, 50


def detection_auc(real: Columns, generated: Columns) -> Estimate:
    """Measure how well boosted trees tell real from generated rows, as a cross-validated AUC.

    0.5 is not at all.

    The interval is DeLong's, which takes the trees as given.
    """
    ours, theirs = _as_numbers(real, generated)
    x, is_real = np.vstack([ours, theirs]), np.arange(len(ours) + len(theirs)) < len(ours)
    trees = HistGradientBoostingClassifier(
        max_iter=TREES, max_bins=64, min_samples_leaf=min(20, len(x) // 10), early_stopping=False
    )
    folds = StratifiedKFold(FOLDS, shuffle=True, random_state=0)
    scores = cross_val_predict(trees, x, is_real, cv=folds, method="predict_proba")[:, 1]
    return auc_estimate(scores[is_real], scores[~is_real])


def prediction_score(train: Columns, test: Columns, label: str) -> float:
    """Fit a random forest to `label` on `train`, and return its accuracy or R² on `test`."""
    at = list(test).index(label)
    held_out, known = (x[~np.isnan(x[:, at])] for x in _as_numbers(test, train))
    kind = RandomForestClassifier if test[label].dtype == object else RandomForestRegressor
    forest = kind(TREES, max_features="sqrt", random_state=0)
    forest.fit(np.delete(known, at, 1), known[:, at])
    return float(forest.score(np.delete(held_out, at, 1), held_out[:, at]))


def gaussian_copula(real: Columns, n: int, rng: np.random.Generator) -> Columns:
    """Draw n rows from a Gaussian copula of the real table, the usual baseline.

    Each column keeps its own values, and they are joined by the correlations of normal scores.
    """
    x = np.nan_to_num(_as_numbers(real)[0], nan=np.inf)
    scores = stats.norm.ppf((stats.rankdata(x, axis=0) - 0.5) / len(x))
    scores = (scores - scores.mean(0)) / (scores.std(0) + 1e-12)
    covariance = scores.T @ scores / len(x)
    drawn = rng.multivariate_normal(np.zeros(x.shape[1]), covariance, n, check_valid="ignore")
    ranks = (stats.norm.cdf(drawn) * len(x)).astype(int).clip(max=len(x) - 1)
    rows = np.take_along_axis(x.argsort(0), ranks, 0)
    return {name: values[rows[:, j]] for j, (name, values) in enumerate(real.items())}


def _as_numbers(*tables: Columns) -> list[np.ndarray]:
    """Turn each table into a matrix of floats, with the first table's columns.

    A category is numbered alike in all, in the order of its text.
    """
    columns = [np.concatenate([table[name] for table in tables]) for name in tables[0]]
    numbers = [
        pd.factorize(each.astype(str), sort=True)[0] if each.dtype == object else each
        for each in columns
    ]
    ends = np.cumsum([len(next(iter(table.values()))) for table in tables])
    return np.split(np.column_stack(numbers).astype(np.float64), ends[:-1])
