"""No point that can be found breaks a certificate, and each method is as tight as it should be."""

import math
from itertools import pairwise

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from torch import nn
from torch.nn import functional

import rankwise
from rankwise.attacks import pgd
from rankwise.attacks.modules import logits_of
from rankwise.attacks.scores import lead
from rankwise.attacks.threat import Threat
from rankwise.bounds import certified_error
from rankwise.bounds.certificates import Certifier
from rankwise.bounds.certificates.graph import OperationGraph
from rankwise.bounds.certificates.intervals import interval_margins
from rankwise.bounds.certificates.lipschitz import lipschitz_matrix
from rankwise.bounds.certificates.operations import Box
from rankwise.bounds.certificates.relaxations import RelaxedActivation, curve_of
from rankwise.estimates import risk_limits

ACTIVATIONS = [
    *(nn.ReLU(), nn.LeakyReLU(0.2), nn.LeakyReLU(-0.5), nn.LeakyReLU(2), nn.ReLU6(), nn.Hardtanh()),
    *(nn.ELU(), nn.ELU(2), nn.ELU(-1), nn.Tanh(), nn.Sigmoid(), nn.Softplus(3), nn.SiLU()),
    *(nn.GELU(), nn.GELU("tanh"), nn.Hardswish(), nn.Mish(), nn.LeakyReLU(-1)),
]
seeds, norms = st.integers(0, 2**31), st.sampled_from(["inf", "2"])
activations = st.sampled_from(ACTIVATIONS)


class Apply(nn.Module):
    def __init__(self, function, *layers):
        super().__init__()
        self.function, self.layers = function, nn.ModuleList(layers)

    def forward(self, x):
        return self.function(x, *self.layers)


def conv(**options):
    return nn.Conv2d(2, 2, 3, **{"padding": 1} | options)


def hooked(layer):
    layer.register_forward_hook(lambda module, inputs, output: output.clamp(-0.5, 0.5))
    return layer


BLOCKS = {
    "convolution": lambda a: nn.Sequential(conv(stride=2, bias=False), a),
    "reflected": lambda a: nn.Sequential(conv(padding_mode="reflect", groups=2), a),
    "circular": lambda a: nn.Sequential(conv(padding_mode="circular", padding="same"), a),
    "pointwise": lambda a: nn.Sequential(nn.Conv2d(2, 2, 1, stride=2, padding=1), a),
    "dilated": lambda a: nn.Sequential(conv(dilation=2, padding=2), a),
    "batch norm": lambda a: nn.Sequential(nn.BatchNorm2d(2), a),
    "normalisation": lambda a: Apply(lambda x: 0.3 - (x - 0.4) / -0.7 * 1.5),
    "cast": lambda a: Apply(lambda x: x.double().float() * torch.tensor([[[2.0]], [[-1.0]]])),
    "max pooling": lambda a: nn.MaxPool2d(2),
    "overlapping": lambda a: nn.MaxPool2d(3, 1, 1),
    "adaptive max": lambda a: nn.AdaptiveMaxPool2d(4),
    "average": lambda a: nn.AvgPool2d(3, 2, 1),
    "adaptive average": lambda a: nn.AdaptiveAvgPool2d(4),
    "residual": lambda a: Apply(lambda x, c, d, a: a(x + d(a(c(x)))), conv(), conv(), a),
    "difference": lambda a: Apply(lambda x, c: (x + x) - c(x).relu_(), conv()),
    "joined": lambda a: Apply(lambda x, c, a: torch.cat([x[:, :1], a(c(x))[:, 1:]], 1), conv(), a),
    "transposed": lambda a: nn.ConvTranspose2d(2, 2, 3, 2, 1, output_padding=1, groups=2),
    "volume": lambda a: Apply(lambda x, c: c(x[:, None])[:, 0], nn.Conv3d(1, 1, 3, padding=1)),
    "padding layers": lambda a: nn.Sequential(nn.ReplicationPad2d(1), nn.ConstantPad2d(1, -2)),
    "along one axis": lambda a: Apply(
        lambda x, f: f(x.flatten(2)).unflatten(2, (4, 4)),
        nn.Sequential(
            *(nn.ReflectionPad1d(2), nn.MaxPool1d(2), nn.CircularPad1d(1), nn.AvgPool1d(2, 1)),
            *(nn.ZeroPad1d(1), nn.AdaptiveMaxPool1d(24), nn.AdaptiveAvgPool1d(16)),
        ),
    ),
    "synchronised": lambda a: nn.SyncBatchNorm(2).eval(),
    "clamps": lambda a: Apply(lambda x: x.clamp(-0.3, 0.6) + x.clamp(max=0.2) - x.clamp(min=-1)),
    "absolute": lambda a: Apply(lambda x: (x - 0.3).abs()),
    "two paths' ends": lambda a: Apply(lambda x, c: torch.max(x, c(x)).minimum(x.flip(1)), conv()),
    "built from others": lambda a: nn.Sequential(
        nn.PReLU(2), nn.SELU(), nn.CELU(2), nn.Hardsigmoid()
    ),
    "swish": lambda a: Apply(lambda x: x * x.sigmoid()),
    "shuffled": lambda a: nn.Sequential(nn.Conv2d(2, 8, 2, 2), nn.PixelShuffle(2)),
    "hooked": lambda a: hooked(conv()),
    "moved": lambda a: Apply(lambda x: functional.pad(x.transpose(2, 3), (1, 0, 0, 1), value=0.5)),
}
ENDS = [
    lambda: nn.Flatten(),
    lambda: Apply(lambda x: x.mean((2, 3))),
    lambda: Apply(lambda x: x.amax((2, 3))),
    lambda: Apply(lambda x: x.max(3).values.amin(2)),
    lambda: nn.Sequential(nn.Flatten(2), nn.Conv1d(2, 3, 2), nn.Dropout(), nn.Flatten()),
]


