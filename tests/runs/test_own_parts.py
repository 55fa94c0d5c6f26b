"""A user's networks, penalties, data and weights. test_install.py runs the example project."""

import csv
import json
import runpy
import sys
import uuid

import foolbox
import numpy as np
import pandas as pd
import pytest
import torch
from torch import nn

import rankwise
from rankwise.data import mnist
from support import ROOT, TINY_CLASSIFIER, checkpoint, overrides, result, without

PARTS = """
import numpy as np
import torch
from torch import nn

def encoder(out_shape, size=4):
    return nn.Sequential(nn.Linear(3, size), nn.Tanh(), nn.Linear(size, *out_shape))

def critic():
    return nn.Sequential(nn.Linear(3, 4), nn.BatchNorm1d(4), nn.Tanh(), nn.Linear(4, 1))

def net():
    return nn.Sequential(nn.Linear(2, 2))

def size(codes, power=2):
    return codes.abs().pow(power).mean()

class Decay:
    def __init__(self, factor):
        self.factor = factor

    def __call__(self, network):
        return self.factor * sum(p.square().sum() for p in network.parameters())

def unreduced(codes):
    return codes

def needs_labels(y):
    return y.mean()

def blobs(seed, gap):
    x = np.random.default_rng(seed).normal(size=(200, 2))
    y = np.arange(200) % 2
    return x + gap * y[:, None], y
"""


