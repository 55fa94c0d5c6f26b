"""The search starts behind a smooth step on the input's features, and stays sound and complete."""

import pytest
import torch
from torch import nn

from rankwise.attacks.threat import Threat
from rankwise.bounds.certificates import Certifier
from rankwise.bounds.certificates.reducing import _first_value
from rankwise.nets.scaling import Scaling


def dense():
    return nn.Sequential(
        nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 16), nn.ReLU(), nn.Linear(16, 2)
    )


@pytest.mark.parametrize("scale", [0.5, -0.5])
def test_its_verdicts_are_those_of_the_network_behind_it(scale):
    torch.manual_seed(0)
    behind, x, epsilon = dense(), torch.zeros(6, 8), torch.linspace(0.05, 0.5, 6)
    behind[-1].bias.data += torch.tensor([0.15, 0]) - behind(x)[0].detach()
    network = nn.Sequential(Scaling((), 0.0, scale), nn.Tanh(), behind).eval()
    y, certifier = torch.zeros(6, dtype=torch.long), Certifier(network, x, Threat(1.0))
    assert _first_value(certifier.graph) > 0
    found = certifier.verify(x, y, epsilon=epsilon)
    expected = Certifier(behind, x, Threat(1.0)).verify(x, y, epsilon=(2 * epsilon).tanh())
    assert not found.unknown.any()
    assert found.broken.tolist() == expected.broken.tolist()
    assert 0 < found.broken.sum() < 6
    assert {"slopes", "branching"} & {*found.methods[~found.broken.numpy()]}


def test_a_path_around_it_keeps_the_input():
    class Around(nn.Module):
        def __init__(self):
            super().__init__()
            self.behind = dense()

        def forward(self, x):
            return self.behind(x.tanh() - x)

    assert _first_value(Certifier(Around().eval(), torch.rand(3, 8), Threat(0.1)).graph) == 0
