"""What is set aside, removed, filled and scaled, and that the layout repeats and undoes it."""

import io

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rankwise.data.files import Layout, write_table
from rankwise.data.tensors import file
from rankwise.errors import InputError
from support import from_array


def normal(*shape, seed=0):
    return np.random.default_rng(seed).normal(size=shape)


def everything(splits):
    return torch.cat([splits.train.x, splits.validation.x, splits.test.x])


def stored(splits):
    """The layout, after a trip through a checkpoint."""
    torch.save(splits.layout, checkpoint := io.BytesIO())
    checkpoint.seek(0)
    return Layout.from_plain(torch.load(checkpoint, weights_only=True))


@pytest.fixture
def survey():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "sample_id": [f"{i:04}" for i in range(100)],
            "count": rng.permutation(100) + 1,
            "day": "2024-03-01",
            "site": ["Köln", "Oslo"] * 50,
            "time": np.sort(rng.random(100)),
            "income": np.sort(rng.choice(90_000, 100, replace=False)),
            "version": 3,
            "blank": np.nan,
            "label": ["b", "a", "c", "a"] * 25,
        }
    )


def test_every_column_that_is_set_aside_is_named(survey):
    splits = from_array(survey, 0)
    assert splits.notes[:-1] == (
        "100 samples × 2 features",
        "Set aside the labels (label), so they are not a feature.",
        "Set aside 2 ID columns: sample_id, count. To keep one, list it with the other features in "
        "data.columns.",
        "Set aside 1 date column: day.",
        "Set aside 1 text column: site.",
        "Set aside 1 empty column: blank.",
        "Set aside 1 constant column: version.",
    )
    assert splits.notes[-1].startswith("Standardised each column, as income has")
    np.testing.assert_allclose(splits.train.x.std(0, correction=0), 1, rtol=1e-5)
    assert stored(from_array(survey, 0, columns=["Count", 5])).names == ["count", "time"]
    assert stored(from_array(survey, 0, exclude="time")).names == ["income"]


def test_a_coordinate_called_y_is_no_label():
    points = pd.DataFrame(normal(50, 3).round(), columns=["x", "y", "z"])
    assert from_array(points, 0).shape == (3,)


def test_the_splits_are_disjoint_and_follow_the_seed():
    x = normal(200, 2)
    splits = from_array(x, 0)
    assert [len(splits.train), len(splits.validation), len(splits.test)] == [160, 20, 20]
    assert sorted(everything(splits).tolist()) == sorted(x.astype(np.float32).tolist())
    other = from_array(x, 1)
    assert other.digest == splits.digest != from_array(x + 1, 0).digest
    assert not torch.equal(other.train.x, splits.train.x)
    fewer = from_array(x, 0, n_test=5)
    assert np.array_equal(fewer.train.x, splits.train.x)
    assert np.array_equal(fewer.test.x, splits.test.x[:5])


@pytest.mark.parametrize("width", [2, 10, 100])
def test_duplicates_and_far_outliers_are_removed(width):
    x = np.random.default_rng(0).uniform(-1, 1, (1000, width))
    far = normal(5, width)
    far *= (np.array([5, 7, 12, 50, 1e6]) * np.sqrt(x.var(0).sum()))[:, None] / np.linalg.norm(
        far, axis=1, keepdims=True
    )
    dirty = np.concatenate([x, x[:50], far])
    splits = from_array(dirty, 0)
    assert np.array_equal(everything(splits), everything(from_array(x, 0)))
    assert splits.notes[1].startswith("Removed 50 duplicate rows: rows 1001, 1002")
    assert splits.notes[2] == "Removed 5 far outliers: rows 1051, 1052, 1053, 1054, 1055."
    assert len(everything(from_array(dirty, 0, clean=False))) == 1055


@pytest.mark.parametrize("kind", ["lognormal", "student", "cauchy", "cluster", "sparse"])
def test_heavy_tails_and_clusters_stay(kind):
    rng = np.random.default_rng(1)
    x = {
        "lognormal": rng.lognormal(size=(2000, 5)),
        "student": rng.standard_t(3, (2000, 5)),
        "cauchy": rng.standard_cauchy((2000, 5)),
        "cluster": normal(2000, 5) + 100 * (np.arange(2000) < 25)[:, None],
        "sparse": normal(2000, 5) * (rng.random((2000, 5)) < [1, 1, 0.01, 0.01, 0.01]),
    }[kind]
    assert len(everything(from_array(x, 0))) >= 1998


def test_a_few_incomplete_rows_go_and_many_are_filled():
    x = normal(100, 3)
    x[:4, 1] = np.nan, np.inf, np.nan, np.nan
    assert from_array(x, 0).notes[1] == "Removed 4 incomplete rows: rows 1, 2, 3, 4."
    x[:30, 1] = np.nan
    splits = from_array(x, 0)
    assert splits.notes[1].startswith("Filled 30 missing or infinite cells")
    fill = stored(splits).prepare(x[:1])[0, 1]
    assert (everything(splits)[:, 1] == fill).sum() >= 30
    assert fill == pytest.approx(np.median(splits.train.x[:, 1]))


