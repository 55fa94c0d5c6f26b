"""What a finished run holds, and the commands that use it."""

import json
import shutil

import numpy as np
import pytest
import torch
import yaml
from PIL import Image

import rankwise
import rankwise.data
from support import overrides, result, without, write_mnist

LOW_RANK = ["model.prior_lr=0.1", "model.lambda3=3", "steps=40"]


@pytest.fixture
def run(train, tmp_path):
    """A run that dropped some directions, in a folder that it was not trained in."""
    return shutil.move(train("first", *LOW_RANK), tmp_path / "moved run")


def edit_result(run, change):
    content = result(run)
    change(content)
    (run / "result.json").write_text(json.dumps(content))


def test_a_run_ends_with_its_answer_and_a_whole_folder(cli, tmp_path):
    outcome = cli("train", *overrides("figures=true"))
    (run,) = (tmp_path / "runs").iterdir()
    stored, lines = result(run), outcome.out.splitlines()
    assert lines[0].startswith(f"Intrinsic dimension: {stored['metrics']['intrinsic_dimension']}")
    assert lines[-1] == f"Run: runs/{run.name}"
    assert [f"Warning: {text}" for text in stored["warnings"]] == lines[5:-1] != []
    assert "step 12/12" in outcome.err
    assert (stored["format"], stored["status"]) == (3, "finished")
    assert yaml.safe_load((run / "config.yaml").read_text()) == stored["config"]
    for name in ("eigenvalues", "samples", "latent_pairs"):
        assert np.std(Image.open(run / f"figures/{name}.png")) > 0


def test_a_path_needs_no_quoting(cli, tmp_path):
    cli("train", *overrides("out=it's (été), a=b"))
    assert result(tmp_path / "it's (été), a=b")["status"] == "finished"


def test_a_loaded_run_repeats_its_recorded_error(run):
    model, x = rankwise.load(run), rankwise.data.s_curve(0, 200, 80, 80).test.x.numpy()
    assert model.encode(x).shape == (80, model.intrinsic_dimension)
    assert model.intrinsic_dimension < 5
    error = np.linalg.norm(x - model.reconstruct(x), axis=1).mean()
    assert error == pytest.approx(result(run)["metrics"]["reconstruction_error"])


def test_sample_and_encode_agree_with_python(run, cli):
    model = rankwise.load(run)
    for name in ("x.npy", "x.csv", "x.png"):
        cli("sample", run, "-n", 7, "-o", name)
    np.testing.assert_array_equal(np.load("x.npy"), model.sample(7))
    assert not np.array_equal(model.sample(7, seed=1), model.sample(7))
    assert np.std(Image.open("x.png")) > 0

    cli("encode", run, "x.csv", "-o", "z.npy")
    cli("encode", run, "x.npy", "-o", "z.csv")
    np.testing.assert_array_equal(np.load("z.npy"), model.encode(model.sample(7)))
    from_csv = np.loadtxt("z.csv", np.float32, delimiter=",", skiprows=1, ndmin=2)
    np.testing.assert_array_equal(from_csv, np.load("z.npy"))


def test_evaluate_adds_files_and_leaves_the_result(run, cli):
    before = (run / "result.json").read_bytes()
    cli("evaluate", run, "trainer.accelerator=cpu")
    (same,) = (run / "evaluations").iterdir()
    assert json.loads(same.read_text())["metrics"] == result(run)["metrics"]
    cli("evaluate", run, "-m", "evaluation.split=validation", "evaluation.samples=10,20")
    others = [json.loads(path.read_text()) for path in same.parent.iterdir() if path != same]
    assert sorted(other["metrics"]["w1_samples"] for other in others) == [10, 20]
    assert others[0]["metrics"]["spread"] != result(run)["metrics"]["spread"]
    assert (run / "result.json").read_bytes() == before


