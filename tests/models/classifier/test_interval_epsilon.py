"""The ε at which `loss=interval` trains."""

from types import SimpleNamespace

import pytest
import torch
from torch import nn

from rankwise.attacks.modules import checked_threat
from rankwise.losses.interval import Interval


@pytest.mark.parametrize(("epsilon", "widen"), [(0.05, 2), (0.1, 1.7), (0.3, 1.1)])
def test_a_small_epsilon_is_doubled_up_to_the_limit(epsilon, widen):
    torch.manual_seed(0)
    network, x, y = nn.Sequential(nn.Linear(4, 3)), torch.rand(9, 4), torch.arange(9) % 3
    attack = SimpleNamespace(threat=checked_threat(x, epsilon, "inf", None), attacked=torch.ones(9))
    doubled, plain = Interval(0, 1.1, 0, double_up_to=0.17), Interval(0, widen, 0)
    torch.testing.assert_close(doubled(network, x, y, attack, 1), plain(network, x, y, attack, 1))
