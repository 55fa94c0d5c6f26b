"""`rankwise dimension`, `data=file` and `rankwise.LWGAN`, at a tiny budget."""

import os
import pickle
import random

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import rankwise
from pages import page_data, panel, rows
from rankwise.metrics.copies import near_copy_share
from rankwise.models.generative.nested.algorithm import Nested
from rankwise.seeding import torch_stream
from support import TINY_CLASSIFIER, assert_same_run, interrupting, overrides, result, without

pytestmark = pytest.mark.filterwarnings("ignore:The methods")

QUICK = {
    "model.hidden": [16],
    "model.unroll_steps": 4,
    "log_every": 4,
    "trainer.accelerator": "cpu",
}
SHORT = ["steps=8", "figures=false", *(f"{key}={value}" for key, value in QUICK.items())]


@pytest.fixture
def table(tmp_path):
    """Three measurements of a plane in very different units, a count, and columns to set aside."""
    rng = np.random.default_rng(0)
    u, v = rng.normal(size=(2, 300))
    frame = pd.DataFrame(
        {
            "sample_id": [f"s{i}" for i in range(300)],
            "mass (kg)": 7000 + 900 * u,
            "=width": 0.5 + 0.1 * v,
            "sum": u + v,
            "visits": rng.poisson(3, 300),
            "site": 4,
        }
    )
    frame.to_csv(tmp_path / "my data.csv", index=False, sep=";", decimal=",")
    return frame


def test_a_table_goes_in_and_comes_back_in_its_own_terms(cli, table, tmp_path):
    printed = cli("dimension", "my data.csv", *SHORT, "out=run").out
    run, metrics = tmp_path / "run", result(tmp_path / "run")["metrics"]
    for part in ("300 samples × 4 features", "sample_id", "site", "MLE", "TwoNN", "PCA", "range"):
        assert part in printed
    assert metrics["intrinsic_dimension"] == 2  # each number of visits has its own sheet
    assert not (run / "wandb").exists()

    cli("sample", run, "-n", 200, "-o", "new.parquet")
    new = pd.read_parquet(tmp_path / "new.parquet")
    assert list(new) == list(table)[1:]
    cli("sample", run, "-o", "new.csv")
    assert ",'=width," in (tmp_path / "new.csv").read_text()
    cli("encode", run, "new.csv", "-o", "codes.npy")
    assert new["mass (kg)"].mean() == pytest.approx(7000, abs=500)
    assert new["visits"].dtype == np.int64
    assert new["visits"].min() >= 0

    awkward = pd.concat([table[:5], table[:5]]).iloc[::-1, ::-1]
    awkward.iloc[0, 2] = np.nan
    awkward.to_csv(tmp_path / "awkward.csv", index=False)
    assert "Filled 1" in cli("encode", run, "awkward.csv", "-o", "codes.csv", "--rank", 2).err
    codes = pd.read_csv(tmp_path / "codes.csv")
    assert list(codes["sample_id"]) == list(awkward["sample_id"])
    expected = rankwise.load(run).encode(table[:5], rank=2)[::-1]
    np.testing.assert_allclose(codes[["z1", "z2"]][5:], expected, atol=1e-5)
    assert "ranks 1 to 3" in cli("sample", run, "-o", "x.csv", "--rank", 9, expect=2).err

    data = page_data(run)
    marginals = rows(panel(data["runs"][0]["panels"], "Marginals"))
    assert [row["Column"] for row in marginals] == list(table)[1:5]
    assert panel(data["runs"][0]["panels"], "Correlations")
    assert panel(data["reviews"][0]["panels"], "Local rank against scale")


def test_a_changed_file_is_not_the_finished_run_and_a_moved_one_is(cli, table, tmp_path):
    with interrupting(Nested):
        cli("dimension", "my data.csv", *SHORT, "out=run", expect=130)
    (tmp_path / "my data.csv").rename(tmp_path / "moved.csv")
    for out in ("run", "whole"):
        cli("dimension", "moved.csv", *SHORT, f"out={out}")
    assert_same_run(tmp_path / "run", tmp_path / "whole")
    table[1:].to_csv(tmp_path / "moved.csv", index=False)
    assert "has changed" in cli("dimension", "moved.csv", *SHORT, "out=run", expect=2).err


