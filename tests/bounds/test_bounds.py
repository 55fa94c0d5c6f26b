import math
from dataclasses import replace
from itertools import product
from math import log, sqrt

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn import functional

from rankwise import InputError
from rankwise.bounds import certified_error, empirical_rademacher, formulas, generalization_bounds
from rankwise.bounds.activations import FUNCTIONS, describe_activation
from rankwise.bounds.formulas import Constants

# Small numbers, so that every step can be followed by hand:
#   B + √p·ε = 2 + 2·0.5 = 3, ∏c = 3 and Δ = 9; the products of the first j norms are 2, 1 and 3.
#   Γ₁ = (0.5/0.25)·(1 + 2/0.25)·2·(1 + 2·2)             = 180
#   Γ₂ = (0.5/0.25)·(1 + 1/0.25)·1·(1 + (2/2)·(2 + 2))    = 50
#   Γ₃ = (0.5/0.25)·(1 + 3/0.25)·3·(1 + (2/3)·(2 + 2 + 9)) = 754
#   √m = 8 and ∛m = 4.
CASE = Constants(
    norms=(2, 0.5, 3), ranks=(3, 2, 1), width=4, radius=2, kappa=0.25, samples=64, epsilon=0.5
)
SPLITS = [
    9 / 4 * (sqrt(24**3 * log(4)) / 3 + sqrt(4 * 3 * log(1 * 4 * (1 + 180 / 3)))),
    9 / 8 * (sqrt(log(8) ** 3) + sqrt(4 * 5 * log(2 * 8 * (1 + 50 / 3)))),
    9 / 8 * sqrt(4 * 6 * log(3 * 8 * (1 + 754 / 3))),
]


def test_lemma_4_2_1():
    assert [float(formulas.gamma(CASE, depth)) for depth in (1, 2, 3)] == pytest.approx(
        [180, 50, 754]
    )
    expected = 9 * 6 * log(9 * 3 * (3 + 754) * 3 / 0.1)
    assert float(formulas.log_covering_number(CASE, tau=0.1)) == pytest.approx(expected)


def test_theorem_4_2_1():
    assert float(formulas.whole_network(CASE)) == pytest.approx(9 / 8 * sqrt(24 * log(6056)))


def test_lemma_4_2_3_in_its_three_cases():
    assert [float(formulas.split_at(CASE, layer)) for layer in (1, 2, 3)] == pytest.approx(SPLITS)


def test_theorem_4_2_2_picks_the_best_layer():
    value, layer = formulas.best_split(CASE)
    assert (float(value), layer) == (pytest.approx(SPLITS[1]), 2)
    assert SPLITS[1] < min(SPLITS[0], SPLITS[2])


def test_the_corollaries():
    natural = CASE.natural()  # Δ = 6 and Γ = 0
    assert float(formulas.whole_network(natural)) == pytest.approx(6 / 8 * sqrt(24 * log(24)))
    value, layer = formulas.best_split(natural)
    assert (float(value), layer) == (pytest.approx(6 / 8 * sqrt(24 * log(24))), 3)
    second = 6 / 8 * (sqrt(log(8) ** 3) + sqrt(20 * log(16)))
    assert float(formulas.split_at(natural, 2)) == pytest.approx(second)


def test_theorem_4_3_1():
    natural = 6 / sqrt(48) * sqrt(24 * log(3 * sqrt(48)))
    adversarial = 9 / 4 * (sqrt(log(4) ** 3) + sqrt(20 * log(2 * 4 * (1 + 50 / 3))))
    assert float(formulas.mixed(CASE, attacked=16)) == pytest.approx(
        0.75 * natural + 0.25 * adversarial
    )
    assert formulas.mixed(CASE, attacked=64) == formulas.tightest(CASE)
    assert formulas.mixed(CASE, attacked=0) == formulas.tightest(CASE.natural())


def test_remark_4_3_1():
    assert formulas.attack_cost(CASE) == (pytest.approx(3 * 0.5 * 4 * sqrt(3 + 2) / 8), 2)
    full = replace(CASE, ranks=(3, 4, 3))
    assert formulas.attack_cost(full) == (pytest.approx(3 * 0.5 * 4 * sqrt(10) / 8), None)
    # It is the difference of Remark 4.2.3's Δ·√(pΣrⱼ/m) with and without the attack.
    difference = (CASE.delta - CASE.natural().delta) * sqrt(4 * 5 / 64)
    assert formulas.attack_cost(CASE)[0] == pytest.approx(difference)


def test_theorem_3_2_2():
    assert float(formulas.risk_bound(0.1, 0.2, samples=50, theta=math.exp(-4))) == pytest.approx(
        0.7
    )


