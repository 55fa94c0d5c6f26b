import copy
import dataclasses
from math import exp, isinf, log, sqrt

import pytest
import scipy.linalg
import torch
from torch import nn
from torch.nn import functional

from rankwise.bounds import (
    cnn_bounds,
    cnn_formulas,
    comparisons,
    conv_operator_norm,
    distance_from_init,
)
from rankwise.bounds.cnn import margin_loss
from rankwise.bounds.cnn_formulas import CnnConstants
from rankwise.errors import InputError
from rankwise.seeding import global_stream


@pytest.fixture(autouse=True)
def seeded():
    with global_stream(0):
        yield


def conv(inputs=2, outputs=2, **options):
    return nn.Conv2d(inputs, outputs, 3, **{"padding": 1, "bias": False, **options})


def moved(net, size):
    net = copy.deepcopy(net)
    for weight in net.parameters():
        if weight.requires_grad:
            weight.data += size * torch.randn_like(weight)
    return net


def basic():
    """§2.1, on 2 × 4 × 4 inputs."""
    first, second, readout = conv(), conv(), nn.Linear(32, 1, bias=False).requires_grad_(False)
    for layer in (first, second):
        layer.weight.data /= conv_operator_norm(layer, 4)
    readout.weight /= readout.weight.norm()
    return nn.Sequential(first, nn.ReLU(), second, nn.Tanh(), nn.Flatten(), readout)


def general():
    """§3.1, on the same inputs."""
    features = [conv(2, 3), nn.ReLU(), nn.MaxPool2d(2), nn.Dropout(), nn.Flatten()]
    net = nn.Sequential(*features, nn.Linear(12, 3, bias=False))
    net[0].weight.data *= 2
    return net.eval()


def unit_inputs(n):
    return functional.normalize(torch.randn(n, 32)).view(n, 2, 4, 4) * 0.9999


@pytest.mark.parametrize("size", [0.01, 0.1])
@pytest.mark.parametrize(("build", "radius"), [(basic, 1), (general, 3)])
def test_lemmas_2_6_and_3_4(build, radius, size):
    start, x, y = build(), radius * unit_inputs(20), torch.arange(20) % 2
    one, other = moved(start, size), moved(start, size)
    k, k_other = (cnn_bounds(net, start, x, margin=2).constants for net in (one, other))
    growth = exp(k.nu * k.depth + max(k.beta, k_other.beta))
    limit = k.chi * k.lipschitz * growth * distance_from_init(one, other, x).total
    changes = [
        abs(margin_loss(one, point, label, 2) - margin_loss(other, point, label, 2))
        for point, label in zip(x.split(1), y.split(1), strict=True)
    ]
    assert 0 < max(changes) <= limit


def test_lambda_is_the_margin_losss_lipschitz_constant():
    z, step, y = torch.tensor([[0.3, 0.0, -5.0]]), torch.tensor([0.01, -0.01, 0]), torch.tensor([0])
    change = margin_loss(nn.Identity(), z, y, 0.5) - margin_loss(nn.Identity(), z + step, y, 0.5)
    k = cnn_bounds(net := general(), net, unit_inputs(1), margin=0.5).constants
    assert change / step.norm().item() == pytest.approx(k.lipschitz, rel=1e-4)


@pytest.mark.parametrize("size", [0.01, 1])
def test_theorem_2_1_in_its_own_setting(size):
    start, x = basic(), unit_inputs(10)
    found = cnn_bounds(moved(start, size), start.state_dict(), x, margin=0.25, samples=10**6)
    W, beta, lam, n, tail = 2 * 9 * 4, found.distance.sigma, 4, 10**6, log(20)
    root = sqrt((W * (beta + log(lam)) + tail) / n)
    assert found.theorem_2_1_relative.value == pytest.approx((W * (beta + log(lam * n)) + tail) / n)
    assert found.theorem_2_1_root.value == found.equation_1.value == pytest.approx(root)
    linear = beta * lam * sqrt(W / n) + sqrt(tail / n)
    assert found.theorem_2_1_linear.value == pytest.approx(linear)
    assert found.theorem_2_1_root.applies == (size == 1) != found.theorem_2_1_linear.applies
    assert not any(bound.broken for bound in found.named().values())
    assert not found.equation_1.vacuous
    assert found.equation_1.risk is None


@pytest.mark.parametrize(("beta", "j"), [(0, 1), (10, 1), (10.01, 2), (20, 2), (75, 4)])
def test_appendix_b_rounds_the_distance_up_and_splits_delta(beta, j):
    k = CnnConstants(7, beta, 0, 1, 4, 1000, 0.05, (1,), (1,), 4)
    assert cnn_formulas.union(k) == dataclasses.replace(k, beta=5 * 2**j, delta=0.05 / (2 * j * j))