def test_the_latent_size_fits_the_answer_which_is_printed_first(cli, monkeypatch, tmp_path):
    from rankwise.models.generative.nested import model as nested

    plan = nested.plan_scales
    monkeypatch.setattr(nested, "plan_scales", lambda points: plan(points) | {"guess": 1.0})
    np.save(tmp_path / "x.npy", np.random.default_rng(0).normal(size=(500, 6)))
    with interrupting(Nested):
        printed = cli("dimension", "x.npy", *SHORT, "out=run", expect=130).out
    assert "Intrinsic dimension: 6" in printed
    cli("dimension", "x.npy", *SHORT, "out=run")
    assert result(tmp_path / "run")["metrics"]["latent_dim"] == 6
    printed = cli("dimension", "x.npy", *SHORT, "model.latent_dim=4", "out=small").out
    assert "is too small" in printed
    assert "is too small" in cli("train", "out=small").out  # the size need not be typed again


def global_state():
    return (
        torch.get_rng_state().tolist(),
        np.random.get_state()[1].tolist(),
        random.getstate(),
        dict(os.environ),
        torch.get_num_threads(),
        torch.are_deterministic_algorithms_enabled(),
    )


def test_the_estimator_gives_the_commands_answer_and_leaves_no_trace(cli, table, tmp_path):
    table.to_parquet(tmp_path / "table.parquet")
    cli("dimension", "table.parquet", *SHORT, "seed=3", "out=run")
    files = set(tmp_path.rglob("*"))
    torch.use_deterministic_algorithms(True)
    try:
        before = global_state()
        model = rankwise.LWGAN(steps=8, random_state=3, settings=QUICK).fit(table)
        assert global_state() == before
    finally:
        torch.use_deterministic_algorithms(False)
    assert set(tmp_path.rglob("*")) == files
    run = rankwise.load("run")
    assert model.dimension_ == run.intrinsic_dimension
    np.testing.assert_array_equal(model.transform(table), run.encode(table))
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(model)).sample(4)[:, :4], run.sample(4))


def test_the_estimator_works_in_a_pipeline(table):
    numbers = table.drop(columns="sample_id")
    pipeline = clone(
        make_pipeline(StandardScaler(), rankwise.LWGAN(rank=3, steps=8, settings=QUICK))
    )
    codes = pipeline.set_output(transform="pandas").fit_transform(numbers)
    assert list(codes) == ["lwgan0", "lwgan1", "lwgan2"]
    back = pipeline.inverse_transform(codes)
    assert back.shape == numbers.shape
    assert np.corrcoef(back[:, 0], numbers["mass (kg)"])[0, 1] > 0.9
    with pytest.raises(rankwise.InputError, match=r"model\.nothing"):
        rankwise.LWGAN(settings={"model.nothing": 1}).fit(numbers)


def test_the_estimator_is_silent_unless_asked_and_samples_a_class(capfd):
    kinds = np.repeat(["low", "high"], 100)
    x = np.random.default_rng(0).normal(size=(200, 2)) + 20 * (kinds == "high")[:, None]
    model = rankwise.LWGAN(steps=8, settings=QUICK).fit(x, kinds)
    assert capfd.readouterr() == ("", "")
    assert model.sample(50, label="low").mean() < 5 < 15 < model.sample(50, label="high").mean()
    np.testing.assert_array_equal(
        model.sample_table(5, 1, label="low").iloc[:, :2], model.sample(5, 1, label="low")
    )
    assert (model.sample(5, None) != model.sample(5, None)).any()
    assert not model.sample_table(5, None).equals(model.sample_table(5, None))
    model.set_params(verbose=True).fit(x)
    assert "step 8/8" in capfd.readouterr().err