@given(
    st.lists(st.integers(2, 10), max_size=2),
    st.lists(st.integers(2, 10), min_size=1, max_size=6),
    st.floats(1e-6, 1),
    st.floats(0, 2),
    st.integers(10, 10**6),
)
def test_layers_after_a_rank_2_layer_grow_one_theorem_and_not_the_other(
    before, added, kappa, epsilon, m
):
    def network(ranks):
        return Constants((1.0,) * len(ranks), tuple(ranks), 10, 3.0, kappa, m, epsilon)

    shallow, deep = network([*before, 2]), network([*before, 2, *added])
    assert formulas.best_split(deep) == formulas.best_split(shallow)
    assert formulas.whole_network(deep) > formulas.whole_network(shallow)


def linear(matrix, bias=None):
    layer = nn.Linear(len(matrix[0]), len(matrix), bias=bias is not None)
    layer.weight.data = torch.tensor(matrix, dtype=torch.float32)
    if bias is not None:
        layer.bias.data = torch.tensor(bias, dtype=torch.float32)
    return layer


def test_logistic_regression_from_its_weights_to_its_bounds():
    # The logit of class 1 leads by w·x with w = (6, 8). The matrix has rank 1 and norm 5√2.
    model = linear([[-3, -4], [3, 4]])
    x, y = torch.tensor([[0.3, 0.4], [0.1, 0], [0, -0.1], [0.1, -0.1]]), torch.tensor([1, 1, 0, 1])
    margins = np.array([5, 0.6, 0.8, -0.2])
    kappa, c, reach = 6 / (1 + math.exp(5)), 5 * sqrt(2), 0.5 + sqrt(2) * 0.01
    gamma = 0.01 / kappa * (1 + c / kappa) * c * (1 + 0.5 * c)
    complexity = c * reach / 2 * sqrt(2 * log(2 * (1 + gamma / reach)))
    loss = np.minimum(np.logaddexp(0, 14 * 0.01 - margins), 1).mean()

    bounds = generalization_bounds(model, x, y, 0.01, fraction=0)
    assert (bounds.constants.ranks, bounds.constants.width) == ((1,), 2)
    assert bounds.constants.kappa == pytest.approx(kappa, rel=1e-5)
    natural = c * 0.5 / 2 * sqrt(2 * log(2))
    assert {name: bound.value for name, bound in bounds.named().items()} == pytest.approx(
        {
            "lemma_4_2_1": 5 * log(9 * 2 * (1 + gamma / reach)),
            "theorem_4_2_1": complexity,
            "theorem_4_2_2": complexity,
            "corollary_4_3_1": natural,
            "corollary_4_3_2": natural,
            "theorem_4_3_1": natural,
            "theorem_3_2_2": loss + 2 * complexity + sqrt(log(20) / 8),
            "remark_4_3_1": c * 0.01 * 2 * sqrt(1 / 4),
        }
    )
    assert bounds.theorem_4_2_2.broken == ()
    assert "taken as 1" in bounds.theorem_4_2_2.omitted
    assert "Vacuous" in str(bounds.theorem_3_2_2)
    # In ℓ2 the certificate is exact here: a point is safe when its margin is above 10ε.
    errors = [certified_error(model, x, y, size, norm=2) for size in (0, 0.059, 0.061, 0.081, 0.51)]
    assert errors == [0.25, 0.25, 0.5, 0.75, 1]


@pytest.fixture
def data():
    torch.manual_seed(0)
    return torch.randn(40, 4), torch.randint(2, (40,))


def test_a_deep_network_does_not_overflow(data):
    layers = [m for _ in range(120) for m in (linear((1000 * np.eye(4)).tolist()), nn.Tanh())]
    model = nn.Sequential(*layers, nn.Linear(4, 2, bias=False))
    bound = generalization_bounds(model, *data, epsilon=0).theorem_4_2_1
    assert 360 < bound.log10 < 365
    assert "10^36" in str(bound)
    # The network is linear in the inputs' signs, so a ball's corners decide.
    (x, y), corners = data, torch.cartesian_prod(*[torch.tensor([-0.1, 0.1])] * 4)
    exact = (model(x[:, None] + corners).argmax(2) != y[:, None]).any(1).double().mean().item()
    assert certified_error(model, x, y, epsilon=0) < exact
    assert certified_error(model, x, y, epsilon=0.1, effort=1e-6) == pytest.approx(exact)
    # Δ·√(24ʳ·ln m^(1/r)) / (r·m^(1/r)) outweighs the rest of Equation 4.7.
    rate = 50_000 ** (1 / 784)
    leading = 400 + 392 * math.log10(24) + math.log10(30.8 * sqrt(log(rate)) / (784 * rate))
    wide = Constants((10.0,) * 400, (784,) * 400, 784, 28.0, 1e-300, 50_000, 0.1)
    assert formulas.log(formulas.best_split(wide)[0], 10) == pytest.approx(leading, abs=0.01)


