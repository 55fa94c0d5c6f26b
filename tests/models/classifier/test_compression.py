import json
from dataclasses import replace

import numpy as np
import pytest
import torch

import rankwise
from rankwise.attacks.threat import Threat
from rankwise.bounds.occam import occam_bound
from rankwise.data import two_spirals
from rankwise.models.classifier.compression import (
    RECIPE_TRIES,
    broken_assumption,
    unproved,
)
from rankwise.models.classifier.settings import Settings
from rankwise.models.parts import build_data
from rankwise.nets.coding import read_network
from rankwise.settings.data import SpiralSettings
from rankwise.settings.run import RunSettings

QUICK = ["logger=none", "figures=false", "model.quantize=true", "trainer.accelerator=cpu"]
DENSE = [*QUICK, "model=nn_5_10_2", "evaluation.rademacher_draws=0"]
SPIRALS = [*DENSE, "data=two_spirals", "evaluation.fresh_samples=0", "data.n_test=50"]


def result(folder):
    return json.loads((folder / "result.json").read_text())


def test_the_bound_is_of_the_network_in_the_file(cli, tmp_path):
    given = ["data.n_train=400", "steps=60", "attack=fgsm", "attack.epsilon=0.5", "out=run"]
    lines = cli("train", *SPIRALS, *given, "evaluation.tries=3").out.splitlines()
    assert lines[0].startswith("True error")
    assert "From the training set alone" in lines[1]
    run, file = rankwise.load("run"), tmp_path / "run/network.bin"
    metrics, network = run.metrics, read_network(file)
    assert metrics["bits"] == 8 * file.stat().st_size
    assert metrics["tries"] == 3 * RECIPE_TRIES
    errors = round(400 * metrics["certified_train_error"])
    assert metrics["risk_upper_train"] == occam_bound(
        errors, 400, metrics["bits"], metrics["tries"]
    )
    assert errors >= round(400 * metrics["adv_train_error"])
    train = two_spirals(0, 400, 4, 4, 360, 3, 0.3).train
    assert run.network(train.x).equal(network(train.x))
    wrong = (network(train.x).argmax(1) != train.y).float().mean().item()
    assert wrong == pytest.approx(metrics["train_error"])

    cli("evaluate", "run", "attack=none")
    (stored,) = (tmp_path / "run/evaluations").iterdir()
    clean = json.loads(stored.read_text())["metrics"]
    assert clean["bits"] == metrics["bits"]
    assert clean["certified_train_error"] == pytest.approx(wrong)


def test_a_sweep_and_a_chosen_step_are_paid_for(cli, tmp_path):
    given = ["data.n_train=50", "steps=2", "callbacks=best", "hydra.launcher.workers=1", "out=all"]
    cli("train", "-m", *SPIRALS, *given, "seed=0,1")
    assert result(tmp_path / "all/seed-0")["metrics"]["tries"] == RECIPE_TRIES * (2 * 3) * 2


def test_small_cnn_has_its_own_defaults_and_trains_on_intervals(cli, tmp_path):
    rng = np.random.default_rng(0)
    np.savez("images.npz", x=rng.random((40, 1, 28, 28), np.float32), y=np.arange(40) % 2)
    data = ["data=file", "data.path=images.npz", "data.label=y", "data.clean=false"]
    given = ["model=small_cnn", "loss=interval", "attack=pgd", "evaluation.effort=0", "steps=3"]
    cli("train", *QUICK, *data, *given, "model.channels=[2,3]", "out=run")
    stored = result(tmp_path / "run")
    net = stored["config"]["model"]["net"]
    assert (net["channels"], net["hidden"], net["pool"]) == ([2, 3], [], 2)
    assert stored["metrics"]["adv_train_error"] <= stored["metrics"]["risk_upper_train"]