def test_an_image_run(train, cli, tmp_path):
    pixels = write_mnist(tmp_path / "data")["t10k-images-idx3-ubyte"]
    base = without("model.hidden", "data.n_validation", "data.n_test")
    run = train("run", "data=mnist", "data.root=data", "model.width=2", "figures=true", base=base)
    assert np.std(Image.open(run / "figures/interpolations.png")) > 0
    (tmp_path / "data").rename(tmp_path / "elsewhere")
    cli("evaluate", run, "data.root=elsewhere")

    cli("sample", run, "-n", 6, "-o", "grid.png")
    model = rankwise.load(run)
    first_tile = np.array(Image.open("grid.png"))[:28, :28, 0]
    np.testing.assert_allclose(first_tile, model.sample(6)[0, 0] * 255, atol=0.51)
    codes = model.encode(pixels.astype(np.uint8))
    np.testing.assert_allclose(model.encode(pixels.reshape(60, -1) / 255), codes, atol=1e-6)
    with pytest.raises(rankwise.InputError, match="pixels run from -1 to 1"):
        model.encode(pixels / 127.5 - 1)


def test_bad_arguments_are_refused(run, cli):
    np.save("wide.npy", np.zeros((4, 7)))
    np.save("hole.npy", [[0, 0, 0], [0, np.nan, 0]])
    for arguments, expected in [
        (["sample", "nowhere", "-o", "x.npy"], "does not exist"),
        (["sample", run.parent, "-o", "x.npy"], "holds several runs"),
        (["sample", run, "-n", 0, "-o", "x.npy"], "at least 1"),
        (["sample", run, "-o", "x.jpg"], "must end in"),
        (["sample", run, "-o", "wide.npy/x.npy"], "Cannot write"),
        (["encode", run, "missing.csv", "-o", "z.npy"], "No such file"),
        (["encode", run, "wide.npy", "-o", "z.npy"], "shape (4, 7), and this run needs (n, 3)"),
        (["encode", run, "hole.npy", "-o", "z.npy"], "Sample 2 has a missing"),
        (["encode", run, "hole.npy", "-o", "hole.npy"], "also the input"),
        (["evaluate", run, "model.lambda3=1"], "cannot set model.lambda3"),
        (["evaluate", run, "evaluation.split=train"], "one of test, validation"),
        (["evaluate", run, "evaluation.seed=1,2"], "Add -m"),
    ]:
        assert expected in cli(*arguments, expect=2).err


@pytest.mark.parametrize(
    ("change", "expected"),
    [({"status": "interrupted"}, "has not finished"), ({"format": 99}, "format 99.*Upgrade")],
)
def test_a_run_that_cannot_be_opened_says_why(run, change, expected):
    edit_result(run, lambda content: content.update(change))
    with pytest.raises(rankwise.InputError, match=expected):
        rankwise.load(run)


class Payload:
    def __reduce__(self):
        return open, ("unpickled", "w")


def test_a_checkpoint_is_never_unpickled(run, tmp_path):
    torch.save({"format": 1, "weights": Payload()}, run / "checkpoint.pt")
    with pytest.raises(rankwise.InputError, match="more than tensors"):
        rankwise.load(run)
    assert not (tmp_path / "unpickled").exists()


def test_a_users_network_trains_and_opens_only_when_trusted(train, tmp_path, monkeypatch):
    (tmp_path / "my_nets.py").write_text(
        "from torch import nn\n"
        "def encoder(in_shape, out_shape, **_):\n"
        "    return nn.Sequential(nn.Dropout(0.1), nn.Linear(*in_shape, *out_shape))\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    run = train("run", "model.encoder._target_=my_nets.encoder")
    with pytest.raises(rankwise.InputError, match=r"outside rankwise: my_nets\.encoder"):
        rankwise.load(run)
    model = rankwise.load(run, trust_code=True)
    codes = model.encode([[0, 0, 0], [1, 1, 1], [2, 2, 2]])
    np.testing.assert_allclose(codes[1], (codes[0] + codes[2]) / 2, atol=1e-5)  # it is linear