@pytest.fixture
def parts(tmp_path, monkeypatch):
    """The name of a module in the working folder."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    name = f"parts_{uuid.uuid4().hex[:6]}"
    (tmp_path / f"{name}.py").write_text(PARTS)
    return name


def penalty(target, weight=1, **arguments):
    keys = {"_target_": target, "weight": weight, **arguments}
    return [f"model.penalties.mine.{key}={value}" for key, value in keys.items()]


def last_row(run):
    *_, row = csv.DictReader((run / "metrics.csv").read_text().splitlines())
    return {name: float(value) for name, value in row.items()}


def test_own_networks_and_a_penalty_train_and_are_logged(train, parts):
    nets = [f"model.{role}._target_={parts}.{role}" for role in ("encoder", "critic")]
    free, held = (
        train(
            f"run{weight}",
            *nets,
            "model.encoder.size=7",
            *penalty(f"{parts}.size", weight, power=1),
        )
        for weight in (0, 50)
    )
    assert checkpoint(held)["weights"]["encoder.0.weight"].shape == (7, 3)
    row = last_row(held)
    ours = row["risk"] + 10 * row["mmd"] + 0.1 * row["nuclear_norm"]
    assert row["loss"] == pytest.approx(ours + 50 * row["mine"], rel=1e-4)
    assert row["mine"] < last_row(free)["mine"]
    with pytest.raises(rankwise.InputError, match=f"{parts}.size"):
        rankwise.load(held)


def test_own_data_and_a_classifiers_penalty(train, parts):
    base = without("data.n_train", "data.n_test", base=TINY_CLASSIFIER)
    data = ["data=own", f"data._target_={parts}.blobs", "data.gap=8"]
    run = train("run", *data, *penalty(f"{parts}.Decay", 1e-3, factor=2), "epochs=10", base=base)
    assert (result(run)["metrics"]["test_error"], result(run)["metrics"]["test_samples"]) == (0, 20)
    weights = torch.load(run / "checkpoint.pt", weights_only=True)["weights"]
    squares = sum(w.square().sum() for name, w in weights.items() if not name.endswith(".u"))
    assert last_row(run)["mine"] == pytest.approx(2 * squares.item(), rel=0.05)  # a step earlier


def test_mistakes_are_named_before_training(cli, parts, tmp_path):
    for options, cause in [
        (
            [f"model.generator._target_={parts}.encoder"],
            "model.generator fails on samples of shape (5,)",
        ),
        ([f"model.encoder._target_={parts}.critic"], "model.encoder returns samples of shape (1,)"),
        (
            [f"model.encoder._target_={parts}.encoder", "model.encoder.hidden=[3]"],
            "has no such argument",
        ),
        (["model.critic._target_=absent_module.f"], "model.critic cannot be built"),
        (penalty(f"{parts}.unreduced"), "model.penalties.mine returns shape (2, 5)"),
        (penalty(f"{parts}.needs_labels"), "may take any of x, latents, codes"),
        (penalty(f"{parts}.size")[:1], "needs a _target_ and a weight"),
    ]:
        assert cause in cli("train", *overrides(*options, "out=run"), expect=2).err
        assert not (tmp_path / "run").exists()


def test_an_edit_to_the_source_or_to_what_it_imports_is_noticed(cli, sweep, parts, tmp_path):
    helper = tmp_path / f"{parts}_helper.py"
    helper.write_text("POWER = 2\n")
    (tmp_path / f"{parts}.py").write_text(f"import {helper.stem}\n{PARTS}")
    options = [*penalty(f"{parts}.size"), "seed=0,1", "steps=1"]
    sweep("sweep", *options)
    again = ["train", "-m", *overrides(*options, "out=sweep")]
    assert "2 finished already" in cli(*again).err
    helper.write_text("POWER = 3\n")
    assert f"source.{helper.stem}" in cli(*again, expect=2).err


@pytest.mark.slow
def test_a_residual_network_goes_from_its_weights_to_a_latex_table(
    cli, real_data, tmp_path, monkeypatch
):
    example = ROOT / "examples/own_network"
    monkeypatch.setattr(sys, "path", list(sys.path))
    script = runpy.run_path(str(example / "resnet.py"))
    script["main"](real_data / "mnist", tmp_path / "resnet.pt", "80")
    printed = cli(
        *("evaluate", "-m", f"--config-dir={example}", "model.net._target_=resnet.ResNet"),
        *("model.weights=resnet.pt", "model.mean=0.1307", "model.std=0.3081", "data=mnist"),
        *("data.n_test=300", "attack.epsilon=0,8/255,0.1", "evaluation.pgd_restarts=1"),
        *("evaluation.pgd_steps=1", "evaluation.effort=0", "hydra.launcher.workers=1"),
        "out=robust",
    ).out
    assert "Size-free bounds do not apply" in printed
    assert "(Conv2d)" in printed
    assert "skip connection" in printed
    table = (tmp_path / "robust/tables/robustness.tex").read_text()
    for part in (r"PGD in $\ell_\infty$ (10 steps", "300 test", "Wilson", "& 8/255 &"):
        assert part in table

    network, test = script["ResNet"]().eval(), mnist(0, str(real_data), n_test=300).test
    network.load_state_dict(torch.load(tmp_path / "resnet.pt", weights_only=True))
    model = foolbox.PyTorchModel(network, (0, 1), preprocessing={"mean": 0.1307, "std": 0.3081})
    attack = foolbox.attacks.LinfPGD(rel_stepsize=0.25, steps=10)
    theirs = attack(model, test.x, test.labels, epsilons=[0, 8 / 255, 0.1])[2].float().mean(1)
    ours = pd.read_csv(tmp_path / "robust/tables/robustness.csv")["Error under attack"]
    assert ours.tolist() == pytest.approx(theirs.tolist(), abs=0.02)
    assert ours[0] < 0.15 < 0.3 < ours[2]
    for run in (tmp_path / "robust").glob("*/result.json"):
        found = result(run.parent)["metrics"]
        assert found["risk_lower"] < found["adv_test_error"] < found["risk_upper"] + 1e-9


def test_a_linear_network_on_a_users_table_gets_exact_errors_and_its_bounds(cli, parts, tmp_path):
    network = nn.Sequential(nn.Linear(2, 2))
    torch.save(network.state_dict(), tmp_path / "initial.pt")
    weights = {
        "module.0.weight": torch.tensor([[-1.0, 0], [1, 0]]),
        "module.0.bias": torch.tensor([0.5, -0.5]),
    }
    torch.save({"epoch": 3, "state_dict": weights}, tmp_path / "net.pt")
    x = np.random.default_rng(0).random((200, 2))
    frame = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "kind": (x[:, 0] > 0.5).astype(int)})
    frame[:100].to_csv(tmp_path / "train.csv", index=False)
    frame[100:].to_csv(tmp_path / "test.csv", index=False)
    command = [
        "evaluate",
        f"model.net._target_={parts}.net",
        "model.weights=net.pt",
        "data.label=kind",
    ]
    command += ["data.test_path=test.csv", "data.range=[0,1]", "attack.epsilon=0.2"]
    assert "They need the training set" in cli(*command, "out=alone").out
    cli(*command, "data.path=train.csv", "model.initial=initial.pt", "out=both")
    for run in ("alone", "both"):
        metrics = result(tmp_path / run)["metrics"]
        assert metrics["test_samples"] == 100
        assert metrics["adv_test_error"] == pytest.approx((abs(x[100:, 0] - 0.5) < 0.2).mean())
    # Δ/√m · √(p·r·ln √m), for one matrix with norm √2, p = 2 and rank 1, on m training samples.
    m, delta = 90, metrics["data_radius"] * 2**0.5  # a tenth of the file is for validation
    assert metrics["bound_corollary_4_3_1"] == pytest.approx(delta * (np.log(m) / m) ** 0.5)
    assert rankwise.load("both", trust_code=True).predict([[0.1, 0], [0.9, 0]]).tolist() == [0, 1]

    torch.save(network, tmp_path / "net.pt")
    assert "never loaded" in cli(*command, expect=2).err
    torch.save(nn.Sequential(nn.Linear(2, 3)).state_dict(), tmp_path / "net.pt")
    assert "`0.weight` is (3, 2) in the file" in cli(*command, expect=2).err


def test_a_stored_network_may_not_name_a_data_source(train):
    run = train("run")
    record = result(run)
    record["config"]["model"]["encoder"] = {"_target_": "rankwise.data.s_curve", "seed": 0}
    (run / "result.json").write_text(json.dumps(record))
    with pytest.raises(rankwise.InputError, match="trust"):
        rankwise.load(run)
