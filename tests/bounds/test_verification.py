"""The complete verifier agrees with an exact solver, and no point contradicts its search."""

import math
from itertools import pairwise

import numpy as np
import pytest
import torch
from scipy.optimize import Bounds, LinearConstraint, milp
from torch import nn

import rankwise
from bounds.test_certificates import ACTIVATIONS, BLOCKS, ENDS, random_cnn, random_mlp, worst_found
from rankwise.attacks.threat import Threat
from rankwise.bounds import certified_radius, verify
from rankwise.bounds.certificates import Certifier
from rankwise.bounds.certificates.branching import Tree
from rankwise.bounds.certificates.budget import Budget
from rankwise.bounds.certificates.dual import Dual
from rankwise.bounds.certificates.propagation import Propagation, Region
from rankwise.bounds.certificates.reducing import reduce_network
from rankwise.bounds.certificates.search import Search
from rankwise.bounds.certificates.units import Kinks


def exact_radius(model, x, clip=(-math.inf, math.inf), most=3.0):
    """The ℓ∞ distance from x to another class, by a mixed-integer programme for each class.

    The variables are the distance, the input, each ReLU's output, and whether each ReLU is on.
    """
    layers = [(each.weight.double().numpy(), each.bias.double().numpy()) for each in model[::2]]
    y, x, relus = int(model(x).argmax()), x.double().numpy(), sum(len(b) for _, b in layers[:-1])
    sizes = [1, len(x), *(len(bias) for _, bias in layers[:-1] for _ in range(2))]
    picks = [np.eye(sum(sizes))[a:b] for a, b in pairwise(np.cumsum([0, *sizes]))]
    distance, h = picks[:2]
    low, high = np.maximum(x - most, clip[0]), np.minimum(x + most, clip[1])
    rules = [(h - distance, -np.inf, x), (h + distance, x, np.inf), (h, low, high)]
    for (weight, bias), output, on in zip(layers, picks[2::2], picks[3::2], strict=False):
        centre, radius = weight @ (low + high) / 2 + bias, abs(weight) @ (high - low) / 2
        low, high, z = centre - radius, centre + radius, weight @ h
        rules += [(output - z, bias, np.inf), (output, 0, np.inf), (on, 0, 1)]
        rules += [(output - z - low[:, None] * on, -np.inf, bias - low)]
        rules += [(output - high[:, None] * on, -np.inf, 0)]
        low, high, h = low.clip(0), high.clip(0), output
    whole, (weight, bias), radii = sum(on.sum(0) for on in picks[3::2]), layers[-1], [math.inf]
    assert whole.sum() == relus
    for k in set(range(len(bias))) - {y}:
        passes = ((weight[k] - weight[y]) @ h, bias[y] - bias[k], np.inf)
        constraints = [LinearConstraint(*each) for each in (*rules, passes)]
        found = milp(distance[0], constraints=constraints, integrality=whole, bounds=Bounds())
        radii += [found.fun] * found.success
    return min(radii)


def relu_problem(seed, sizes):
    """A ReLU network that is centred on a sample, so that the other classes are near."""
    model = random_mlp(seed, nn.ReLU(), sizes).requires_grad_(False)
    x = torch.rand(1, sizes[0])
    model[-1].bias -= model(x)[0] - 2 * torch.eye(sizes[-1])[seed % sizes[-1]]
    return model, x, model(x).argmax(1)


def assert_counterexamples_hold(found, model, x, y, epsilon, norm="inf", clip=None):
    points, broken = found.counterexamples[found.broken], found.broken
    assert (model(points).argmax(1) != y[broken]).all()
    offsets = (points.double() - x[broken].double()).flatten(1)
    assert (offsets.norm(float(norm), dim=1) <= epsilon).all()
    assert clip is None or ((clip[0] <= points.double()) & (points.double() <= clip[1])).all()
    assert found.counterexamples[~broken].isnan().all()


SHAPES = [(8, 12, 2), (8, 8, 8, 3), (10, 6, 6, 6, 2), (3, 8, 8, 3)]
SEEDS = [*range(4), *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(4, 40))]


@pytest.mark.parametrize("seed", SEEDS)
def test_verdicts_equal_an_exact_solvers_on_both_sides_of_the_true_radius(seed):
    model, x, y = relu_problem(seed, SHAPES[seed % 4])
    clip = (-0.3, 1.3) if seed % 3 else None
    radius = exact_radius(model, x[0], *[clip] * bool(clip))
    if radius == math.inf:
        assert verify(model, x, y, 3.0, clip=clip).verdicts.tolist() == ["safe"]
        return
    inside, outside = (verify(model, x, y, share * radius, clip=clip) for share in (0.999, 1.001))
    assert [*inside.verdicts, *outside.verdicts] == ["safe", "broken"]
    assert_counterexamples_hold(outside, model, x, y, 1.001 * radius, clip=clip)