def random_cnn(seed, blocks, end, activation):
    torch.manual_seed(seed)
    body = nn.Sequential(conv(), activation, *(BLOCKS[name](activation) for name in blocks), end())
    x = torch.rand(6, 2, 8, 8)
    head = [nn.Linear(body(x).shape[1], 6), nn.BatchNorm1d(6), activation, nn.Linear(6, 3)]
    model = nn.Sequential(body, *head)
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.copy_(parameter * 2 + 0.3 * torch.randn_like(parameter))
        model(torch.rand(20, 2, 8, 8))
    return model.eval(), x


def random_mlp(seed, activation, sizes=(2, 8, 8, 3)):
    torch.manual_seed(seed)
    layers = [each for a, b in pairwise(sizes) for each in (nn.Linear(a, b), activation)]
    for layer in layers[::2]:
        layer.weight.data *= 3
    return nn.Sequential(*layers[:-1]).eval()


def worst_found(model, x, y, threat):
    """The smallest lead of the true class, by PGD and by random points and corners."""
    points = [pgd(model, x, y, threat.epsilon, norm=threat.norm, clip=threat.clip, steps=15)]
    for noise in threat.unit_noise(x, 10, torch.Generator().manual_seed(0)):
        points += [
            threat.project(x, x + threat.epsilon * step) for step in (noise, threat.steepest(noise))
        ]
    return (
        -lead(logits_of(model, torch.cat(points)), y.repeat(len(points))).view(-1, len(x)).amax(0)
    )


@settings(max_examples=60)
@given(
    seeds,
    st.lists(st.sampled_from(list(BLOCKS)), min_size=1, max_size=2),
    st.sampled_from(ENDS),
    activations,
    norms,
    st.sampled_from([1e-4, 1e-3, 0.02, 0.3]),
    st.sampled_from([None, (0.0, 1.0)]),
)
def test_no_point_has_a_lower_margin_than_any_method_allows(
    seed, blocks, end, activation, norm, epsilon, clip
):
    model, x = random_cnn(seed, blocks, end, activation)
    y, threat = model(x).argmax(1), Threat(epsilon, norm, clip)
    certifier, found = Certifier(model, x, threat), worst_found(model, x, y, threat)
    for options in ({}, {"layers": math.inf}, {"layers": math.inf, "refine": True}):
        assert (certifier.margins(x, y, **options) <= found).all()
    with torch.no_grad():
        trained_on = interval_margins(OperationGraph(model, x[:3]), x, y, threat).amin(1)
    assert (trained_on <= found + 1e-4 * (1 + found.abs())).all()


@pytest.mark.parametrize("block", BLOCKS)
def test_in_a_tiny_ball_crown_is_all_but_exact(block):
    model, x = random_cnn(0, [block], ENDS[0], nn.ReLU())
    y, threat = model(x).argmax(1), Threat(1e-4)
    proved = Certifier(model, x, threat).margins(x, y, refine=True, layers=math.inf)
    torch.testing.assert_close(
        proved.float(), worst_found(model, x, y, threat), atol=0.05, rtol=0.02
    )


