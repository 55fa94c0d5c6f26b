"""Bad input exits 2 with one message, before training and without leaving a run behind."""

import subprocess
import sys
from http.server import BaseHTTPRequestHandler

import pytest
import torch

from rankwise.data import digits
from support import overrides, result, write_mnist

SPIRALS = "data=two_spirals model=nn_5_10_2"


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("model.lamda3=0.1", "no setting model.lamda3. Did you mean model.lambda3?"),
        ("+model.lamda3=0.1", "no setting model.lamda3. Did you mean model.lambda3?"),
        ("lambda3=1", "Did you mean model.lambda3?"),
        ("+zzz=1", "no setting zzz"),
        ("modle=lwgan", "Did you mean model?"),
        ("data=scurve", "no data=scurve. Choose from"),
        ("model=gan", "lwgan_published"),
        ("size=huge", "no size=huge. Choose from paper, small"),
        ("model.lambda3=-0.1", "model.lambda3=-0.1 is not allowed: it must be"),
        ("model.lambda1=nan", "model.lambda1=nan is not allowed"),
        ("model.lambda3=big", "model.lambda3=big is not allowed"),
        ("model.lambda3=null", "model.lambda3=null is not allowed"),
        ("model.lambda3=0,1", "Add -m"),
        ("model.lambda3", "KEY=VALUE"),
        ("model.latent_dim=0", "at least 1"),
        ("model.latent_dim=50 data.n_train=20", "too large for an unrolled start"),
        ("model.hidden=[8,0]", "whole numbers of at least 1"),
        ("model.activation=rellu", "activation=rellu is not allowed"),
        ("model.width=8", "model.width has no effect"),
        ("data=mnist model.hidden=[8]", "model.hidden has no effect"),
        ("model.encoder._target_=rankwise.nets.nothing", "model.encoder cannot be built"),
        ("model.stop_gap=0.1", "needs both"),
        ("model.stop_gap=0.1 model.stop_risk=0.1", "model.cosine_decay=false"),
        ("data.digit=1", "data.digit does not apply to the default data"),
        ("data=mnist data.digit=10", "between 0 and 9"),
        ("logger=none logger.project=x", "does not apply to logger=none"),
        ("steps=5 epochs=5", "Both steps and epochs"),
        ("trainer.devices=3", "cannot be shared by 3"),
        ("trainer.devices=0", "a count such as 2"),
        ("-m seed=0,1 model.lamda3=1", "Did you mean model.lambda3?"),
        ("-m model.lambda3=1,big", "model.lambda3=big is not allowed"),
        ("trainer.precision=8", "bf16-mixed"),
        ("init_from=nowhere", "nowhere does not exist"),
        ("attack=fgsm", "attack=fgsm does not apply to model=lwgan"),
        ("model=nn_5_10_2", "data=s_curve has no labels"),
        ("model=nn_5_10_2 data=mnist data.digit=1", "one class"),
        (f"{SPIRALS} attack=fgsm attack.epsilon=-0.5", "attack.epsilon=-0.5 is not allowed"),
        (f"{SPIRALS} attack=pgd attack.epsilon=8/0", "attack.epsilon=8/0 is not allowed"),
        (f"{SPIRALS} attack=fgsm attack.norm=1", "must be inf or 2"),
        (f"{SPIRALS} attack=fgsm attack.steps=3", "attack.steps does not apply to attack=fgsm"),
        (f"{SPIRALS} attack.epsilon=1", "attack.epsilon does not apply to the default attack"),
        (f"{SPIRALS} model.hidden=[5,,2]", "model.hidden has an empty entry"),
        (f"{SPIRALS} model.hidden=[5,2,]", "model.hidden has an empty entry"),
        (f"{SPIRALS} model.hidden=[5,0]", "whole numbers of at least 1"),
        (f"{SPIRALS} model.hidden=[5,null]", "model.hidden"),
        (f"{SPIRALS} model.hidden=[5,'']", "model.hidden"),
        (f"{SPIRALS} model.rank=[2,6,2,2]", "rank 6 is above the size of layer 2"),
        (f"{SPIRALS} model.rank=[2,2]", "has 2 entries, and the network has 4"),
        (f"{SPIRALS} model.norm=0", "a number above 0"),
        (f"{SPIRALS} model.norm=2 model.spectral_norm=false", "model.norm has no effect"),
        (f"{SPIRALS} model.lambda3=1", "model.lambda3 does not apply to model=nn_5_10_2"),
        (f"{SPIRALS} evaluation.repeats=1", "does not apply to model=nn_5_10_2"),
        (f"-m {SPIRALS} model.rank=1,2,3", "rank 3 is above the size of layer 1"),
        ("-m model.lambda3=0.1,-1", "model.lambda3=-1.0 is not allowed"),
        ("-m data=s_curve,scurve", "no data=scurve"),
    ],
)
def test_a_bad_setting_is_refused(cli, tmp_path, arguments, expected):
    refusal = cli("train", *arguments.split(), "out=run", expect=2)
    assert expected in refusal.err
    assert len(refusal.err.splitlines()) == 1
    assert not list(tmp_path.iterdir())


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU")
def test_a_missing_gpu_is_refused(cli):
    assert "torch sees 0 GPUs" in cli("train", "trainer.accelerator=gpu", expect=2).err


