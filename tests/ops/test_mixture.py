"""The mixture of Gaussians, against SciPy and scikit-learn."""

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn.mixture import GaussianMixture

from rankwise.ops.mixture import RIDGE, Mixture, fit_mixture

TRUTH = Mixture(
    torch.tensor([0.7, 0.3]),
    torch.tensor([[0.0, 0.0], [5.0, -4.0]]),
    torch.tensor([[[1.0, 0.0], [0.8, 0.5]], [[0.3, 0.0], [-0.2, 1.0]]]),
)


def stream(seed=0):
    return torch.Generator().manual_seed(seed)


def test_the_density_is_scipys():
    x = 3 * torch.randn(50, 2, generator=stream())
    parts = [
        weight.item() * stats.multivariate_normal(mean, root @ root.T).pdf(x)
        for weight, mean, root in zip(*TRUTH, strict=True)
    ]
    np.testing.assert_allclose(TRUTH.log_density(x), np.log(sum(parts)), rtol=1e-5)


def test_a_fit_finds_the_mixture_that_drew_the_points_as_scikit_learn_does():
    x = TRUTH.draw(6000, stream())
    found = fit_mixture(x, 2, stream())
    order = found.weights.argsort(descending=True)
    for ours, true in zip(found, TRUTH, strict=True):
        torch.testing.assert_close(ours[order], true, atol=0.06, rtol=0)
    theirs = GaussianMixture(2, random_state=0).fit(x.double().numpy()).score(x.numpy())
    assert found.log_density(x).mean().item() == pytest.approx(theirs, abs=1e-3)


def test_one_point_is_not_only_repeated_when_a_scatter_is_given():
    drawn = fit_mixture(torch.ones(1, 2), 1, stream(), torch.eye(2)).draw(500, stream())
    assert drawn.std(0).min() > 0.5


def test_equal_points_give_a_mixture_at_that_point_as_wide_as_the_ridge():
    drawn = fit_mixture(torch.ones(100, 3), 4, stream()).draw(1000, stream())
    assert (drawn - 1).square().mean().item() == pytest.approx(RIDGE, rel=0.1)