@pytest.mark.parametrize("module", ACTIVATIONS, ids=str)
def test_an_activation_stays_between_its_lines_and_within_its_facts(module):
    torch.manual_seed(0)
    curve, z = curve_of(module), torch.linspace(-8, 8, 16001, dtype=torch.float64)
    slopes = module(z).diff() / 1e-3
    assert curve.slopes[0] - 1e-5 <= slopes.min() <= slopes.max() <= curve.slopes[1] + 1e-5
    smooth = torch.stack([(z[1:-1] - knot).abs() > 2e-3 for knot in curve.knots]).all(0)
    assert (slopes.diff() / 1e-3)[smooth].abs().max() <= curve.bend + 1e-2

    box = Box(3 * torch.randn(500, 1).double(), torch.randn(500, 1).double().square() * 2)
    points = box.low + 2 * box.radius * torch.linspace(0, 1, 401)
    operation, signs = (
        RelaxedActivation(module, curve),
        torch.tensor([1.0, -1]).double().expand(500, 2),
    )
    (slope,), constant = operation.backward(signs[:, :, None], box)
    below = slope * points[:, None] + constant[:, :, None]
    assert (below <= signs[:, :, None] * module(points)[:, None] + 1e-6).all()
    image = operation.interval(box)
    assert ((module(points) - image.centre).abs() <= image.radius + 1e-6).all()


@settings(max_examples=20)
@given(seeds, activations, norms, st.floats(0.05, 0.6))
def test_in_the_plane_splitting_agrees_with_an_exhaustive_search(seed, activation, norm, epsilon):
    model, x = random_mlp(seed, activation), torch.randn(25, 2)
    y, side = model(x).argmax(1), torch.linspace(-epsilon, epsilon, 61)
    steps = torch.cartesian_prod(side, side)
    steps = Threat(epsilon, norm).project(0 * steps, steps)
    wrong = (model(x[:, None] + steps).argmax(2) != y[:, None]).any(1)
    found = Certifier(model, x, Threat(epsilon, norm)).verify(x, y)
    safe, broken = found.safe, found.broken
    assert not (safe & wrong).any()
    assert (safe == wrong).sum() <= 1
    assert (broken != wrong).sum() <= 1


@given(seeds, st.sampled_from([nn.ReLU(), nn.Tanh(), nn.ELU()]))
def test_the_lipschitz_constant_is_above_every_slope_and_below_the_product(seed, activation):
    model = random_mlp(seed, activation, (5, 12, 12, 12, 1)).double()
    x = torch.randn(300, 5).double().requires_grad_()
    (slopes,) = torch.autograd.grad(model(x).sum(), x)
    with torch.no_grad():
        constant = lipschitz_matrix(OperationGraph(model, x[:3]), x).sqrt().item()
        product = math.prod(torch.linalg.matrix_norm(layer.weight, 2) for layer in model[::2])
    assert slopes.norm(dim=1).max() <= constant < 0.9 * product


def test_a_margin_that_only_exact_arithmetic_has_is_not_certified():
    model = nn.Sequential(nn.Linear(8, 1), nn.Linear(1, 1))
    with torch.no_grad():  # exactly x₁, which fp32 rounds to a multiple of 8
        model[0].weight.copy_(torch.eye(8)[:1])
        model[0].bias.fill_(2.0**26)
        model[1].weight.fill_(1)
        model[1].bias.fill_(-(2.0**26))
    x, y = torch.full((1, 8), 8.0), torch.ones(1).long()
    assert model(x) > 0 >= model(x - 4.5)
    assert certified_error(model, x, y, 4.5) == 1


@pytest.mark.parametrize(
    ("layer", "named"),
    [
        (nn.LayerNorm(4), "LayerNorm"),
        (nn.BatchNorm1d(4, track_running_stats=False), "BatchNorm1d"),
        (Apply(lambda x: x * x), "mul"),
        (Apply(lambda x: 1 / x), "div"),
        (Apply(lambda x: x.round()), "round"),
        (Apply(lambda x: x - x.mean(0)), "mean"),
        (Apply(lambda x: functional.dropout(x, 1e-9)), "dropout"),
        (Apply(lambda x: x.softmax(1) * 2), "softmax"),
        (
            Apply(
                lambda x, a: a(*[x[:, None]] * 3)[0][:, 0],
                nn.MultiheadAttention(4, 1, batch_first=True),
            ),
            "MultiheadAttention",
        ),
    ],
)
def test_what_has_no_certificate_is_refused_by_name(layer, named):
    with pytest.raises(rankwise.InputError, match=named):
        certified_error(
            nn.Sequential(nn.Linear(4, 4), layer), torch.rand(5, 4), torch.zeros(5).long(), 0.1
        )


def test_the_bracket_has_the_exact_binomial_limits():
    low, high = risk_limits(30, 50, 1000)
    assert stats.binom.sf(29, 1000, low) == pytest.approx(0.025)
    assert stats.binom.cdf(50, 1000, high) == pytest.approx(0.025)
    assert risk_limits(0, 10, 10) == (0, 1)