def test_a_truncated_data_file_is_refused(cli, tmp_path):
    write_mnist(tmp_path / "data")
    path = tmp_path / "data/train-images-idx3-ubyte.gz"
    path.write_bytes(path.read_bytes()[:1000])
    refusal = cli("train", "data=mnist", "data.root=data", "out=run", expect=2).err
    assert f"{path.name} is truncated. Replace it" in refusal
    assert not (tmp_path / "run").exists()


def test_no_network_and_no_data(cli, serve, monkeypatch):
    class HangUp(BaseHTTPRequestHandler):
        def do_GET(self):
            self.close_connection = True

    monkeypatch.setattr(digits, "URL", serve(HangUp) + "/")
    refusal = cli("train", "data=mnist", "data.root=empty", expect=2).err
    assert "the download failed" in refusal
    assert "RANKWISE_DATA" in refusal


@pytest.mark.parametrize("out", ["file", "file/run"])
@pytest.mark.parametrize("flags", [[], ["-m", "seed=0,1"]])
def test_an_unwritable_out_is_refused(cli, tmp_path, out, flags):
    (tmp_path / "file").write_text("mine")
    assert f"Cannot write to {out}" in cli("train", *flags, f"out={out}", expect=2).err
    assert (tmp_path / "file").read_text() == "mine"


def test_a_users_own_files_are_not_overwritten(cli, tmp_path):
    (tmp_path / "config.yaml").write_text("mine")
    assert "would be overwritten" in cli("train", "out=.", expect=2).err
    assert (tmp_path / "config.yaml").read_text() == "mine"


def test_a_users_config_file_is_used_and_a_shadowed_one_is_pointed_out(cli, tmp_path):
    (tmp_path / "mine/model").mkdir(parents=True)
    (tmp_path / "mine/model/wide.yaml").write_text("defaults: [lwgan, _self_]\nlatent_dim: 7\n")
    (tmp_path / "mine/model/lwgan.yaml").write_text("latent_dim: 9\n")
    cli("train", "--config-dir", "mine", *overrides("model=wide", "out=run"))
    assert len(result(tmp_path / "run")["metrics"]["eigenvalues"]) == 7
    assert "lwgan.yaml is ignored" in cli("train", "--config-dir", "mine", *overrides()).err


@pytest.mark.parametrize(
    ("arguments", "unwanted"),
    [("--help", "hydra"), ("train --help", "torch"), ("train model.lambda3=-1", "torch")],
)
def test_help_and_config_errors_import_nothing_heavy(tmp_path, arguments, unwanted):
    command = [sys.executable, "-X", "importtime", "-m", "rankwise", *arguments.split()]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=False)
    imported = {line.rpartition("|")[2].strip() for line in done.stderr.splitlines()}
    assert "rankwise.errors" in imported
    assert not imported & {unwanted, "pytorch_lightning", "wandb"}
    assert done.returncode == (0 if "help" in arguments else 2)


def test_help_lists_the_choices_that_a_user_can_make(cli):
    choices = cli("train", "--help").out.partition("Choices:")[2].partition("\n\n")[0]
    listed = set(choices.replace(",", " ").split())
    assert {"swiss_roll", "own_images", "wae", "all_conv", "pgd", "paper", "wandb"} <= listed
    assert not listed & {"wae_schema", "recipe", "domain", "image_file", "trained"}
