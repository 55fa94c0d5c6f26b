"""`loss=interval`: the ε at which it trains, and its mixture with the attacked loss."""

from contextlib import nullcontext
from types import SimpleNamespace

import pytest
import torch
from torch import nn
from torch.nn.functional import softplus

from rankwise.attacks import Pgd
from rankwise.attacks.base import autograd_grad
from rankwise.attacks.modules import checked_threat
from rankwise.attacks.threat import Threat
from rankwise.attacks.training import Attacker
from rankwise.errors import InputError
from rankwise.losses.cross_entropy import cross_entropy
from rankwise.losses.interval import Interval

EPSILON = 0.1


@pytest.mark.parametrize(("epsilon", "widen"), [(0.05, 2), (0.1, 1.7), (0.3, 1.1)])
def test_a_small_epsilon_is_doubled_up_to_the_limit(epsilon, widen):
    torch.manual_seed(0)
    network, x, y = nn.Sequential(nn.Linear(4, 3)), torch.rand(9, 4), torch.arange(9) % 3
    attack = SimpleNamespace(threat=checked_threat(x, epsilon, "inf", None), attacked=torch.ones(9))
    doubled, plain = Interval(0, 1.1, 0, double_up_to=0.17), Interval(0, widen, 0)
    torch.testing.assert_close(doubled(network, x, y, attack, 1), plain(network, x, y, attack, 1))


def attacker(network, attacked, step_size):
    attack = Pgd(Threat(EPSILON), steps=1, step_size=step_size, random_start=False)
    starts = torch.zeros_like
    return Attacker(
        attack, lambda: nullcontext(network), attacked, lambda x: starts(x)[None], autograd_grad
    )


@pytest.mark.parametrize("quick", [False, True])
@pytest.mark.parametrize(
    ("keys", "mix"),
    [
        ({}, 0),
        ({"mix": 0}, 0),
        ({"mix": 1}, 1),
        ({"mix": 0.75}, 0.75),
        ({"mix": 0.75, "clean": 0.2}, 0.75),
    ],
)
def test_the_mixture_has_its_closed_form_on_a_linear_network(keys, mix, quick):
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(4, 4, bias=False), nn.Linear(4, 2, bias=False))
    x, y, attacked = torch.randn(8, 4), torch.arange(8) % 2, torch.arange(8) != 1
    first, last = network[0].weight, network[1].weight[1] - network[1].weight[0]
    leads, sizes = (2 * y - 1) * (x @ (last @ first)), EPSILON * attacked
    step = sizes if quick else sizes / 2  # the run's attack goes half of the way
    under_attack = softplus(step * (last @ first).abs().sum() - leads).mean()
    bounded = round(8 * (1 - mix) ** 0.5) if quick else 8
    worst = softplus(sizes * (last.abs() @ first.abs()).sum() - leads)[: bounded or 1].mean()
    clean = keys.get("clean", 0)
    expected = torch.lerp(worst, under_attack, mix).lerp(softplus(-leads).mean(), clean)

    loss = Interval(**{"ramp": 0.5, "widen": 1, "clean": 0, "quick": quick, **keys})
    found = loss(network, x, y, attacker(network, attacked, EPSILON / 2), progress=1)
    torch.testing.assert_close(found, expected)
    gradients = (torch.autograd.grad(each, first) for each in (found, expected))
    torch.testing.assert_close(*gradients)


def test_a_mix_of_1_is_adversarial_training_from_the_first_step():
    torch.manual_seed(0)
    network = nn.Sequential(nn.Linear(4, 6), nn.ReLU(), nn.Linear(6, 3))
    x, y = torch.rand(9, 4), torch.arange(9) % 3
    attack = attacker(network, torch.ones(9, dtype=torch.bool), None)
    found = Interval(0.3, 1.1, 0, mix=1)(network, x, y, attack, progress=0)
    assert found == cross_entropy(network, x, y, attack)


@pytest.mark.parametrize("keys", [{"mix": -0.1}, {"mix": 1.5}, {"mix": "a"}, {"quick": "no"}])
def test_a_bad_mixture_is_refused_by_name(keys):
    with pytest.raises(InputError, match=f"`{next(iter(keys))}`"):
        Interval(0.3, 1.1, 0, **keys)