def test_kappa_zero_gives_an_explained_infinite_bound(data):
    model = linear([[1, 0, 1, 1], [0, 0, 2, 3]])  # the second input is ignored
    bounds = generalization_bounds(model, *data, epsilon=0.1)
    assert bounds.theorem_4_2_1.value == bounds.theorem_4_2_2.value == math.inf
    assert "κ = 0" in bounds.theorem_4_2_2.note
    x, m = data[0], len(data[0])
    delta = x.norm(dim=1).max().item() * torch.linalg.matrix_norm(model.weight, 2).item()
    natural = pytest.approx(delta / sqrt(m) * sqrt(4 * 2 * log(sqrt(m))))  # p = 4, r = 2, L = 1
    assert bounds.corollary_4_3_1.value == natural
    assert generalization_bounds(model, *data, epsilon=0).theorem_4_2_1.value == natural


def test_a_zero_network_has_no_complexity(data):
    assert generalization_bounds(linear([[0] * 4] * 2), *data, 0.1).theorem_4_2_2.value == 0


class Written(nn.Module):
    """A network as people write it, with the layers declared out of order."""

    def __init__(self, forward):
        super().__init__()
        self.last, self.first, self.square = nn.Linear(3, 2), nn.Linear(4, 3), nn.Linear(3, 3)
        self.steps = forward

    def forward(self, x):
        return self.steps(self, x)


def test_a_users_forward_is_followed_and_its_broken_assumptions_named(data):
    def forward(net, x):
        x = functional.relu(net.first(x.view(x.size(0), -1)))
        x = net.square(functional.dropout(net.square(x).sigmoid(), 0.5, net.training))
        return functional.log_softmax(net.last(functional.leaky_relu(x, 0.2)), dim=1)

    model = Written(forward)
    bounds = generalization_bounds(model, *data, epsilon=0.1)
    in_order = [model.first, model.square, model.square, model.last]
    expected = [np.linalg.norm(layer.weight.detach().numpy(), 2) for layer in in_order]
    assert bounds.constants.norms == pytest.approx(expected)
    assert bounds.corollary_4_3_1.broken == ("the network has biases", "Sigmoid is not 0 at 0")
    assert bounds.theorem_4_2_1.broken[2:] == ("ReLU is not 1-smooth", "LeakyReLU is not 1-smooth")
    assert model.training


@pytest.mark.parametrize(
    "normalise", [nn.utils.spectral_norm, nn.utils.parametrizations.spectral_norm]
)
def test_the_weights_in_use_are_measured_under_torchs_spectral_norm(data, normalise):
    model = nn.Sequential(normalise(linear([[30, 0, 0, 0], [0, 1, 1, 1]])))
    for _ in range(5):
        model(data[0])
    assert generalization_bounds(model, *data, 0.1).constants.norms == pytest.approx([1])


def test_rank_ignores_rounding_and_nothing_more(data):
    layer = nn.Linear(4, 300)
    layer.weight.data = torch.randn(300, 2) @ torch.randn(2, 4)
    assert generalization_bounds(layer, *data, 0).constants.ranks == (2,)
    layer.weight.data[0, 0] += 0.01
    assert generalization_bounds(layer, *data, 0).constants.ranks == (3,)


class Normalised(nn.Module):
    def __init__(self, normalise, net):
        super().__init__()
        self.normalise, self.net = normalise, net

    def forward(self, x):
        return self.net(self.normalise(x).flatten(1))


MEAN, STD = torch.tensor([[0.5], [-1.0]]), torch.tensor([[0.25], [2.0]])


@pytest.mark.parametrize(
    "normalise",
    [lambda x: (x - 0.5) / 0.25, lambda x: 2 - 4 * x, lambda x: (1 + x.clone().mul_(2)) * 2],
)
def test_one_scale_gives_the_bounds_of_the_normalised_data_at_a_scaled_epsilon(data, normalise):
    (x, y), net = data, nn.Sequential(nn.Linear(4, 3, False), nn.ELU(), nn.Linear(3, 2, False))
    model = Normalised(normalise, net)
    found = generalization_bounds(model, x, y, 0.1).named()
    for name, bound in generalization_bounds(net, normalise(x), y, 0.4).named().items():
        assert (found[name].value, found[name].broken) == (pytest.approx(bound.value, 1e-3), ())
    ours = empirical_rademacher(model, x, y, 0.1, draws=1, steps=2)
    theirs = empirical_rademacher(net, normalise(x), y, 0.4, draws=1, steps=2)
    assert ours.value == pytest.approx(theirs.value, abs=1e-4)


