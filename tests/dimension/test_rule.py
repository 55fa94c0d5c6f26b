"""Each constant of the rule, from both sides, and the two measurements against closed forms."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.preprocessing import PolynomialFeatures

from rankwise.dimension import curvature
from rankwise.dimension.estimate import free_columns
from rankwise.dimension.growth import growth, neighbour_distances, originals
from rankwise.dimension.representations import representations
from rankwise.dimension.rule import GapProfile, Verdict, decide, with_pieces


def table(*found, span=20):
    """One scale for each (direction, gap), from fine to coarse, and a last one with none."""
    rows = np.zeros((len(found) + 1, span))
    for row, (direction, gap) in zip(rows, found, strict=False):
        row[direction - 1] = gap
    return rows


@pytest.mark.parametrize(
    ("gap", "expected"),
    [
        (0.40, (10, 7, 14, "slope", False)),
        (0.45, (10, 3, 14, "slope", False)),
        (0.58, (10, 3, 14, "slope", False)),
        (0.62, (3, 3, 10, "plateau", False)),
        (0.82, (3, 3, 10, "plateau", False)),
        (0.86, (3, 3, 3, "plateau", True)),
    ],
)
def test_clear_and_doubt_turn_a_widening_gap_into_an_answer(gap, expected):
    assert decide(table((3, gap)), growth=10, span=20, fill=0.5) == expected


def test_a_gap_of_the_whole_sample_alone_or_far_above_the_growth_is_in_doubt():
    assert decide(table((1, 2))[::-1], 8, 20, 0) == (1, 1, 8, "plateau", False)
    assert decide(table((10, 2)), 6, 20, 0) == (10, 6, 10, "plateau", False)


def test_the_finest_gap_wins_unless_a_lower_one_fits_the_growth_better():
    hose, noisy_sheet, sphere = table((2, 1), (1, 3)), table((2, 1), (3, 3)), table((7, 2), (6, 1))
    assert decide(hose, 2.1, 20, 0).dimension == 2
    assert decide(noisy_sheet, 12, 20, 0).dimension == 2
    assert decide(sphere, 5.9, 20, 0).dimension == 6


@pytest.mark.parametrize(("fill", "expected"), [(0.88, (15, "slope")), (0.92, (20, "full"))])
def test_filled_data_has_all_its_axes(fill, expected):
    verdict = decide(table(), growth=15, span=20, fill=fill)
    assert (verdict.dimension, verdict.basis) == expected
    assert verdict.low <= 15


def test_excess_over_the_growth_costs_a_gap_and_a_shortfall_does_only_in_a_blur():
    level = np.ones(20)
    sharp, blurred = (
        GapProfile(np.full((1, 20), 0.5), 5, level, blurred=each).evidence()[0]
        for each in (False, True)
    )
    assert sharp[[0, 4, 9]] == pytest.approx([0.5, 0.5, -0.55], abs=0.01)
    assert blurred[[0, 4]] == pytest.approx([-2.38, 0.5], abs=0.01)
    both = GapProfile(table((1, 3), (2, 1)), 1.7, level, blurred=True).evidence()
    assert decide(both, 9, 20, 0).dimension == 2
    narrow = GapProfile(table((2, 3), (3, 0.8)), 2.4, level, blurred=True).evidence()
    assert decide(narrow, 9, 20, 0).dimension == 2


@pytest.mark.parametrize(
    ("thin_axes", "gap", "left"), [(1, 2.5, 0), (1, 4, 1), (3, 2, 1), (19, 2, 1.8)]
)
def test_thin_axes_are_noise_if_they_are_many_or_very_thin(thin_axes, gap, left):
    stds = np.exp([0, 0] + [-gap] * thin_axes)
    evidence = GapProfile(table((2, gap), span=len(stds)), 2, stds).evidence()
    assert evidence[0, 1] == pytest.approx(left)


@pytest.mark.parametrize(("others", "pieces"), [(9, {}), (11, {2: 0.89, 5: 0.11})])
def test_a_piece_is_a_tenth_of_the_samples(others, pieces):
    local = np.repeat([2, 5], [100 - others, others])
    verdict, found = with_pieces(Verdict(2, 2, 2, "plateau", True), local)
    assert (found, verdict.high) == (pieces, 5 if pieces else 2)


@pytest.mark.parametrize(("distance", "kept"), [(0.04, False), (0.06, True)])
def test_a_copy_lies_within_a_twentieth_of_the_neighbourhood(distance, kept):
    corners = np.eye(40) / 2**0.5
    near = corners[:1] + distance * np.eye(40)[1]
    assert originals(np.concatenate([corners, near]), 1e-4).tolist() == [True] * 40 + [kept]


def test_leading_axes_show_up_to_three_dimensions():
    x = np.random.default_rng(0).normal(size=(200, 30))
    _, leading = representations(x, x, 256)
    assert len(leading.stds) == 8
    assert np.isfinite(leading.profile(30).gaps).any(0).tolist() == [True] * 3 + [False] * 27


@given(st.lists(st.floats(-1, 4), min_size=24, max_size=24), st.floats(0.5, 8), st.floats(0, 1.2))
def test_a_range_holds_its_answer_within_the_span(values, grown, fill):
    verdict = decide(np.reshape(values, (3, 8)), grown, 8, fill)
    assert 1 <= verdict.low <= verdict.dimension <= verdict.high <= 8


@pytest.mark.parametrize(("d", "n"), [(1, 2000), (3, 500), (10, 2000), (40, 2000)])
def test_the_growth_of_a_gaussian_is_its_dimension(d, n):
    points = np.random.default_rng(d).normal(size=(n, d))
    assert growth(neighbour_distances(points), n) == pytest.approx(d, rel=0.07)


def test_the_kernel_leaves_what_ridge_regression_on_squares_does():
    x = np.random.default_rng(0).normal(size=(40, 3))
    terms = PolynomialFeatures((2, 2), include_bias=False).fit(x)
    weights = curvature.BEND * np.sqrt(np.where(terms.powers_.max(1) == 1, 2, 1))
    features = np.c_[np.ones(40), weights * terms.transform(x)]
    noise = np.sqrt(curvature.PRECISION**2 * (features**2).sum(1, keepdims=True))
    system, target = np.r_[features / noise, np.eye(7)], np.r_[x / noise, np.zeros((7, 3))]
    left = target - system @ np.linalg.lstsq(system, target)[0]
    found = curvature.unexplained_variances(x[None])[0, 0]
    np.testing.assert_allclose(found, np.linalg.eigvalsh(left.T @ left), rtol=1e-6)


@pytest.mark.parametrize(("points", "features"), [(12, 5), (60, 4), (90, 4), (50, 1), (400, 8)])
def test_both_routes_to_the_unexplained_widths_invert_the_kernel(points, features):
    x = np.random.default_rng(0).normal(size=(2, points, features))
    x[..., 0] = x[..., -1] ** 2 + 0.01 * x[..., 0]
    products = curvature.BEND * x @ x.swapaxes(1, 2)
    for degree, found in zip((2, 3), curvature.unexplained_variances(x), strict=True):
        ridge = 1 + curvature.PRECISION**degree * np.eye(points)
        kernel = ((1 + products) ** degree - degree * products) * ridge
        expected = np.linalg.eigvalsh(x.swapaxes(1, 2) @ np.linalg.solve(kernel, x))
        np.testing.assert_allclose(found, expected, rtol=1e-4)


def test_zeros_of_sparse_data_are_not_free_and_answers_on_a_scale_are():
    values, order = np.random.default_rng(0).uniform(size=(2, 500, 12))
    assert free_columns(values * (order.argsort(1) < 4)) == 4
    assert free_columns(np.floor(5 * values)) == 12
