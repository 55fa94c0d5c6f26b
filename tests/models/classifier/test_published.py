"""`rankwise evaluate` takes networks as they are published, and their runs open again."""

import json
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch import nn

import rankwise
from onnx_graphs import reference, write

QUICK = ["trainer.accelerator=cpu", "attack.epsilon=1e-4", "attack.steps=2", "out=run"]
PIXELS = np.random.default_rng(0).integers(0, 256, (12, 8, 10, 3), dtype=np.uint8)
X = torch.tensor(PIXELS).permute(0, 3, 1, 2) / 255
NAMES = ["tabby, tabby cat", "crane", "Egyptian cat", "crane"]


def save_photos(images, labels):
    for i, (image, label) in enumerate(zip(images, labels, strict=True)):
        (folder := Path("photos", str(label))).mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(folder / f"{i}.png")


def dense(g, x):
    return g.Gemm(g.Relu(g.Gemm(g.Flatten(g.Sub(x, 0.5)), g.random(240, 6))), g.random(6, 3))


@pytest.mark.parametrize("shape", [(1, 3, 8, 10), (1, 8, 10, 3), (1, 240, 1)])
def test_an_onnx_file_needs_nothing_else_and_its_run_outlives_it(cli, shape):
    path = write(Path("net.onnx"), dense, shape)
    labels = reference(path, X.permute(0, 2, 3, 1) if shape[-1] == 3 else X, shape).argmax(1)
    save_photos(PIXELS, labels)
    cli("evaluate", "model.weights=net.onnx", "data.test_path=photos", *QUICK)
    path.unlink()
    run = rankwise.load("run")
    assert run.metrics["test_error"] == run.metrics["certified_test_error"] == 0
    assert run.predict(X).tolist() == labels.tolist()
    assert "error: 0.00%" in cli("evaluate", "run", "attack.epsilon=0").out


def test_an_onnx_cnn_gets_the_size_free_bounds_from_its_initial_file(cli):
    def cnn(scale):
        def build(g, x):
            features = g.Flatten(g.Relu(g.Conv(x, g.random(2, 3, 3, 3) / 10)))
            return g.Softmax(g.Gemm(features, scale * g.random(96, 3) / 10))

        return build

    write(Path("net.onnx"), cnn(1), (1, 3, 8, 10))
    write(Path("start.onnx"), cnn(0.5), (1, 3, 8, 10))
    save_photos(PIXELS, np.arange(12) % 3)
    Path("photos").rename("train")
    save_photos(255 - PIXELS, np.arange(12) % 3)
    given = ["model.initial=start.onnx", "data.path=train", "data.test_path=photos"]
    cli("evaluate", "model.weights=net.onnx", *given, *QUICK)
    run = rankwise.load("run")
    assert "Size-free bounds" not in run.metrics["bounds_refused"]
    moved = torch.linalg.matrix_norm(rankwise.load_network("start.onnx").layers[0].weight, 2)
    assert run.metrics["distance_from_init"] == pytest.approx(moved.item(), rel=1e-4)


def test_photos_of_any_size_get_the_size_of_an_onnx_file(cli):
    write(Path("net.onnx"), dense, (1, 3, 8, 10))
    save_photos([np.zeros((n, 30, 3), np.uint8) + n for n in (20, 30, 40, 20)], [0, 1, 2, 0])
    said = cli("evaluate", "model.weights=net.onnx", "data.test_path=photos", *QUICK)
    assert "from 3 sizes to 8 × 10" in said.out + said.err


@pytest.fixture
def resnet(cli):
    """A tiny ResNet of transformers, saved in the folder `model`."""
    from transformers import ResNetConfig, ResNetForImageClassification

    torch.manual_seed(0)
    sizes = {"embedding_size": 4, "hidden_sizes": [8, 8], "depths": [1, 1]}
    model = ResNetForImageClassification(ResNetConfig(**sizes, id2label=dict(enumerate(NAMES))))
    model.classifier[1].bias.data[2] = 3
    model.eval().save_pretrained("model")
    steps = {
        "size": 28,
        "crop_pct": 0.875,
        "resample": 3,
        "image_mean": [0.4] * 3,
        "image_std": 0.2,
    }
    Path("model/preprocessor_config.json").write_text(json.dumps(steps))
    return model


