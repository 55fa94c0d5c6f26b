"""Drawing a table's columns from guides: their forms, gaps and rules, and what is stored."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from torch.utils._pytree import tree_leaves

from rankwise.data.single_values import sorted_without_single_values
from rankwise.models.generative.tables import draw_table, fit_table


def drawn_like(real, reconstructed, guides):
    rng = np.random.default_rng(0)
    return draw_table(fit_table(real, reconstructed, guides, None, None, rng), guides, None, rng)


def unguided(table, n=2000):
    """What is stored for a DataFrame, and rows drawn from it with guides that know nothing."""
    real = {
        name: column.to_numpy(float)
        if column.dtype.kind in "iuf"
        else column.astype(object).where(column.notna(), None).to_numpy()
        for name, column in table.items()
    }
    rng = np.random.default_rng(0)
    stored = fit_table(real, np.zeros((len(table), 1)), np.zeros((n, 1)), None, None, rng)
    new = pd.DataFrame(draw_table(stored, np.zeros((n, 1)), None, rng))
    assert len(new) > 0.85 * n
    return stored, new


def test_rows_on_a_manifold_stay_on_it():
    rng = np.random.default_rng(0)
    real, guides = (
        np.column_stack([np.cos(t), np.sin(t)])
        for t in (rng.uniform(0, 7, 400), rng.normal(size=900))
    )
    new = drawn_like({"x": real[:, 0], "y": real[:, 1]}, real, guides)
    assert np.abs(np.hypot(new["x"], new["y"]) - 1).max() < 0.01


def test_a_guide_that_knows_nothing_leaves_a_column_its_distribution():
    ages = np.random.default_rng(0).integers(20, 60, 2000).astype(float)
    new = drawn_like({"age": ages}, np.full((2000, 1), 40.0), np.full((2000, 1), 40.0))
    assert stats.ks_2samp(new["age"], ages).statistic < 0.05


@settings(max_examples=15)
@given(
    st.lists(st.floats(-1e9, 1e9, width=32), min_size=1, max_size=30),
    st.integers(4, 200),
    st.booleans(),
)
def test_no_value_leaves_its_range_whatever_the_guide(values, n, rounded):
    rng = np.random.default_rng(n)
    column = rng.choice(np.round(values) if rounded else values, n)
    new = drawn_like({"a": column}, rng.normal(size=(n, 1)), 1e12 * rng.normal(size=(200, 1)))["a"]
    assert column.min() <= new.min() <= new.max() <= column.max()
    assert not rounded or (new == new.round()).all()


def test_a_whole_number_that_its_guide_gives_exactly_does_not_upset_other_columns():
    rng = np.random.default_rng(0)
    seats, fare, seen = rng.integers(1, 5, 900) * 1.0, rng.normal(size=900), rng.normal(size=900)
    # In real rows, the tiny error of the first guide betrays that of the second.
    reconstructed = np.column_stack([seats + 0.01 * (fare - seen), seen])
    guides = np.column_stack([rng.uniform(1, 4, 2000), rng.normal(size=2000)])
    new = drawn_like({"seats": seats, "fare": fare}, reconstructed, guides)
    assert stats.ks_2samp(new["fare"], fare).statistic < 0.06


def test_gaps_come_back_as_often_and_in_the_same_kinds_of_row():
    rng, n = np.random.default_rng(1), 900
    deck = rng.choice(["upper", "lower"], n)
    unknown = rng.random(n) < np.where(deck == "lower", 0.45, 0.05)
    age = np.where(unknown, np.nan, rng.gamma(6, 5, n).round(1))
    real = pd.DataFrame({"age": age, "deck": deck})
    new = unguided(real)[1]
    shares = [each["age"].isna().groupby(each["deck"]).mean() for each in (new, real)]
    np.testing.assert_allclose(*shares, atol=0.05)
    assert new["age"].value_counts().max() < 0.02 * len(new)
    assert stats.ks_2samp(new["age"].dropna(), real["age"].dropna()).statistic < 0.06


@pytest.mark.parametrize("seed", range(3))
def test_every_kind_of_rule_is_listed_and_holds_in_any_order_of_columns(seed):
    rng, n = np.random.default_rng(seed), 700
    start, zone = rng.normal(50, 20, n).round(1), rng.integers(40, size=n)
    net, tax = rng.lognormal(3, 0.5, n).round(2), rng.uniform(0, 30, n).round(2)
    paid, kind = rng.choice(["card", "cash"], n), rng.integers(4, size=n)
    real = pd.DataFrame(
        {
            "start": start,
            "end": (start + 0.1 + rng.exponential(2, n)).round(1),
            "net": net,
            "tax": tax,
            "gross": (net + tax).round(2),
            "zone": [f"z{each}" for each in zone],
            "borough": [f"b{each % 7}" for each in zone],
            "rate": zone % 9 * 1.25,
            "paid": paid,
            "tip": np.where(paid == "card", rng.gamma(2, 2, n).round(2), np.nan),
            **{f"is_{k}": kind == k for k in range(4)},
        }
    )
    stored, new = unguided(real[["start", *rng.permutation(real.columns[1:])]])
    assert (new["start"] < new["end"]).all()
    np.testing.assert_allclose(new["net"] + new["tax"], new["gross"], atol=1e-9)
    for fixed in ("borough", "rate"):
        assert (pd.concat([real, new]).groupby("zone")[fixed].nunique() == 1).all()
    assert (new["tip"].isna() == (new["paid"] == "cash")).all()
    assert (new.filter(like="is_").sum(axis=1) == 1).all()
    np.testing.assert_allclose(new.filter(like="is_").mean().astype(float), 0.25, atol=0.08)
    listed = stored["rules_in_words"]
    for rule in ("start < end", "Exactly one of is_", "zone fixes", "paid fixes whether tip is"):
        assert any(line.startswith(rule) for line in listed)
    assert {"gross = net + tax", "gross = tax + net"} & set(listed)


def test_shares_add_up_within_rounding_and_a_total_covers_its_parts():
    rng, n = np.random.default_rng(0), 600
    real = pd.DataFrame(rng.dirichlet([2, 3, 4], n) * 100, columns=[*"abc"]).round(1)
    real["fare"], real["tip"] = rng.integers(5, 60, n) * 1.0, rng.uniform(0, 20, n).round(2)
    real["total"] = (real["fare"] + real["tip"] + rng.choice([0.3, 0.8, 3.3], n)).round(2)
    real[["d1", "d2"]] = np.eye(3)[rng.integers(3, size=n), 1:]  # one-hot without its first level
    stored, new = unguided(real)
    assert new[[*"abc"]].sum(axis=1).between(99.89, 100.11).all()
    assert (new["total"] >= new["fare"] + new["tip"] - 1e-9).all()
    assert (new["d1"] + new["d2"]).max() == 1
    assert {"total ≥ fare + tip", "At most one of d1, d2 is set"} <= {*stored["rules_in_words"]}


def test_independent_columns_have_no_rules():
    rng = np.random.default_rng(0)
    real = pd.DataFrame(rng.integers(5, size=(400, 6)), columns=[*"abcdef"])
    real = real.assign(g=rng.normal(2, 2, 400), h=rng.choice([*"xyz"], 400))
    assert unguided(real, 200)[0]["rules_in_words"] == []


def test_no_value_of_a_single_row_is_stored_or_drawn():
    rng, n = np.random.default_rng(0), 120
    real = pd.DataFrame(
        {
            "age": rng.uniform(20, 80, n),
            "children": np.append(rng.integers(3, size=n - 1), 1117),
            "job": [*rng.choice(["nurse", "clerk"], n - 1), "astronaut"],
            "rare": [7.654321, *[np.nan] * (n - 1)],
        }
    )
    stored, new = unguided(real)
    leaves = tree_leaves(stored)
    numbers = torch.cat([each.flatten().double() for each in leaves if torch.is_tensor(each)])
    single = [*real["age"], 1117, 7.654321]
    assert not np.isclose(numbers.numpy()[:, None], single, rtol=1e-7, atol=0).any()
    assert "astronaut" not in [each for each in leaves if isinstance(each, str)]
    assert (set(new["job"]), new["children"].max()) == ({"nurse", "clerk"}, 2)
    assert new["rare"].isna().all()


@given(st.lists(st.integers(-20, 20), min_size=3, max_size=25), st.integers(0, 3))
def test_blurring_keeps_the_order_and_repeats_and_hides_all_single_values(values, gaps):
    column = np.array([*values, *[np.nan] * gaps], float)[:, None]
    blurred = sorted_without_single_values(column)[: len(values), 0]
    distinct, counts = np.unique(values, return_counts=True)
    assert (np.diff(blurred) >= 0).all()
    assert min(values) <= blurred[0] <= blurred[-1] <= max(values)
    found = np.array([(blurred == value).sum() for value in distinct])
    assert (found[counts > 1] >= counts[counts > 1]).all()
    assert not found[counts == 1].any()


def test_a_far_outlier_leaves_no_trace_in_the_blurred_values():
    near, far = (np.array([1.0, 2, 4, 7, 9, top])[:, None] for top in (10, 900))
    np.testing.assert_array_equal(*map(sorted_without_single_values, (near, far)))
