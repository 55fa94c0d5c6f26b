import math

import mpmath
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from rankwise.bounds.occam import occam_bound


def test_without_errors_it_has_a_closed_form():
    expected = 1 - (0.05 / 7 / 2**100) ** (1 / 1000)
    assert occam_bound(0, 1000, 100, tries=7) == pytest.approx(expected, rel=1e-9)


def test_it_can_be_vacuous():
    assert occam_bound(10, 10, 8) == occam_bound(1, 10, 10**6) == 1


@given(st.integers(1, 999), st.integers(1, 900), st.integers(1, 10**6))
def test_it_is_rounded_upward_and_above_the_exact_binomial_limit(errors, bits, tries):
    p = occam_bound(errors, 2000, bits, tries)
    with mpmath.workdps(50):
        q, p_ = mpmath.mpf(errors) / 2000, mpmath.mpf(p)
        kl = q * mpmath.log(q / p_) + (1 - q) * mpmath.log((1 - q) / (1 - p_))
        assert 0 <= kl - (bits * mpmath.log(2) + mpmath.log(20 * tries)) / 2000 < 1e-9
    assert stats.binom.logcdf(errors, 2000, p) <= math.log(0.05 / tries) - bits * math.log(2)
