"""What users get from `sample`: the fitted prior, whole tables, classes and tones."""

import numpy as np
import pandas as pd
import pytest
import torch
from scipy import stats

import rankwise
from rankwise.cli.main import main
from rankwise.models.generative.sampling.tones import apply_tones, fit_tones
from support import TINY, overrides, result, without

FILE = [*without("data.n_train", "data.n_validation", "data.n_test"), "data=file"]


def mixed(n=600):
    rng = np.random.default_rng(0)
    kind = rng.choice(["small", "=large", "née"], n, p=[0.6, 0.3, 0.1])
    length = (rng.lognormal(0, 0.3, n) * np.where(kind == "=large", 5, 1)).round(2)
    return pd.DataFrame(
        {
            "id": [f"s{i}" for i in range(n)],
            "length": length,
            "pack": rng.choice([10, 20, 50], n),
            "cost": np.where(rng.random(n) < 0.4, 0, rng.lognormal(2, 1, n)),
            "change": rng.integers(-30, 30, n),
            "long": length > 2,
            "colour": np.where(length > 1, "red", rng.choice(["blue", ""], n)),
            "label": kind,
        }
    )


@pytest.fixture(scope="module")
def whole(tmp_path_factory):
    folder = tmp_path_factory.mktemp("whole")
    mixed().to_csv(folder / "mixed.csv", index=False)
    keys = [f"data.path={folder}/mixed.csv", "data.categorical=auto", "model.latent_dim=3"]
    keys.append("model.autoencoder_steps=200")
    assert main(["train", *overrides(*keys, f"out={folder}/run", base=FILE)]) == 0
    return folder / "run"


def test_every_column_comes_back_in_its_own_form(cli, whole):
    cli("sample", whole, "-n", 3000, "-o", "new.csv")
    real, new = mixed(), pd.read_csv("new.csv", keep_default_na=False)
    assert list(new) == list(real)[1:]
    assert (new.dtypes[:5] == real.dtypes[1:6]).all()
    assert set(new["pack"]) == {10, 20, 50}
    assert set(new["colour"]) == {"red", "blue", ""}
    assert set(new["label"]) == {"small", "'=large", "née"}  # never a formula
    assert (new["length"] == new["length"].round(2)).all()
    assert (new["cost"] == 0).mean() == pytest.approx((real["cost"] == 0).mean(), abs=0.04)
    assert len(set(new["cost"]) - set(real["cost"])) > 1000
    for name in ("length", "cost", "change"):
        assert new[name].between(real[name].min(), real[name].max()).all()
        assert stats.ks_2samp(new[name], real[name]).statistic < 0.1
    assert (new["long"] == (new["length"] > 2)).mean() > 0.95
    assert ((new["colour"] == "red") == (new["length"] > 1)).mean() > 0.95


def test_one_class_can_be_drawn(cli, whole):
    run = rankwise.load(whole)
    large, small = (run.sample_table(300, label=name) for name in ("=large", "small"))
    assert (set(large["label"]), set(small["label"])) == ({"=large"}, {"small"})
    assert large["length"].median() > 3 * small["length"].median()
    np.testing.assert_array_equal(run.sample(300, label="small"), small[run.columns])
    refused = cli("sample", whole, "--class", "huge", "-o", "new.csv", expect=2).err
    assert "no class huge" in refused
    assert "small" in refused


def test_a_table_is_scored_beside_a_copula_and_alike_when_measured_again(cli, whole):
    metrics = result(whole)["metrics"]
    for source in ("", "_copula"):  # both pass for real rows, and copy no more than those do
        assert metrics[f"detection_auc{source}"] == pytest.approx(0.5, abs=0.2)
        assert metrics[f"near_copies{source}"] == pytest.approx(
            metrics["near_copies_held_out"], abs=0.1
        )
    assert metrics["prediction_score_copula"] > 0.7  # the commonest class alone gives 0.6
    assert metrics["prediction_score"] > 0.9 * metrics["prediction_score_real"]
    before = (whole / "checkpoint.pt").read_bytes()
    assert f"rows: {metrics['detection_auc']:.3g}" in cli("evaluate", whole).out
    assert (whole / "checkpoint.pt").read_bytes() == before