def reduced(model, x, y, threat, refine=math.inf):
    graph = Certifier(model, x, threat).graph
    regions = Propagation(graph, Region.around(x.double(), threat), refine).regions
    return reduce_network(graph, regions, y, threat.norm, x.device, Budget())


@pytest.mark.parametrize("seed", SEEDS[1:2] + SEEDS[4:20])
def test_without_attacks_the_search_proves_nothing_beyond_the_true_radius(seed):
    model, x, y = relu_problem(seed, SHAPES[1 + seed % 2])
    radius = exact_radius(model, x[0])
    if radius < math.inf:
        network = reduced(model, x, y, Threat(1.0001 * radius))
        margins = torch.full((len(network.bias) - network.units,), -math.inf)
        search = Search(network, margins, lambda *_: False, Budget(1.5e10))
        search.run()
        assert search.margins.min() < 0


@pytest.mark.parametrize(
    ("seed", "block"), list(enumerate(BLOCKS)), ids=lambda each: str(each).replace(" ", "_")
)
def test_no_point_is_below_the_bounds_of_slopes_and_branching(seed, block):
    activation = ACTIVATIONS[seed % len(ACTIVATIONS)]
    model, x = random_cnn(seed, [block], ENDS[seed % len(ENDS)], activation)
    threat = Threat(0.3, "2", (0.0, 1.0)) if seed % 3 == 0 else Threat(0.03)
    x, y = x[:1], model(x[:1]).argmax(1)
    with torch.no_grad():
        network = reduced(model, x, y, threat)
        rows = torch.arange(network.units, len(network.bias))
        tree = Tree(Dual(network, len(network.layers), Budget()), rows, torch.ones_like(rows))
        for _ in range(4):
            tree.grow(8)
    crown = Certifier(model, x, threat).margins(x, y, refine=True, layers=math.inf)
    assert (
        crown - 0.05 * crown.abs() - 0.01 <= tree.lowest.min() <= worst_found(model, x, y, threat)
    )


