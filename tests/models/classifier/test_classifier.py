"""Adversarial training and its results, through the command line."""

import json

import numpy as np
import pytest
import torch
from PIL import Image
from scipy import stats
from sklearn.linear_model import LogisticRegression
from torch import nn
from torch.nn.functional import cross_entropy

import rankwise
from rankwise.data import two_spirals
from rankwise.models.classifier import measure
from rankwise.models.classifier.algorithm import ClassifierTraining
from rankwise.models.classifier.attack import attacked_samples
from rankwise.nets import ConstrainedMlp
from rankwise.seeding import global_stream, torch_stream
from rankwise.settings.data import SpiralSettings
from support import (
    TINY_CLASSIFIER,
    assert_same_run,
    checkpoint,
    interrupting,
    overrides,
    result,
    write_mnist,
)

FGSM = ["attack=fgsm", "attack.epsilon=0.5"]


@pytest.fixture
def train(train):
    return lambda name, *extra, **options: train(name, *extra, base=TINY_CLASSIFIER, **options)


def spirals(seed=0, n_train=120, n_test=100):
    usual = SpiralSettings()
    return two_spirals(seed, n_train, 1000, n_test, usual.angle, usual.scale, usual.noise)


def matrices(run):
    layers = [m for m in rankwise.load(run).network if isinstance(m, nn.Linear)]
    return [layer.weight.detach().numpy() for layer in layers]


def test_the_spirals_follow_their_formula_and_their_seed():
    train = two_spirals(0, 500, 4, 4, angle=450, scale=2, noise=0).train
    points = (train.x.numpy() @ [1, 1j]) * (1 - 2 * train.y.numpy()) / 2
    t = np.abs(points)
    np.testing.assert_allclose(points, -t * np.exp(-1j * t), atol=1e-5)
    assert stats.kstest((t / np.radians(450)) ** 2, "uniform").pvalue > 0.01
    assert not torch.equal(spirals(0).train.x, spirals(1).train.x)


def test_no_line_separates_the_default_spirals():
    data = spirals(n_train=5000).train
    assert 1 - LogisticRegression().fit(data.x, data.y).score(data.x, data.y) > 0.2
    for angle in np.linspace(0, 2 * np.pi, 180):  # every direction, with its best threshold
        labels = data.y.numpy()[np.argsort(data.x.numpy() @ [np.cos(angle), np.sin(angle)])]
        assert (labels.cumsum() + (1 - labels)[::-1].cumsum()[::-1]).min() / 5000 > 0.2


@pytest.mark.parametrize("attack", ["fgsm", "pgd"])
def test_epsilon_zero_is_natural_training(train, attack):
    natural = train("natural", "model.dropout=0.2")
    zero = train("zero", "model.dropout=0.2", f"attack={attack}", "attack.epsilon=0")
    nobody = train("nobody", "model.dropout=0.2", f"attack={attack}", "attack.fraction=0")
    for run in (zero, nobody):
        torch.testing.assert_close(
            checkpoint(run)["weights"], checkpoint(natural)["weights"], rtol=0, atol=0
        )
    metrics = result(zero)["metrics"]
    assert metrics["adv_test_error"] == metrics["certified_test_error"] == metrics["test_error"]


def test_mixed_training_is_equation_4_8_as_a_plain_loop(train):
    run = train("run", *FGSM, "attack.fraction=0.25", "model.spectral_norm=false")
    data, in_s_a = spirals().train, attacked_samples(0, result(run)["config"]["attack"], 120)
    assert in_s_a.sum() == 30
    with global_stream(0, "weights"):
        net = ConstrainedMlp((2,), (2,), [5, 10, 2], spectral_norm=False).plain()
    optimizer = torch.optim.Adam(net.parameters(), 0.02)
    for epoch in range(4):
        for rows in torch.randperm(120, generator=torch_stream(0, "epoch", epoch)).split(50):
            x, y = data.x[rows].requires_grad_(), data.y[rows]
            (slope,) = torch.autograd.grad(cross_entropy(net(x), y), x)
            optimizer.zero_grad()
            cross_entropy(net(x.detach() + 0.5 * slope.sign() * in_s_a[rows, None]), y).backward()
            optimizer.step()
    torch.testing.assert_close(
        rankwise.load(run).network.state_dict(), net.state_dict(), atol=1e-4, rtol=0
    )


