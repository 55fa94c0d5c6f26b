import math

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from rankwise.errors import InputError
from rankwise.nets import Quantized
from rankwise.nets.coding import ACTIVATIONS, decode, encode, read_network
from rankwise.nets.integer import IntegerNetwork, Plan, step_codes, step_sizes
from rankwise.nets.layers import ACTIVATIONS as OFFERED

NETWORKS = {
    "dense": ((3,), {"hidden": [5, 4], "activation": "elu"}),
    "limited": ((6,), {"hidden": [5], "spectral_norm": True, "norm": [2, 0.5], "rank": [2, None]}),
    "images": ((1, 28, 28), {"hidden": [], "channels": [4, 6], "pool": 2, "contrast": 4}),
    "deep": ((3, 17, 20), {"hidden": [7], "channels": [4, 3, 5], "rank": 2, "bias": False}),
}


def linear(numbers, step=1000):
    plan = Plan((len(numbers),), (), (1,), (0,), "relu", False, 1, 0)
    return IntegerNetwork(plan, [step], [numbers])


@pytest.mark.parametrize(("shape", "options"), NETWORKS.values(), ids=NETWORKS)
def test_the_file_decodes_to_the_trained_weights_bit_for_bit(shape, options):
    torch.manual_seed(0)
    net, x = Quantized(shape, (3,), **options).eval(), torch.rand(9, *shape)
    net.unrounded.data += 0.01 * torch.randn_like(net.unrounded)
    decoded = decode(encode(net.integers())).build()
    used = [tensor for layer in net.layers() for tensor in layer if tensor is not None]
    assert all(a.equal(b) for a, b in zip(used, decoded.parameters(), strict=True))
    assert decoded(x).equal(net(x))


def test_a_copy_is_rounded_and_leaves_the_training_as_it_was():
    net, x = Quantized((3,), (2,), [4]), torch.rand(5, 3)
    net.softness = 1.0
    soft, copy = net(x), net.plain()
    assert net(x).equal(soft)
    assert not copy(x).equal(soft)
    assert copy(x).equal(net.eval()(x))


def test_frozen_weights_stay_through_small_updates():
    net = Quantized((30,), (10,), [])
    net.freeze(0.5)
    before = net.unrounded.detach().clone()
    net.unrounded.data += 0.001
    net.freeze(0.5)
    assert (net.unrounded == before).float().mean().item() == pytest.approx(0.5, abs=0.01)


def test_norms_and_ranks_stay_within_their_limits():
    shape, options = NETWORKS["limited"]
    (first, _), (second, _) = Quantized(shape, (3,), **options).eval().layers()
    assert 0.984 * 2 < torch.linalg.matrix_norm(first, 2) <= 2
    assert 0.984 * 0.5 < torch.linalg.matrix_norm(second, 2) <= 0.5
    assert torch.linalg.matrix_rank(first) == 2


@given(
    st.lists(st.integers(-12, 12) | st.integers(-(10**9), 10**9), min_size=1), st.integers(0, 2047)
)
def test_any_numbers_come_back(numbers, step):
    assert decode(encode(linear(numbers, step))) == linear(numbers, step)


def test_the_length_is_near_the_entropy():
    stream = torch.Generator().manual_seed(0)
    numbers = torch.multinomial(torch.tensor([0.1, 0.8, 0.1]), 5000, True, generator=stream) - 1
    entropy = -sum(count * math.log2(count / 5000) for count in (numbers + 1).bincount().tolist())
    assert entropy < 8 * len(encode(linear(numbers.tolist()))) < entropy + 150


def test_format_1_stays_as_it_is():
    assert encode(linear([0, 0, 1, -2, 0, 40])).hex() == "0102f2054099f69bc097"


def test_no_file_is_the_start_of_another(tmp_path):
    content, path = encode(linear([1, 0, -3] * 9)), tmp_path / "network.bin"
    for other in [*(content[:end] for end in range(len(content))), content + bytes(4), b"\2\1abcd"]:
        path.write_bytes(other)
        with pytest.raises(InputError, match=r"network\.bin cannot be read: it"):
            read_network(path)


def test_every_step_and_activation_has_a_code():
    codes = torch.arange(2048)
    assert step_codes(step_sizes(codes)).long().equal(codes)
    assert set(ACTIVATIONS) == set(OFFERED)
