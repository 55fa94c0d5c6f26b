import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rankwise.data import manifolds
from rankwise.models.generative.lwgan.doubts import rank_warnings
from rankwise.models.generative.rank import RankReading, read_rank
from rankwise.models.generative.unroll import unrolled_scores


@given(
    st.lists(st.floats(0.011, 1), max_size=8), st.lists(st.floats(0, 9e-5)), st.floats(1e-6, 1e6)
)
def test_a_clear_gap_is_read_at_any_scale(kept, dropped, scale):
    rank = len(kept) + 1
    assert read_rank([scale * v for v in [1, *kept, *dropped]]) == RankReading(rank, rank, rank)


def test_a_gradual_spectrum_gives_a_range():
    assert read_rank([1, 0.1, 5e-3, 5e-4, 1e-9]) == RankReading(rank=3, low=2, high=4)


GOOD = {
    "eigenvalues": [1, 0.1, 0],
    "dimension_range": [2, 2],
    "w1": 1.2,
    "w1_floor": 1,
    "reconstruction_error": 0.1,
    "spread": 1,
}


@pytest.mark.parametrize(
    ("change", "features", "expected"),
    [
        ({"eigenvalues": [1, 3e-3, 0]}, 3, "no clear gap: any rank from 1 to 2"),
        ({"eigenvalues": [1, 1, 1]}, 3, "equals model.latent_dim"),
        ({"dimension_range": [1, 2]}, 3, "depends on model.lambda3"),
        ({"w1": 2.1}, 3, "too poor to trust the rank: w1"),
        ({"reconstruction_error": 0.3}, 3, "too poor to trust the rank: the reconstruction"),
        ({}, 1, "only 1 features"),
    ],
)
def test_each_doubt_has_its_own_warning(change, features, expected):
    assert rank_warnings(GOOD, features=3) == []
    (warning,) = rank_warnings({**GOOD, **change}, features)
    assert expected in warning


def test_the_spiral_is_unrolled_into_normal_scores():
    points = manifolds.swiss_roll(600, np.random.default_rng(0))
    scores = unrolled_scores(points, size=3)
    assert abs(stats.spearmanr(scores[:, 0], np.linalg.norm(points, axis=1)).statistic) > 0.999
    assert stats.kstest(scores[:, 0], "norm").statistic < 1 / 600
    np.testing.assert_array_equal(scores, unrolled_scores(points, size=3))


def test_clusters_and_duplicates_can_be_unrolled():
    points = np.repeat(manifolds.ring(100, np.random.default_rng(0)), 2, axis=0)
    scores = unrolled_scores(points, size=5)
    # Each column is still normal, so none has collapsed into ties.
    assert stats.kstest(scores, "norm").statistic.max() <= 2 / 200
