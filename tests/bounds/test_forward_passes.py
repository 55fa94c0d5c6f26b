"""Casts and plain tensors in a forward pass are certified like the layers that they equal."""

import random
import threading
import types

import numpy as np
import pytest
import torch
from torch import nn
from torch.nn import functional

import rankwise
from rankwise.attacks.threat import Threat
from rankwise.bounds import certified_error, generalization_bounds
from rankwise.bounds.certificates import Certifier
from rankwise.bounds.certificates.graph import OperationGraph

SCALE = torch.tensor([2.0, -1, 0.5, 3])


class Net(nn.Module):
    """A linear classifier after `step`, which may use the plain tensors here."""

    def __init__(self, step):
        super().__init__()
        torch.manual_seed(0)
        self.step, self.last = step, nn.Linear(4, 2)
        self.scale, self.matrix, self.filters = SCALE, torch.randn(4, 4), torch.randn(1, 1, 3, 3)
        self.mask, self.whole = SCALE > 0, torch.tensor([3, 0, 2, 1])
        self.listed, self.computed = [SCALE], 2 * self.last.weight[0]

    def forward(self, x):
        return self.last(self.step(self, x))


STEPS = {
    "float": lambda m, x: x.float(),
    "double and back": lambda m, x: (x.double() * m.scale).float(),
    "to": lambda m, x: x.to(torch.float32).to("cpu").cpu(),
    "type": lambda m, x: x.type(torch.FloatTensor),
    "the weights' dtype": lambda m, x: x.to(m.last.weight.dtype).type_as(m.last.weight),
    "its own dtype": lambda m, x: x.to(dtype=x.dtype, device=x.device).type_as(x),
    "as_tensor": lambda m, x: torch.as_tensor(x, dtype=torch.float32),
    "if needed": lambda m, x: x * 2 if x.dtype == torch.float32 else x.float(),
    "by shape": lambda m, x: -x if x.dim() == 2 and (x + 1).shape[1] == 4 else x,
    "scale": lambda m, x: m.scale * x / m.scale[0] - m.listed[0],
    "global": lambda m, x: x * SCALE,
    "literal": lambda m, x: x * torch.tensor([1.0, 2, 3, 4]) + x.new_tensor([1, 0, 0, 1]),
    "moved": lambda m, x: (x - m.scale.to(x.device)) * m.scale.type_as(x) * m.scale.to(x),
    "in place": lambda m, x: x.clone().mul_(m.scale),
    "mask": lambda m, x: x * m.mask,
    "whole numbers": lambda m, x: x * m.whole / (m.whole + 1),
    "index": lambda m, x: x[:, m.whole],
    "computed": lambda m, x: x * m.computed,
    "matrix": lambda m, x: torch.mm(x @ m.matrix, m.matrix.T),
    "vector": lambda m, x: (x @ m.scale).unsqueeze(1).repeat(1, 4),
    "einsum": lambda m, x: torch.einsum("ij,bj->bi", m.matrix, x),
    "broadcast": lambda m, x: (x[:, :1] - m.scale) + x[:, 1:2] * m.scale,
    "linear": lambda m, x: functional.linear(x, m.matrix, bias=m.scale),
    "on the left": lambda m, x: (m.matrix @ x[:, :, None]).squeeze(2),
    "addmm": lambda m, x: torch.addmm(m.scale, x, m.matrix),
    "alpha": lambda m, x: torch.add(x, x.flip(1), alpha=3) + torch.sub(m.scale, x, alpha=2),
    "by its length": lambda m, x: x.view(len(x), 2, 2).mT.reshape(x.shape[0], -1),
    "by its size": lambda m, x: x.view(x.size(0), -1) + torch.ones(x.size(0), 4),
    "squeezed": lambda m, x: x.view(x.size(0), 4, 1).squeeze() * 2,
    "through a view": lambda m, x: (y := x.clone(), y[:, 1].mul_(3), y[:, 2:].zero_())[0],
    "an earlier view": lambda m, x: (y := x.clone(), z := y.view(-1, 4), y.add_(1), z)[1],
    "filled in": lambda m, x: (y := x.new_ones(x.size(0), 4), y[:, :2].copy_(x[:, 2:]))[0],
    "accumulated": lambda m, x: torch.zeros_like(x).add_(x).add_(x.roll(1, 1)),
    "reused": lambda m, x: (c := m.scale.clone(), y := x - c, c.add_(1), y * c)[3],
    "parts": lambda m, x: torch.stack(x.chunk(2, 1)[::-1], 2).flatten(1),
    "where": lambda m, x: torch.where(m.mask, x, 2 * x).masked_fill(~m.mask.flip(0), 0.5),
    "beside a dead end": lambda m, x: (x.exp(), x)[1],
    "filters": lambda m, x: functional.conv2d(x.view(-1, 1, 2, 2), m.filters, padding=1).flatten(1),
}


def bent(x):
    return x - 9 * (x - 1.05).relu()


def exact_margins(model, x, epsilon):
    """The labels, and the least lead of each, which for a linear model has a closed form."""
    points = x.clone().requires_grad_()
    lead = model(points).diff()[:, 0]
    (slope,) = torch.autograd.grad(lead.sum(), points, retain_graph=True)
    return (lead > 0).long(), (lead.abs() - epsilon * slope.abs().sum(1)).detach()


