"""A file's labels and columns must mean to a network what they meant when it was trained."""

import numpy as np
import pandas as pd
import pytest
import torch
from PIL import Image
from torch import nn

import rankwise

QUICK = ("attack.epsilon=0.01", "evaluation.pgd_steps=1", "trainer.accelerator=cpu")


@pytest.fixture
def evaluate(cli, tmp_path):
    """Evaluates a network whose output k is its input k."""
    layer = nn.Linear(3, 3)
    layer.load_state_dict({"weight": torch.eye(3), "bias": torch.zeros(3)})
    torch.save(layer.state_dict(), tmp_path / "net.pt")
    net = ("_target_=torch.nn.Linear", "in_features=3", "out_features=3")
    keys = [*(f"model.net.{key}" for key in net), "model.weights=net.pt", "model.input_shape=[3]"]
    return lambda *more, **how: cli("evaluate", "data=file", *keys, *QUICK, "out=r", *more, **how)


def samples(outputs):
    y = np.resize(outputs, 30)
    return 0.7 * np.eye(3)[y] + np.random.default_rng(0).uniform(0, 0.2, (30, 3)), y


def write_table(labels):
    x, y = samples(list(labels))
    frame = pd.DataFrame(x, columns=["a", "b", "c"]).assign(label=[labels[k] for k in y])
    frame.to_csv("t.csv", index=False)
    return frame


def assert_no_error(folder, labels):
    run = rankwise.load(folder, trust_code=True)
    assert run.metrics["test_error"] == 0
    assert {k: run.class_names[k] for k in labels} == {k: str(v) for k, v in labels.items()}


@pytest.mark.parametrize("labels", [{1: 1, 2: 2}, {0: 1, 1: 2, 2: 10}, {0: "B", 1: "a", 2: "c"}])
def test_labels_find_their_outputs(evaluate, labels):
    write_table(labels)
    evaluate("data.test_path=t.csv")
    assert_no_error("r", labels)


def test_absent_named_classes_are_asked_for(evaluate):
    write_table(labels := {1: "dog", 2: "fox"})
    assert "data.classes" in evaluate("data.path=t.csv", expect=2).err
    evaluate("data.path=t.csv", "data.classes=[cat,dog,fox]")
    assert_no_error("r", labels)


@pytest.mark.parametrize("folders", [["1", "10", "2"], ["0", "10", "2"]])
def test_folders_are_in_image_folders_order(evaluate, cli, tmp_path, folders):
    for i, (x, k) in enumerate(zip(*samples([0, 1, 2]), strict=True)):
        (folder := tmp_path / "d" / folders[k]).mkdir(parents=True, exist_ok=True)
        Image.fromarray(np.uint8(255 * x[None])).save(folder / f"{i}.png")
    outcome = evaluate("data.path=d")
    assert f"{folders[0]} → 0, 10 → 1, 2 → 2" in outcome.out + outcome.err
    assert_no_error("r", dict(enumerate(folders)))
    cli("evaluate", "r", "--trust-code")


def test_a_file_that_has_lost_a_column_is_named(evaluate, cli):
    frame = write_table({0: 0, 1: 1, 2: 2})
    evaluate("data.path=t.csv")
    frame.drop(columns="b").to_csv("t.csv", index=False)
    assert "lacks the columns b" in cli("evaluate", "r", "--trust-code", expect=2).err
