import math

import pytest
import torch
from hypothesis import assume, given, settings
from hypothesis import strategies as st
from torch import nn

from rankwise.bounds import conv_norm_bound, conv_operator_norm, conv_singular_values
from rankwise.errors import InputError
from rankwise.ops.convolution import Geometry, row_norm_sum, tap_gain
from rankwise.seeding import global_stream

pytestmark = pytest.mark.filterwarnings("ignore:Using padding='same'")


def dense(conv, size):
    """op(K), from the layer's own forward pass."""
    basis = torch.eye(conv.in_channels * math.prod(size), dtype=conv.weight.dtype)
    with torch.no_grad():
        return conv(basis.view(-1, conv.in_channels, *size)).flatten(1).T.double()


def layer(*args, seed=0, **kwargs):
    with global_stream(seed):
        return nn.Conv2d(*args, **kwargs, bias=False)


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


@st.composite
def layers(draw):
    groups, (inputs, outputs) = draw(st.integers(1, 2)), draw(pairs(1, 3))
    padding = draw(st.one_of(pairs(0, 4), st.sampled_from(["same", "valid"])))
    conv = layer(
        groups * inputs,
        groups * outputs,
        draw(pairs(1, 4)),
        stride=1 if padding == "same" else draw(pairs(1, 3)),
        padding=padding,
        dilation=draw(pairs(1, 2)),
        groups=groups,
        padding_mode=draw(st.sampled_from(["zeros", "circular", "reflect", "replicate"])),
        seed=draw(st.integers(0, 99)),
    )
    return conv.double(), draw(pairs(1, 8))


@settings(max_examples=120)
@given(layers())
def test_any_layer_agrees_with_its_dense_operator(case):
    conv, size = case
    try:
        matrix = dense(conv, size)
    except RuntimeError:
        with pytest.raises(InputError, match="too small"):
            conv_operator_norm(conv, size)
        assume(False)
    true, found = torch.linalg.matrix_norm(matrix, 2).item(), conv_operator_norm(conv, size)
    assert found == pytest.approx(true, rel=1e-4)
    assert conv_norm_bound(conv, size) >= max(true, found)
    kernel, geometry = conv.weight.detach(), Geometry.of(conv, size)
    assert row_norm_sum(kernel, geometry) == pytest.approx(matrix.norm(dim=1).sum().item())
    assert true <= tap_gain(geometry) * kernel.abs().sum() * (1 + 1e-12)


@pytest.mark.parametrize(
    ("size", "options"),
    [
        ((5, 6), {"padding": 1}),
        ((4, 5), {"padding": "same", "dilation": (2, 1), "groups": 2}),
        ((6, 9), {"padding": 1, "stride": (2, 3)}),
        ((1, 2), {"padding": 1}),
    ],
)
def test_all_singular_values_of_a_circular_layer(size, options):
    conv = layer(4, 6, 3, padding_mode="circular", **options).double()
    true = torch.linalg.svdvals(dense(conv, size))
    torch.testing.assert_close(conv_singular_values(conv, size), true)
    assert conv_operator_norm(conv, size) == pytest.approx(true[0].item(), rel=1e-5)
    assert conv_norm_bound(conv, size) == pytest.approx(true[0].item(), rel=1e-4)


def test_appendix_c_holds_on_a_torus_only():
    epsilon, k, c, d = 0.25, 3, 4, 12
    conv = layer(c, c, k, padding=1, padding_mode="circular")
    nn.init.constant_(conv.weight, epsilon)
    assert conv_operator_norm(conv, d) == pytest.approx(epsilon * k**2 * c)
    conv.padding_mode = "zeros"  # a tridiagonal matrix of ones along each axis
    edge = 1 + 2 * math.cos(math.pi / (d + 1))
    assert conv_operator_norm(conv, d) == pytest.approx(epsilon * c * edge**2, rel=1e-5)


@pytest.mark.parametrize("lead", [0, 3e-4, 1e-2])
def test_one_value_just_above_a_cluster(lead):
    conv = layer(32, 32, 1)
    diagonal = torch.cat([torch.tensor([1 + lead]), torch.ones(15), torch.linspace(0, 1, 16)])
    conv.weight.data = diagonal.diag()[:, :, None, None]
    assert conv_operator_norm(conv, 8) == pytest.approx(1 + lead, rel=2e-5)


@pytest.mark.parametrize("mode", ["zeros", "circular"])
@pytest.mark.parametrize("scale", [0, 1e-30, 1e30])
def test_the_norm_scales_with_the_kernel(mode, scale):
    conv = layer(2, 3, 3, padding=1, padding_mode=mode)
    before = conv_operator_norm(conv, 6)
    conv.weight.data *= scale
    assert conv_operator_norm(conv, 6) == pytest.approx(scale * before, rel=1e-5, abs=0)


def test_taps_that_see_only_padding_do_not_count():
    conv = layer(32, 32, 3, padding=1)
    conv.weight.data[:, :, 1, 1] = 1e-30 * torch.eye(32)
    assert conv_operator_norm(conv, 1) == pytest.approx(1e-30, rel=1e-5, abs=0)


def test_the_callers_state_neither_matters_nor_changes():
    conv = layer(3, 4, 3, padding=1).bfloat16()
    state = torch.get_rng_state()
    with torch.inference_mode(), torch.autocast("cpu"):
        found = conv_operator_norm(conv, (1, 3, 7, 6))
    assert torch.equal(state, torch.get_rng_state())
    assert found == conv_operator_norm(conv.double(), (7, 6))


@pytest.mark.parametrize("wrap", [nn.utils.spectral_norm, nn.utils.parametrizations.spectral_norm])
def test_a_reparametrized_layer_is_read_as_it_runs(wrap):
    conv = wrap(layer(2, 3, 3, padding=1))
    found = conv_operator_norm(conv, 5)
    assert conv.training
    true = torch.linalg.matrix_norm(dense(conv.eval(), (5, 5)), 2).item()
    assert found == pytest.approx(true, rel=1e-4)


@pytest.mark.parametrize(
    ("function", "conv", "size", "message"),
    [
        (conv_operator_norm, nn.ConvTranspose2d(1, 1, 3), 8, "ConvTranspose2d"),
        (conv_operator_norm, nn.LazyConv2d(1, 3), 8, "no weights yet"),
        (conv_operator_norm, layer(1, 1, 3), 2.5, "whole numbers"),
        (conv_norm_bound, layer(3, 1, 3), (8, 8, 3), "channels first"),
        (conv_singular_values, layer(1, 1, 3, padding=1), 8, "circular"),
    ],
)
def test_bad_input(function, conv, size, message):
    with pytest.raises(InputError, match=message):
        function(conv, size)