def test_appendix_b_is_theorem_2_1_at_the_first_step():
    start, x, y = basic(), unit_inputs(10), torch.arange(10) % 2
    found = cnn_bounds(moved(start, 0.01), start, x, y, margin=0.25, samples=10**6, eta=0.5)
    relative = (72 * (10 + log(4e6)) + log(40)) / 1e6
    assert found.appendix_b_relative.risk == pytest.approx(1.5 * found.margin_loss + relative)
    assert found.appendix_b_root.value == pytest.approx(sqrt((72 * (10 + log(4)) + log(40)) / 1e6))


def test_the_loss_range_enters_as_in_theorem_3_1_and_lemma_2_3():
    start, x, y = general(), unit_inputs(10), torch.arange(10) % 3
    net, n = moved(start, 0.2), 3000
    one, three = (cnn_bounds(net, start, x, y, samples=n, loss_range=M) for M in (1, 3))
    for name, bound in three.named().items():
        usual, scales = one.named()[name].value, not name.endswith(("linear", "bartlett"))
        assert bound.value == pytest.approx(3 * usual if scales else usual + 2 * sqrt(log(20) / n))
        assert bound.vacuous == (bound.risk >= 3)
    assert any(1 < bound.risk < 3 for bound in three.named().values())
    assert three.margin_loss == margin_loss(net, x, y, 1, 3) > one.margin_loss
    leads = torch.tensor([[2.0, 0], [0.5, 0], [-1, 0], [-9, 0]])  # losses of 0, 0.5, 2 and 3
    assert margin_loss(nn.Identity(), leads, torch.zeros(4).long(), 1, 3) == 5.5 / 4
    with pytest.raises(InputError, match="loss_range=0 must"):
        cnn_bounds(net, start, x, loss_range=0)


def test_theorem_3_1_takes_its_constants_from_the_model_and_data():
    start, x, y = general(), 3 * unit_inputs(30), torch.arange(30) % 3
    net = moved(start, 0.2)
    found = cnn_bounds(net, start, x, y, eta=0.5)
    W, chi, lam, n, tail = 54 + 36, 3 * 0.9999, sqrt(2), 30, log(20)
    nu, beta = conv_operator_norm(start[0], 4) - 1, found.distance.total
    dense = torch.linalg.matrix_norm(net[-1].weight - start[-1].weight, 2).item()
    assert beta - found.distance.sigma == pytest.approx(dense)
    entropy = beta + 2 * nu + log(chi * lam * beta)
    relative = (W * (entropy + log(n)) + tail) / n
    linear = chi * lam * beta * (1 + nu + beta / 2) ** 2 * sqrt(W / n) + sqrt(tail / n)
    assert found.theorem_3_1_relative.risk == pytest.approx(1.5 * found.margin_loss + relative)
    assert found.theorem_3_1_root.value == pytest.approx(sqrt((W * entropy + tail) / n))
    assert found.theorem_3_1_linear.value == pytest.approx(linear)
    assert found.margin_loss >= (net(x).argmax(1) != y).float().mean()
    assert found.theorem_3_1_root.applies
    assert found.theorem_3_1_root.broken == ()
    assert "the network has pooling or strides" in found.equation_1.broken
    assert all(word in str(found.theorem_3_1_root) for word in ("Vacuous", "constant C"))
    assert cnn_bounds(net, start, x, l1=True).constants.beta == found.distance.l1 > beta


def test_an_unmoved_network_has_finite_bounds_and_a_note():
    found = cnn_bounds(net := general(), net.state_dict(), unit_inputs(2))
    assert not found.theorem_3_1_root.applies
    assert all(0 < b.value < 1e3 and "unless copied" in b.note for b in found.named().values())


def assert_reproduces(comparison, found, size_free):
    for name, value in dataclasses.asdict(comparison.constants).items():
        assert getattr(found.constants, name) == pytest.approx(value, rel=1e-5, abs=1e-6), name
    assert size_free.value == pytest.approx(comparison.size_free, rel=1e-5)
    assert found.bartlett.value == pytest.approx(comparison.bartlett, rel=1e-5)


def near_identity(side, mode):
    start = nn.Sequential(*(conv(padding_mode=mode) for _ in range(3)))
    net = copy.deepcopy(start)
    for first, layer in zip(start, net, strict=True):
        layer.weight.data = nn.init.dirac_(first.weight).data + 1 / 9
    x = torch.ones(1, 2, side, side) / sqrt(2 * side**2)
    return cnn_bounds(net, start, x, margin=sqrt(2), samples=50_000)


def test_section_2_4_on_a_real_network():
    found = near_identity(6, "circular")
    assert_reproduces(comparisons.near_identity(2, 3, 6, 3), found, found.equation_1)


def test_the_bound_is_size_free_where_bartletts_grows():
    small, large = near_identity(8, "zeros"), near_identity(32, "zeros")
    assert 1 < large.equation_1.value / small.equation_1.value < 1.05
    assert large.bartlett.value / small.bartlett.value > 16


