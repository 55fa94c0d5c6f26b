"""The estimator's NumPy parts against independent libraries."""

import warnings

import numpy as np
import pytest
import torch
from scipy.ndimage import gaussian_filter
from sklearn.neighbors import NearestNeighbors

from rankwise.dimension.axes import EXACT_FEATURES, principal_axes
from rankwise.dimension.classical import classical_estimates
from rankwise.dimension.neighbours import nearest, nearest_distances
from rankwise.dimension.representations import BLUR, blurred
from rankwise.ops import axes as torch_axes


@pytest.mark.parametrize("shape", [(5000, 6), (30, 50), (80, 2100), (2100, 2010)])
def test_principal_axes_are_those_that_torch_finds(shape):
    rng = np.random.default_rng(0)
    x = (5 + rng.normal(size=shape) * 0.9 ** np.arange(shape[1]).clip(0, 30)).astype(np.float32)
    ours, theirs = principal_axes(x, 5), torch_axes.principal_axes(torch.from_numpy(x), 5)
    np.testing.assert_allclose(ours.stds, theirs.stds, rtol=1e-4)
    # A wide table's axes come from a random projection, and each draws its own.
    close = 1e-4 if shape[1] <= EXACT_FEATURES else 0.02
    np.testing.assert_allclose(ours.directions, theirs.axes, atol=close)


@pytest.mark.parametrize(("n", "k"), [(1500, 1), (1500, 33), (9, 33)])
def test_nearest_neighbours_are_scikit_learns(n, k):
    queries, points = np.random.default_rng(0).normal(size=(2, n, 7))
    distances, indices = NearestNeighbors().fit(points).kneighbors(queries, min(k, n))
    found = nearest(queries, points, k)
    np.testing.assert_allclose(found[0], distances)
    np.testing.assert_array_equal(found[1], indices)
    np.testing.assert_array_equal(nearest_distances(queries, points, k), found[0])


def test_the_blur_is_gaussian():
    images = np.random.default_rng(0).uniform(size=(2, 3, 16, 24))
    expected = gaussian_filter(images, (0, 0, 16 * BLUR, 24 * BLUR), mode="constant")
    np.testing.assert_allclose(blurred(images), expected, rtol=0.01)


@pytest.mark.parametrize(("n", "d", "size"), [(400, 3, 10), (300, 8, 40), (15, 2, 60)])
def test_the_classical_estimates_are_scikit_dimensions(n, d, size):
    rng = np.random.default_rng(n)
    x = np.tanh(rng.normal(size=(n, d)) @ rng.normal(size=(d, size)))
    with warnings.catch_warnings(action="ignore"):
        from skdim.id import MLE, TwoNN, lPCA

        expected = [each().fit(x).dimension_ for each in (MLE, TwoNN, lPCA)]
    assert list(classical_estimates(x).values()) == pytest.approx(expected)