def test_units_are_kept_unless_they_differ_hugely():
    x = normal(500, 4)
    for kept in (x * [1, 1, 5, 20], x * [1, 1, 0.01, 0.01]):
        np.testing.assert_array_equal(stored(from_array(kept, 0)).prepare(kept), np.float32(kept))
    np.testing.assert_allclose(from_array(x * [1, 1, 1, 1e3], 0).train.x.std(0), 1, rtol=0.01)


def test_rounding_errors_are_not_magnified():
    x = normal(500, 4) * [1, 1e3, 1e-16, 1e-7] + [0, 0, 0, 1]
    x[:, 3] = np.float32(x[:, 3])
    np.testing.assert_allclose(from_array(x, 0).train.x.std(0), [1, 1, 0, 0], atol=0.01)


@given(st.integers(-12, 12), st.sampled_from([0, 1e3, 1e9]), st.sampled_from([None, 3]))
def test_restoring_undoes_preparing_in_any_units(exponent, offset, pca):
    unit = 10.0**exponent
    x = (normal(60, 3) + offset) * unit
    layout = stored(from_array(x, 0, pca=pca))
    np.testing.assert_allclose(layout.restore(layout.prepare(x)), x, rtol=0, atol=1e-4 * unit)


def test_encoding_matches_by_name_and_keeps_every_row(tmp_path, survey):
    layout = stored(from_array(survey, 0))
    new = survey.iloc[[5, 5, 2], ::-1].rename(columns={"time": "Time "})
    new.to_csv(tmp_path / "new.csv", index=False, sep=";", decimal=",")
    rows = layout.read(tmp_path / "new.csv")
    assert (rows.ids[0], rows.ids[1].tolist()) == ("sample_id", ["0005", "0005", "0002"])
    for values in (survey, survey.to_numpy(), survey[layout.names].to_numpy()):
        assert np.array_equal(layout.prepare(values)[[5, 5, 2]], rows.x)
    frame = layout.frame(layout.restore(rows.x))
    expected = survey.loc[[5, 5, 2], ["time", "income", "version"]].reset_index(drop=True)
    pd.testing.assert_frame_equal(frame, expected, atol=1e-6)
    with pytest.raises(InputError, match=r"lacks 1 column .*: income"):
        layout.prepare(survey.drop(columns="income"))
    with pytest.raises(InputError, match="has 5 columns, and this run needs 2"):
        layout.prepare(normal(3, 5))


def test_gene_counts_come_back_as_they_were_saved(tmp_path):
    counts = pd.DataFrame(np.random.default_rng(0).poisson(3, (12, 40))).add_prefix("cell")
    counts.insert(0, "gene", [f"g{i}" for i in range(12)])
    counts.iloc[4, 1:] = 0
    counts.to_csv(tmp_path / "genes.tsv", sep="\t", index=False)
    splits = file(0, tmp_path / "genes.tsv", transpose=True, transform="log1p", pca=11)
    assert splits.notes[0] == "40 samples × 11 features"
    layout = stored(splits)
    rows = layout.read(tmp_path / "genes.tsv")
    assert rows.ids[1].tolist() == list(counts.columns[1:])
    write_table(tmp_path / "out.csv", layout.frame(layout.restore(rows.x)))
    assert pd.read_csv(tmp_path / "out.csv").to_numpy().tolist() == counts.to_numpy().tolist()
    generated = layout.restore(torch.tensor(3 * normal(50, 11)))
    assert (generated.dtype, generated.min()) == (np.int64, 0)


def test_classes_are_numbered_alike_in_both_files(tmp_path, survey):
    survey.to_csv(tmp_path / "train.csv", index=False)
    survey.iloc[[2, 4], ::-1].to_parquet(tmp_path / "test.parquet")
    options = {"test_path": tmp_path / "test.parquet", "needs_labels": True, "scale": "none"}
    splits = file(0, tmp_path / "train.csv", **options)
    assert (splits.classes, stored(splits).class_names) == (3, ["a", "b", "c"])
    assert not any(note.startswith("Test file") and "label" in note for note in splits.notes)
    assert len(splits.train) == 100 - 10 - 2  # the test rows leave the training file
    tested = dict(zip(splits.test.x[:, 1].tolist(), splits.test.y.tolist(), strict=True))
    assert tested == {survey.income[2]: 2, survey.income[4]: 1}
    by_income = dict(zip(survey.income, survey.label, strict=True))
    assert [by_income[int(x)] for x in splits.train.x[:, 1]] == ["abc"[y] for y in splits.train.y]


def test_whole_labels_keep_their_numbers(tmp_path):
    y = np.arange(60) % 12
    x = np.c_[y + 0.5, normal(60)]
    np.savez(tmp_path / "t.npz", x_train=x, y_train=np.eye(12)[y])
    np.savetxt(tmp_path / "t.txt", np.c_[x, y])
    for splits in (
        file(0, tmp_path / "t.npz", needs_labels=True),
        file(0, tmp_path / "t.txt", needs_labels=True, label=-1, test_path=tmp_path / "t.txt"),
        from_array(x[y != 3], 0, labels=y[y != 3], needs_labels=True, clean=False),
    ):
        assert splits.classes == 12
        for split in (splits.train, splits.test):
            assert np.array_equal(split.y, split.x[:, 0].long())
