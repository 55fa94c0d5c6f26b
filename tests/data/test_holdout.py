"""Which samples belong together, and that no split shares them with another."""

import numpy as np
import pandas as pd
import pytest
import scipy.io
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from torch.utils.data import TensorDataset

from rankwise.data.files.facts import Fitted
from rankwise.data.own import as_splits
from rankwise.data.tensors import file
from rankwise.errors import InputError
from rankwise.record.bracket import Dependence
from rankwise.record.split import Past
from support import from_array


def rng(seed=0):
    return np.random.default_rng(seed)


def table(x, **columns):
    frame = pd.DataFrame(x).add_prefix("f")
    return frame.assign(**{"label": rng(1).integers(2, size=len(x))} | columns)


def labelled(frame, seed=0, **options):
    return from_array(frame, seed, needs_labels=True, scale="none", **options)


def after(data):
    return Past(data.stored, layout=data.layout)


def rows_of(split):
    return {row.tobytes() for row in split.x[:].numpy()}


def patients(count=40, each=10, name="patient_id", seed=0, first=0):
    who = np.arange(count).repeat(each)
    x = rng(seed).normal(size=(count, 4))[who] + 0.05 * rng(seed + 1).normal(size=(len(who), 4))
    return table(x, **{name: first + who})


def two_files(tmp_path, train, test, **options):
    train.to_csv(tmp_path / "a.csv", index=False)
    test.to_csv(tmp_path / "b.csv", index=False)
    options |= {"test_path": tmp_path / "b.csv", "needs_labels": True, "scale": "none"}
    return file(0, tmp_path / "a.csv", **options)


def with_rows(x, value, share=0.02):
    x[: int(share * len(x))] = value
    return x


def one_hot(n):
    kind = rng().integers(4, size=n)  # the categories depend on each other
    levels = [(kind * 3 + rng(k).geometric(0.6, n)) % 12 for k in range(1, 7)]
    return np.hstack([np.eye(12)[each] for each in levels])


CHANCE = {
    "yes or no": lambda n: rng().random((n, 12)) < 0.1,
    "sparse": lambda n: rng().random((n, 80)) < 0.02,
    "ratings": lambda n: rng().integers(5, size=(n, 1)) + (rng(1).random((n, 15)) < 0.1),
    "types": lambda n: (
        (rng().random((8, 40)) < 0.5)[np.arange(n) % 8] ^ (rng(1).random((n, 40)) < 0.02)
    ),
    "one-hot": one_hot,
    "rounded": lambda n: rng().normal(size=(n, 2)).round(2),
    "often zero": lambda n: with_rows(rng().lognormal(size=(n, 8)), 0, 0.3),
    "a failed sensor": lambda n: with_rows(rng().normal(size=(n, 8)), -999),
    "saturated": lambda n: with_rows(rng().normal(size=(n, 3)), [255, 1023, 4095]),
}


@pytest.mark.parametrize("kind", CHANCE)
def test_a_classifier_keeps_every_row_and_chance_repeats_stand_alone(kind):
    data = labelled(table(CHANCE[kind](2000).astype(float)))
    assert [len(data.train), len(data.validation), len(data.test)] == [1600, 200, 200]
    assert (data.test.groups, data.dependence) == (None, None)


MEASURED = {
    "ten numbers": lambda: rng().normal(size=(300, 10)),
    "two numbers": lambda: rng().normal(size=(300, 2)),
    "few digits": lambda: rng().normal(size=(300, 5)).round(1),
    "many bits": lambda: rng().integers(2, size=(300, 40)),
    "with gaps": lambda: np.where(
        rng(2).random((300, 8)) < 0.1, np.nan, rng().normal(size=(300, 8))
    ),
}


@pytest.mark.parametrize("kind", MEASURED)
def test_copies_stay_in_one_split(kind):
    source = np.arange(300).repeat(rng().integers(1, 6, 300))
    data = labelled(table(MEASURED[kind]()).iloc[source].reset_index(drop=True))
    train, validation, test = (set(source[part]) for part in data.stored.parts)
    assert (len(train), len(validation), len(test)) == (240, 30, 30)
    assert len(data.test.groups.unique()) == 30


