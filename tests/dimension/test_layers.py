"""The dimension through a network's layers, also of padded sequences."""

import pickle
from collections import UserDict

import numpy as np
import pytest
import torch
from torch import nn

import rankwise

pytestmark = pytest.mark.filterwarnings("ignore:These dimensions", "ignore:The PyTorch API")


class Encoder(nn.Module):
    """A transformer that is as wide as its padded sequences are long."""

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.embed = nn.Embedding(500, 16)
        self.body = nn.TransformerEncoder(nn.TransformerEncoderLayer(16, 2, 8, batch_first=True), 1)

    def forward(self, input_ids, attention_mask=None):
        hidden = None if attention_mask is None else attention_mask == 0
        return self.body(self.embed(input_ids), src_key_padding_mask=hidden)


LAYERS = ["embed", "body.layers.0.linear1", "body"]


def padded(ids, lengths, width, left=False):
    """As a tokenizer returns them, which is in a mapping that is no dict."""
    mask = torch.arange(width) < lengths[:, None]
    mask, full = mask.flip(1) if left else mask, torch.zeros(len(ids), width, dtype=torch.long)
    full[mask] = ids[torch.arange(ids.shape[1]) < lengths[:, None]]
    return UserDict(input_ids=full, attention_mask=mask.long())


def described(found):
    return {name: (each, each.range, each.grade) for name, each in found.items()}


def test_a_bottleneck_lowers_the_dimension_of_all_later_layers():
    torch.manual_seed(0)
    layers = [nn.Linear(4, 16), nn.Dropout(), nn.Linear(16, 2), nn.Linear(2, 9), nn.SiLU(True)]
    network, x = nn.Sequential(*layers), np.random.default_rng(0).normal(size=(400, 4))
    found = rankwise.layer_dimensions(network, x)
    assert found == {"input": 4, "0": 4, "1": 4, "2": 2, "3": 2, "4": 2}
    assert described(pickle.loads(pickle.dumps(found)))["4"] == (2, (2, 2), "firm")
    assert network.training
    assert not any(layer._forward_hooks for layer in layers)
    assert rankwise.layer_dimensions(network, {"input": x}, ["2"]) == {"input": 4, "2": 2}
    with pytest.raises(rankwise.InputError, match="no layer fc"):
        rankwise.layer_dimensions(network, x, ["fc"])


@pytest.mark.parametrize("left", [False, True])
def test_padding_changes_nothing_in_sequences_of_one_length(left):
    network, ids = Encoder(), torch.randint(1, 500, (150, 2))
    plain = rankwise.layer_dimensions(network, ids, LAYERS)
    found = rankwise.layer_dimensions(network, padded(ids, torch.full((150,), 2), 16, left), LAYERS)
    assert described(found) == {name: described(plain)[name] for name in LAYERS}


def test_the_length_of_a_sequence_does_not_hide_its_content():
    network, ids = Encoder(), torch.randint(1, 500, (200, 12))
    lengths = torch.randint(3, 13, (200,))
    with pytest.warns(UserWarning, match=r"not firm\. embed: \d+ \(range \d+ to \d+\), weak"):
        found = rankwise.layer_dimensions(network, padded(ids, lengths, 16), LAYERS)
    assert found["embed"].range[1] == 16
    assert min(found.values()) >= 7
    assert "200 distinct samples are few" in found["embed"].warnings
    lists = {key: value.tolist() for key, value in padded(ids, lengths, 24).items()}
    assert described(rankwise.layer_dimensions(network, lists, LAYERS, seed=1)) == described(found)
    assert torch.backends.mha.get_fastpath_enabled()


def test_equal_tokens_have_no_dimension_however_many_they_are():
    x = padded(torch.ones(30, 12, dtype=torch.long), torch.arange(30) % 12 + 1, 16)
    assert rankwise.layer_dimensions(Encoder(), x, ["embed"]) == {"embed": 0}


@pytest.mark.parametrize(
    ("x", "cause"),
    [
        ({"input_ids": [[1], [1, 2]] * 20}, "Pad any sequences"),
        ({"input_ids": [[1]] * 30, "attention_mask": [[1]] * 25}, r"\[25, 30\] rows"),
        ({"input_ids": [[1]] * 30, "attention_mask": [[0]] * 30}, "a 1 in every row"),
        ({}, "at least 20 samples"),
        (["a sentence"] * 30, "x is a list"),
    ],
)
def test_inputs_that_cannot_be_used_are_named(x, cause):
    with pytest.raises(rankwise.InputError, match=cause):
        rankwise.layer_dimensions(Encoder(), x)
