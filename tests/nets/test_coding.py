import hashlib
import math
import random
import zipfile
from pathlib import Path

import numpy as np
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


def test_every_byte_is_as_the_release_of_format_2_wrote_it():
    """That release coded these with the library constriction 0.5. Six end in a padding word."""
    files = []
    for seed in range(300):
        stream = random.Random(seed)
        spread = stream.choice([0.5, 1.5, 6, 1000])
        numbers = [
            int(spread * (1 / (1 - stream.random())) ** 0.3 * (2 * stream.random() - 1))
            for _ in range(1 + seed)
        ]
        files.append(encode(linear(numbers, seed)))
    digest = "ef14b65bcd4a9dcd5d4ca27f860b10b13514b33eff6b98655fd0698c6c22965c"
    assert hashlib.sha256(b"".join(files)).hexdigest() == digest


def test_a_released_file_decodes_to_the_network_that_it_held():
    stored = Path(__file__).parents[1] / "released/format_2"
    content = zipfile.Path(stored / "runs.zip", "quantized/network.bin").read_bytes()
    with np.load(stored / "expected.npz") as expected, torch.no_grad():
        logits = decode(content).build()(torch.from_numpy(expected["quantized:x"]))
        np.testing.assert_allclose(logits, expected["quantized:logits"], rtol=1e-5, atol=1e-6)


def test_a_damaged_file_is_refused_or_is_the_code_of_another_network():
    content, refused = encode(linear([1, 0, -3, 12] * 5)), 0
    for bit in range(8 * len(content)):
        damaged = (int.from_bytes(content) ^ 1 << bit).to_bytes(len(content))
        try:
            assert encode(decode(damaged)) == damaged
        except ValueError:
            refused += 1
    assert refused > 4 * len(content)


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
