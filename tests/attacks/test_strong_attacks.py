"""APGD against its authors' code, and AutoAttack through that code."""

import json
import math
import sys

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from pyautoattack.autopgd_base import APGDAttack, APGDAttack_targeted
from torch import nn

import rankwise
from rankwise.attacks import apgd, pgd
from rankwise.attacks.auto_pgd import Apgd, stages
from rankwise.attacks.autoattack import AutoAttack
from rankwise.attacks.base import functional_grad
from rankwise.attacks.modules import run_attack
from rankwise.attacks.scores import lead, targeted_dlr
from rankwise.attacks.threat import Threat
from support import TINY_CLASSIFIER, overrides, result


@pytest.fixture(scope="module")
def digits():
    """A network trained on scikit-learn's 8 × 8 digits, and 600 others."""
    from sklearn.datasets import load_digits

    x, y = map(torch.tensor, load_digits(return_X_y=True))
    x = x.float() / 16
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 10))
    optimizer = torch.optim.Adam(model.parameters(), 0.02)
    for _ in range(80):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(x[600:]), y[600:]).backward()
        optimizer.step()
    return model.eval(), x[:600], y[:600]


def error(model, x, y):
    return (model(x).argmax(1) != y).double().mean().item()


def assert_within(attacked, x, epsilon, norm, clip):
    lengths = (attacked - x).flatten(1).norm(float(norm), dim=1)
    assert lengths.max() <= epsilon + 1e-6 * (1 + x.abs().max())
    assert clip is None or clip[0] <= attacked.min() <= attacked.max() <= clip[1]


@pytest.mark.parametrize(("norm", "epsilon"), [("inf", 0.08), ("2", 0.45)])
def test_apgd_is_within_half_a_point_of_its_authors_code(digits, norm, epsilon):
    """From the same start: on 600 samples, either one's error varies by a point between starts."""
    model, x, y = digits
    threat, options = Threat(epsilon, norm, (0, 1)), {"norm": f"L{norm}", "eps": epsilon}
    start = x + epsilon * threat.unit_noise(x, 1, torch.Generator().manual_seed(0))[0]
    aimed = APGDAttack_targeted(model, **options)
    aimed.y_target = model(x).argsort(1)[:, -2]
    safe, errors = model(x).argmax(1) == y, []
    for targets, theirs in enumerate([APGDAttack(model, **options), aimed]):
        theirs.init_hyperparam(x)
        safe &= theirs.attack_single_run(x, y, start)[1]
        ours = Apgd(threat, 100, targets=targets)
        errors.append(
            error(model, run_attack(ours, model, x, y, torch.Generator().manual_seed(0)), y)
        )
        assert errors[-1] == pytest.approx(1 - safe.double().mean().item(), abs=0.005)
    assert 0.2 < errors[0] < errors[1] < 0.8


def test_the_targeted_loss_is_the_librarys():
    torch.manual_seed(0)
    logits, y, theirs = (
        torch.randn(50, 6),
        torch.randint(6, (50,)),
        APGDAttack_targeted(None, eps=1),
    )
    theirs.y_target = (y + 2) % 6
    expected = theirs.dlr_loss_targeted(logits, y)
    torch.testing.assert_close(targeted_dlr(logits, y, theirs.y_target), expected)


def test_the_checkpoints_are_the_papers():
    assert [stage.stop for stage in stages(100)] == [22, 41, 57, 70, 80, 87, 93, 99, 100]
    for steps in range(1, 40):
        assert [step for stage in stages(steps) for step in stage] == list(range(steps))


