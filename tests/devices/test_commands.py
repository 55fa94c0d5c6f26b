"""Every model, attack, loss and certificate as a whole command on a GPU, or on its imitation.

Final metrics are in fp32 on any device. So measuring a run again on the CPU must give what the GPU
gave, whatever the precision that trained it.
"""

import json
import re
import runpy
import shlex

import numpy as np
import pytest
import torch

import rankwise
import users_parts
from onnx_graphs import write
from rankwise import attacks, bounds
from support import ROOT, TINY, TINY_CLASSIFIER, overrides, result, without, write_mnist

OWN = users_parts.__name__
QUICK = ["steps=4", "log_every=2", "evaluation.samples=40", "evaluation.repeats=2"]
POINTS = [*TINY, *QUICK, "model.unroll_steps=2"]
DIGITS = ["data=mnist", "data.root=.", "data.n_train=64", "data.n_validation=16", "data.n_test=16"]
IMAGES = [*without("model.hidden", base=POINTS), *DIGITS, "model.width=2", "model.latent_dim=3"]
REFINED = ["model.refine=true", "model.refine_updates=1", "model.refine_levels=2"]
FEW_CHECKS = ["epochs=1", "evaluation.pgd_steps=2", "evaluation.effort=1e-5"]
SPIRALS = [*TINY_CLASSIFIER, *FEW_CHECKS, "evaluation.fresh_samples=100"]
CNN = [*DIGITS, *FEW_CHECKS, "batch_size=32", "logger=none", "figures=false"]
SMALL_CNN = [*CNN, "model=small_cnn", "model.channels=[2,2]", "model.hidden=[4]"]
OWN_CNN = [*CNN, "model=nn_5_10_2", f"model.net._target_={OWN}.Residual"]
OWN_CNN += ["evaluation.rademacher_draws=0"]
PGD = ["attack=pgd", "attack.steps=2"]

GENERATIVE = {
    "lwgan": [*POINTS, "figures=true"],
    "lwgan_published": [*POINTS, "model=lwgan_published"],
    "lwgan_nested": [*POINTS, "model=lwgan_nested"],
    "iwgan": [*POINTS, "model=iwgan", "model.noise_dim=1"],
    "wae": [*POINTS, "model=wae", "callbacks=best"],
    "wgan_gp": [*POINTS, "model=wgan_gp"],
    "weight_clipping": [*POINTS, "model=wgan_gp", "model.clip=0.01"],
    "own_penalty": [
        *POINTS,
        f"model.penalties.cycle._target_={OWN}.cycle",
        "model.penalties.cycle.weight=1",
    ],
    "recurrent_critic": [*POINTS, f"model.critic._target_={OWN}.Recurrent"],
    "lwgan_on_images": [*IMAGES, "data.augment=[crop,flip]"],
    "lwgan_refined": [*IMAGES, *REFINED, "model.noise_dim=1"],
    "wae_refined": [*IMAGES, *REFINED, "model=wae", "model.refine_dropout=0.1"],
    "wgan_gp_on_images": [*IMAGES, "model=wgan_gp"],
}
CLASSIFIERS = {
    "natural": [*SPIRALS, "evaluation.rademacher_draws=1", "evaluation.rademacher_samples=20"],
    "fgsm": [*SPIRALS, "attack=fgsm", "attack.fraction=0.5", "model.dropout=0.1", "figures=true"],
    "pgd_l2": [*SPIRALS, *PGD, "attack.norm=2", "model.rank=2"],
    "apgd": [*SPIRALS, "attack=apgd", "attack.steps=3", "attack.targets=1"],
    "own_attack": [*SPIRALS, f"attack._target_={OWN}.noisy", "attack.epsilon=0.1"],
    "trades": [*SPIRALS, *PGD, "loss=trades", "optimizer=sgd", "scheduler=one_cycle"],
    "interval": [*SPIRALS, *PGD, "loss=interval"],
    "quantised": [*SPIRALS, "model.quantize=true", "attack=fgsm"],
    "picked": [*SPIRALS, "model.pick=true", "attack=fgsm", "trainer.limit_train_batches=2"],
    "lstm": [*SPIRALS, *PGD, f"model.net._target_={OWN}.Recurrent"],
    "gru": [*SPIRALS, "attack=fgsm", f"model.net._target_={OWN}.Recurrent", "model.net.cell=GRU"],
    "small_cnn": [*SMALL_CNN, "model.dropout=0.1"],
    "small_cnn_interval": [*SMALL_CNN, *PGD, "loss=interval", "loss.mix=0"],
    "small_cnn_mix": [
        *SMALL_CNN,
        *PGD,
        "loss=interval",
        "loss.mix=0.5",
        "model.pool=2",
        "model.last_pool=2",
    ],
    "small_cnn_quantised": [*SMALL_CNN, *PGD, "model.quantize=true", "loss=interval"],
    "all_conv": [*CNN, "model=all_conv", "model.width=2", "model.dropout=0", "attack=fgsm"],
    "own_cnn_trades": [*OWN_CNN, *PGD, "loss=trades", "data.augment=[crop]", "figures=true"],
    "own_cnn_picked": [*OWN_CNN, "model.pick=true"],
    "own_cnn_interval": [*OWN_CNN, *PGD, "loss=interval", "loss.mix=0.5"],
    "own_dataset": [
        *without("data", "data.root", "data.n_train", "data.n_validation", "data.n_test", base=CNN),
        *("data=own_images", f"data._target_={OWN}.Pictures", "model=small_cnn", "attack=fgsm"),
    ],
}
COMPARED = (
    *("reconstruction_error", "w1", "test_error", "adv_test_error", "certified_test_error"),
    *("bound_theorem_4_2_1", "distance_from_init", "bits", "risk_upper_train"),
)


