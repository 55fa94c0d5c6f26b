"""IDs, dates, codes, gaps and counts are taken for what they are, and their neighbours are not."""

import json

import numpy as np
import pandas as pd
import pytest

import rankwise
from rankwise.data.files import Layout, prepare_array, prepare_file, write_table
from rankwise.data.files.facts import Fitted
from rankwise.errors import InputError
from rankwise.record.split import Past

N = 200
RNG = np.random.default_rng(0)
PLAIN = pd.DataFrame(RNG.uniform(0, 20, (N, 3)), columns=["a", "b", "c"])
DAYS = pd.Timestamp("2021-01-01") + pd.to_timedelta(RNG.integers(0, 10**8, N), "s")
SECONDS = DAYS.as_unit("s").asi8
REPEATED = RNG.integers(100, 140, N)
RISING = np.sort(RNG.choice(np.arange(10_000, 99_000), N, replace=False))


def spelled(form):
    return DAYS.strftime(form).astype(np.int64)


def again(layout):
    """The options with which a run that stored this layout reads its file."""
    return {"stored": layout, "past": Past(is_own=True, layout=layout)}


def older(data):
    """The same for a run of format 1 or 2, whose layout had no word of gaps."""
    layout = data.layout.to_plain()
    del layout["gaps"], layout["reading"]["missing"]
    return again(layout)


def with_value(values, value, share=0.05):
    return np.where(np.random.default_rng(1).random(len(values)) < share, value, values)


@pytest.mark.parametrize(
    ("name", "values", "role"),
    [
        *((name, REPEATED, "ID") for name in ("patientid", "PatientID", "Subject No", "subject")),
        *((name, RISING, "ID") for name in ("rownames", "Unnamed: 0", "eid", "account_number")),
        *((name, REPEATED, "date") for name in ("timestamp_ms", "OrderDate")),
        *(("t", spelled(f), "date") for f in ("%Y%m%d", "%Y%m", "%Y%m%d%H%M%S", "%d%m%Y")),
        *(("t", values, "date") for values in (SECONDS, SECONDS * 1000, SECONDS + 0.25)),
        ("pickup", (SECONDS / 86_400 + 25_569).round(10), "date"),
        ("visit", with_value(spelled("%Y%m%d"), 0, 0.02), "date"),
        ("zip", REPEATED + 98_000, "code"),
        ("ward", [f"{n:04}" for n in REPEATED], "code"),
    ],
)
def test_a_column_that_measures_nothing_is_set_aside_and_can_be_kept(name, values, role):
    table = PLAIN.assign(**{name: values})
    data = prepare_array(table, 0)
    assert data.digest == prepare_array(PLAIN, 0).digest
    assert f"Set aside 1 {role} column: {name}. To keep one," in " ".join(data.notes)
    kept = prepare_array(table, 0, columns=list(table))
    assert kept.layout.names == list(table)
    assert np.array_equal(prepare_array(table, 0, **older(kept)).train.x, kept.train.x)


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("income", RISING),
        ("price", RISING + 150_000),
        ("revenue", RISING * 20 + 19_000_000),
        ("wage", (RISING / 10 + 37_000).round(2)),
        ("pressure", RISING / 9.1 + 37_000),
        ("bytes", RISING * 30_000),
        ("year", DAYS.year),
        ("time", np.sort(PLAIN["a"])),
        ("uric_acid", REPEATED),
        ("Madrid", RISING // 20),
        ("patient", REPEATED % 2),
        ("candidate", REPEATED),
    ],
)
def test_a_measurement_stays(name, values):
    assert name in prepare_array(PLAIN.assign(**{name: values}), 0).layout.names


def test_a_doubt_is_among_the_results_warnings(cli, tmp_path):
    table = PLAIN.assign(shelf_no=REPEATED)
    table.to_csv("t.csv", index=False)
    cli(
        "train",
        "data=file",
        "data.path=t.csv",
        "model=lwgan_nested",
        "model.generate=false",
        "out=r",
    )
    doubt = json.loads((tmp_path / "r/result.json").read_text())["warnings"][0]
    assert doubt.startswith("kept shelf_no among the features")
    with pytest.warns(UserWarning) as raised:  # noqa: PT030
        assert doubt in rankwise.IntrinsicDimension().fit(table).warnings_
    assert [str(each.message) for each in raised].count(doubt) == 1