def test_a_discrete_file_that_was_pasted_twice_counts_once():
    frame = table(rng().integers(2, size=(500, 10)))
    data = labelled(pd.concat([frame, frame], ignore_index=True))
    assert (len(data.test), len(data.test.groups.unique())) == (100, 50)


def test_copies_of_images_stay_together_and_blank_ones_are_samples(tmp_path):
    pixels = rng().integers(256, size=(60, 6, 6), dtype=np.uint8)
    for i, image in enumerate([*pixels, *pixels[:40], *np.zeros((20, 6, 6), np.uint8)]):
        (tmp_path / "ab"[i % 2]).mkdir(exist_ok=True)
        Image.fromarray(image).save(tmp_path / "ab"[i % 2] / f"{i}.{'png' if i < 60 else 'bmp'}")
    data = file(0, tmp_path, needs_labels=True)
    assert len(set(data.stored.groups)) == 60 + 20
    assert rows_of(data.train) & rows_of(data.test) <= {bytes(4 * 36)}


@pytest.mark.parametrize("name", ["patient_id", "PatientID", "subject", "scan_id", "Session"])
@pytest.mark.parametrize("text", [False, True])
def test_an_id_that_repeats_groups_its_rows_and_is_no_feature(name, text):
    frame = patients(name=name).sample(frac=1, random_state=0, ignore_index=True)
    frame[name] = frame[name].map("P{:03}".format) if text else frame[name]
    data = labelled(frame)
    assert [frame[name][part].nunique() for part in data.stored.parts] == [32, 4, 4]
    assert (data.shape, len(data.test.groups.unique())) == ((4,), 4)


def test_the_group_can_be_named_or_turned_off():
    frame = patients(name="ward")
    for data in (labelled(frame, group="ward"), from_array(frame, 0, group="ward")):
        assert (data.shape, frame.ward[data.stored.test].nunique()) == ((4,), 4)
    assert labelled(patients(), group="none").test.groups is None
    with pytest.raises(InputError, match=r"data\.group names 'word'"):
        labelled(frame, group="word")


