"""Casts and plain tensors in a forward pass are certified like the layers that they equal."""

import threading

import pytest
import torch
from torch import nn
from torch.nn import functional

import rankwise
from rankwise.attacks.threat import Threat
from rankwise.bounds import certified_error, generalization_bounds
from rankwise.bounds.certificates import Certifier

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
    "filters": lambda m, x: functional.conv2d(x.view(-1, 1, 2, 2), m.filters, padding=1).flatten(1),
}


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
        (lambda m, x: x @ (x.transpose(0, 1) @ x), "`transpose`"),
    ],
)
def test_other_casts_products_and_branches_are_refused_by_name(step, named):
    with pytest.raises(rankwise.InputError, match=named):
        certified_error(Net(step), torch.rand(5, 4), torch.zeros(5).long(), 0.1)


def test_a_network_that_cannot_be_copied_is_refused_with_the_cause():
    model = Net(STEPS["float"])
    model.lock = threading.Lock()
    with pytest.raises(rankwise.InputError, match="lock"):
        certified_error(model, torch.rand(5, 4), torch.zeros(5).long(), 0.1)
