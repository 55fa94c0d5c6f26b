import math
from itertools import permutations

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from sklearn.decomposition import PCA

from rankwise.estimates import mean_estimate
from rankwise.metrics.distances import mmd_median, wasserstein_1
from rankwise.metrics.generative import distribution_metrics, reconstruction_metrics
from rankwise.metrics.latent import LatentModel
from rankwise.metrics.reconstruction import pca_reconstruction


def normal(seed, *shape):
    return torch.tensor(np.random.default_rng(seed).standard_normal(shape))


@given(st.integers(0, 2**31), st.integers(1, 5))
def test_w1_is_the_cheapest_matching(seed, n):
    a, b = normal(seed, n, 3), normal(seed + 1, n, 3)
    cheapest = min((a - b[list(order)]).norm(dim=1).mean() for order in permutations(range(n)))
    assert wasserstein_1(a, b) == pytest.approx(cheapest.item())


def test_the_data_mmd_does_not_depend_on_units():
    a, b = normal(0, 50, 4), normal(1, 50, 4) + 1
    assert mmd_median(a, b) > 0.1
    assert mmd_median(1000 * a, 1000 * b) == pytest.approx(mmd_median(a, b))


def test_pca_agrees_with_scikit_learn():
    train, x = normal(0, 5000, 6) @ normal(1, 6, 6) + 3, normal(2, 10, 6)
    pca = PCA(2).fit(train.numpy())
    expected = pca.inverse_transform(pca.transform(x.numpy()))
    np.testing.assert_allclose(pca_reconstruction(train, x, 2), expected, atol=1e-9)


def test_the_interval_is_students():
    values = normal(0, 7).numpy()
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert mean_estimate(values).interval == pytest.approx(tuple(expected))
    assert mean_estimate([2.0]).as_metrics("w1") == {"w1": 2.0}


class Plane(LatentModel):
    """Keeps the first two of three coordinates, and draws them around `shift`."""

    rank, has_encoder = 2, True

    def __init__(self, shift=0.0):
        self.shift = shift

    def encode(self, x):
        return x[:, :2]

    def decode(self, coordinates, stream=None):
        return torch.nn.functional.pad(coordinates, (0, 1))

    def draw(self, n, stream):
        return torch.randn(n, 2, generator=stream) + self.shift


def test_reconstruction_metrics_of_a_projection():
    x = normal(0, 40_000, 3) * torch.tensor([3, 1, 1])
    metrics = reconstruction_metrics(Plane(), x, x)
    low, high = metrics["reconstruction_error_interval"]
    assert low < math.sqrt(2 / math.pi) < high  # E|N(0, 1)|
    assert metrics["reconstruction_error_rank_below"] == pytest.approx(math.sqrt(math.pi / 2), 0.01)


def test_a_perfect_model_scores_the_floor_and_a_shifted_one_its_shift():
    x = Plane().decode(normal(0, 2500, 2).float())
    perfect, shifted = (
        distribution_metrics(Plane(shift), x, 300, 9, torch.Generator().manual_seed(0))
        for shift in (0, 3)
    )
    assert perfect["w1_repeats"] == 4  # 2,500 points hold four disjoint pairs of blocks
    assert perfect["w1"] == pytest.approx(perfect["w1_floor"], rel=0.15)
    assert shifted["w1"] == pytest.approx(3 * math.sqrt(2), rel=0.03)
    assert abs(perfect["mmd_latent"]) < 0.005 < 0.5 < shifted["mmd_latent"]
