"""A certificate's allowance for rounding holds fp32's result, by mpmath's exact values."""

import mpmath
import pytest
import torch
from torch import nn

from rankwise.attacks.threat import Threat
from rankwise.bounds import certified_error, verify
from rankwise.bounds.certificates import Certifier
from rankwise.bounds.certificates.operations import Box
from rankwise.bounds.certificates.relaxations import RelaxedActivation, curve_of

EXTREMES = (1e-30, 1e-6, 0.01, 0.3, 7.7, 1e6 + 0.1, 1e30)
ACTIVATIONS = [
    *(nn.Softplus(beta) for beta in EXTREMES),
    *(nn.Softplus(beta, threshold) for beta in (0.01, 3) for threshold in (50, 500)),
    *(kind(sign * c) for kind in (nn.ELU, nn.LeakyReLU) for sign in (1, -1) for c in EXTREMES),
    *(nn.Hardtanh(low, 3 * abs(low)) for c in EXTREMES for low in (c, -c)),
    *(nn.ReLU(), nn.ReLU6(), nn.Tanh(), nn.Sigmoid(), nn.SiLU(), nn.GELU(), nn.GELU("tanh")),
    *(nn.Hardswish(), nn.Mish()),
]


def exactly(module, z):
    match module:
        case nn.Softplus(beta=beta):
            return mpmath.log1p(mpmath.exp(beta * z)) / beta
        case nn.ELU(alpha=alpha):
            return z if z > 0 else alpha * mpmath.expm1(z)
        case nn.LeakyReLU(negative_slope=slope):
            return z if z > 0 else slope * z
        case nn.Hardtanh(min_val=low, max_val=high):
            return min(max(z, low), high)
        case nn.ReLU():
            return max(z, 0)
        case nn.Tanh():
            return mpmath.tanh(z)
        case nn.Sigmoid():
            return mpmath.sigmoid(z)
        case nn.Hardswish():
            return z * min(max(z + 3, 0), 6) / 6
        case nn.Mish():
            return z * mpmath.tanh(mpmath.log1p(mpmath.exp(z)))
        case nn.SiLU():
            return z * mpmath.sigmoid(z)
        case nn.GELU(approximate="tanh"):
            return z * (1 + mpmath.tanh(mpmath.sqrt(2 / mpmath.pi) * (z + 0.044715 * z**3))) / 2
    return z * mpmath.ncdf(z)


@pytest.mark.parametrize("module", ACTIVATIONS, ids=str)
def test_an_activation_rounds_by_no_more_than_is_allowed(module):
    sizes = torch.logspace(-8, 7, 76)
    sizes = torch.cat([sizes, torch.linspace(0, 100, 51) / getattr(module, "beta", 10)])
    z = torch.cat([sizes, -sizes])
    operation = RelaxedActivation(module, curve_of(module))
    allowed = operation.rounding(Box(z.double(), torch.zeros_like(z).double()))
    allowed = torch.zeros_like(z) if allowed is None else allowed
    with mpmath.workdps(50):
        for point, found, most in zip(
            z.tolist(), module(z).tolist(), allowed.tolist(), strict=True
        ):
            assert abs(found - exactly(module, mpmath.mpf(point))) <= most, point


def chain(*factors):
    """x₁ times each factor in turn, less ½, as the logit of class 1."""
    layers = [nn.Linear(8 if i == 0 else 1, 1) for i in range(len(factors))]
    for layer, factor in zip(layers, factors, strict=True):
        layer.weight.data = factor * torch.eye(1, layer.in_features)
        layer.bias.data.fill_(-0.5 * (layer is layers[-1]))
    return nn.Sequential(*layers)


def test_a_margin_that_underflow_removes_is_not_certified():
    model, x = chain(1e-30, 1e-30, 1e30, 1e30), torch.ones(1, 8)
    assert model(x) < 0 < model.double()(x.double())
    # The graph is read where both agree, and then asked about the point where they do not.
    certifier = Certifier(model.float(), 0 * x, Threat(0.01))
    assert certifier.margins(x, torch.ones(1).long(), layers=torch.inf) < 0


def test_nothing_is_certified_where_a_value_may_overflow():
    model, x, y = chain(1e19, 1e19, 1e-19, 1e-19), torch.full((1, 8), 3.0), torch.ones(1).long()
    assert model(x).isfinite()
    assert not model(x + 1).isfinite()
    assert certified_error(model, x, y, 1.0) == 1
    assert certified_error(model, x / 3, y, 0.01) == 0


def test_a_clamp_does_not_hide_an_overflow():
    model = nn.Sequential(nn.Linear(8, 2), nn.Linear(2, 1), nn.Hardtanh(2, 3))
    model[0].weight.data = 2.0**126 * torch.eye(1, 8).repeat(2, 1)
    model[0].bias.data.zero_()
    model[1].weight.data = torch.tensor([[1.0, -1]])
    x, y = torch.full((1, 8), 3.0), torch.ones(1).long()
    assert model(x) > 0
    assert model(x + 1).isnan()
    assert not verify(model, x, y, 1.0).safe
    assert Certifier(model, x, Threat(1.0)).margins(x, y, layers=torch.inf) < 0
