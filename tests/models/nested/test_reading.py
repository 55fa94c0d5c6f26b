"""The local rank, and the rule that reads a dimension from it."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rankwise.models.nested.blur import choose_blur
from rankwise.models.nested.classical import classical_estimates
from rankwise.models.nested.evidence import Evidence
from rankwise.models.nested.local_rank import local_rank
from rankwise.models.nested.objective import denoising_gain, denoising_loss
from rankwise.models.nested.reading import read_dimension
from rankwise.models.nested.scales import COARSEST, draw_scales, noise_scales, plan_scales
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


def read(ranks, stds, errors=None, resolved=None, gains=None, **more):
    ranks = list(map(int, ranks.split()))
    scales = noise_scales(0)[-len(ranks) :]
    errors = errors or [0.01] * len(stds)
    more = {"samples": 5000, **more}
    gains = gains or [0.5] * len(ranks)
    evidence = Evidence(
        scales, ranks, gains, resolved or scales[0], stds, len(stds), errors, **more
    )
    return read_dimension(evidence.checked())


@pytest.mark.parametrize(
    ("ranks", "stds", "dimension", "basis", "warning"),
    [
        ("2 2 2 2 2 2 2 2 2 2 2 2 2 2 2 2 2 1 1 0", [1, 0.5, 0.4], 2, "plateau", None),
        ("3 3 3 3 2 2 2 2 2 2 2 2 2 2 2 2 2 1 1 0", [1, 0.5, 0.4], 2, "plateau", None),  # noisy
        ("1 1 1 1 1 1 2 2 2 2 2 2 1 1 1 1 1 1 1 0", [1, 1, 0.1], 1, "plateau", None),  # a coil
        ("4 4 4 3 3 2 1 1 1 1 1 1 1 1 1 1 1 1 1 0", [1] + [0.05] * 11, 4, "plateau", None),
        ("6 5 5 5 4 4 4 4 4 4 4 4 3 3 3 2 2 1 0 0", [1] * 3 + [0.3] * 3, 4, "plateau", None),
        ("70 70 70 69 69 68 66 64 60 38 6 0", [1] + [0.9] * 69, 70, "full", None),
        ("2 2 2 2 0 0 0 0 0 0 0 0 0 0 0 1 1 1 1 0", [1, 1], 1, "plateau", "clusters"),
        ("3 3 3 3 3 3 3 3 3 3 2 2 2 2 2 2 2 2 0 0", [1, 1, 0.1], 3, "full", None),
        ("4 4 4 4 3 3 3 2 2 2 2 1 1 0", [1, 0.6, 0.2, 0.08, 0.02], 5, "full", None),
        ("9 9 9 9 9 9 9 9 9 9 2 2 2 2 2 2 2 2 0 0", [1, 1] + [0.1] * 7, 2, "plateau", "noise"),
        ("20 20 19 18 17 16 14 12 5 3 3 3 3 2 1 0", [1] * 3 + [0.15] * 17, 3, "plateau", "noise"),
        ("30 27 24 20 17 14 11 9 7 5 3 2 1 0", [1] + [0.3] * 39, 10, "slope", "weak"),
    ],
)
def test_the_rule(ranks, stds, dimension, basis, warning):
    reading = read(ranks, stds)
    assert (reading.dimension, reading.basis) == (dimension, basis)
    assert reading.low <= dimension <= reading.high
    assert [warning in text for text in reading.warnings] == [True] * bool(warning)


def test_a_surface_threaded_through_a_small_gaussian_sample_is_not_believed():
    ranks, stds = "8 7 7 6 6 6 5 6 5 5 5 5 2 0", [1] + [0.9] * 9
    assert read(ranks, stds, gains=[0.3] * 14).dimension == 6
    assert read(ranks, stds, gains=[-0.3] * 14).dimension == 10


def test_a_confirmed_plateau_overrules_a_memorised_lower_one():
    reading = read("1 " * 9 + "2 " * 8 + "1 0", [1, 1, 1], gains=[-5] * 11 + [0.2] * 5 + [0] * 3)
    assert (reading.dimension, reading.warnings) == (2, [])


def test_an_unconfirmed_plateau_above_a_confirmed_one_is_given_with_a_warning():
    reading = read("4 " * 9 + "3 " * 8 + "1 0", [1] * 6, gains=[-5] * 11 + [0.2] * 5 + [0] * 3)
    assert (reading.dimension, reading.high) == (4, 5)
    assert "unseen samples" in reading.warnings[0]


@pytest.mark.parametrize(("resolved", "dimension"), [(0.005, 5), (0.02, 4)])
def test_a_step_finer_than_the_sample_resolves_is_passed_over(resolved, dimension):
    reading = read("6 5 5 5 5 4 4 4 4 4 4 4 3 3 3 2 2 1 0 0", [1] * 6, resolved=resolved)
    assert reading.dimension == dimension


def test_a_closed_shape_has_more_coordinates_than_dimensions():
    reading = read("2 " * 18 + "0 0", [1, 1, 1], errors=[0.8, 0.3, 0.01])
    assert (reading.dimension, reading.latent_rank) == (2, 3)


def test_a_sharp_elbow_decides_where_there_is_no_plateau():
    reading = read("15 13 11 9 8 7 5 3 2 0", [1] + [0.3] * 19, errors=[0.7, 0.2, 0.19, 0.18, 0.18])
    assert (reading.dimension, reading.basis) == (2, "elbow")


def test_an_answer_at_the_latent_size_asks_for_a_larger_one():
    reading = read("4 " * 18 + "0 0", [1] * 20, errors=[0.9, 0.7, 0.5, 0.1])
    assert reading.next_latent_dim == 8
    assert "latent_dim" in reading.warnings[0]


@pytest.mark.parametrize(("other", "warns"), [(1.0, True), (2.1, False), (4.0, True)])
def test_disagreement_is_said(other, warns):
    reading = read("2 " * 18 + "0 0", [1, 1, 1], classical={"MLE": other, "TwoNN": other})
    assert ["disagree" in text for text in reading.warnings] == [True] * warns
    assert reading.low == min(2, other)


def test_duplicates_do_not_spoil_the_cross_check():
    points = np.random.default_rng(0).normal(size=(600, 3))
    found = classical_estimates(np.concatenate([points, points[:30]]))
    assert found == pytest.approx({"MLE": 3, "TwoNN": 3, "PCA": 3}, abs=0.4)


def test_shifted_texture_is_blurred_and_independent_images_are_not():
    texture = torch.rand(1, 60, 60, generator=torch_stream(0))
    shifted = torch.stack([texture[:, i : i + 32, j : j + 32] for i, j in np.ndindex(25, 25)])
    assert choose_blur(shifted[torch.randperm(625, generator=torch_stream(1))[:500]]) == 1 / 8
    assert choose_blur(torch.rand(500, 1, 32, 32, generator=torch_stream(2))) == 0
