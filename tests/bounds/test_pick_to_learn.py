from fractions import Fraction
from math import comb

import numpy as np
import pytest

from rankwise import InputError
from rankwise.bounds import compression_bound
from rankwise.bounds.pick_to_learn import grouped_compression_bound


def left_side(k, n, delta, epsilon):
    """Campi and Garatti's sum, in exact arithmetic."""
    stays = 1 - Fraction(epsilon)
    total = sum(comb(m, k) * stays ** (m - k) for m in range(k, n))
    return Fraction(delta) / n * total / (comb(n, k) * stays ** (n - k))


@pytest.mark.parametrize(
    ("k", "n", "delta"),
    [(0, 1, 0.05), (0, 50, 0.05), (7, 40, 0.5), (39, 40, 0.05), (30, 200, 2e-4), (3, 90, 1e-12)],
)
def test_the_bound_is_the_root_rounded_up(k, n, delta):
    bound = compression_bound(k, n, delta)
    assert left_side(k, n, delta, bound * (1 - 1e-8)) < 1 <= left_side(k, n, delta, bound)


def test_the_bound_rises_with_the_size_and_the_confidence():
    bounds = [compression_bound(k, 60) for k in range(61)]
    assert (np.diff(bounds) > 0).all()
    assert bounds[-1] == 1
    assert compression_bound(5, 60, 0.001) > bounds[5] > 5 / 60
    assert 0.01 < compression_bound(10**6, 10**8) < 0.0101


def test_the_bound_holds_for_the_smallest_interval_around_the_samples():
    """Its two ends are a compression set, and the mass outside it is the true error."""
    x = np.random.default_rng(0).random((20_000, 30))
    outside = 1 - np.ptp(x, axis=1)
    assert 0.001 < (outside > compression_bound(2, 30, 0.2)).mean() < 0.2


@pytest.mark.parametrize("given", [(-1, 5), (6, 5), (1, 5, 0), (1, 5, 1)])
def test_impossible_arguments_are_refused(given):
    with pytest.raises(InputError, match="must be from 0"):
        compression_bound(*given)


def test_equal_groups_get_nearly_the_bound_of_single_samples():
    for k, n in ((0, 50), (50, 1000), (1500, 60_000)):
        grouped = grouped_compression_bound(np.full(n, 3), np.arange(n) >= k, 1e-4)
        assert 1 <= grouped / compression_bound(k, n, 1e-4) < 1.15
    assert grouped_compression_bound(np.full(9, 3), np.zeros(9), 1e-4) == 1


def test_a_size_with_no_group_outside_the_compression_set_counts_as_wholly_wrong():
    sizes = np.array([5000] + [1] * 5000)
    assert 0.5 < grouped_compression_bound(sizes, sizes == 1, 0.05) < 0.502


def test_the_bound_for_groups_is_the_most_errors_that_its_inequality_allows():
    sizes = np.repeat([1, 6], [400, 100])
    outside = np.r_[np.arange(400) >= 20, np.arange(100) >= 30]
    grid = np.linspace(0, 0.9, 901)
    ruled_out = np.zeros((901, 901), bool)
    for t in np.linspace(0.3, 0.95, 27):
        logs = np.log((1 - t * grid) / (1 - grid))
        ruled_out |= 380 * logs[:, None] + 70 * logs > np.log(51 / 0.05) - 51 * np.log(t)
    most = (0.4 * grid[:, None] + 0.6 * grid)[~ruled_out].max()
    assert most - 1e-3 <= grouped_compression_bound(sizes, outside, 0.05) <= most + 2e-3


def test_the_bound_for_groups_holds_where_large_groups_lie_further_out():
    """The classifier is right up to the greatest value that it has met, and so k is 1."""
    rng, sizes = np.random.default_rng(0), np.repeat([1, 20], [95, 5])
    ends = np.where(sizes == 1, 1.0, 3.0)  # all samples of a group are one uniform draw up to this
    limits = [grouped_compression_bound(sizes, np.arange(100) != j, 0.2) for j in (0, 99)]
    values = rng.uniform(0, ends, (4000, 100))
    errors = (1 - values.max(1)[:, None] / ends).clip(0) @ sizes / sizes.sum()
    assert (errors > np.where(values.argmax(1) < 95, *limits)).mean() <= 0.2