def test_files_train_every_kind_of_model(train, table, tmp_path):
    table.assign(**{"the kind": np.where(table["sum"] > 0, "high", "low")})[
        ["sum", "=width", "the kind"]
    ].to_csv(tmp_path / "labelled.csv", index=False)
    base = without("data.n_train", "data.n_test", base=TINY_CLASSIFIER)
    labelled = ["data=file", f"data.path={tmp_path / 'labelled.csv'}", "data.label=the kind"]
    run = rankwise.load(train("classifier", *labelled, "attack=fgsm", "epochs=10", base=base))
    assert run.metrics["test_error"] < 0.15
    assert [run.class_names[i] for i in run.predict(table[table["sum"] > 1][:2])] == ["high"] * 2

    rng = np.random.default_rng(0)
    for i in range(40):
        (folder := tmp_path / f"pictures/class{i % 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(rng.integers(256, size=(12, 10, 3), dtype=np.uint8)).save(
            folder / f"{i}.PNG"
        )
    pictures = ["data=file", f"data.path={tmp_path / 'pictures'}", "steps=2", "batch_size=8"]
    base = ["figures=false", "logger=none", "trainer.accelerator=cpu", "model.width=2"]
    generative = train("wae", *pictures, "model=wae", "model.unroll_steps=0", base=base)
    assert result(generative)["config"]["model"]["generator"]["_target_"].endswith("conv_up")
    assert rankwise.load(generative).sample(2).shape == (2, 3, 12, 10)
    assert (
        result(train("cnn", *pictures, "model=all_conv", base=base))["metrics"][
            "distance_from_init"
        ]
        > 0
    )


def test_a_sweep_over_files_and_seeds_gives_each_job_its_own_data(sweep, table, tmp_path):
    table[:200].to_csv(tmp_path / "other.csv", index=False)
    base = without("data.n_train", "data.n_validation", "data.n_test")
    folder = sweep("sweep", "data=file", "data.path=my data.csv,other.csv", "seed=0,1", base=base)
    assert (
        len({result(run.parent)["metrics"]["spread"] for run in folder.glob("*/result.json")}) == 4
    )
    assert (folder / "summary.csv").read_text().startswith("data.path,count")


@pytest.mark.parametrize(
    ("content", "cause"),
    [("a,b\n1,2\n3,5\n", "20"), ("a,b\n" + "x,y\n" * 50, "num"), (None, "does not exist")],
)
def test_unusable_input_leaves_nothing_behind(cli, tmp_path, content, cause):
    if content:
        (tmp_path / "t.csv").write_text(content)
    assert cause in cli("dimension", "t.csv", "out=run", expect=2).err
    assert not (tmp_path / "run").exists()


def test_the_denoiser_finishes_near_samples_and_cannot_throw_far_ones_away(table):
    settings = QUICK | {"model.validate": False}
    nets = rankwise.LWGAN(steps=8, settings=settings).fit(table)._run._at(None).model.nets
    near = 0.1 * torch.randn(20, len(nets.lens.stds), generator=torch_stream(0))
    with torch.no_grad():
        assert torch.equal(nets.polished(near, 0.1), nets.P(near, torch.full((20, 1), 0.1)))
        assert torch.equal(nets.polished(1e4 * near, 0.1), 1e4 * near)


def test_near_copies_are_counted():
    train, fresh = torch.randn(2, 400, 12, generator=torch_stream(0))
    assert near_copy_share(torch.cat([train[:100] + 0.01, fresh[:300]]), train) == 0.25


def test_keys_that_the_nested_model_ignores_are_refused(cli):
    assert (
        "does not apply to model=lwgan_nested"
        in cli("train", *overrides("model=lwgan_nested", "model.lambda3=1"), expect=2).err
    )


def test_a_small_wide_table_trains_and_is_doubted():
    x = np.random.default_rng(0).normal(size=(25, 3)) @ np.random.default_rng(1).normal(
        size=(3, 30)
    )
    model = rankwise.LWGAN(steps=4, latent_dim=14, settings=QUICK).fit(np.tanh(x))
    assert np.isfinite(model.metrics_["mmd_data"])
    assert model.dimension_grade_ == "weak"
    assert "25 distinct samples are few" in model.metrics_["dimension_doubts"]


def test_weights_do_not_start_a_run_on_a_file_that_is_prepared_otherwise(cli, table):
    cli("dimension", "my data.csv", *SHORT, "out=first")
    again = ["dimension", "my data.csv", *SHORT, "init_from=first"]
    assert "prepared differently" in cli(*again, "data.scale=none", expect=2).err
    cli(*again, "seed=1")  # it keeps the first run's split, and so its scales