@pytest.mark.parametrize(
    ("given", "gap", "cause"),
    [
        (["data.delay=2"], "1", "windows of one series"),
        (["data.scale=columns"], "1", "scales were fitted"),
        ([], "", "Missing cells"),
    ],
)
def test_there_is_no_bound_where_the_data_chose_its_preparation(cli, tmp_path, given, gap, cause):
    rows = [f"{a},{b},{'pq'[int(a > 0)]}" for a, b in np.random.default_rng(0).normal(size=(60, 2))]
    (tmp_path / "t.csv").write_text("\n".join(["a,b,kind", *rows, f"0.5,{gap},q"]))
    data = ["data=file", "data.path=t.csv", "data.label=kind"]
    cli("train", *DENSE, *data, *given, "steps=1", "out=run")
    stored = result(tmp_path / "run")
    assert "bits" in stored["metrics"]
    assert "risk_upper_train" not in stored["metrics"]
    assert any(cause in warning for warning in stored["warnings"])


def test_validation_samples_join_the_training_set_unless_its_size_is_given():
    data = SpiralSettings("", "rankwise.data.two_spirals", n_train=10, n_validation=1005, n_test=4)
    given = build_data(RunSettings(data, Settings(quantize=True)))
    assert (len(given.train), len(given.validation)) == (10, 1005)
    joined = given.with_little_validation()
    for part in ("x", "y"):
        before, after = (
            [getattr(split, part) for split in (each.train, each.validation)]
            for each in (given, joined)
        )
        assert after[0].equal(torch.cat([before[0], before[1][1000:]]))
        assert after[1].equal(before[1][:1000])


def test_a_stand_in_gets_no_bound():
    data = replace(two_spirals(0, 4, 4, 4, 360, 3, 0.3), stand_in=True)
    assert "stand-in" in broken_assumption(data)


@pytest.mark.parametrize(
    ("given", "message"),
    [
        ("model=all_conv model.quantize=true", "cannot code rankwise.nets.AllConv"),
        ("model=nn_5_10_2 model.quantize=true model.dropout=0.1", "model.dropout"),
        ("model=small_cnn model.quantize=true model.spectral_norm=true", "model.spectral_norm"),
        ("model=small_cnn model.last_rank=2", "model.last_rank has no effect without"),
        ("model=small_cnn model.quantize=true model.last_pool=2", "takes no model.last_pool"),
        ("model=small_cnn model.quantize=true model.muon_lr=1", "model.muon_lr has no effect"),
        ("model=nn_5_10_2 evaluation.tries=2", "evaluation.tries has no effect without"),
    ],
)
def test_what_cannot_be_coded_is_refused_by_name(cli, given, message):
    assert message in cli("train", "data=mnist", *given.split(), expect=2).err


@pytest.mark.slow
@pytest.mark.parametrize("epsilon", [0.0, 0.5])
def test_the_bound_holds_in_95_of_100_runs(cli, epsilon):
    """The true risk is taken from above: all that is not proved safe in 10,000 fresh samples."""
    attack = ["attack=fgsm", f"attack.epsilon={epsilon}"] * (epsilon > 0)
    small = ["data.n_train=1000", "data.n_validation=4", "steps=60", "batch_size=250"]
    given = [*SPIRALS, *attack, *small, "data.angle=180", "model.lr=0.005", "model.bit_price=2"]
    bounds, risks = [], []
    for seed in range(100):
        cli("train", *given, f"seed={seed}", f"out={seed}")
        run = rankwise.load(str(seed))
        fresh = two_spirals(seed, 4, 4, 4, 180, 3, 0.3).fresh(10_000, 0)
        with torch.no_grad():
            risks.append(unproved(run.network, fresh, Threat(epsilon, "inf", None), 1).sum() / 1e4)
        bounds.append(run.metrics["risk_upper_train"])
    held = np.greater_equal(bounds, risks).sum()
    print(f"held in {held}; median bound {np.median(bounds):.3f}, risk {np.median(risks):.3f}")
    assert held >= 95
    assert np.median(bounds) < 1