@pytest.mark.parametrize("activation", ACTIVATIONS, ids=str)
def test_a_reduced_network_computes_the_margins_of_the_real_one(activation):
    model, x = random_cnn(1, ["residual", "joined"], ENDS[0], activation)
    x, y = x[:1], torch.tensor([2])
    with torch.no_grad():
        network = reduced(model, x, y, Threat(0.2), refine=0)
        offsets = 2 * torch.rand(x.numel(), 5).double() - 1
        z = network.direct @ offsets + network.bias[:, None]
        smooth = not Dual(network, 1, Budget()).is_kink.all()
        for layer, span in zip(network.layers, network.spans, strict=True):
            assert ((layer.low[:, None] <= z[span]) & (z[span] <= layer.high[:, None])).all()
            z = z + network.links[:, span] @ (activation if smooth else torch.relu)(z[span])
        logits = model(network.inputs.points(offsets).float()).double()
    wanted = (logits[:, 2:] - logits[:, :2]).T
    torch.testing.assert_close(z[network.units :], wanted, atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("norm", ["inf", "2"])
@pytest.mark.parametrize("activation", [nn.ReLU(), nn.Hardtanh(), nn.Tanh(), nn.GELU()], ids=str)
def test_tightened_limits_hold_every_point_of_a_fine_grid(activation, norm):
    model, x = random_mlp(2, activation, (3, 8, 8, 8, 2)), torch.tensor([[0.2, 0.5, 0.9]])
    threat, side = Threat(0.7, norm, (0.0, 2.0)), torch.linspace(-0.7, 0.7, 29).double()
    points = threat.project(x.double(), x + torch.cartesian_prod(side, side, side))
    with torch.no_grad():
        loose = reduced(model, x, torch.tensor([0]), threat)
        search = Search(loose, torch.tensor([-math.inf]), lambda *_: False, Budget())
        search._tighten(1e9)
        network, margins = search.network, -model.double()(points).diff()
    z = network.direct @ ((points - network.inputs.origin) / network.inputs.scale).T
    z += network.bias[:, None]
    for layer, span in zip(network.layers, network.spans, strict=True):
        assert (layer.low[:, None] <= z[span]).all()
        assert (z[span] <= layer.high[:, None]).all()
        z += network.links[:, span] @ (torch.relu if isinstance(layer, Kinks) else activation)(
            z[span]
        )
    torch.testing.assert_close(z[-1:].T, margins, atol=1e-5, rtol=0)
    before, after = (
        (each.layers[-1].high - each.layers[-1].low).sum() for each in (loose, network)
    )
    assert after < before


def test_a_network_that_is_too_large_for_the_search_is_still_attacked(mixed, monkeypatch):
    model, x, y = mixed
    monkeypatch.setattr("rankwise.bounds.certificates.reducing.MAX_ENTRIES", 0)
    found = Certifier(model, x, Threat(0.1)).verify(x[:4], y[:4], attacked=x[:4])
    assert set(found.methods) - {""} == {"clean", "attack"}


def test_the_search_pays_for_rounding():
    model = nn.Sequential(nn.Linear(8, 2), nn.ReLU(), nn.Linear(2, 1), nn.Linear(1, 1))
    model.requires_grad_(False)
    # Exactly |x₁|, which fp32 rounds to a multiple of 8.
    model[0].weight.copy_(torch.tensor([[1.0], [-1]]) * torch.eye(8)[:1])
    for layer, bias in ((model[0], 0), (model[2], 2.0**26), (model[3], -(2.0**26))):
        layer.bias.fill_(bias)
    model[2].weight.fill_(1), model[3].weight.fill_(1)
    x, y = torch.full((1, 8), 8.0), torch.ones(1).long()
    network = reduced(model, x, y, Threat(4.5))
    rows = torch.tensor([network.units])
    assert model(x - 4.5) <= 0 < model.double()(x.double() - 4.5)
    assert Tree(Dual(network, 1, Budget()), rows, torch.ones_like(rows)).lowest < 0


@pytest.fixture(scope="module")
def mixed():
    """A network, and samples of which some need each method."""
    model = random_mlp(5, nn.ReLU(), (10, 24, 24, 3)).requires_grad_(False)
    x = torch.rand(24, 10)
    model[-1].bias -= model(x).mean(0)
    y = model(x).argmax(1)
    y[0] = (y[0] + 1) % 3
    return model, x, y


@pytest.mark.parametrize(("norm", "epsilon"), [("inf", 0.04), ("2", 0.2)])
def test_a_samples_result_does_not_depend_on_the_others(mixed, norm, epsilon):
    model, x, y = mixed
    options = {"norm": norm, "clip": (0, 1), "effort": 0.1}
    found = verify(model, x, y, epsilon, **options)
    assert {"clean", "attack"} < set(found.methods)
    assert {"slopes", "branching"} & set(found.methods)
    assert_counterexamples_hold(found, model, x, y, epsilon, norm, (0, 1))
    assert (found.margins <= worst_found(model, x, y, Threat(epsilon, norm, (0, 1)))).all()
    for rows in torch.arange(len(x)).flip(0).split(9):
        alone = verify(model, x[rows], y[rows], epsilon, **options)
        assert alone.methods.tolist() == found[rows].methods.tolist()
        torch.testing.assert_close(alone.work, found[rows].work)


def test_effort_and_seconds_limit_the_work(mixed):
    model, x, y = mixed
    none, full = (verify(model, x, y, 0.1, effort=effort) for effort in (0, 1))
    assert set(none.methods) <= {"", "clean", "intervals"}
    assert none.unknown.any()
    assert not full.unknown.any()
    assert verify(model, x, y, 0.1, effort=1e-3).work.max() < 2e-3
    assert verify(model, x, y, 0.1, seconds=0).verdicts.tolist() == none.verdicts.tolist()
    assert verify(model, x, y, 0.1, effort=0, seconds=60).safe.equal(full.safe)
    with pytest.raises(rankwise.InputError, match="seconds=-1"):
        verify(model, x, y, 0.1, seconds=-1)


@pytest.mark.parametrize("seed", [pytest.param(1, marks=pytest.mark.slow), 3])
def test_the_certified_radius_is_just_below_the_true_one(seed):
    model, x, y = relu_problem(seed, SHAPES[seed])
    right, wrong = certified_radius(model, x.repeat(2, 1), torch.cat([y, (y + 1) % 3]))
    assert 0.98 <= right / exact_radius(model, x[0]) <= 1
    assert wrong == 0


@pytest.mark.parametrize("activation", [nn.Sigmoid(), nn.Tanh()], ids=str)
def test_the_lines_around_an_s_shaped_curve_touch_it(activation):
    model = nn.Sequential(activation, nn.Linear(1, 1))
    operation = Certifier(model, torch.randn(3, 1), Threat(0.1)).graph.operations[0]
    box = Region.around(6 * torch.randn(300, 1).double(), Threat(8 * torch.rand(300, 1))).box
    z = box.low + 2 * box.radius * torch.linspace(0, 1, 2001).double()
    lines = operation.tangents(box, 9)
    for gaps in (
        activation(z) - lines.lower * z - lines.below,
        lines.upper * z + lines.above - activation(z),
    ):
        assert -1e-12 <= gaps.amin(2).min() <= gaps.amin(2).max() < 1e-4
