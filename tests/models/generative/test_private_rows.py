"""A run on a small table reveals nobody, and invents nothing, from the file to the samples."""

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.datasets import load_breast_cancer, make_swiss_roll
from sklearn.decomposition import PCA
from sklearn.metrics import roc_auc_score
from torch.utils._pytree import tree_leaves

import rankwise
from rankwise.metrics.latent import LatentModel
from rankwise.metrics.membership import membership_auc
from rankwise.models.generative.sampling.corrected_pca import CorrectedPca, replacement_for
from support import checkpoint, result, without

FILE = [*without("data.n_train", "data.n_validation", "data.n_test"), "data=file"]


class ByHeart(LatentModel):
    """Rebuilds every row as the nearest of `rows`."""

    def __init__(self, rows, rank):
        self.rows, self.rank = rows, rank

    def encode(self, x):
        return torch.cdist(x, self.rows).argmin(1)

    def decode(self, coordinates, stream=None):
        return self.rows[coordinates]


def errors(model, x):
    return (x - model.decode(model.encode(x))).norm(dim=1)


def stored_numbers(run):
    leaves = tree_leaves(checkpoint(run))
    parts = [each for each in leaves if isinstance(each, float | torch.Tensor)]
    return np.concatenate([torch.as_tensor(each, dtype=torch.float64).flatten() for each in parts])


def test_membership_auc_is_the_area_under_the_curve():
    rng = np.random.default_rng(0)
    own, held_out = torch.tensor(rng.integers(8, size=90)), torch.tensor(rng.integers(11, size=40))
    expected = roc_auc_score([0] * 90 + [1] * 40, torch.cat([own, held_out]))
    found = membership_auc(own, held_out)
    assert found.value == pytest.approx(expected)
    assert found.interval[0] < expected < found.interval[1]


def test_rows_learned_by_heart_give_way_to_a_model_that_is_discreet_and_no_worse_than_pca():
    x = torch.randn(2400, 12, generator=torch.Generator().manual_seed(0)) * torch.arange(1, 13)
    train, validation, test = x.split([300, 100, 2000])
    model = replacement_for(ByHeart(train, 4), train, validation, 200, seed=0)
    assert membership_auc(errors(model, train), errors(model, test)).value < 0.6
    for rank in (2, 4, 14):
        pca = PCA(min(rank, 12)).fit(train)
        theirs = np.linalg.norm(test.numpy() - pca.inverse_transform(pca.transform(test)), axis=1)
        ours = errors(CorrectedPca.from_plain(model.to_plain(), rank), test)
        assert ours.mean() <= theirs.mean() + 1e-3


def test_the_correction_learns_a_curve_that_validation_rows_confirm():
    t = torch.randn(1500, 1, generator=torch.Generator().manual_seed(0))
    train, validation = torch.cat([3 * t, t**2], dim=1).split([1200, 300])
    model = replacement_for(ByHeart(train[:2], 1), train, validation, 200, seed=0)
    straight = (validation[:, 1] - train[:, 1].mean()).abs().mean()
    assert errors(model, validation).mean() < 0.3 * straight


def test_a_modest_gain_needs_enough_validation_rows_to_show_that_it_is_discreet():
    t, noise = torch.randn(2, 1500, 1, generator=torch.Generator().manual_seed(0))
    train, validation = torch.cat([3 * t, t**2 + 0.6 * noise], dim=1).split([1200, 300])
    for rows, corrected in ((300, True), (20, False)):
        model = replacement_for(ByHeart(train[:2], 1), train, validation[:rows], 200, seed=0)
        assert bool(model.decoder[-1].weight.any()) == corrected


def test_networks_that_follow_a_manifold_stay():
    x = torch.tensor(make_swiss_roll(6000, random_state=0)[0]).float()
    assert replacement_for(ByHeart(x[800:], 2), x[:600], x[600:800], 50, seed=0) is None


def test_gaps_in_a_few_rows_come_back_and_no_single_value_is_stored(cli, train):
    rng, n = np.random.default_rng(0), 801
    real = pd.DataFrame(rng.normal(50, 10, (n, 2)), columns=["age", "mass"])
    real["ward"] = rng.choice(["north", "south", "east"], n, p=[0.46, 0.46, 0.08])
    real["pulse"] = pd.array(np.where(real["ward"] == "east", None, rng.poisson(90, n)), "Int64")
    real.to_csv("real.csv", index=False)
    run = train("run", "data.path=real.csv", "data.categorical=auto", base=FILE)
    cli("sample", run, "-n", 2000, "-o", "new.csv")
    cli("sample", run, "-o", "new.png")
    new = pd.read_csv("new.csv", dtype={"pulse": str})
    assert (new["pulse"].isna() == (new["ward"] == "east")).all()
    assert new["pulse"].isna().mean() == pytest.approx(real["pulse"].isna().mean(), abs=0.03)
    assert new["pulse"].dropna().str.isdigit().all()
    assert np.isnan(rankwise.load(run).sample(200)[:, 2]).any()
    assert "ward fixes whether pulse is empty" in result(run)["metrics"]["table_rules"]
    assert not np.isin(real[["age", "mass"]], stored_numbers(run)).any()


@pytest.mark.slow
@pytest.mark.parametrize("model", ["lwgan", "lwgan_nested"])
@pytest.mark.parametrize("name", ["pbc", "breast_cancer"])
def test_half_of_a_real_table_reveals_nobody(train, real_data, name, model):
    if name == "pbc":
        table = pd.read_csv(real_data / "tables/pbc.csv").drop(columns=["rownames", "id", "sex"])
    else:
        table = load_breast_cancer(as_frame=True).data
    table = table.sample(frac=1, random_state=0)
    table[: len(table) // 2].to_csv("half.csv", index=False)
    keys = ["data.path=half.csv", f"model={model}", "figures=false"]
    folder = train("run", *keys, base=["data=file", "logger=none"])
    run = rankwise.load(folder)
    x = table.fillna(table.median())[run.columns]
    found = np.linalg.norm((x - run.reconstruct(x)) / x.std(), axis=1)
    assert roc_auc_score(np.arange(len(x)) >= len(x) // 2, found) <= 0.6
    assert run.metrics["reconstruction_error"] <= run.metrics["reconstruction_error_pca"] + 1e-4
    if name == "pbc":
        single = table["age"].drop_duplicates(keep=False)
        single = single[single % 1 > 0]  # a whole number may be there as a count
        assert not np.isin(single, stored_numbers(folder)).any()


@pytest.mark.slow
def test_titanic_and_taxis_keep_their_gaps_and_rules(train, real_data):
    def generated(name, categorical):
        keys = [f"data.path={real_data}/tables/{name}.csv", f"data.categorical={categorical}"]
        run = train(name, *keys, "figures=false", base=["data=file", "logger=none"])
        return pd.read_csv(real_data / f"tables/{name}.csv"), rankwise.load(run).sample_table(4000)

    real, new = generated("titanic", "auto")
    assert (new["age"] == 28).mean() < 0.05
    shares = [each["age"].isna().groupby(each["pclass"]).mean() for each in (new, real)]
    np.testing.assert_allclose(*shares, atol=0.07)
    real, new = generated("taxis", "[payment,pickup_zone,pickup_borough]")
    assert (new["total"] >= new["fare"]).all()
    assert pd.concat([real, new]).groupby("pickup_zone")["pickup_borough"].nunique().max() == 1
