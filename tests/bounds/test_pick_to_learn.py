from fractions import Fraction
from math import comb

import numpy as np
import pytest

from rankwise import InputError
from rankwise.bounds import compression_bound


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