@pytest.mark.parametrize(
    "keys",
    [
        ["model=wgan_gp"],
        ["model=wae", "model.prior=normal", "data.transform=asinh"],
        ["model=lwgan_nested", "batch_size=16", "data.test_path=mixed.parquet"],
    ],
)
def test_each_model_generates_whole_tables(train, keys):
    mixed(200).to_parquet("mixed.parquet")
    keys = ["data.path=mixed.parquet", "data.categorical=[pack,long,label]", *keys]
    run = rankwise.load(train("run", *keys, base=FILE))
    new = run.sample_table(200)
    assert run.columns == ["length", "cost", "change"]
    assert list(new) == ["length", "pack", "cost", "change", "long", "label"]
    assert (set(new["pack"]), set(new["long"])) == ({10, 20, 50}, {True, False})
    assert new["change"].dtype == np.int64
    assert new["cost"].min() >= 0


def test_labels_change_no_sample_unless_they_are_generated(train):
    table, samples = mixed(200)[["length", "cost", "label"]], []
    for name, columns in (("with", table), ("without", table.drop(columns="label"))):
        columns.to_csv(f"{name}.csv", index=False)
        samples.append(rankwise.load(train(name, f"data.path={name}.csv", base=FILE)).sample(50))
    np.testing.assert_array_equal(*samples)
    assert rankwise.load("with").sample(5, label="small").shape == (5, 2)
    with pytest.raises(rankwise.InputError, match="cannot draw one class"):
        rankwise.load("without").sample(5, label="small")


def test_categorical_is_refused_where_it_means_nothing(cli):
    mixed(1200).to_csv("mixed.csv", index=False)
    keys = ["data=file", "data.path=mixed.csv", "logger=none"]
    assert "1,200 distinct" in cli("train", *keys, "data.categorical=id", expect=2).err
    classifier = ["model=nn_5_10_2", "data.categorical=auto"]
    assert "generative models" in cli("train", *keys, *classifier, expect=2).err


@pytest.mark.parametrize("model", ["lwgan", "iwgan", "wae"])
def test_the_prior_changes_the_samples_and_not_the_networks(train, model):
    normal, fitted = (
        rankwise.load(
            train(prior, f"model={model}", "data=ring", f"model.prior={prior}", base=TINY)
        )
        for prior in ("normal", "fitted")
    )
    x = fitted.sample(20)
    np.testing.assert_array_equal(normal.encode(x), fitted.encode(x))
    assert not np.allclose(normal.sample(20), x)


def test_training_for_longer_fits_the_prior_again(train):
    def means(run):
        return torch.load(run / "checkpoint.pt", weights_only=True)["facts"]["fitted"]["prior"][1]

    first = means(train("run"))
    assert not torch.equal(first, means(train("run", "steps=16")))


def test_the_tone_curve_undoes_haze_and_keeps_black():
    real = (2 * torch.rand(200, 3, 8, 8, generator=torch.Generator().manual_seed(0)) - 1).clamp(0)
    for generated in (0.1 + 0.5 * real**2, (real - 0.2).clamp(0)):
        found = apply_tones(generated.clone(), fit_tones(generated, real))
        assert (found[real == 0] == 0).all()
        assert (found - real)[real > 0.25].abs().max() < 0.02


def test_images_are_scored_by_a_cached_classifier_and_drawn_by_class(cli, train):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=120)
    pixels = rng.integers(0, 80, (120, 8, 8)) + 150 * labels[:, None, None] * (np.arange(8) < 4)
    np.savez("images.npz", x=pixels.astype(np.uint8), y=labels)
    keys = ["data.path=images.npz", "data.label=y", "model=wae", "model.width=4", "steps=8"]
    base = without("model.hidden", base=FILE)
    run = train(
        "run", *keys, "model.autoencoder_steps=160", "evaluation.features=classifier", base=base
    )
    metrics = result(run)["metrics"]
    assert metrics["confident_share_real"] > 0.9
    assert metrics["fd_classifier"] > 2 * metrics["fd_classifier_real"] > 0  # it barely trained
    again = cli("evaluate", run)
    assert "Training a classifier" not in again.err
    assert f"{metrics['fd_classifier']:.4g}" in again.out
    dark, bright = (rankwise.load(run).sample(20, label=label)[..., :4].mean() for label in (0, 1))
    assert bright > dark + 0.3
