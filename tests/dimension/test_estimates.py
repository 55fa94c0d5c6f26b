"""The dimension of whole data sets, of their pieces and classes, and of a network's layers."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.integrate import odeint
from sklearn.datasets import load_breast_cancer, load_sample_image

import rankwise
from pages import page_data, panel, rows
from rankwise.dimension.classical import classical_estimates
from rankwise.dimension.estimate import estimate_dimension
from support import result

QUICK = ("model.generate=false", "out=run")


def read(x):
    x = np.random.default_rng(0).permutation(x).astype(np.float32)
    return estimate_dimension(x)[0]


def sphere(rng, n, d):
    x = rng.normal(size=(n, d + 1))
    return x / np.linalg.norm(x, axis=1, keepdims=True)


def turned(rng, x, size):
    return x @ np.linalg.qr(rng.normal(size=(size, x.shape[1]))).Q.T


def spikes(rng):
    directions = rng.uniform(0, 2 * np.pi, (1500, 1)) - rng.uniform(0, 2 * np.pi, 60)
    return rng.poisson(8 * np.exp(3 * (np.cos(directions) - 1)))


def arm(rng):
    ends = (np.exp(1j * rng.uniform(-1.2, 1.2, (600, 3)).cumsum(1)) * [30, 25, 20]).cumsum(1)
    return np.hstack([ends.real, ends.imag]).round(2)


def shifts(rng):
    picture = load_sample_image("china.jpg")[210:, 230:, 0][None] / 255
    return np.stack([picture[:, i : i + 48, j : j + 48] for i, j in np.ndindex(20, 20)])


def pieces(rng, n=300):
    t, u = rng.uniform(0, 6, n), rng.uniform(-1, 1, (n, 2))
    ball = sphere(rng, n, 4) * rng.uniform(size=(n, 1)) ** 0.2
    parts = np.c_[np.cos(t), np.sin(t), t / 3], np.c_[u, np.sin(2 * u[:, 0]) / 2], ball
    return np.vstack([turned(rng, part, 20) + 2 * rng.normal(size=20) for part in parts])


CASES = {
    "spikes": (spikes, 1),
    "arm": (arm, 3),
    "shifts": (shifts, 2),
    "copies": (lambda r: r.normal(size=(300, 6)).repeat(5, 0) + r.normal(0, 1e-6, (1500, 6)), 6),
    "counts": (
        lambda r: r.poisson(np.exp(2 + r.normal(size=(900, 4)) @ r.normal(size=(4, 60)) / 4)),
        4,
    ),
    "rank_2": (
        lambda r: (r.normal(size=(4000, 4, 2)) @ r.normal(size=(4000, 2, 4))).reshape(-1, 16),
        12,
    ),
    "noisy_sphere": (lambda r: turned(r, sphere(r, 900, 2), 20) + r.normal(0, 0.05, (900, 20)), 2),
    "small_gaussian": (lambda r: r.normal(size=(300, 8)), 8),
    "one_column": (lambda r: r.normal(size=(100, 1)), 1),
}


@pytest.mark.parametrize("name", CASES)
def test_data_that_misleads_nearest_neighbours(name):
    make, dimension = CASES[name]
    assert read(make(np.random.default_rng(7))).dimension == dimension


@settings(max_examples=8)
@given(st.integers(1, 4), st.integers(0, 12), st.floats(-3, 3), st.integers(0, 999))
def test_turning_and_scaling_a_sphere_changes_nothing(d, more, power, seed):
    rng = np.random.default_rng(seed)
    found = read(10**power * (1 + turned(rng, sphere(rng, 400, d), d + 1 + more)))
    assert (found.dimension, found.low, found.high) == (d, d, d)


def test_too_few_different_samples_are_refused():
    with pytest.raises(rankwise.InputError, match="Only 3 samples differ"):
        read(np.eye(3).repeat(50, 0))


def test_a_table_without_a_gap_is_explained_by_the_evidence_shown():
    model = rankwise.LWGAN(generate=False).fit(load_breast_cancer().data)
    metrics = model.metrics_
    assert metrics["dimension_basis"] == "slope"
    assert abs(metrics["local_ranks"][0] - model.dimension_) <= 1
    assert model.dimension_range_[0] <= metrics["classical"]["TwoNN"] <= model.dimension_range_[1]
    assert (model.dimension_grade_, model.warnings_) == ("weak", [])
    assert metrics["dimension_doubts"] == ["no gap is clear"]
    with pytest.raises(rankwise.InputError, match="no generator"):
        model.sample()


def test_each_row_and_class_of_a_union_gets_its_own_dimension(cli, tmp_path):
    frame = pd.DataFrame(pieces(np.random.default_rng(7))).add_prefix("c")
    frame["label"] = np.repeat(["=curve", "sheet", "ball"], 300)
    frame = frame.iloc[[*range(900), 0, 1]].reset_index(drop=True)
    frame.loc[901, "c3"] = np.nan
    frame.insert(0, "sample_id", [f"s{i}" for i in range(902)])
    frame.to_csv(tmp_path / "x.csv", index=False)
    assert "Pieces: the dimension is 1 for 3" in cli("dimension", "x.csv", *QUICK).out

    stored, local = result(tmp_path / "run"), pd.read_csv(tmp_path / "run/local_dimension.csv")
    assert stored["metrics"]["dimension_by_class"] == {"=curve": 1, "sheet": 2, "ball": 5}
    assert stored["metrics"]["dimension_range"] == [1, 5]
    assert stored["step"] <= 0
    assert list(local["id"]) == list(frame["sample_id"])
    assert local["label"][0] == "'=curve"
    assert (local["dimension"][:900] == np.repeat([1, 2, 5], 300)).mean() >= 0.9
    assert local["dimension"][900] == local["dimension"][0]
    assert np.isnan(local["dimension"][901])

    panels = page_data(tmp_path / "run")["runs"][0]["panels"]
    assert panel(panels, "Local dimension")
    assert len(rows(panel(panels, "By class"))) == 3
    assert "no generator" in cli("sample", "run", "-o", "new.csv", expect=2).err
    assert "Intrinsic dimension: 2" in cli("evaluate", "run").out

    model = rankwise.IntrinsicDimension().fit(frame.drop(columns="label"), frame["label"])
    np.testing.assert_array_equal(model.dimension_pw_, local["dimension"])
    assert model.dimension_by_class_ == stored["metrics"]["dimension_by_class"]


def test_labels_that_cannot_be_used_and_limits_of_the_input_are_named():
    rng, model = np.random.default_rng(0), rankwise.IntrinsicDimension()
    with pytest.raises(rankwise.InputError, match="y has 10"):
        model.fit(rng.normal(size=(25, 50)), np.arange(10))
    with pytest.warns(UserWarning, match="25 samples cannot show more|no dimension: rare"):
        model.fit(rng.normal(size=(25, 50)), ["rare"] * 3 + ["common"] * 22)
    assert (len(model.warnings_), model.dimension_grade_) == (2, "weak")
    with pytest.warns(UserWarning, match="radians"):
        model.set_params(settings={"data.periodic": 1}).fit(rng.uniform(0, 360, (200, 2)))


def test_a_sweep_without_generators_leaves_their_columns_empty(cli, tmp_path):
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(size=(100, 2)))
    chosen = "data=file", "data.path=x.npy", "model=lwgan_nested", "logger=none"
    cli("train", "-m", *chosen, "seed=0,1", "hydra.launcher.workers=1", *QUICK)
    summary = pd.read_csv(tmp_path / "run/summary.csv")
    assert summary["intrinsic_dimension_mean"][0] == 2
    assert summary["latent_rank_mean"].isna().all()


def test_one_coordinate_of_the_lorenz_attractor_gives_its_fractional_dimension(cli, tmp_path):
    def flow(s, _):
        return 10 * (s[1] - s[0]), s[0] * (28 - s[2]) - s[1], s[0] * s[1] - 8 / 3 * s[2]

    np.save(tmp_path / "x.npy", odeint(flow, [1, 1, 20], np.arange(3500) * 0.08)[500:, 0])
    cli("dimension", "x.npy", "data.delay=5", *QUICK)
    metrics = result(tmp_path / "run")["metrics"]
    assert metrics["intrinsic_dimension"] == 2
    assert metrics["fractional_dimension"] == pytest.approx(2.06, abs=0.15)
    local = pd.read_csv(tmp_path / "run/local_dimension.csv")["dimension"]
    assert local.isna().tolist() == [False] * 2996 + [True] * 4


@pytest.mark.slow
def test_the_objects_of_coil_20_each_turn_on_a_circle(cli, real_data, tmp_path):
    cli("dimension", real_data / "coil20/COIL20.mat", *QUICK)
    metrics = result(tmp_path / "run")["metrics"]
    assert metrics["intrinsic_dimension"] == 1
    assert list(metrics["dimension_by_class"].values()).count(1) >= 18


def test_duplicates_do_not_spoil_the_cross_check():
    points = np.random.default_rng(0).normal(size=(600, 3))
    found = classical_estimates(np.concatenate([points, points[:30]]))
    assert found == pytest.approx({"MLE": 3, "TwoNN": 3, "PCA": 3}, abs=0.4)