def test_section_3_3_on_a_real_network():
    D, L = 16, 3
    start = nn.Sequential(*(nn.Linear(D, D, bias=False) for _ in range(L)))
    net = copy.deepcopy(start)
    for first, layer in zip(start, net, strict=True):
        H = torch.tensor(scipy.linalg.hadamard(D))
        layer.weight.data = nn.init.eye_(first.weight).data + H / sqrt(D)
    found = cnn_bounds(net, start, torch.eye(D), margin=sqrt(2), samples=50_000)
    assert found.constants.norms + found.constants.changes == pytest.approx([2] * L + [D] * L)
    assert_reproduces(comparisons.hadamard(D, L), found, found.theorem_3_1_root)
    main_term = 2**L * L**1.5 * D / 2 * log(D**2 * L)
    assert found.bartlett.value == pytest.approx((main_term + sqrt(log(20))) / sqrt(50_000))


def test_a_bound_too_large_for_a_float_keeps_its_logarithm():
    start = nn.Sequential(*(nn.Linear(2, 2, bias=False) for _ in range(12)))
    found = cnn_bounds(moved(start, 1e30), start, torch.eye(2))
    assert isinf(found.bartlett.value)
    assert 330 < found.bartlett.log10 < 400


class Net(nn.Module):
    def __init__(self, step):
        super().__init__()
        self.first, self.last, self.step = conv(bias=True), conv(), step
        self.register_buffer("mean", torch.tensor([1.0, 2.0]))

    def forward(self, x):
        x = self.step(functional.gelu(self.first((x - self.mean.view(1, 2, 1, 1)) / 0.1)))
        return self.last(x).mean((2, 3)).view(x.size(0), -1).log_softmax(1)


@pytest.mark.parametrize(
    "step",
    [
        lambda x: functional.max_pool2d(x, kernel_size=2),
        lambda x: functional.avg_pool2d(x, x.size()[2:]),
        nn.AvgPool2d(3, 1, 1),
        nn.AdaptiveMaxPool2d(2),
        nn.MaxPool2d(4, 1),
        nn.Dropout2d(),
    ],
)
def test_a_users_own_module(step):
    net, x = Net(step), unit_inputs(3)
    attributes = set(vars(net))
    with torch.inference_mode(), torch.autocast("cpu"):
        found = cnn_bounds(net, Net(step), x, torch.tensor([0, 1, 0]))
    shifted = (x - net.mean.view(2, 1, 1)) / 0.1
    assert found.constants.chi == pytest.approx(shifted.flatten(1).norm(dim=1).max().item())
    assert found.bartlett.broken == ("the network has biases", "GELU is not 1-Lipschitz")
    assert net.training
    assert set(vars(net)) == attributes


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (lambda x: x + x.relu(), "`add`.*skip connection"),
        (lambda x: 3 * x, "`mul`"),
        (lambda x: functional.max_pool2d(x, 2, stride=1), "`max_pool2d`.*overlap"),
        (lambda x: functional.dropout(x), "dropout that stays on"),
        (nn.BatchNorm2d(2), "`step` .BatchNorm2d"),
        (nn.MaxPool2d(3, 2, 1), "MaxPool2d.*overlap"),
        (nn.AvgPool2d(2, divisor_override=1), "AvgPool2d"),
        (nn.AdaptiveAvgPool2d(8), "AdaptiveAvgPool2d"),
        (nn.ConvTranspose2d(2, 2, 1), "ConvTranspose2d"),
    ],
)
def test_what_the_theorems_do_not_cover_is_refused_by_name(step, message):
    with pytest.raises(InputError, match=message):
        cnn_bounds(Net(step), Net(step), unit_inputs(1))


def test_half_precision_and_reparametrized_models():
    start, x = general().bfloat16(), unit_inputs(2)
    net = moved(start, 0.1)
    half = distance_from_init(net, start.state_dict(), x)
    assert half == distance_from_init(net.float(), start.float(), x)
    nn.utils.spectral_norm(start[0])
    net = moved(start, 0.1)
    found = distance_from_init(net, start.state_dict(), x).sigma
    for each in (net, start):  # leaves the normalised kernels, which are the ones in use
        nn.utils.remove_spectral_norm(each[0])
    assert found == pytest.approx(distance_from_init(net, start, x).sigma, rel=1e-3)


def test_bad_input():
    net, hooked, x = general(), general(), unit_inputs(2)
    hooked[0].register_forward_hook(lambda _, __, output: 2 * output)
    for arguments, message in [
        ((net, basic(), x), "other layers"),
        ((net, basic().state_dict(), x), "do not fit"),
        ((net, None, x), "before training"),
        ((net, net, x[0]), "Pass a batch"),
        ((net, net, x / 0), "infinite"),
        ((net, net, x, torch.tensor([0, 3])), "3 classes"),
        ((moved(net, torch.nan), net, x), "not finite"),
        ((hooked, net, x), "hooks"),
    ]:
        with pytest.raises(InputError, match=message):
            cnn_bounds(*arguments)
    with pytest.raises(InputError, match="margin=0"):
        cnn_bounds(net, net, x, margin=0)
