"""The nested LWGAN's denoiser, its scales and its rank."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rankwise.models.generative.nested.local_rank import local_rank
from rankwise.models.generative.nested.model import enough_rank
from rankwise.models.generative.nested.objective import denoising_gain, denoising_loss
from rankwise.models.generative.nested.scales import COARSEST, draw_scales, plan_scales
from rankwise.ops.axes import principal_axes
from rankwise.seeding import torch_stream

STDS = torch.tensor([1.0, 0.5, 0.1, 0.01])


def gaussian_denoiser(y, sigma):
    return y * STDS**2 / (STDS**2 + sigma**2)


@pytest.mark.parametrize(("sigma", "rank"), [(0.005, 4), (0.05, 3), (0.3, 2), (0.7, 1), (1.2, 0)])
def test_the_local_rank_of_a_gaussian_counts_its_axes_wider_than_sigma(sigma, rank):
    points = torch.randn(50, 4, generator=torch_stream(0)) * STDS
    assert local_rank(gaussian_denoiser, points, sigma, torch_stream(1)) == rank


def test_the_local_rank_of_a_sphere_ignores_its_curvature():
    def project(y, sigma):
        return y / y.norm(dim=1, keepdim=True)

    points = project(torch.randn(50, 6, generator=torch_stream(0)), None)
    assert local_rank(project, points, 0.05, torch_stream(1)) == 5


def test_the_denoising_loss_of_a_gaussian_is_its_closed_form():
    x, noise = torch.randn(2, 50_000, 4, generator=torch_stream(0))
    loss = denoising_loss(gaussian_denoiser, x * STDS, torch.full((50_000, 1), 0.1), noise)
    assert loss.item() == pytest.approx((STDS**2 / (STDS**2 + 0.01)).sum().item(), rel=0.02)


def test_projecting_on_a_sphere_saves_one_direction_in_six():
    def project(y, sigma):
        return y / y.norm(dim=1, keepdim=True)

    x, noise = torch.randn(2, 50_000, 6, generator=torch_stream(0))
    gain = denoising_gain(project, project(x, None), 0.01, noise, torch.full((6,), 6**-0.5))
    assert gain == pytest.approx(1 / 6, abs=0.005)


@pytest.mark.parametrize("features", [30, 2100])
def test_principal_axes_match_the_svd(features):
    left, right = (torch.randn(n, 5, generator=torch_stream(n)) for n in (200, features))
    x = left @ right.T + 3
    expected = np.linalg.svd((x - x.mean(0)).numpy(), compute_uv=False)[:5] / 200**0.5
    centre, axes, stds = principal_axes(x, 5)
    np.testing.assert_allclose(stds, expected, rtol=1e-3)
    torch.testing.assert_close((x - centre) @ axes @ axes.T + centre, x, atol=1e-3, rtol=0)


@given(st.integers(1, 30), st.integers(30, 600))
def test_scales_are_drawn_between_the_finest_and_the_coarsest(features, samples):
    plan = plan_scales(torch.randn(samples, features, generator=torch_stream(samples)))
    scales = draw_scales(torch.linspace(0, 1, 101), plan)
    assert (scales.diff() > 0).all()
    assert scales[[0, -1]].tolist() == pytest.approx([plan["finest"], COARSEST], rel=1e-4)
    assert (scales < plan["resolved"] / 1.31).sum() <= 21


def test_a_closed_shape_has_more_coordinates_than_dimensions():
    assert enough_rank([0.6, 0.3, 0.02, 0.019], at_least=2) == 3