@pytest.fixture(params=["32-true", "bf16-mixed", "16-mixed"])
def on_gpu(request, gpu, tmp_path):
    """The keys that put a run on the GPU, in each precision."""
    if request.param == "16-mixed" and gpu.type != "cuda":
        pytest.skip("the imitation has no loss scaling")
    write_mnist(tmp_path / "mnist")
    return ["trainer.accelerator=auto", f"trainer.precision={request.param}"]


def ran_on_gpu(run):
    return result(run)["status"] == "finished" and result(run)["environment"]["device"] != "cpu"


def assert_the_cpu_measures_the_same(cli, run):
    cli("evaluate", run, "trainer.accelerator=cpu", "--trust-code")
    (evaluation,) = (run / "evaluations").glob("*.json")
    ours, theirs = result(run)["metrics"], json.loads(evaluation.read_text())["metrics"]
    names = [name for name in COMPARED if name in theirs]
    assert names
    assert {n: ours[n] for n in names} == pytest.approx({n: theirs[n] for n in names}, rel=1e-3)


@pytest.mark.parametrize("name", [*GENERATIVE, *CLASSIFIERS])
def test_a_run_trains_on_a_gpu_and_the_cpu_measures_the_same(cli, on_gpu, tmp_path, name):
    options = overrides(*on_gpu, "out=run", base=(GENERATIVE | CLASSIFIERS)[name])
    assert "could not be drawn" not in cli("train", *options).err
    assert ran_on_gpu(tmp_path / "run")
    if name != "own_attack":  # its random numbers are the device's own
        assert_the_cpu_measures_the_same(cli, tmp_path / "run")


@pytest.mark.parametrize(
    "grid", [[*POINTS, "model.lambda3=0,0.1"], [*SPIRALS, *PGD, "attack.epsilon=0.1,0.5"]]
)
def test_a_stack_trains_on_a_gpu(cli, sweep, on_gpu, grid):
    runs = [file.parent for file in sweep("sweep", *on_gpu, base=grid).glob("*/result.json")]
    assert [ran_on_gpu(run) for run in runs] == [True, True]
    assert_the_cpu_measures_the_same(cli, runs[0])


def test_a_table_is_measured_sampled_and_encoded_after_a_gpu(cli, on_gpu, tmp_path):
    rng = np.random.default_rng(0)
    u, v = rng.uniform(-1, 1, (2, 300))
    np.savetxt("sheet.csv", np.c_[u, v, u * v], delimiter=",", header="a,b,c", comments="")
    cli("dimension", "sheet.csv", *QUICK, "model.unroll_steps=2", *on_gpu, "out=run")
    assert ran_on_gpu(tmp_path / "run")
    assert result("run")["metrics"]["intrinsic_dimension"] == 2
    cli("sample", "run", "-n", 5, "-o", "new.npy")
    cli("encode", "run", "sheet.csv", "-o", "codes.npy")
    assert np.load("new.npy").shape == (5, 3)
    assert np.load("codes.npy").shape == (300, result("run")["metrics"]["latent_rank"])


def readme_commands():
    """The README's `rankwise` commands as lists of arguments, and that of `make run`."""
    text = (ROOT / "README.md").read_text() + (ROOT / "Makefile").read_text()
    found = re.findall(r"^(?:\t\$\(BIN\)/)?rankwise (\w+ .*=.*)", text, re.MULTILINE)
    return [shlex.split(line, comments=True) for line in found]


def test_the_readmes_commands_run_in_bf16(cli, gpu, tmp_path, monkeypatch):
    write_mnist(tmp_path / "mnist")
    monkeypatch.setattr("sys.argv", ["arm.py", "arm.csv"])
    runpy.run_path(str(ROOT / "examples/arm.py"))
    commands = readme_commands()
    for command, *keys in commands:
        if "data=mnist" in keys:
            # all_conv's dropout draws from a generator on the device, which the imitation lacks.
            reduced = DIGITS[1:] + ["model.dropout=0"] * (gpu.type != "cuda")
        elif "data=two_spirals" in keys:
            reduced = [*FEW_CHECKS, "evaluation.fresh_samples=100", "evaluation.rademacher_draws=0"]
            reduced += ["data.n_train=120", "data.n_test=100"]
        else:
            reduced = [*QUICK, "model.unroll_steps=2"]
            reduced += ["model.autoencoder_steps=6"] * (command == "train")
        cli(command, *keys, *reduced, "trainer.precision=bf16-mixed", "logger=none")
    runs = [file.parent for file in (tmp_path / "runs").glob("*/result.json")]
    assert len(runs) == len(commands) >= 4
    assert all(ran_on_gpu(run) for run in runs)
    assert {result(run)["environment"]["precision"] for run in runs} == {"bf16-mixed"}


