import copy

import pytest
import torch
from torch import nn

from rankwise.bounds import cnn_bounds, conv_operator_norm
from rankwise.errors import InputError
from rankwise.nets import all_conv
from rankwise.nets.all_conv import AllConv
from rankwise.seeding import global_stream, torch_stream

SHAPE = (3, 12, 9)


@pytest.fixture(autouse=True)
def seeded():
    with global_stream(0):
        yield


def norms(net):
    x, found = torch.zeros(1, *SHAPE), []
    for module in net.plain():
        if isinstance(module, nn.Conv2d):
            found.append(conv_operator_norm(module, x.shape))
        x = module(x)
    return found


def fit(net, x, y, steps):
    optimizer = torch.optim.Adam(net.parameters(), 3e-3)
    for _ in range(steps):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(net(x), y)
        loss.backward()
        optimizer.step()
    return loss.item()


@pytest.mark.parametrize("shape", [(1, 28, 28), (3, 64, 64), (2, 5, 17), (1, 1, 1)])
def test_the_plain_copy_is_the_network_in_evaluation(shape):
    net, x = AllConv(shape, (7,), 3, bias=True, activation="elu"), torch.rand(4, *shape)
    fit(net, x, torch.arange(4), 1)
    plain = net.plain()
    assert net.training
    assert sum(isinstance(module, nn.Conv2d) for module in plain) == 10
    torch.testing.assert_close(plain(x), net.eval()(x))


def test_it_learns_from_its_first_steps():
    net = AllConv(SHAPE, (4,), 8, dropout=0)
    assert fit(net, torch.rand(16, *SHAPE), torch.arange(16) % 4, 40) < 0.2


def test_dropout_follows_its_stream_and_keeps_the_mean():
    net, x = AllConv(SHAPE, (4,), 4, dropout=0.25), torch.rand(64, *SHAPE)
    masks = net.draw_masks(x, torch_stream(1))
    assert torch.equal(masks, net.draw_masks(x, torch_stream(1)))
    assert masks.mean().item() == pytest.approx(1, abs=0.03)
    assert not torch.equal(net.run(net.layers(), masks, x), net.run(net.layers(), None, x))


def test_unit_initialisation_meets_the_general_theorem():
    net, x = AllConv(SHAPE, (4,), 4, unit_init=True), torch.rand(5, *SHAPE)
    assert norms(net) == pytest.approx([1] * 10, rel=1e-4)
    found = cnn_bounds(net.plain(), net.plain(), x)
    assert found.theorem_3_1_root.broken == ()
    assert found.constants.nu < 1e-4
    assert found.constants.parameters == sum(p.numel() for p in net.parameters())
    assert found.constants.chi == pytest.approx((4 * x - 2).flatten(1).norm(dim=1).max().item())


def test_spectral_normalisation_holds_the_true_norm():
    net = AllConv(SHAPE, (4,), 4, spectral_norm=True, norm=2.0)
    fit(net, torch.rand(16, *SHAPE), torch.arange(16) % 4, 20)
    assert norms(net) == pytest.approx([2] * 10, rel=1e-4)
    with torch.autocast("cpu"):
        estimated = net.layers()
    for (kernel, _), (exact, _) in zip(estimated, net.eval().layers(), strict=True):
        assert kernel.dtype == torch.float32
        assert 1 - 1e-4 <= kernel.norm() / exact.norm() < 1.15


def test_evaluation_measures_once_and_changes_no_buffer(monkeypatch):
    net, x = AllConv(SHAPE, (4,), 2, spectral_norm=True).eval(), torch.rand(2, *SHAPE)
    state, calls = copy.deepcopy(net.state_dict()), []
    monkeypatch.setattr(all_conv, "operator_norm", lambda *_: calls.append(1) or 1.0)
    with torch.inference_mode():
        net(x)
    net(x).sum().backward()
    assert len(calls) == 10
    torch.testing.assert_close(net.state_dict(), state, rtol=0, atol=0)
    net.convs[0].conv.weight.data *= 2
    net(x)
    assert len(calls) == 11


@pytest.mark.parametrize(
    "bad", [{"in_shape": (5,)}, {"width": 0}, {"width": 1.5}, {"dropout": 1}, {"norm": [1, 2]}]
)
def test_bad_settings(bad):
    with pytest.raises(InputError, match="images" if "in_shape" in bad else next(iter(bad))):
        AllConv(**{"in_shape": SHAPE, "out_shape": (4,), "width": 2, **bad})
