"""A network from elsewhere gets its images as it was trained on them, and keeps its classes."""

import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import rankwise
from rankwise.bounds.certificates import Certifier

RNG = np.random.default_rng(0)
BYTES = RNG.integers(0, 256, (24, 70, 80, 4), dtype=np.uint8)


class Texture(nn.Module):
    """It takes images of any size, and its answer depends on their finest detail."""

    def __init__(self, channels, outputs=2, last=False):
        super().__init__()
        self.conv, self.head, self.last = nn.Conv2d(channels, 4, 2), nn.Linear(4, outputs), last
        self.gain = torch.tensor(100.0)

    def forward(self, x):
        x = x.float().permute(0, 3, 1, 2) if self.last else x.float()
        self.gain = self.gain.to(x.device)
        return self.head(self.conv(x).relu().mean((2, 3)) * self.gain)


@pytest.fixture
def evaluate(cli, monkeypatch):
    """Saves a `Texture` and evaluates it on the file `path`, which has its own labels for `x`."""
    monkeypatch.setitem(sys.modules, "textures", sys.modules[__name__])

    def run(x, save, *extra, classes=(0, 1), expect=0, **net):
        torch.manual_seed(0)
        net = {"channels": x.shape[1], "outputs": max(classes) + 1} | net
        model = Texture(net["channels"], net["outputs"])
        with torch.no_grad():  # about half of the images get each of the two `classes`
            model.head.bias.fill_(-1e6)[[*classes]] = 0
            lead = model(x)[:, classes[1]] - model(x)[:, classes[0]]
            model.head.bias[classes[0]] = lead.quantile(0.5)
            labels = model(x).argmax(1).numpy()
        torch.save(model.state_dict(), "net.pt")
        keys = [f"model.net.{key}={value}" for key, value in net.items()]
        keys += ["model.net._target_=textures.Texture", "model.weights=net.pt", "attack.epsilon=0"]
        keys += [f"data.test_path={save(labels)}", "trainer.accelerator=cpu", "out=run"]
        keys = {key.partition("=")[0]: key for key in (*keys, *extra)}.values()
        done = cli("evaluate", *keys, expect=expect)
        return done if expect else (rankwise.load("run", trust_code=True), labels)

    return run


def folders(images, name=str):
    def save(labels):
        for i, (image, label) in enumerate(zip(images, labels, strict=True)):
            (folder := Path("photos", name(label))).mkdir(parents=True, exist_ok=True)
            Image.fromarray(image).save(folder / f"{i}.png")
        return "photos"

    return save


def arrays(x):
    return lambda labels: np.savez("x.npz", x=x, y=labels) or "x.npz"


def tensor(pixels):
    return torch.tensor(pixels).permute(0, 3, 1, 2) / 255


def blended(x):
    return x[:, :3] * x[:, 3:] + 1 - x[:, 3:]


def luma(x):
    return torch.einsum("nchw,c->nhw", x, torch.tensor([0.299, 0.587, 0.114]))[:, None]


RGB, GREY = BYTES[..., :3], BYTES[..., :1].repeat(3, 3)
BANDS = RNG.normal(size=(24, 6, 8, 8)).astype(np.float32)
INPUTS = {
    "large photographs": (tensor(RGB), folders(RGB)),
    "grey files for colour": (tensor(GREY), folders(GREY[..., 0])),
    "colour files for grey": (luma(tensor(RGB)), folders(RGB)),
    "a fourth channel": (tensor(BYTES), folders(BYTES)),
    "opacity": (blended(tensor(BYTES)), arrays(BYTES)),
    "normalised bands": (torch.tensor(BANDS), arrays(BANDS.transpose(0, 2, 3, 1))),
}


@pytest.mark.parametrize("name", INPUTS)
def test_a_network_makes_no_error_on_its_own_labels(evaluate, name):
    x, save = INPUTS[name]
    run, labels = evaluate(x, save)
    assert (run.metrics["test_error"], run.metrics["test_samples"]) == (0, 24)
    assert run.predict(x).tolist() == run.network(x).argmax(1).tolist() == labels.tolist()


def test_a_stored_run_reads_its_images_in_the_same_way(evaluate, cli):
    evaluate(*INPUTS["grey files for colour"], classes=(470, 698), outputs=1000)
    assert "error: 0.00%" in cli("evaluate", "run", "--trust-code").out


def test_channels_go_last_for_a_network_that_takes_them_there(evaluate):
    run, _ = evaluate(tensor(RGB), arrays(RGB), "model.input_shape=[70,80,3]", last=True)
    assert run.metrics["test_error"] == 0


def test_of_several_sizes_none_is_guessed(evaluate):
    save = folders([np.pad(RGB[0], ((0, 0), (5, 5), (0, 0))), *RGB[1:]])
    assert "data.image_size=" in evaluate(tensor(RGB), save, expect=2).err
    assert evaluate(tensor(RGB), save, "data.image_size=[70,80]")[0].metrics["test_error"] == 0


def test_numbered_folders_name_their_outputs(evaluate):
    small = RGB[:, :4, :4]
    run, labels = evaluate(tensor(small), folders(small), classes=(470, 698), outputs=1000)
    assert (run.metrics["test_error"], set(labels)) == (0, {470, 698})
    assert run.class_names[470] == "470"


def test_padded_folders_are_sorted_as_they_are_spelled(evaluate):
    small = RGB[:, :4, :4]
    run, _ = evaluate(tensor(small), folders(small, ["02", "10"].__getitem__))
    assert (run.metrics["test_error"], run.class_names) == (0, ["2", "10"])


def test_values_that_are_not_pixels_are_attacked_and_certified_without_a_range(evaluate):
    x, save = INPUTS["normalised bands"]
    run, labels = evaluate(x, save, "attack=fgsm", "attack.epsilon=0.001")
    moved = rankwise.attacks.fgsm(run.network, x, torch.tensor(labels), 0.001)
    assert run.metrics["adv_test_error"] == pytest.approx((run.predict(moved) != labels).mean())
    assert run.metrics["adv_test_error"] <= run.metrics["certified_test_error"] < 0.5


@pytest.mark.parametrize("step", ["__init__", "verify"])
def test_a_certifiers_failure_keeps_the_attacks_results(evaluate, monkeypatch, step):
    monkeypatch.setattr(Certifier, step, lambda *_, **__: 1 / 0)
    run, _ = evaluate(*INPUTS["normalised bands"], "attack.epsilon=0.1", "attack.steps=1")
    assert run.metrics["test_error"] == 0 < run.metrics["adv_test_error"]
    assert run.metrics["risk_upper"] == 1
    assert any("ZeroDivisionError" in text for text in run.warnings)
