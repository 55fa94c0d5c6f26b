"""Checkpoints and tables from elsewhere, through `rankwise evaluate`."""

import numpy as np
import pandas as pd
import pytest
import torch

from support import TINY_CLASSIFIER, result, without

RIGHT = {"weight": torch.tensor([[-1.0, 0], [1, 0]]), "bias": torch.tensor([0.5, -0.5])}
WRONG = {name: -values for name, values in RIGHT.items()}


@pytest.fixture
def evaluate(cli, tmp_path):
    x = np.random.default_rng(0).random((100, 2))
    frame = pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "kind": (x[:, 0] > 0.5).astype(int)})
    frame.to_csv("test.csv", index=False)
    network = ["_target_=torch.nn.Linear", "in_features=2", "out_features=2"]

    def run(out, saved, *extra, expect=0):
        torch.save(saved, "net.pt")
        done = cli(
            *("evaluate", *(f"model.net.{text}" for text in network), "model.weights=net.pt"),
            *("data.test_path=test.csv", "data.label=kind", f"out={out}", *extra),
            expect=expect,
        )
        return done if expect else result(tmp_path / out)

    return run


def test_a_key_chooses_between_sets_of_weights_and_without_one_it_is_asked_for(evaluate):
    saved = {"ema": WRONG, "model": RIGHT, "epoch": 3}
    assert "model.weights_key" in evaluate("none", saved, expect=2).err
    for key, error in (("model", 0), ("ema", 1)):
        assert evaluate(key, saved, f"model.weights_key={key}")["metrics"]["test_error"] == error


def test_the_bounds_cover_a_mean_and_std_and_take_a_loss_range(evaluate):
    torch.save(WRONG, "initial.pt")
    frame = pd.read_csv("test.csv")[:60]
    frame.to_csv("train.csv", index=False)
    options = ["data.path=train.csv", "model.initial=initial.pt", "evaluation.loss_range=2"]
    options += ["model.mean=[3,-2]", "model.std=[0.5,2]", "attack=fgsm", "attack.epsilon=0.1"]
    metrics = evaluate("run", RIGHT, *options)["metrics"]
    assert metrics["bounds_refused"] == {}
    lengths = np.linalg.norm((frame[["a", "b"]].to_numpy() - [3, -2]) / [0.5, 2], axis=1)
    assert np.isclose(lengths, metrics["data_radius"]).any()
    assert metrics["cnn_constants"]["M"] == 2


def test_a_float64_network_is_evaluated(evaluate):
    dtype = [
        "model.net.dtype._target_=hydra.utils.get_object",
        "model.net.dtype.path=torch.float64",
    ]
    assert evaluate("run", RIGHT, *dtype)["metrics"]["test_error"] == 0


def test_one_epsilon_across_unequal_units_is_warned_of(train):
    x = np.random.default_rng(0).normal(size=(200, 2)) * [0.003, 570]
    pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "kind": x[:, 1] > 0}).to_csv("raw.csv", index=False)
    base = without("data.n_train", "data.n_test", base=TINY_CLASSIFIER)
    options = ["data=file", "data.path=raw.csv", "data.label=kind", "attack=fgsm", "epochs=1"]
    for scale, warned in (("none", True), ("columns", False)):
        warnings = result(train(scale, *options, f"data.scale={scale}", base=base))["warnings"]
        assert any("One ε means little" in text for text in warnings) == warned