@pytest.mark.parametrize("name", STEPS)
def test_a_linear_network_gets_its_exact_margins(name):
    model, x = Net(STEPS[name]), torch.randn(20, 4)
    y, exact = exact_margins(model, x, 0.1)
    proved = Certifier(model, x, Threat(0.1)).margins(x, y, layers=torch.inf).float()
    assert (proved <= exact).all()
    torch.testing.assert_close(proved, exact, atol=1e-3, rtol=0)


@pytest.mark.parametrize("name", ["float", "the weights' dtype", "moved"])
def test_the_papers_bounds_pass_over_a_cast(name):
    same = (lambda m, x: (x - SCALE) * SCALE**2) if name == "moved" else lambda m, x: x
    x, y = torch.randn(20, 4), torch.arange(20) % 2
    found, wanted = (generalization_bounds(Net(step), x, y, 0.1) for step in (STEPS[name], same))
    assert found.theorem_4_2_1.value == pytest.approx(wanted.theorem_4_2_1.value)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_a_cast_to_half_precision_pays_for_its_rounding(dtype):
    model = Net(lambda m, x: x.to(dtype).float())
    model.last.load_state_dict({"weight": torch.eye(2, 4), "bias": torch.zeros(2)})
    spacing, y = torch.finfo(dtype).eps, torch.ones(1).long()
    x, size = 1 + spacing * torch.tensor([[0.4, 0.9, 0, 0]]), 0.2 * spacing
    assert model(x).diff() > 0 == model(x + size * torch.tensor([1, -1, 0, 0])).diff()
    assert Certifier(model, torch.eye(4), Threat(size)).margins(x, y, layers=torch.inf) < 0
    assert certified_error(model, x * torch.tensor([0.5, 1, 1, 1]), y, size) == 0


@pytest.mark.parametrize(
    ("head", "logits"),
    [
        (lambda z: z.sigmoid().clamp(1e-7, 1 - 1e-7), [0.5, 1, 2, 2000]),
        (lambda z: z.sigmoid().mean(1), [0.66]),  # this logit is nearly its own sigmoid
        (lambda z: 1 - (-z).sigmoid(), [0.66]),
        (functional.hardsigmoid, [0.955]),
    ],
)
def test_a_single_probability_is_not_proved_as_if_it_were_a_logit(head, logits):
    model, x = Net(lambda m, x: head(x)), torch.tensor(logits)[:, None]
    model.last = nn.Identity()
    assert model(x - 2).min() < 0.5
    with pytest.raises(rankwise.InputError, match=r"single output .* is a probability"):
        certified_error(model, x, torch.ones(len(x)).long(), 2)


def test_wrappers_are_looked_through():
    model, x = Net(STEPS["float"]), torch.randn(20, 4)
    y, exact = exact_margins(model, x, 0.1)
    wrapped = nn.Sequential(nn.DataParallel(model))
    assert certified_error(wrapped, x, y, 0.1) == pytest.approx((exact <= 0).float().mean())


