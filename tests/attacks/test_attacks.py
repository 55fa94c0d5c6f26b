import copy
import warnings
from itertools import product

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.functional import cross_entropy

import rankwise
from rankwise.attacks import ascent, fgsm, pgd
from rankwise.attacks.ascent import Fgsm, Pgd
from rankwise.attacks.base import functional_grad
from rankwise.attacks.threat import Threat

with warnings.catch_warnings():
    warnings.simplefilter("ignore", DeprecationWarning)
    import foolbox

seeds = st.integers(0, 2**31)
norms = st.sampled_from(["inf", 2])


def problem(seed=0, n=200, classes=4):
    """A random network on inputs in [0, 1], labelled by its own predictions."""
    torch.manual_seed(seed)
    model = nn.Sequential(nn.Linear(6, 16), nn.Tanh(), nn.Linear(16, classes)).eval()
    x = torch.rand(n, 6)
    with torch.no_grad():
        model[0].weight *= 4
        model[2].bias -= model(x).mean(0)
    return model, x, model(x).argmax(1)


def error(model, x, y):
    return (model(x).argmax(1) != y).double().mean().item()


@given(seeds, norms, st.floats(0, 2), st.sampled_from([1.0, 1000.0]))
def test_fgsm_attains_the_worst_case_of_a_linear_model(seed, norm, epsilon, confidence):
    torch.manual_seed(seed)
    model, x, y = nn.Linear(5, 2), torch.randn(20, 5), torch.randint(2, (20,))
    model.weight.data *= confidence  # at 1000 the softmax rounds to 0 and 1
    w = (model.weight[1] - model.weight[0]).detach()

    def margin(points):
        return ((2 * y - 1) * (model(points) @ torch.tensor([-1.0, 1.0]))).detach()

    worst = margin(x) - epsilon * w.norm(1 if norm == "inf" else 2)
    attained = margin(fgsm(model, x, y, epsilon, norm=norm))
    torch.testing.assert_close(attained, worst, atol=1e-5 * confidence, rtol=1e-5)


def test_no_corner_of_the_box_beats_fgsm_on_a_model_with_one_logit():
    torch.manual_seed(0)
    model, x, y = nn.Linear(3, 1), torch.randn(10, 3), torch.randint(2, (10,))

    def loss(points):
        return nn.functional.softplus((1 - 2 * y) * model(points)[:, 0])

    corners = torch.stack([loss(x + torch.tensor(c)) for c in product([-0.3, 0.3], repeat=3)])
    torch.testing.assert_close(loss(fgsm(model, x, y, 0.3)), corners.amax(0))


@pytest.mark.parametrize(
    ("norm", "theirs"), [("inf", foolbox.attacks.FGSM), (2, foolbox.attacks.FGM)]
)
def test_fgsm_agrees_with_foolbox(norm, theirs):
    model, x, y = problem()
    _, expected, _ = theirs()(foolbox.PyTorchModel(model, (0, 1), "cpu"), x, y, epsilons=0.1)
    torch.testing.assert_close(fgsm(model, x, y, 0.1, norm=norm, clip=(0, 1)), expected)


@pytest.mark.parametrize(
    ("norm", "theirs"), [("inf", foolbox.attacks.LinfPGD), (2, foolbox.attacks.L2PGD)]
)
def test_pgd_returns_the_worst_of_foolboxs_iterates(norm, theirs):
    model, x, y = problem()
    wrapped, options = foolbox.PyTorchModel(model, (0, 1), "cpu"), {"random_start": False}
    iterates = torch.stack(
        [x]
        + [
            theirs(abs_stepsize=0.04, steps=k, **options)(wrapped, x, y, epsilons=0.1)[1]
            for k in range(1, 7)
        ]
    )
    logits, true = model(iterates), nn.functional.one_hot(y).bool()
    leads = logits.masked_fill(true, -torch.inf).amax(2) - (logits * true).sum(2)
    expected = iterates[leads.argmax(0), range(len(x))]
    ours = pgd(model, x, y, 0.1, norm=norm, clip=(0, 1), steps=6, step_size=0.04, **options)
    torch.testing.assert_close(ours, expected, atol=1e-3, rtol=0)

    _, _, fooled = theirs(steps=40, rel_stepsize=0.1)(wrapped, x, y, epsilons=0.1)
    strong = pgd(model, x, y, 0.1, norm=norm, clip=(0, 1), steps=40, step_size=0.01)
    assert 0.2 < error(model, strong, y) == pytest.approx(fooled.double().mean().item(), abs=0.03)


@given(seeds, norms, st.floats(0, 0.5), st.sampled_from([fgsm, pgd]))
def test_attacks_stay_in_the_ball_and_the_range(seed, norm, epsilon, attack):
    model, x, y = problem(seed, n=20)
    moved = attack(model, x, y, epsilon, norm=norm, clip=(0, 1))
    assert (moved - x).norm(float(norm), dim=1).max() <= epsilon + 1e-6
    assert 0 <= moved.min() <= moved.max() <= 1
    assert torch.equal(attack(model, x, y, 0, norm=norm), x)


