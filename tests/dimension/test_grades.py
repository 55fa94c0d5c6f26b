"""An estimate depends on no seed, its range holds what other rows give, and its grade is earned."""

import numpy as np
import pandas as pd
import pytest

from rankwise import IntrinsicDimension
from rankwise.dimension.dataset import content_order
from rankwise.dimension.grade import graded, open_dimensions
from rankwise.dimension.rule import GapProfile, decide
from support import result


def grading(gaps, growth, fill=0.5, samples=1000, blurred=False, after=0.0):
    """The range and grade for one scale with each (direction, gap), over a level of `after`."""
    evidence = np.full((len(gaps) + 1, 20), after)
    for row, (direction, gap) in zip(evidence, gaps, strict=False):
        row[direction - 1] = gap
    whole = decide(evidence, growth, 20, fill)
    doubts = open_dimensions(whole, evidence, GapProfile(evidence, growth, np.ones(20)), fill)
    return graded(whole, doubts, evidence, growth, samples, blurred)[:3]


def test_a_firm_gap_must_be_wider_in_more_dimensions():
    assert grading([(2, 1.0)], 2) == (2, 2, "firm")
    assert grading([(9, 1.65)], 9) == (8, 9, "weak")
    assert grading([(9, 1.75)], 9) == (9, 9, "firm")


def test_thin_directions_are_noise_only_if_they_are_about_equally_wide():
    assert grading([(1, 2)], 3, after=0.28) == (1, 1, "firm")
    assert grading([(1, 2)], 3, after=0.32) == (1, 4, "depends on scale")


def test_two_scales_that_disagree_are_both_in_the_range():
    assert grading([(7, 2), (4, 2)], 3.7) == (4, 7, "depends on scale")


def test_a_direction_that_only_dominates_the_whole_sample_is_no_answer():
    widths = np.r_[1, 0.3 * 0.7 ** np.arange(4)]
    x = np.random.default_rng(0).normal(size=(500, 5)) * widths
    model = IntrinsicDimension().fit(x)
    assert model.dimension_ >= 4
    assert model.dimension_range_[0] == 1


def test_nearly_filled_data_may_have_all_its_axes():
    assert grading([], 10, fill=0.80) == (7, 14, "weak")
    assert grading([], 10, fill=0.82) == (7, 20, "weak")


def test_an_open_range_holds_the_gap_of_each_scale():
    assert grading([(2, 0.45), (1, 0.45)], 6) == (1, 8, "depends on scale")
    assert grading([(3, 2), (1, 2)], 3) == (3, 3, "firm")


def test_few_samples_and_a_blur_are_never_firm():
    assert grading([(2, 3)], 2, samples=140) == (2, 2, "firm")
    assert grading([(2, 3)], 2, samples=139) == (2, 2, "weak")
    assert grading([(2, 3)], 2, blurred=True) == (2, 2, "depends on scale")


def test_the_order_of_samples_follows_from_their_values_with_copies_last():
    x = np.arange(30.0).repeat(2)[:, None]
    shuffled = np.random.default_rng(0).permutation(x)
    ordered = x[content_order([x])]
    np.testing.assert_array_equal(ordered, shuffled[content_order(np.split(shuffled, 3))])
    assert len(np.unique(ordered[:30])) == 30


@pytest.mark.parametrize("settings", [{}, {"data.pca": 3}, {"data.delay": 2}])
def test_no_seed_has_a_part_in_a_table_that_is_scaled_and_filled(settings):
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=(200, 5)) * [1, 10, 100, 1000, 5]
    x[rng.uniform(size=x.shape) < 0.05] = np.nan
    first, second = (
        IntrinsicDimension(random_state=seed, settings=settings).fit(x, np.arange(200) % 2)
        for seed in (0, 1)
    )
    assert first.metrics_ == second.metrics_
    np.testing.assert_array_equal(first.dimension_pw_, second.dimension_pw_)


def test_nor_has_the_order_of_the_rows():
    x = np.random.default_rng(0).normal(size=(200, 4)) * [1, 10, 100, 1000]
    assert IntrinsicDimension().fit(x).metrics_ == IntrinsicDimension().fit(x[::-1]).metrics_


def test_the_grade_is_in_the_first_line_and_the_result_in_place_of_warnings(cli, tmp_path):
    spectra = np.random.default_rng(0).normal(size=(300, 5)) * [1, 0.08, 0.05, 0.03, 0.015]
    waves = np.cos(np.outer(np.arange(5), np.linspace(0, np.pi, 30)))
    np.save(tmp_path / "x.npy", spectra @ waves)
    printed = cli("dimension", "x.npy", "model.generate=false", "out=run").out
    stored = result(tmp_path / "run")
    metrics, (low, high) = stored["metrics"], stored["metrics"]["dimension_range"]
    assert (metrics["dimension_grade"], stored["warnings"]) == ("depends on scale", [])
    assert low == 1 < 3 <= high
    assert f"(range 1 to {high}), depends on scale\n" in printed
    assert f"Not firm: {'; '.join(metrics['dimension_doubts'])}\n" in printed


def test_the_head_direction_cells_may_lie_on_a_ring(real_data):
    low, high = (
        IntrinsicDimension().fit(np.load(real_data / "tables/head_direction.npy")).dimension_range_
    )
    assert low == 1
    assert high >= 6


def test_the_spectra_of_meat_vary_in_more_than_their_level(real_data):
    model = IntrinsicDimension().fit(pd.read_csv(real_data / "tables/meats.csv").filter(like="x_"))
    assert model.dimension_range_[1] >= 3
    assert model.dimension_grade_ == "depends on scale"


@pytest.mark.slow
def test_the_range_of_a_questionnaire_holds_the_answer_of_each_half(real_data):
    items = pd.read_csv(real_data / "tables/bfi.csv").loc[:, "A1":"O5"]
    low, high = IntrinsicDimension().fit(items).dimension_range_
    for half in (items[::2], items[1::2], items[:1400], items[1400:]):
        model = IntrinsicDimension().fit(half)
        assert low <= model.dimension_ <= high
        assert model.dimension_grade_ == "weak"