@given(
    st.integers(0, 2**31),
    st.sampled_from(["inf", "2"]),
    st.floats(0, 2),
    st.sampled_from([None, (0, 1)]),
    st.integers(2, 5),
    st.integers(0, 5),
)
def test_apgd_stays_in_the_set_and_never_helps(seed, norm, epsilon, clip, classes, targets):
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, classes))
    x, y = torch.rand(20, 4), torch.randint(classes, (20,))
    attacked = apgd(model, x, y, epsilon, norm=norm, clip=clip, steps=3, targets=targets)
    assert_within(attacked, x, epsilon, norm, clip)
    assert (lead(model(attacked), y) >= lead(model(x), y)).all()


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("norm", ["inf", "2"])
def test_targets_find_the_worst_case_of_a_linear_model_with_few_classes(classes, norm):
    torch.manual_seed(0)
    model, x = nn.Linear(5, classes), torch.randn(200, 5)
    z, y = model(x), model(x).argmax(1)
    reach = (model.weight - model.weight[y, None]).norm(1 if norm == "inf" else 2, dim=2)
    attacked = apgd(model, x, y, 0.5, norm=norm, steps=30, targets=9)
    expected = lead(z + 0.5 * reach, y)
    torch.testing.assert_close(lead(model(attacked), y), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize("norm", ["inf", "2"])
def test_apgd_runs_under_vmap(digits, norm):
    model, x, y = digits[0], digits[1][:10], digits[2][:10]
    attack = Apgd(Threat(1.0, norm, (0, 1)), steps=4, targets=1)
    noise = attack.noise(x, torch.Generator().manual_seed(0))

    def attacked(epsilon):
        return attack.resized(epsilon).perturb(model, x, y, noise, functional_grad)

    sizes = torch.tensor([0, 0.1, 0.3])
    expected = torch.stack([attacked(size) for size in sizes])
    torch.testing.assert_close(torch.func.vmap(attacked)(sizes), expected)


class Rippled(nn.Linear):
    """Tiny, steep ripples hide the slope everywhere but at whole numbers."""

    def forward(self, x):
        phases = 1000 * math.pi * (x - x.round())
        signs = (-1) ** torch.arange(x.shape[1])
        return super().forward(x + 0.01 * signs * (1 - phases.cos()))


def test_one_step_beating_many_is_warned_of():
    torch.manual_seed(0)
    model, x = Rippled(400, 2), torch.randint(-3, 4, (100, 400)).float()
    with pytest.warns(UserWarning, match="a single gradient step breaks"):
        pgd(model, x, model(x).argmax(1), 0.1)


@pytest.mark.parametrize(
    ("shape", "classes", "norm", "clip", "epsilon"),
    [
        ((4,), 2, "inf", None, 20.0),
        ((2, 3), 3, "2", None, 40.0),
        ((4,), 4, "inf", (-100, 155), 10.0),
    ],
)
def test_autoattack_breaks_what_can_be_broken_in_any_units(shape, classes, norm, clip, epsilon):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Flatten(), nn.Linear(math.prod(shape), classes))
    x = 255 * torch.rand(40, *shape) - 100
    y, state = model(x).argmax(1), torch.get_rng_state()
    attack = AutoAttack(Threat(epsilon, norm, clip))
    attacked = run_attack(attack, model, x, y, torch.Generator().manual_seed(0))
    assert torch.get_rng_state().equal(state)
    assert_within(attacked, x, epsilon, norm, clip)
    exact = apgd(model, x, y, epsilon, norm=norm, clip=clip, steps=20, targets=9)
    assert 0 < error(model, attacked, y) == error(model, exact, y) < 1


class Rounding(nn.Module):
    def forward(self, x):
        return (8 * x).round() / 8


def test_autoattack_is_seeded_and_gets_past_masked_gradients(digits):
    model = nn.Sequential(Rounding(), nn.Flatten(), digits[0], nn.MaxPool1d(5))  # two classes
    x = digits[1][:4].view(-1, 1, 8, 8)
    y, attack = model(x).argmax(1), AutoAttack(Threat(0.25, "inf", (0, 1)))
    first, again = (
        run_attack(attack, model, x, y, torch.Generator().manual_seed(0)) for _ in range(2)
    )
    assert first.equal(again)
    assert_within(first, x, 0.25, "inf", (0, 1))
    assert error(model, apgd(model, x, y, 0.25, clip=(0, 1), steps=5), y) < 1
    assert error(model, first, y) == 1


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyautoattack", None)
    with pytest.raises(rankwise.InputError, match=r"pip install 'rankwise\[autoattack\]'"):
        AutoAttack(Threat(0.1))


def test_training_with_autoattack_is_refused(cli):
    refused = cli("train", *overrides("attack=autoattack", base=TINY_CLASSIFIER), expect=2)
    assert "rankwise evaluate RUN attack=autoattack" in refused.err


def test_train_with_apgd_and_evaluate_with_autoattack(train, cli):
    options = ["attack=apgd", "attack.epsilon=2", "attack.steps=2", "attack.targets=1"]
    run = train("run", *options, "evaluation.effort=0", base=TINY_CLASSIFIER)
    assert "under AUTOATTACK at ε = 2 " in cli("evaluate", run, "attack=autoattack").out
    cli("evaluate", run, "attack=pgd")
    found = [json.loads(path.read_text()) for path in (run / "evaluations").iterdir()]
    auto, other = sorted(found, key=lambda entry: entry["metrics"]["eval_attack"])
    assert other["config"]["evaluation_attack"]["steps"] == 10  # not APGD's

    metrics, trained = auto["metrics"], result(run)["metrics"]
    assert metrics["adv_test_error"] >= trained["adv_test_error"] > trained["test_error"]
    assert "adv_train_error" not in metrics
    broken = round(100 * metrics["adv_test_error"])
    assert metrics["risk_lower"] >= rankwise.estimates.risk_limits(broken, 100, 100)[0]
