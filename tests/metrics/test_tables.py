"""The scores of generated tables, on cases whose answers are known."""

import numpy as np
import pytest
from scipy import stats

from rankwise.metrics.tables import detection_auc, gaussian_copula, prediction_score


def table(seed, n=1000, shift=0.0):
    rng = np.random.default_rng(seed)
    a = rng.normal(size=n) + shift
    return {
        "a": a,
        "b": np.exp(a + rng.normal(size=n)),
        "kind": np.where(a > 0, "p", "n").astype(object),
    }


def test_real_rows_cannot_be_told_from_real_ones():
    low, high = detection_auc(table(0), table(1)).interval
    assert low < 0.5 < high < low + 0.06


def test_a_shift_is_detected_as_well_as_it_can_be():
    ours, theirs = ({"a": table(seed, 3000, shift)["a"]} for seed, shift in ((0, 0), (1, 1)))
    assert detection_auc(ours, theirs).value == pytest.approx(stats.norm.cdf(2**-0.5), abs=0.03)


def test_the_prediction_score_sees_a_label_that_has_lost_its_meaning():
    train, test = table(0), table(1)
    assert prediction_score(train, test, "kind") > 0.98
    assert prediction_score(train | {"kind": table(2)["kind"]}, test, "kind") < 0.6
    assert (
        prediction_score(train, test, "a")
        > 0.6
        > 0
        > prediction_score(table(0, shift=3), test, "a")
    )


def test_the_copula_keeps_values_and_rank_correlations():
    real = table(0)
    drawn = gaussian_copula(real, 5000, np.random.default_rng(0))
    assert all(set(drawn[name]) <= set(real[name]) for name in real)
    found, true = (stats.spearmanr(each["a"], each["b"])[0] for each in (drawn, real))
    assert found == pytest.approx(true, abs=0.03)