def test_weights_from_elsewhere_are_evaluated_alike_on_both_devices(cli, gpu, tmp_path):
    write_mnist(tmp_path / "mnist")
    torch.manual_seed(0)
    torch.save(users_parts.Residual().to(gpu).state_dict(), "weights.pt")
    command = [f"model.net._target_={OWN}.Residual", "model.weights=weights.pt", *DIGITS]
    command += ["model.mean=0.5", "model.std=0.3", "attack.epsilon=0.002", "evaluation.effort=1e-4"]
    cli("evaluate", *command, "out=run")
    assert ran_on_gpu(tmp_path / "run")
    assert_the_cpu_measures_the_same(cli, tmp_path / "run")


@pytest.mark.parametrize("norm", ["inf", 2])
def test_the_library_follows_a_model_to_its_device(gpu, norm):
    torch.manual_seed(0)
    net, x = users_parts.Residual().eval(), torch.rand(12, 1, 28, 28)
    y = net(x).argmax(1)

    def answers(net, x, y):
        threat = {"epsilon": 0.003, "norm": norm, "clip": (0, 1)}
        moved = [attack(net, x, y, **threat) for attack in (attacks.fgsm, attacks.pgd)]
        assert {each.device for each in moved} == {x.device}
        certified = bounds.certified_error(net, x, y, **threat, effort=0.05)
        return [each.cpu() for each in moved], float(certified)

    on_cpu = answers(net, x, y)
    net.to(gpu)
    for place in (gpu, "cpu"):  # the samples may stay behind
        torch.testing.assert_close(answers(net, x.to(place), y.to(place)), on_cpu)


@pytest.mark.parametrize("norm", ["inf", 2])
def test_a_nan_gradient_and_a_plain_tensor_stop_neither_attack_nor_certificate(gpu, norm):
    x = torch.stack([torch.linspace(-0.99, 0.99, 100), torch.zeros(100)], dim=1).to(gpu)
    y, breakable = (x[:, 0] > 0).long(), x[:, 0].abs() < 0.3
    kinked = users_parts.FirstFeature(lambda v: (v * v).sqrt(), gpu)
    moved = attacks.pgd(kinked, x, y, 0.3, norm=norm, random_start=False)
    assert ((kinked(moved)[:, 0] > 0) != y).equal(breakable)
    linear = users_parts.FirstFeature(lambda v: v, gpu)
    assert bounds.certified_error(linear, x, y, 0.3, norm=norm) == pytest.approx(0.3)


def test_an_onnx_network_follows_to_the_device(gpu, tmp_path):
    def build(g, x):
        x = g.Conv(g.Pad(x, [0, 0, 1, 0, 0, 0, 0, 1], mode="edge"), g.random(2, 1, 2, 2))
        x = g.Gather(g.Slice(g.Clip(x, -1.0, 1.0), [1], [4], [2]), [0, 2], axis=3)
        x = g.AveragePool(x, kernel_shape=[2, 2], pads=[1, 0, 0, 0])
        return g.Gemm(g.Reshape(x, [1, -1]), g.random(6, 3))

    network = rankwise.load_network(write(tmp_path / "net.onnx", build, (1, 1, 4, 4)))
    x = torch.rand(8, 1, 4, 4, generator=torch.Generator().manual_seed(0))
    y = network(x).argmax(1)
    wanted = rankwise.bounds.certified_error(network, x, y, 0.01)
    assert rankwise.bounds.certified_error(network.to(gpu), x.to(gpu), y.to(gpu), 0.01) == wanted


@pytest.mark.parametrize("norm", ["inf", 2])
def test_the_complete_search_gives_the_same_verdicts_on_a_gpu(gpu, norm):
    torch.manual_seed(0)
    layers = [torch.nn.Linear(*sizes) for sizes in ((10, 20), (20, 20), (20, 8), (8, 3))]
    steps = zip(layers, (torch.nn.ReLU(), torch.nn.ReLU(), torch.nn.Tanh(), None), strict=True)
    net, x = (
        torch.nn.Sequential(*(each for pair in steps for each in pair if each)),
        torch.rand(3, 10),
    )
    y = net(x).argmax(1)
    radius = bounds.certified_radius(net, x, y, norm=norm, effort=0.01).max().item()
    on_cpu = bounds.verify(net, x, y, 1.1 * radius, norm=norm)
    assert {"slopes", "branching"} & set(on_cpu.methods)
    found = bounds.verify(net.to(gpu), x.to(gpu), y.to(gpu), 1.1 * radius, norm=norm)
    assert found.verdicts.tolist() == on_cpu.verdicts.tolist()