def test_a_hugging_face_model_brings_its_size_normalisation_and_classes(cli, resnet):
    photo = np.asarray(Image.fromarray(PIXELS[0]).resize((96, 64), Image.Resampling.BICUBIC))
    save_photos([photo, photo[::-1], photo[:, ::-1], ~photo], [*["egyptian_cat"] * 3, "Tabby cat"])
    cli("evaluate", "model.weights=hf:model", "data.test_path=photos", *QUICK)
    shutil.rmtree("model")
    run, x = rankwise.load("run"), torch.rand(2, 3, 28, 28)
    assert run.class_names == ["Tabby cat", "crane (1)", "egyptian_cat", "crane (3)"]
    assert run.metrics["test_error"] == run.metrics["certified_test_error"] == 0.25
    torch.testing.assert_close(run.network(x), resnet((x - 0.4) / 0.2).logits)
    framed = Image.fromarray(photo).resize((48, 32), Image.Resampling.BICUBIC).crop((10, 2, 38, 30))
    prepared = run._layout.prepare(photo[None])[0].transpose(1, 2, 0)
    np.testing.assert_allclose(prepared, np.asarray(framed) / 255, atol=0.02)
    assert "error: 25.00%" in cli("evaluate", "run", "attack.epsilon=0").out


def test_a_label_that_names_no_single_class_is_refused(cli, resnet):
    save_photos(PIXELS[:4], ["tabby", "tabby", "crane", "dog"])
    said = cli("evaluate", "model.weights=hf:model", "data.test_path=photos", *QUICK, expect=2)
    assert "crane" in said.err.partition("do not each name")[0]
    assert "tabby" not in said.err.partition("do not each name")[0]


def test_a_models_own_code_and_pickles_are_never_loaded(resnet):
    config = json.loads((path := Path("model/config.json")).read_text())
    Path("model/own.py").write_text("open('ran', 'w')")
    own = {"auto_map": {"AutoConfig": "own.Config", "AutoModelForImageClassification": "own.Net"}}
    path.write_text(json.dumps(config | own))
    assert rankwise.load_network("hf:model").class_names == NAMES
    path.write_text(json.dumps(config | own | {"model_type": "own"}))
    with pytest.raises(rankwise.InputError, match="own code is never run"):
        rankwise.load_network("hf:model")
    assert not Path("ran").exists()
    path.write_text(json.dumps(config))
    Path("model/model.safetensors").write_bytes(b"damaged")
    with pytest.raises(rankwise.InputError, match="hf:model are damaged"):
        rankwise.load_network("hf:model")
    Path("model/model.safetensors").unlink()
    torch.save(resnet.state_dict(), "model/pytorch_model.bin")
    with pytest.raises(rankwise.InputError, match="pickled weights are never loaded"):
        rankwise.load_network("hf:model")


class SelfLoading(nn.Linear):
    def __init__(self, path=None):
        super().__init__(240, 3)
        if path:
            self.load_state_dict(torch.load(path))

    def forward(self, x):
        return {"features": x, "logits": super().forward(x.flatten(1) - 0.5)}


def test_a_target_may_load_its_own_weights_and_return_a_dict(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "loading", sys.modules[__name__])
    torch.manual_seed(0)
    torch.save((model := SelfLoading()).state_dict(), "net.pt")
    save_photos(PIXELS, model(X)["logits"].argmax(1).tolist())
    command = [
        "evaluate",
        "model.net._target_=loading.SelfLoading",
        "data.test_path=photos",
        *QUICK,
    ]
    assert "random weights" in cli(*command, expect=2).err
    cli(*command, "model.net.path=net.pt")
    run = rankwise.load("run", trust_code=True)
    assert run.metrics["certified_test_error"] == 0
    torch.testing.assert_close(run.network(X), model(X)["logits"])


def test_another_published_network_is_another_run():
    from rankwise.record.user_code import source_record

    configs = [{"data": {}, "model": {"weights": f"hf:owner/{name}"}} for name in "ab"]
    assert source_record(configs[0], []) != source_record(configs[1], [])


@pytest.mark.slow
def test_resnet_50_is_evaluated_from_the_hub(cli):
    from sklearn.datasets import load_sample_image

    flower, temple = map(load_sample_image, ("flower.jpg", "china.jpg"))
    save_photos([flower, temple, flower[:, ::-1], temple[:, :400]], ["daisy", "palace"] * 2)
    typed = [
        "model.weights=hf:microsoft/resnet-50",
        "data.test_path=photos",
        "attack.epsilon=1/255",
    ]
    said = cli("evaluate", *typed, "out=run")
    run = rankwise.load("run")
    assert run.metrics["test_samples"] == 4
    assert "certified_test_error" in run.metrics, said.out
    assert (run.class_names.index("daisy"), len(run.class_names)) == (985, 1000)
