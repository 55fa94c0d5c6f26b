"""A feature whose gradient is NaN or infinite does not keep an attack from using the others."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from rankwise.attacks import apgd, fgsm, pgd
from rankwise.attacks.ascent import Pgd
from rankwise.attacks.autoattack import AutoAttack
from rankwise.attacks.base import functional_grad
from rankwise.attacks.modules import run_attack
from rankwise.attacks.own import OwnAttack
from rankwise.attacks.scores import is_wrong
from rankwise.attacks.threat import Threat

pytestmark = pytest.mark.filterwarnings("ignore:The gradients may be masked")

EPSILON = 0.3
KINKS = {
    "length": lambda v: (v * v).sqrt(),  # NaN at 0
    "root": lambda v: v.sqrt(),  # infinite at 0, and undefined below it
}


class Kinked(nn.Module):
    """The logit of class 1 is x₁, and next to nothing of x₂."""

    def __init__(self, kink):
        super().__init__()
        self.kink = KINKS[kink]

    def forward(self, x):
        return x[:, 0] + 1e-6 * self.kink(x[:, 1])


X = torch.stack([torch.linspace(-0.99, 0.99, 100), torch.zeros(100)], dim=1)
Y, BREAKABLE = (X[:, 0] > 0).long(), X[:, 0].abs() < EPSILON


def assert_breaks_all_that_can_be(model, moved, norm):
    assert model(moved).isfinite().all()
    assert (moved - X).norm(float(norm), dim=1).max() <= EPSILON + 1e-6
    assert ((model(moved) > 0) != Y).equal(BREAKABLE)


@pytest.mark.parametrize("norm", ["inf", "2"])
@pytest.mark.parametrize("kink", KINKS)
@pytest.mark.parametrize(
    ("attack", "options"), [(pgd, {"random_start": False}), (pgd, {"steps": 20}), (apgd, {})]
)
def test_an_ascent_finds_the_exact_error(attack, options, kink, norm):
    model = Kinked(kink)
    assert_breaks_all_that_can_be(model, attack(model, X, Y, EPSILON, norm=norm, **options), norm)


@pytest.mark.parametrize("norm", ["inf", "2"])
def test_so_does_one_step_and_a_stacked_ascent(norm):
    model = Kinked("length")
    assert_breaks_all_that_can_be(model, fgsm(model, X, Y, EPSILON, norm=norm), norm)

    def f(x):
        return nn.functional.pad(model(x)[:, None], (1, 0))

    attack, noise = Pgd(Threat(EPSILON, norm), 5), torch.zeros(1, *X.shape)
    moved = torch.vmap(lambda x: attack.perturb(f, x, Y, noise, functional_grad))(X[None])
    assert_breaks_all_that_can_be(model, moved[0], norm)


def test_so_does_a_users_attack_that_takes_its_own_gradient():
    def step(network, x, y, epsilon, **_):
        loss = nn.functional.cross_entropy(network(x.requires_grad_()), y)
        (gradient,) = torch.autograd.grad(loss, x)
        return x + epsilon * gradient / gradient.norm(dim=1, keepdim=True)

    model, attack = Kinked("length"), OwnAttack(Threat(EPSILON, "2"), step)
    assert_breaks_all_that_can_be(model, run_attack(attack, model, X, Y, torch.Generator()), 2)


@pytest.mark.slow
@pytest.mark.parametrize("norm", ["inf", "2"])
def test_so_does_autoattack(norm):
    pytest.importorskip("pyautoattack")
    model, attack = Kinked("length"), AutoAttack(Threat(EPSILON, norm))
    assert_breaks_all_that_can_be(model, run_attack(attack, model, X, Y, torch.Generator()), norm)


@given(st.lists(st.floats(width=32), min_size=1, max_size=6), st.sampled_from(["inf", "2"]))
def test_the_steepest_step_has_length_one_and_the_gradients_signs(values, norm):
    gradient = torch.tensor([values])
    step, signs = Threat(1.0, norm).steepest(gradient), gradient.nan_to_num(0).sign()
    assert step.norm(float(norm)).item() == pytest.approx(float(signs.any()))
    assert ((step == 0) | (step.sign() == signs)).all()


def test_logits_with_a_nan_are_wrong_for_every_class():
    assert is_wrong(torch.full((2, 2), torch.nan), torch.tensor([0, 1])).all()