@given(seeds, norms, st.floats(0, 0.2), st.integers(2, 4))
def test_certified_error_is_above_pgd_error_is_above_clean_error(seed, norm, epsilon, classes):
    model, x, y = problem(seed, n=60, classes=classes)
    y[:10] = (y[:10] + 1) % classes
    attacked = error(model, pgd(model, x, y, epsilon, norm=norm, restarts=2), y)
    certified = rankwise.bounds.certified_error(model, x, y, epsilon, norm=norm)
    assert certified >= attacked >= error(model, x, y) > 0


def test_restarts_only_strengthen_pgd_and_a_seed_repeats_it():
    model, x, y = problem(classes=2)
    one, many = (pgd(model, x, y, 0.5, steps=1, step_size=0.05, restarts=k) for k in (1, 8))
    assert cross_entropy(model(many), y) > cross_entropy(model(one), y)
    assert torch.equal(one, pgd(model, x, y, 0.5, steps=1, step_size=0.05))
    assert not torch.equal(one, pgd(model, x, y, 0.5, steps=1, step_size=0.05, seed=1))


class Doubling(torch.autograd.Function):
    """In the old style, which torch.func cannot transform."""

    @staticmethod
    def forward(ctx, x):
        return 2 * x

    @staticmethod
    def backward(ctx, gradient):
        return 2 * gradient


class Residual(nn.Module):
    def __init__(self):
        super().__init__()
        self.block = nn.Sequential(
            nn.Conv2d(1, 1, 3, padding=1), nn.BatchNorm2d(1), nn.Dropout(0.5)
        )
        self.head = nn.Linear(16, 3)

    def forward(self, x):
        return self.head((x + self.block(Doubling.apply(x))).flatten(1))


@pytest.mark.parametrize("attack", [fgsm, pgd])
def test_any_module_can_be_attacked_in_any_mode_and_is_left_as_it_was(attack):
    torch.manual_seed(0)
    model, x, y = Residual(), torch.rand(8, 1, 4, 4), torch.randint(3, (8,))
    model.head.eval()
    before = copy.deepcopy(model.state_dict())
    usual = attack(model, x, y, 0.1)
    assert not torch.equal(usual, x)
    for context in (torch.no_grad(), torch.inference_mode(), torch.autocast("cpu", torch.bfloat16)):
        with context:
            assert torch.equal(attack(model, x.clone(), y.clone(), 0.1), usual)
    torch.testing.assert_close(model.state_dict(), before, rtol=0, atol=0)
    assert (model.block[1].training, model.head.training) == (True, False)
    assert all(parameter.grad is None for parameter in model.parameters())


def test_a_half_precision_model_is_attacked_in_fp32():
    model, x, y = problem()
    model.half()
    assert torch.equal(fgsm(model, x, y, 0.1), fgsm(copy.deepcopy(model).float(), x, y, 0.1))
    assert model[0].weight.dtype == torch.float16


@pytest.mark.parametrize("steps", [None, 3])
@pytest.mark.parametrize("norm", ["inf", "2"])
def test_attacks_run_under_vmap(steps, norm):
    model, x, y = problem(n=10)
    attack = Pgd(Threat(1.0, norm, (0, 1)), steps) if steps else Fgsm(Threat(1.0, norm, (0, 1)))
    noise = attack.noise(x, torch.Generator().manual_seed(0))

    def attacked(epsilon):
        return attack.resized(epsilon).perturb(model, x, y, noise, functional_grad)

    sizes = torch.tensor([0, 0.1, 0.3])
    expected = torch.stack([attacked(size) for size in sizes])
    torch.testing.assert_close(torch.func.vmap(attacked)(sizes), expected)


def test_bad_arguments_are_named():
    model, x, y = problem()
    for call, expected in [
        (lambda: fgsm(model, x, y, -1), "epsilon=-1"),
        (lambda: fgsm(model, x, y, 0.1, norm=1), "inf or 2"),
        (lambda: fgsm(model, 255 * x, y, 0.1, clip=(0, 1)), "same units"),
        (lambda: fgsm(model, x, y + 1, 0.1), "from 0 to 3"),
        (lambda: fgsm(model, x, y[:5], 0.1), "shape"),
        (lambda: fgsm(model, x[:, :2], y, 0.1), "fails on samples of shape"),
        (lambda: pgd(model, x, y, 0.1, steps=0), "at least 1"),
    ]:
        with pytest.raises(rankwise.InputError, match=expected):
            call()


@pytest.mark.parametrize("norm", ["inf", "2"])
def test_restarts_in_one_batch_find_what_they_find_in_turn(monkeypatch, norm):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Linear(3, 8), nn.Tanh(), nn.Linear(8, 4)).double()
    x, y = torch.randn(20, 3).double(), torch.randint(4, (20,))
    found = []
    for values in (1, 2 * x.numel(), 10 * x.numel()):
        monkeypatch.setattr(ascent, "VALUES_AT_ONCE", values)
        found.append(pgd(model, x, y, 2.0, norm=norm, steps=2, restarts=5))
    torch.testing.assert_close(found[1:], [found[0]] * 2)
    assert not found[0].allclose(pgd(model, x, y, 2.0, norm=norm, steps=2, restarts=1))