def test_codes_are_generated_as_typed(tmp_path):
    codes = RNG.choice(["0311", "0420", "1100"], N)
    PLAIN.assign(ward=codes).to_csv(path := tmp_path / "t.csv", index=False)
    records = prepare_file(0, path, categorical="auto").records
    assert set(records.splits[0]["ward"]) == {"0311", "0420", "1100"}
    feature = prepare_file(0, path, columns=["a", "b", "c", "ward"])
    assert prepare_file(0, path, categorical="auto", **older(feature)).digest == feature.digest


def test_signs_come_back_from_a_written_table(tmp_path):
    signs = ["+ve", "-ve", "-", "'+ve", "=1+1", "'a", "@home", "a, 'b'"]
    write_table(path := tmp_path / "t.csv", PLAIN.assign(**{"+test": signs * (N // 8)}))
    assert not pd.read_csv(path).iloc[:, -1].str.match("[-+=@]").any()
    records = prepare_file(0, path, categorical="auto").records
    assert set(records.splits[0]["+test"]) == set(signs)


@pytest.mark.parametrize(
    ("values", "gap"),
    [
        *((PLAIN["c"], gap) for gap in (-999, 999, 9999, -200, -99.9, -1, 1e20)),
        (REPEATED % 5 + 1, 99),
        (REPEATED % 5 + 1, -9),
        (REPEATED % 2, 99),
        (RISING, -999),
    ],
)
def test_a_far_repeated_value_is_a_gap(values, gap):
    table = PLAIN.assign(c=with_value(values, gap, 0.2))
    data, empty = prepare_array(table, 0), prepare_array(table.replace(gap, np.nan), 0)
    assert data.layout.gaps == {"c": [gap]}
    assert any(f"Took the value {gap:g} for a gap in c" in note for note in data.notes)
    np.testing.assert_array_equal(data.train.x, empty.train.x)
    np.testing.assert_equal(data.records.splits, empty.records.splits)
    layout = Layout.from_plain(data.layout.to_plain())
    np.testing.assert_array_equal(
        layout.prepare(table), empty.layout.prepare(table.replace(gap, np.nan))
    )


def test_a_gap_value_counts_in_every_column_where_it_lies_apart():
    table = pd.DataFrame(
        {
            "both": with_value(PLAIN["a"], -200, 0.2),
            "wide": with_value(PLAIN["b"] * 10 - 50, -200),
            "broken": with_value(PLAIN["c"], -200, 0.9),
            "through": np.r_[-200, RNG.uniform(-500, 500, N - 1)],
        }
    )
    table.loc[:5, "both"] = 999
    data = prepare_array(table, 0)
    assert data.layout.gaps == {"both": [-200, 999], "wide": [-200], "broken": [-200]}
    assert data.layout.names == ["both", "wide", "through"]
    assert prepare_array(table, 0, **again(data.layout.to_plain())).digest == data.digest


def test_a_measured_label_has_gaps_too():
    table = PLAIN.assign(target=with_value(PLAIN["a"] + 1, -999))
    target = prepare_array(table, 0, categorical="auto").records.splits[0]["target"]
    assert np.isnan(target).any()
    assert np.nanmin(target) > 0


@pytest.mark.parametrize(
    "values",
    [
        with_value(PLAIN["c"] + 5000, 0, 0.3),
        with_value(PLAIN["c"] - 5000, 0, 0.3),
        RNG.choice([0, 1, 10, 100], N),
        RNG.choice([-1, 0, 1, 2], N),
        RNG.choice([0, 1000], N),
        PLAIN["c"].clip(3, 15),
        np.r_[999, PLAIN["c"][1:]],
    ],
    ids=["zeros below", "zeros above", "doses", "signs", "two values", "clipped", "one outlier"],
)
def test_a_real_spike_is_no_gap(values):
    assert not prepare_array(PLAIN.assign(c=values), 0).layout.gaps


def test_the_user_states_the_missing_values(tmp_path):
    table = PLAIN.assign(b=with_value(PLAIN["b"], 7, 0.2), c=with_value(PLAIN["c"], -999, 0.2))
    assert prepare_array(table, 0, missing=[]).records.splits[0]["c"].min() == -999
    table.replace(-999, "Refused").to_csv(path := tmp_path / "t.csv", index=False)
    data = prepare_file(0, path, missing=[7, "refused"])
    assert data.digest == prepare_array(table.replace([7, -999], np.nan), 0).digest
    assert np.allclose(data.layout.read(path).x[table["b"] == 7, 1], data.layout.units.fill[1])


def test_data_missing_is_a_key_of_the_command(cli, tmp_path):
    PLAIN.assign(c=with_value(PLAIN["c"], 7)).to_csv("t.csv", index=False)
    cli("dimension", "t.csv", "model.generate=false", "data.missing=[7,refused]", "out=r")
    assert "incomplete rows" in json.loads((tmp_path / "r/result.json").read_text())["notes"][1]


def test_a_stored_run_finds_no_new_gaps():
    table = PLAIN.assign(c=with_value(PLAIN["c"], -999))
    then = prepare_array(table, 0, missing=[])
    assert np.array_equal(prepare_array(table, 0, **older(then)).train.x, then.train.x)


@pytest.mark.parametrize("transform", [None, "log1p"])
def test_only_training_rows_show_a_classifiers_gaps(transform):
    keys = {"labels": REPEATED % 2, "needs_labels": True, "scale": "none", "transform": transform}
    data = prepare_array(PLAIN.assign(c=with_value(PLAIN["c"], 999)), 0, **keys)
    assert (len(data.samples()), data.samples().max() < 20) == (N, True)
    assert Fitted.GAP_VALUES in data.fitted
    table = PLAIN.copy()
    table.loc[prepare_array(PLAIN, 0, **keys).stored.test[:5], "c"] = 999
    data = prepare_array(table, 0, **keys)
    assert (len(data.test.x), data.layout.gaps, data.fitted) == (N // 10, {}, Fitted(0))


@pytest.mark.parametrize(
    "values", [with_value(PLAIN["a"], np.nan, 0.8), spelled("%Y%m%d"), RNG.permutation(N)]
)
def test_a_column_that_its_values_set_aside_is_a_fitted_step_unless_columns_are_named(values):
    keys = {"labels": REPEATED % 2, "needs_labels": True, "scale": "none"}
    table = PLAIN.assign(d=values)
    assert prepare_array(table, 0, **keys).fitted == Fitted.SET_ASIDE_COLUMNS
    for named in ({"columns": ["a", "b", "c"]}, {"exclude": ["d"]}):
        assert prepare_array(table, 0, **keys, **named).fitted == Fitted(0)
    by_name = PLAIN.assign(sample_id=np.arange(N), date=spelled("%Y%m%d"))
    assert prepare_array(by_name, 0, **keys).fitted == Fitted(0)


def test_counts_and_pixels_keep_their_units_and_values():
    genes = RNG.poisson(RNG.lognormal(1, 2, 40) * RNG.lognormal(0, 0.5, (N, 1)))
    ink = RNG.integers(0, 400, (N, 64)).clip(max=255) * (RNG.random((N, 64)) < 0.5)
    pixels = ink // np.geomspace(1, 100, 64).astype(int)
    pixels[:, -1] = with_value(pixels[:, -1], 255, 0.03)
    for x in (genes, pixels, pixels / 255):
        layout = prepare_array(x, 0, clean=False).layout
        np.testing.assert_array_equal(layout.prepare(x), np.float32(x))


@pytest.mark.parametrize("years", [2, 30])
def test_whole_dollars_are_standardised_as_with_cents(years):
    x = np.c_[RNG.integers(0, 40, (N, years)), RISING]
    whole, cents = (prepare_array(each, 0).train.x for each in (x, x + 0.5))
    np.testing.assert_allclose(whole, cents, atol=1e-5)
    np.testing.assert_allclose(whole.std(0), 1, rtol=1e-4)


def test_a_questionnaire_beside_ages_is_no_count_matrix():
    x = np.c_[RNG.integers(1, 7, (N, 25)), RNG.integers(1, 3, N), RNG.integers(18, 60, N)]
    np.testing.assert_allclose(prepare_array(x, 0).train.x.std(0), 1, rtol=1e-4)


def test_a_gap_that_a_transform_refuses_names_the_remedy():
    table = PLAIN.assign(c=with_value(PLAIN["c"], -999))
    assert prepare_array(table, 0, transform="log1p").layout.gaps == {"c": [-999]}
    with pytest.raises(InputError, match=r"data\.missing"):
        prepare_array(table, 0, REPEATED % 2, needs_labels=True, transform="log1p")
