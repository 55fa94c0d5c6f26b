"""The bracket holds the true error, and training on intervals makes it narrow."""

import pytest
import torch
from scipy import stats
from torch import nn

import rankwise
from rankwise.attacks.threat import Threat
from rankwise.data import two_spirals
from rankwise.data.splits import Split
from rankwise.metrics.risks import Outcomes, gap_metrics
from rankwise.models.classifier.bracket import bracket
from rankwise.models.classifier.checking import RobustnessCheck
from rankwise.models.classifier.settings import AttackedEvaluation
from rankwise.models.classifier.verdicts import Verdicts
from rankwise.ops.convolution import Geometry
from rankwise.ops.convolution_norm import operator_norm
from rankwise.settings.data import SpiralSettings
from support import TINY_CLASSIFIER, assert_same_run, interrupting, overrides, result, write_mnist

CHECK = AttackedEvaluation(pgd_steps=5, pgd_restarts=1)
INTERVAL = ["loss=interval", "attack=pgd", "attack.steps=2", "attack.epsilon=0.1"]


def judged(model, data, threat):
    check, verdicts = RobustnessCheck(model, data.x, threat, CHECK), Verdicts(data)
    check.settle("test", data, verdicts, torch.Generator().manual_seed(0))
    return verdicts


@pytest.fixture
def digits(tmp_path):
    write_mnist(tmp_path / "mnist")
    return [
        *("data=mnist", f"data.root={tmp_path}", "data.n_train=32", "data.n_test=16"),
        *("data.n_validation=8", "model=small_cnn", "model.channels=[2,2]", "model.hidden=[4]"),
        *("epochs=2", "batch_size=16", "log_every=2", "figures=false", "logger=none"),
        "trainer.accelerator=cpu",
    ]


@pytest.mark.parametrize("norm", ["inf", "2"])
def test_it_holds_the_closed_form_risk_of_a_threshold(norm):
    model = nn.Linear(1, 1)
    model.load_state_dict({"weight": torch.ones(1, 1), "bias": torch.zeros(1)})
    x = 1 + torch.randn(20_000, 1, generator=torch.Generator().manual_seed(0))
    verdict = judged(model, Split(x, torch.ones(len(x)).long()), Threat(0.3, norm))
    assert verdict.broken.tolist() == (x[:, 0] <= 0.3).tolist()
    found, risk = bracket(verdict), stats.norm.cdf(0.3 - 1)
    assert risk - 0.012 < found["risk_lower"] < risk < found["risk_upper"] < risk + 0.012


def test_a_run_leads_with_it_and_leaves_the_validation_set_out(cli):
    keys = overrides("attack=fgsm", "evaluation.fresh_samples=0", base=TINY_CLASSIFIER)
    out = cli("train", *keys, "evaluation.split=validation", "data.n_validation=37", "out=r").out
    assert "True error under any attack" in out.split("Validation error under")[0]
    assert "(100 held-out samples)" in out


def test_an_unknown_layer_is_named_and_nothing_is_claimed():
    model, x = nn.Sequential(nn.Linear(2, 4), nn.LayerNorm(4)), torch.randn(50, 2)
    assert "LayerNorm" in RobustnessCheck(model, x, Threat(1e-6), CHECK).refusal
    assert bracket(judged(model, Split(x, model(x).argmax(1)), Threat(1e-6)))["risk_upper"] == 1


def test_interval_training_resumes_and_keeps_the_spectral_and_rank_limits(train, digits):
    from rankwise.models.classifier.small_cnn.model import SmallCnnTraining

    keys = [*INTERVAL, "model.spectral_norm=true", "model.norm=2", "model.rank=1"]
    with interrupting(SmallCnnTraining):
        train("run", *keys, base=digits, expect=130)
    run = train("run", *keys, base=digits)
    assert_same_run(run, train("whole", *keys, base=digits))
    x = torch.zeros(1, 1, 28, 28)
    for layer in rankwise.load(run).network:
        if isinstance(layer, nn.Conv2d | nn.Linear):
            weight = layer.weight.detach()
            assert torch.linalg.matrix_rank(weight.flatten(1), rtol=1e-4) == 1
            if weight.ndim == 4:
                norm = operator_norm(weight, Geometry.of(layer, tuple(x.shape[2:])))
            else:
                norm = torch.linalg.matrix_norm(weight, 2)
            assert float(norm) == pytest.approx(2, rel=1e-3)
        x = layer(x)
    metrics = result(run)["metrics"]
    assert metrics["risk_lower"] <= metrics["certified_test_error"] <= metrics["risk_upper"]


@pytest.mark.slow
def test_on_the_spirals_it_holds_in_95_of_100_runs():
    usual, threat, held = SpiralSettings(), Threat(0.5), 0
    for seed in range(100):
        data = two_spirals(seed, 200, 4, 100, usual.angle, usual.scale, usual.noise)
        torch.manual_seed(seed)
        model = nn.Sequential(nn.Linear(2, 16), nn.ELU(), nn.Linear(16, 2))
        optimizer = torch.optim.Adam(model.parameters(), 0.05)
        for _ in range(150):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(data.train.x), data.train.y).backward()
            optimizer.step()
        truth = 1 - judged(model, data.fresh(10_000, 0), threat).safe.mean()
        held += truth <= bracket(judged(model, data.test, threat))["risk_upper"]
    print(f"risk_upper held in {held} of 100")
    assert held >= 95


@pytest.mark.slow
def test_interval_training_proves_most_digits_safe(train, real_data):
    keys = ["data=mnist", f"data.root={real_data}", "model=small_cnn", "epochs=2", "logger=none"]
    metrics = result(train("run", *INTERVAL, "figures=false", base=keys))["metrics"]
    assert metrics["pgd_test_error"] <= metrics["certified_test_error"] < 0.1


def test_a_gap_from_part_of_the_training_set_has_newcombes_interval():
    """His example: 56 of 70 against 48 of 80."""
    test, train = (Outcomes(torch.arange(n) < k, torch.rand(n)) for k, n in ((56, 70), (48, 80)))
    interval = gap_metrics(train, test, sampled=True)["gap_interval"]
    assert interval == pytest.approx([0.0524, 0.3339], abs=1e-4)


@pytest.mark.parametrize(("undecided", "warned"), [(1, False), (100, True)])
def test_masking_is_suspected_only_where_the_proofs_leave_room(
    train, monkeypatch, undecided, warned
):
    def settle(self, name, data, verdicts, stream):
        verdicts.broken[:] = False  # as if no attack had found the wrong ones
        verdicts.margins[undecided:] = 1

    monkeypatch.setattr(RobustnessCheck, "settle", settle)
    keys = ["attack=fgsm", "attack.epsilon=50", "data.n_test=1000"]
    warnings = result(train("run", *keys, base=TINY_CLASSIFIER))["warnings"]
    assert any("masked" in text for text in warnings) == warned