def test_norms_and_ranks_are_as_asked(train):
    run = train("run", *FGSM, "model.norm=[1,2,0.5,3]", "model.rank=[null,3,1,2]", "epochs=20")
    assert [np.linalg.norm(W, 2) for W in matrices(run)] == pytest.approx([1, 2, 0.5, 3], rel=1e-5)
    assert [np.linalg.matrix_rank(W) for W in matrices(run)] == [2, 3, 1, 2]
    assert result(run)["metrics"]["ranks"] == [2, 3, 1, 2]
    free = matrices(train("free", "model.spectral_norm=false"))
    assert [np.linalg.norm(W, 2) for W in free] != pytest.approx([1] * 4, rel=0.01)


def test_the_norms_are_also_within_one_percent_while_training(train, monkeypatch):
    layers, seen = ConstrainedMlp.layers, []

    def watching(self):
        found = layers(self)
        seen.extend(torch.linalg.matrix_norm(W.detach(), 2).item() for W, _ in found)
        return found

    monkeypatch.setattr(ConstrainedMlp, "layers", watching)
    train("run", *FGSM, "model.lr=0.001", "epochs=300")
    assert seen == pytest.approx([1] * len(seen), rel=0.01)


def test_every_option_changes_the_training(train):
    options = [
        ["model.dropout=0.3"], ["model.activation=tanh"], ["model.bias=false"], ["model.hidden=[]"],
        ["attack.norm=2"], ["attack=pgd"], ["attack=pgd", "attack.restarts=3", "attack.steps=1"],
        ["trainer.precision=bf16-mixed"], ["data.angle=500"], [],
    ]  # fmt: skip
    runs = [train(f"run{i}", *FGSM, *extra) for i, extra in enumerate(options)]
    assert len({(run / "metrics.csv").read_text() for run in runs}) == len(options)


def test_an_interrupted_run_resumes_exactly(train):
    options = ["attack=pgd", "attack.fraction=0.5", "model.dropout=0.2", "model.rank=[2,3,2,2]"]
    options.append("trainer.check_val_every_n_epoch=2")
    with interrupting(ClassifierTraining):
        assert result(train("run", *options, expect=130))["step"] == 4  # in the second epoch
    assert_same_run(train("run", *options), train("whole", *options))


def test_the_results_match_a_direct_computation(cli, tmp_path):
    extras = ["figures=true", "evaluation.rademacher_draws=2", "out=run", "epochs=30"]
    printed = cli("train", *overrides(*FGSM, *extras, base=TINY_CLASSIFIER)).out
    run, data = rankwise.load("run"), spirals()
    metrics, net = run.metrics, run.network

    def attacked(split):
        logits = net(rankwise.attacks.fgsm(net, split.x, split.y, 0.5))
        return (logits.argmax(1) != split.y).sum().item(), cross_entropy(logits, split.y).item()

    (train_wrong, train_loss), (test_wrong, test_loss) = attacked(data.train), attacked(data.test)
    assert metrics["adv_gap"] == pytest.approx(test_wrong / 100 - train_wrong / 120)
    assert metrics["adv_loss_gap"] == pytest.approx(test_loss - train_loss, abs=1e-6)
    assert metrics["adv_fresh_error"] == attacked(data.fresh(500, 0))[0] / 500
    assert metrics["test_error"] == (run.predict(data.test.x) != data.test.y.numpy()).mean()
    for end in metrics["adv_gap_interval"]:  # Wilson's ends are 1.96 standard errors from the count
        p = end + train_wrong / 120
        assert abs(test_wrong / 100 - p) == pytest.approx(
            1.96 * np.sqrt(p * (1 - p) / 100), rel=1e-3
        )
    assert metrics["certified_test_error"] >= metrics["pgd_test_error"] >= metrics["adv_test_error"]
    bounds = rankwise.bounds.generalization_bounds(net, data.train.x, data.train.y, 0.5)
    assert all(metrics[f"bound_{name}"] == bound.value for name, bound in bounds.named().items())
    assert 0 < metrics["rademacher_estimate"] < metrics["bound_theorem_4_2_2"]

    for expected in (
        "FGSM at ε = 0.5",
        "500 fresh samples",
        "Theorem 4.2.2, layer 1",
        "has biases",
    ):
        assert expected in printed
    for name in ("decision_boundary", "error_against_epsilon"):
        assert np.std(Image.open(tmp_path / f"run/figures/{name}.png")) > 0