def test_each_channels_mean_and_spread_are_folded_into_the_constants():
    x, y = torch.tensor([[[1.0, 0.75], [3.0, 7.0]]]), torch.tensor([0])  # z = (2, 1, 2, 4)
    model = Normalised(lambda x: (x - MEAN) / STD, linear([[0, 0, 0, 0], [1, 2, 2, -2]]))
    found = generalization_bounds(model, x, y, 0.1)
    k = found.constants
    # Both logits are 0, so the gradient in z is half the second row.
    assert (k.radius, k.kappa, k.epsilon, *k.norms) == pytest.approx((5, 0.5, 0.4, sqrt(13)))
    assert found.remark_4_3_1.value == pytest.approx(sqrt(13) * 0.4 * 4)
    corners = x + 0.1 * torch.tensor([*product((-1, 1), repeat=4)]).view(-1, 2, 2)
    assert model.normalise(corners).flatten(1).norm(dim=1).max() <= float(k.reach)


def hooked():
    model = nn.Sequential(nn.Linear(4, 2))
    model[0].register_forward_hook(lambda module, inputs, output: 3 * output)
    return model


@pytest.mark.parametrize(
    ("build", "expected"),
    [
        (lambda: nn.Sequential(nn.Linear(4, 3), nn.BatchNorm1d(3)), r"`1` \(BatchNorm1d\)"),
        (
            lambda: nn.Sequential(nn.Unflatten(1, (1, 4)), nn.Conv1d(1, 1, 1), nn.Flatten()),
            "Conv1d",
        ),
        (lambda: Written(lambda n, x: n.last((h := n.first(x)) + n.square(h))), "skip connection"),
        (lambda: Written(lambda n, x: n.last(n.first(x).exp())), "the operation `exp`"),
        (
            lambda: Written(lambda n, x: n.first(x) if x.sum() > 0 else -n.first(x)),
            "cannot be followed",
        ),
        (lambda: Written(lambda n, x: (n.last.weight.abs(), n.first(x))[1]), "`abs`"),
        (lambda: Written(lambda n, x: ((h := n.first(x)).relu(), n.last(h))[1]), "second branch"),
        (lambda: Written(lambda n, x: ((h := n.first(x)).relu(), h)[1]), "last step's output"),
        (lambda: Written(lambda n, x: n.first(x * x)), "`mul`"),
        (lambda: Written(lambda n, x: n.first(1 / x)), "`truediv`"),
        (lambda: Written(lambda n, x: n.first(x.div(2, rounding_mode="floor"))), "`div`"),
        (lambda: Written(lambda n, x: n.last(2 * n.first(x))), "`mul`"),
        (
            lambda: Written(lambda n, x: n.square(x.view(-1, 4, 1) * n.first.bias).flatten(1)),
            "`mul`",
        ),
        (hooked, "does not compute the chain"),
    ],
)
def test_what_the_theorems_do_not_cover_is_refused_by_name(data, build, expected):
    with pytest.raises(InputError, match=expected):
        generalization_bounds(build(), *data, epsilon=0.1)


@pytest.mark.parametrize(
    "module",
    [*(kind() for kind in FUNCTIONS.values()), nn.ELU(2), nn.GELU("tanh"), nn.Softplus(5)],
    ids=str,
)
def test_the_facts_about_each_activation_hold_on_a_fine_grid(module):
    facts, x = describe_activation(module), torch.linspace(-3.5, 3.5, 7001, dtype=torch.float64)
    slopes = module(x).diff() / 1e-3
    assert facts.lipschitz - 0.04 < slopes.abs().max() <= facts.lipschitz + 1e-9
    assert facts.smooth == ((slopes.diff() / 1e-3).abs().max() <= 1 + 1e-6)
    assert facts.zero_at_zero == (module(torch.zeros(1)).item() == 0)


@pytest.mark.parametrize("epsilon", [0, 0.3])
def test_the_rademacher_estimate_matches_brute_force(epsilon):
    # One logit w·x with ‖w‖ = 2 in the plane: all signs and all directions can be tried.
    torch.manual_seed(0)
    x, y = torch.randn(6, 2), torch.randint(2, (6,))
    angles = torch.linspace(0, 2 * math.pi, 2000)
    w = 2 * torch.stack([angles.cos(), angles.sin()])
    losses = functional.softplus(epsilon * w.abs().sum(0) - (2 * y[:, None] - 1) * (x @ w))
    signs = torch.tensor([*product([-1.0, 1.0], repeat=6)])
    exact = (signs @ losses / 6).amax(1).mean().item()

    model = linear([[0, 2]])
    estimate = empirical_rademacher(model, x, y, epsilon, draws=100, steps=30)
    low, high = estimate.interval
    assert low < exact < 1.2 * high  # from below, since a fit can end in a local maximum
    assert high < generalization_bounds(model, x, y, epsilon).theorem_4_2_1.value