def test_other_ids_do_not_join_individuals_and_a_class_is_no_group():
    frame = patients().assign(visit_id=np.arange(400) % 10, site_id=np.arange(400) // 200)
    assert len(labelled(frame).test.groups.unique()) == 4
    species = np.arange(200) % 8
    assert (
        labelled(table(rng().random((200, 3)), label=species, species_id=species)).test.groups
        is None
    )
    assert labelled(patients(3, 50)).dependence == Dependence.FEW_GROUPS


def test_large_groups_are_held_out_no_more_often_than_small_ones():
    who = np.arange(20).repeat([50] * 10 + [4] * 10)
    frame = table(rng().random((len(who), 2)), patient_id=who)
    tested = np.concatenate([np.unique(who[labelled(frame, k).stored.test]) for k in range(60)])
    assert (tested < 10).mean() == pytest.approx(0.5, abs=0.12)


def test_a_subset_is_spread_over_the_file_and_its_groups(tmp_path):
    test = table(rng(5).normal(size=(1000, 4)), label=np.arange(1000) // 100)
    data = two_files(tmp_path, test.assign(f0=test.f1), test, n_test=100)
    assert len(data.test.y.unique()) == 10
    assert len(labelled(patients(100), n_test=10).test.groups.unique()) == 10


@pytest.mark.parametrize("needs_labels", [False, True])
def test_a_series_is_split_in_time_without_overlap(needs_labels):
    frame = table(np.sin(np.arange(500)[:, None] * 0.37))
    data = from_array(frame, 0, delay=10, needs_labels=needs_labels)
    train, validation, test = data.stored.parts
    assert (validation.min() - train.max(), test.min() - validation.max()) == (10, 10)
    assert data.dependence == Dependence.SERIES
    assert (data.origin.samples[:491] >= 0).all()  # every window still gets a dimension


def test_many_series_are_split_by_their_id():
    frame = patients(20, 30, "series_id")
    data = labelled(frame, delay=5)
    assert (len(data.test), len(data.test.groups.unique()), data.dependence) == (52, 2, None)
    starts = np.concatenate(data.stored.parts)
    np.testing.assert_array_equal(frame.series_id[starts], frame.series_id[starts + 4])


def test_what_a_test_file_shares_leaves_the_training_set(tmp_path):
    frame = table(rng().normal(size=(200, 4)))
    data = two_files(tmp_path, frame, frame[:50])
    assert (len(data.train) + len(data.validation), len(data.test)) == (150, 50)
    assert not rows_of(data.test) & (rows_of(data.train) | rows_of(data.validation))
    assert data.dependence is None
    assert two_files(tmp_path, frame, frame).dependence == Dependence.SHARED

    frame, later = patients(), patients(10, seed=7, first=35)
    data = two_files(tmp_path, frame, later)
    assert frame.patient_id[np.concatenate(data.stored.parts[:2])].max() == 34
    assert (len(data.test.groups.unique()), data.dependence) == (10, None)
    unnamed = two_files(tmp_path, frame, later.drop(columns="patient_id"))
    assert unnamed.dependence == Dependence.TEST_WITHOUT_IDS


def test_row_numbers_that_start_anew_link_nothing(tmp_path):
    a, b = (table(rng(k).normal(size=(100, 3)), id=np.arange(100)) for k in (2, 3))
    data = two_files(tmp_path, a, b)
    assert (len(data.train), data.test.groups, data.dependence) == (90, None, None)


def test_a_discrete_test_file_is_told_from_a_part_of_the_training_file(tmp_path):
    frame = table(rng().integers(2, size=(2300, 11)))
    assert two_files(tmp_path, frame[:2000], frame[2000:]).dependence is None
    assert two_files(tmp_path, frame[:2000], frame[:300]).dependence == Dependence.SHARED


def test_held_out_rows_do_not_shape_the_preparation():
    frame = table(np.c_[rng().normal(size=(100, 2)), np.zeros(100)])
    frame.loc[::7, "f0"] = np.nan
    first = from_array(frame, 0, needs_labels=True, scale="columns")
    frame.loc[np.concatenate(first.stored.parts[1:]), ["f0", "f1", "f2"]] += 1000 * rng().random(
        (20, 3)
    )
    second = from_array(frame, 0, needs_labels=True, scale="columns")
    assert second.train.x.equal(first.train.x)
    assert second.fitted == Fitted.SCALES | Fitted.FILLED_GAPS | Fitted.CONSTANT_COLUMNS


@given(st.integers(0, 1000), st.integers(0, 150), st.booleans())
def test_a_grown_and_reordered_file_keeps_each_rows_split(seed, more, discrete):
    x = rng(seed).integers(2, size=(250, 7)) if discrete else rng(seed).normal(size=(250, 3))
    frame = table(x)[: 100 + more]
    parent = labelled(frame[:100], seed)
    shuffled = frame.sample(frac=1, random_state=seed, ignore_index=True)
    child = labelled(shuffled, seed + 1, past=after(parent))
    assert (len(child.test), child.dependence) == (
        10 + round(round(len(frame) / 10) * more / len(frame)),
        None,
    )
    for old, new in zip(parent.stored.parts, child.stored.parts, strict=True):
        then, now = frame.iloc[old].value_counts(), shuffled.iloc[new].value_counts()
        assert (now.reindex(then.index, fill_value=0) >= then).all()


def test_what_any_earlier_run_has_met_is_never_tested():
    a, b = (table(rng(k).normal(size=(200, 4))) for k in (2, 3))
    first = labelled(a)
    second = labelled(b, 1, past=after(first))
    third = labelled(pd.concat([b, a[20:]], ignore_index=True), 2, past=after(second))
    met = set().union(*(rows_of(s) for d in (first, second) for s in (d.train, d.validation)))
    assert (rows_of(third.test) & met, third.dependence) == (set(), None)
    only_met = labelled(a.iloc[first.stored.train], 3, past=after(third))
    assert only_met.dependence == Dependence.SEEN


@pytest.mark.parametrize(("width", "decimals"), [(2, 6), (5, 4), (30, 3)])
def test_rows_that_were_saved_again_with_fewer_digits_keep_their_split(width, decimals):
    frame = table(rng().normal(size=(600, width)))
    parent = labelled(frame[:500])
    child = labelled(frame.round(decimals)[::-1], 1, past=after(parent))
    tested = set(599 - child.stored.test)
    assert (tested & set(range(500)), child.dependence) == (set(parent.stored.test), None)


def test_new_rows_of_a_patient_that_was_met_are_never_tested():
    parent = labelled(frame := patients())
    met = set(frame.patient_id[np.concatenate(parent.stored.parts[:2])])
    later = patients(80, seed=9)
    child = labelled(later, 1, past=after(parent))
    assert (set(later.patient_id[child.stored.test]) & met, child.dependence) == (set(), None)


def test_a_part_of_a_discrete_file_is_told_from_fresh_rows():
    frame = table(rng().integers(2, size=(4000, 11)))
    parent = labelled(frame[:2000])
    assert labelled(frame[2000:], 1, past=after(parent)).dependence is None
    assert labelled(frame[:1900], 1, past=after(parent)).dependence == Dependence.SEEN


@pytest.mark.parametrize("wrap", [lambda *pair: pair, TensorDataset])
def test_a_users_own_data_follows_the_same_rule(wrap):
    x, y = torch.tensor(rng().normal(size=(200, 5))).float(), torch.arange(200) // 50
    copied = as_splits(wrap(x.repeat(3, 1), y.repeat(3)), 0, True)
    assert (len(copied.test.groups.unique()), len(copied.test)) == (20, 60)
    assert not rows_of(copied.test) & rows_of(copied.train)

    parent = as_splits(wrap(x, y), 0, True)
    child = as_splits(wrap(x.flip(0), y.flip(0)), 1, True, Past(parent.stored))
    assert rows_of(child.test) == rows_of(parent.test)

    parts = {"train": slice(0, 150), "validation": slice(150, 170), "test": slice(130, 150)}
    given = as_splits({name: wrap(x[rows], y[rows]) for name, rows in parts.items()}, 0, True)
    assert rows_of(given.train) == {row.tobytes() for row in x[:130].numpy()}
    assert given.train.y.equal(y[:130])


@pytest.mark.parametrize("width", [2, 5, 50])
@pytest.mark.parametrize("change", ["rounded", "jittered"])
def test_near_copies_stay_in_one_split(width, change):
    source = np.tile(np.arange(300), 3)
    x = rng().normal(size=(300, width))[source]
    x[300:] = (
        x[300:].round(4) if change == "rounded" else x[300:] + 1e-4 * rng(3).random((600, width))
    )
    data = labelled(table(x, label=source % 2))
    train, _, test = (set(source[part]) for part in data.stored.parts)
    assert len(train & test) == 0 < len(test)


SMOOTH = {
    "a line": lambda n: rng().normal(size=(n, 1)) * [1, 2, 3],
    "a plane": lambda n: rng().random((n, 2)),
    "heavy tails": lambda n: rng().standard_cauchy((n, 3)),
    "many scales": lambda n: np.exp(4 * rng().normal(size=(n, 4))),
    "whole numbers": lambda n: rng().normal(50, 12, (n, 3)).round(),
    "tight modes": lambda n: rng().random((6, 5))[np.arange(n) % 6] + 1e-3 * rng(1).random((n, 5)),
}


@pytest.mark.parametrize("n", [100, 3000])
@pytest.mark.parametrize("kind", SMOOTH)
def test_samples_that_are_close_by_chance_stand_alone(kind, n):
    assert labelled(table(SMOOTH[kind](n))).test.groups is None


def test_a_small_tight_class_is_no_set_of_copies():
    classes = np.arange(240) % 40
    x = rng().normal(size=(40, 8))[classes] + 1e-3 * rng(1).random((240, 8))
    assert labelled(table(x, label=classes)).test.groups is None


def test_images_that_were_saved_again_as_jpeg_stay_together(tmp_path):
    for i, coarse in enumerate(rng().integers(256, size=(100, 4, 4, 3), dtype=np.uint8)):
        (folder := tmp_path / "ab"[i % 2]).mkdir(exist_ok=True)
        image = Image.fromarray(coarse).resize((32, 32), Image.Resampling.BICUBIC)
        image.save(folder / f"{i}.png")
        image.save(folder / f"{i}.jpg", quality=90)
    groups = file(0, tmp_path, needs_labels=True).stored.groups
    np.testing.assert_array_equal(groups, np.arange(200) // 2)


def test_a_test_file_can_come_and_go_between_runs(tmp_path):
    a, b = (table(rng(k).normal(size=(200, 4))) for k in (2, 3))
    first = labelled(a)
    second = two_files(tmp_path, a, b, past=after(first))
    assert (rows_of(second.train), len(second.test)) == (rows_of(first.train), 200)
    third = labelled(b, past=after(second))
    assert (len(third.train), len(third.test), third.dependence) == (160, 20, None)


def test_a_name_that_may_be_a_measurements_groups_only_adjacent_rows():
    frame = table(rng().normal(size=(400, 3)), hospitalid=np.arange(400) // 10 * 7)
    assert len(labelled(frame).test.groups.unique()) == 4
    measured = labelled(table(rng().normal(size=(400, 3)), acid=rng(2).integers(40, size=400)))
    assert (measured.shape, measured.test.groups) == ((4,), None)


def are_the_groups(data, source):
    """Whether two samples share a group just if they share their `source`."""
    return np.array_equal(pd.factorize(data.stored.groups)[0], pd.factorize(source)[0])


@pytest.mark.parametrize(
    ("name", "spelling"),
    [
        ("USUBJID", "S-{}"),
        ("patient_nbr", ""),
        ("anon_donor_no", ""),
        ("hadmid", "H{}"),
        ("eid", ""),
    ],
)
def test_ids_under_other_names_group_shuffled_rows(name, spelling):
    frame = patients(name=name).sample(frac=1, random_state=0, ignore_index=True)
    who = frame[name].to_numpy()
    frame = frame.assign(label=who % 2, **{name: [(spelling or "{}").format(7 * i) for i in who]})
    data = labelled(frame)
    assert (are_the_groups(data, who), data.shape) == (True, (4,))


def test_categories_are_no_ids():
    some = rng(2).integers(30, size=400)
    frame = table(rng().normal(size=(400, 3)), zip_code=some, n_patients=some[::-1])
    data = labelled(frame.assign(city=[f"c{i}" for i in some]))
    assert (data.shape, data.test.groups) == ((5,), None)


@pytest.mark.parametrize("spelling", ["{}", "P{}"])
def test_an_id_in_merged_cells_holds_for_the_rows_below(tmp_path, spelling):
    who = (frame := patients()).patient_id
    frame.assign(patient_id=who.map(spelling.format).mask(who.duplicated())).to_csv(
        tmp_path / "t.csv", index=False
    )
    assert are_the_groups(file(0, tmp_path / "t.csv", needs_labels=True), who)


@pytest.mark.parametrize("suffix", ["npz", "mat", "h5", "h5ad"])
def test_ids_beside_the_samples_group_them(tmp_path, suffix):
    path, who = tmp_path / f"t.{suffix}", rng().integers(30, size=300)
    arrays = {
        "x": rng().normal(size=(300, 4)),
        "y": np.arange(300) % 2,
        "donor": who,
        "ward": who // 3,
    }
    if suffix == "npz":
        np.savez(path, **arrays | {"x": rng().random((300, 6, 6))})
    elif suffix == "mat":
        scipy.io.savemat(path, arrays)
    elif suffix == "h5":
        with pytest.importorskip("h5py").File(path, "w") as stored:
            stored.update(arrays)
    else:
        with pd.option_context("future.infer_string", False):
            x, cells = arrays.pop("x"), pd.DataFrame(arrays).rename(index=str)
            pytest.importorskip("anndata").AnnData(x, cells).write_h5ad(path)
    options = {"needs_labels": True, "label": "y"}
    assert are_the_groups(file(0, path, **options), who)
    assert are_the_groups(file(0, path, group="ward", **options), who // 3)
    assert file(0, path, test_path=path, group="ward", **options).dependence == Dependence.SHARED


def test_ids_that_cannot_be_loaded_are_not_ignored(tmp_path):
    np.savez(
        path := tmp_path / "t.npz",
        x=rng().random((40, 3)),
        y=np.arange(40) % 2,
        patient=np.zeros(40, object),
    )
    with pytest.raises(InputError, match=r"\(patient\).*data\.group=none"):
        file(0, path, needs_labels=True)
    assert len(file(0, path, needs_labels=True, group="none").train) == 32


@pytest.mark.parametrize(
    "above",
    [[""], ["all/images"], ["x/train", "x/test"], ["seg_train/seg_train", "seg_test/seg_test"]],
)
def test_an_images_top_folder_is_its_class_and_a_subfolder_its_group(tmp_path, above):
    for i, pixels in enumerate(rng().integers(256, size=(60, 4, 4), dtype=np.uint8)):
        folder = tmp_path / above[i // 6 % len(above)] / "ab"[i // 3 % 2] / f"p{i // 3}"
        folder.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(folder / f"{i}.png")
    data = file(0, tmp_path, needs_labels=True)
    who = np.array([name.split("/")[-2] for name in data.origin.ids[1]])
    assert (data.layout["class_names"], are_the_groups(data, who)) == (["a", "b"], True)
    assert set(file(0, tmp_path).origin.labels) == {"a", "b"}
    assert file(0, tmp_path, needs_labels=True, stored=data.layout).digest == data.digest
    older = data.layout | {"reading": {}, "class_names": sorted(set(who))}
    assert file(0, tmp_path, needs_labels=True, stored=older, past=Past(by_row=True)).classes == 20


AUGMENTATIONS = {
    "brightness": lambda x: [x * k for k in (0.8, 0.9, 1, 1.1, 1.2)],
    "contrast": lambda x: [x, 0.5 + 0.6 * (x - 0.5), 0.5 + 1.2 * (x - 0.5)],
    "mirrored": lambda x: [x, x[..., ::-1]],
    "turned and darker": lambda x: [x, 0.7 * np.rot90(x, axes=(1, 2))],
}


@pytest.mark.parametrize("kind", AUGMENTATIONS)
def test_augmented_images_stay_together(kind):
    copies = AUGMENTATIONS[kind](rng().random((100, 8, 8)))
    source, x = np.tile(np.arange(100), len(copies)), np.uint8(255 * np.vstack(copies).clip(0, 1))
    assert are_the_groups(from_array(x, 0, source % 2, needs_labels=True), source)


@pytest.mark.parametrize("each", [20, 100])
@pytest.mark.parametrize("change", ["jitter", "counter", "two counters"])
def test_many_near_copies_stay_together(change, each):
    source, turn = np.divmod(rng().permutation(60 * each), each)
    x = rng().normal(size=(60, 6))[source]
    x += 0.002 * rng(1).normal(size=x.shape) * (change == "jitter")
    counters = {"counter": {"repeat": turn}, "two counters": {"a": turn % 10, "b": turn // 2 % 11}}
    assert are_the_groups(labelled(table(x, label=source % 2, **counters.get(change, {}))), source)


@pytest.mark.parametrize(("yes", "times"), [(0.5, 24), (0.5, 6), (0.15, 24)])
def test_an_oversampled_class_of_a_discrete_table_counts_once(yes, times):
    x = (rng().random((1500, 10)) < yes).astype(int)
    source = np.r_[60:1500, rng(1).integers(60, size=60 * times)]
    data = labelled(table(x[source], label=(source < 60).astype(int)))
    train, _, test = (set(source[part]) for part in data.stored.parts)
    assert not train & test
    assert len(set(data.stored.groups[:1440])) == 1440


@pytest.mark.parametrize("kind", ["yes or no", "sparse", "ratings", "types", "one-hot"])
@pytest.mark.parametrize("share", [0.1, 0.5, 0.9])
def test_a_class_that_follows_from_discrete_columns_is_not_oversampled(kind, share):
    x = CHANCE[kind](5000).astype(float)
    score = x[:, : x.shape[1] * 2 // 3].sum(1) + x[:, 0]
    assert (
        labelled(table(x, label=(score > np.quantile(score, share)).astype(int))).test.groups
        is None
    )


def test_a_subset_has_each_groups_share_of_rows():
    who = np.arange(440).repeat([100] * 40 + [1] * 400)
    train = labelled(table(rng().random((4400, 2)), patient_id=who)).train
    large = train.groups.bincount()[train.groups] > 1
    assert large[:200].numpy().mean() == pytest.approx(large.numpy().mean(), abs=0.05)