@pytest.mark.parametrize(
    ("step", "named"),
    [
        (lambda m, x: x if x.max() > 0 else -x, "branches on its data"),
        (lambda m, x: x if x.shape[0] < 100 else -x, "size of the batch"),
        (lambda m, x: x.long().float(), "`long`"),
        (lambda m, x: x.to(torch.int32).float(), "`to`"),
        (lambda m, x: (x.half() * 3).float(), "`mul`"),
        (lambda m, x: x @ (x.transpose(0, 1) @ x), "`matmul`.*row for each sample"),
        (lambda m, x: x if x.size(0) == 64 else -x, "size of the batch"),
        (lambda m, x: x if len(x) < 100 else -x, "size of the batch"),
        (lambda m, x: x * x.shape[0], "size of the batch"),
        # These agree on the samples, and differ only away from them.
        (lambda m, x: bent(x) if len(x) == 1 else x, "size of the batch"),
        (lambda m, x: (bent(x) if len(x) == 1 else x).squeeze(), "size of the batch"),
        (lambda m, x: bent(x) if x.size(0) // 64 else x, "size of the batch"),
        (lambda m, x: bent(x) if x.shape[0] % 2 else x, "size of the batch"),
        (lambda m, x: bent(x) if x.T.size(1) > 64 else x, "size of the batch"),
        (lambda m, x: bent(x) if len(x.unbind()) > 64 else x, "size of the batch"),
        (lambda m, x: bent(x) if torch.ones_like(x).sum() > 64 else x, "size of the batch"),
        (lambda m, x: x.clamp_max(1 + x.numel()), "size of the batch"),
        (lambda m, x: x.minimum(SCALE.abs() + len(x)), "size of the batch"),
        (lambda m, x: x if max(x[0].tolist()) < 50 else -x, "tolist"),
        (lambda m, x: torch.from_numpy(x.detach().numpy().clip(-50, 50)), "numpy"),
        (lambda m, x: x if len(x[x > 50]) == 0 else -x, "branches on its data"),
        (lambda m, x: x.masked_fill(x > 50, 0), "`gt`"),
        (lambda m, x: x + 1e-9 * torch.randn(4), "`randn`"),
        (lambda m, x: x.flip(0), "row for each sample"),
        (lambda m, x: x.roll(1, 0) * 1e-9 + x, "row for each sample"),
        (lambda m, x: x.view(torch.int32).clone().view(torch.float32), "bytes"),
        (lambda m, x: x.sort(1).values, "`sort`"),
        (lambda m, x: x if torch.Tensor([x.max()]) < 50 else -x, "out of torch"),
        (lambda m, x: x * torch.LongTensor([(x.max() < 50).long()]), "out of torch"),
        (lambda m, x: x if x.new([x.max()]) < 50 else -x, "out of torch"),
        (lambda m, x: x * SCALE[[(row[0] > 50).long() for row in x], None], "out of torch"),
        (lambda m, x: x.detach().apply_(lambda value: min(value, 50)), "out of torch"),
        (lambda m, x: x if random.random() > 1e-9 else -x, "draws numbers"),
        (lambda m, x: x if np.random.rand() > 1e-9 else -x, "draws numbers"),
    ],
)
def test_other_casts_products_and_branches_are_refused_by_name(step, named):
    with pytest.raises(rankwise.InputError, match=named):
        certified_error(Net(step), torch.rand(5, 4), torch.zeros(5).long(), 0.1)


@pytest.mark.parametrize("make", [random.Random, np.random.default_rng, np.random.RandomState])
def test_a_layer_that_draws_from_its_own_generator_is_refused(make):
    model, x, y = Net(STEPS["float"]), torch.rand(5, 4), torch.zeros(5).long()
    model.rng = make(0)
    assert certified_error(model, x, y, 0.1) == certified_error(Net(STEPS["float"]), x, y, 0.1)
    model.step = lambda m, x: x if m.rng.random() > 1e-9 else -x
    with pytest.raises(rankwise.InputError, match="draws numbers"):
        certified_error(model, x, y, 0.1)


def test_only_a_pass_that_may_have_seen_the_batch_size_is_recorded_again():
    layers = nn.Conv2d(1, 2, 2), nn.BatchNorm2d(2), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()
    plain = nn.Sequential(*layers, nn.Dropout(), nn.Linear(2, 3)).eval()
    assert not OperationGraph(plain, torch.rand(3, 1, 3, 3)).counts_samples
    assert OperationGraph(Net(STEPS["by its size"]), torch.rand(3, 4)).counts_samples


def test_a_single_output_may_be_squeezed_after_asking_for_the_batch_size():
    model, x = Net(STEPS["by its size"]), torch.randn(20, 4)
    y, exact = exact_margins(model, x, 0.1)
    model.register_forward_hook(lambda module, inputs, z: (z[:, 1:] - z[:, :1]).squeeze())
    assert certified_error(model, x, y, 0.1) == pytest.approx((exact <= 0).float().mean())


def test_a_network_that_cannot_be_copied_is_refused_with_the_cause():
    model = Net(STEPS["float"])
    model.lock = threading.Lock()
    with pytest.raises(rankwise.InputError, match="lock"):
        certified_error(model, torch.rand(5, 4), torch.zeros(5).long(), 0.1)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda z: (z, z.exp()),
        lambda z: {"features": z.exp(), "logits": z},
        lambda z: types.SimpleNamespace(logits=z),
        lambda z: z.softmax(1),
    ],
)
def test_the_logits_are_found_in_any_output(wrap):
    model, x = Net(STEPS["float"]), torch.randn(20, 4)
    y, exact = exact_margins(model, x, 0.1)
    model.register_forward_hook(lambda module, inputs, output: wrap(output))
    assert certified_error(model, x, y, 0.1) == pytest.approx((exact <= 0).float().mean())


@pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning")
def test_torchscript_is_read_like_its_source():
    torch.manual_seed(0)
    layers = nn.Conv2d(1, 2, 2), nn.BatchNorm2d(2), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()
    model, x = nn.Sequential(*layers, nn.Linear(2, 3)).eval(), torch.rand(8, 1, 3, 3)
    wanted = Certifier(model, x, Threat(0.1)).margins(x, y := model(x).argmax(1))
    for twin in (torch.jit.script(model), torch.jit.trace(model, x)):
        torch.testing.assert_close(Certifier(twin, x, Threat(0.1)).margins(x, y), wanted)


def test_a_graph_that_is_trained_through_follows_computed_weights():
    torch.manual_seed(0)
    model, x = Net(lambda m, x: m.first(x) * m.gain.exp()), torch.randn(5, 4)
    model.first = nn.utils.parametrizations.weight_norm(nn.Linear(4, 4))
    model.gain = nn.Parameter(torch.zeros(4))
    with torch.no_grad():
        graph = OperationGraph(model.eval(), x[:3])
        for parameter in model.parameters():
            parameter += torch.randn_like(parameter)
    found, wanted = (torch.autograd.grad(f(x).sum(), [*model.parameters()]) for f in (graph, model))
    torch.testing.assert_close(found, wanted)