def test_evaluate_keeps_the_two_epsilons_apart(train, cli):
    run = train("run", *FGSM)
    before = result(run)
    cli("evaluate", run, "-m", "attack=pgd", "attack.epsilon=0,8/255,2")
    found = [json.loads(path.read_text()) for path in (run / "evaluations").iterdir()]
    zero, small, large = sorted(
        (entry["metrics"] for entry in found), key=lambda m: m["eval_epsilon"]
    )
    assert (small["eval_attack"], small["eval_epsilon"]) == ("pgd", 8 / 255)
    assert (large["train_attack"], large["train_epsilon"]) == ("fgsm", 0.5)
    assert before["metrics"]["test_error"] == zero["adv_test_error"] < large["adv_test_error"]
    assert found[0]["config"]["attack"] == before["config"]["attack"]
    assert result(run) == before

    assert "attack.epsilon" in cli("evaluate", run, "epsilon=1", expect=2).err
    assert "Add attack=pgd" in cli("evaluate", run, "attack.steps=5", expect=2).err
    assert "is not allowed" in cli("evaluate", run, "attack.epsilon=-1", expect=2).err
    assert "generative model" in cli("sample", run, "-o", "x.npy", expect=2).err


def test_a_model_at_chance_and_a_weak_attack_are_pointed_out():
    labels, good = (
        torch.arange(100) % 2,
        {"test_error": 0.1, "adv_test_error": 0.2, "pgd_test_error": 0.22},
    )
    assert measure._warnings(good, labels) == []
    assert "learned little" in measure._warnings({**good, "test_error": 0.45}, labels)[0]
    assert "overstates" in measure._warnings({**good, "pgd_test_error": 0.3}, labels)[0]


def test_an_infinite_bound_is_stored_as_null_and_explained(cli, tmp_path):
    dead = overrides(
        *FGSM, "model.activation=relu", "model.hidden=[1]", "out=run", base=TINY_CLASSIFIER
    )
    for _ in range(2):  # the second time it is read from the folder
        assert "infinite (Theorem 4.2.1)" in cli("train", *dead).out
    metrics = result(tmp_path / "run")["metrics"]
    assert (metrics["kappa"], metrics["bound_theorem_4_2_1"]) == (0, None)
    assert "κ = 0" in metrics["bounds"]["theorem_4_2_1"]["note"]


def test_attacked_images_stay_in_range(train, tmp_path, monkeypatch):
    write_mnist(tmp_path)
    run_layers, ranges = ConstrainedMlp.run, []
    monkeypatch.setattr(
        ConstrainedMlp,
        "run",
        lambda self, layers, masks, x: (
            ranges.append((x.min().item(), x.max().item())) or run_layers(self, layers, masks, x)
        ),
    )
    run = train(
        "run",
        "data=mnist",
        f"data.root={tmp_path}",
        "data.n_test=60",
        "attack=pgd",
        "attack.epsilon=64/255",
        "figures=true",
    )
    assert (np.min(ranges), np.max(ranges)) == (0, 1)
    assert result(run)["config"]["attack"]["epsilon"] == 64 / 255
    assert (run / "figures/attacked.png").exists()


def test_a_users_network_trains_and_says_why_it_has_no_bounds(train, tmp_path, monkeypatch):
    (tmp_path / "my_classifier.py").write_text(
        "from torch import nn\n"
        "def net(in_shape, out_shape, **_):\n"
        "    return nn.Sequential(nn.Linear(2, 8), nn.BatchNorm1d(8), nn.ReLU(), nn.Linear(8, 2))\n"
    )
    monkeypatch.syspath_prepend(tmp_path)
    run = train("run", *FGSM, "model.net._target_=my_classifier.net")
    assert checkpoint(run)["weights"]["1.num_batches_tracked"] == 12  # the attacks added none
    assert any("BatchNorm1d" in warning for warning in result(run)["warnings"])
