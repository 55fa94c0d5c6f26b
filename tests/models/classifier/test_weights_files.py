"""Finding a network's weights in a checkpoint, whatever wrapped it and whatever lies beside it."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from rankwise.errors import InputError
from rankwise.models.classifier.trained.weights import WRAPPERS, WeightsFile


def network(seed, first="body"):
    torch.manual_seed(seed)
    parts = {first: nn.Sequential(nn.Linear(2, 3), nn.BatchNorm1d(3)), "head": nn.Linear(3, 2)}
    model = nn.ModuleDict(parts)
    model[first](torch.randn(5, 2))
    return model


def prefixed(prefix, weights):
    return {prefix + name: values for name, values in weights.items()}


TRAINED, AVERAGE = network(1).state_dict(), network(2).state_dict()


@pytest.fixture(scope="module")
def load(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights") / "net.pt"

    def loaded(saved, key=None, into=None):
        torch.save(saved, path)
        into = into or network(0)
        WeightsFile(path).load_into(into, key)
        return list(into.state_dict().values())

    return loaded


def assert_equal(found, wanted):
    torch.testing.assert_close(found, list(wanted.values()), rtol=0, atol=0)


wrappers = st.lists(st.sampled_from(sorted(WRAPPERS)), max_size=2)


@given(wrappers, wrappers, wrappers, st.sampled_from(["body", "module"]), st.booleans())
def test_wrappers_may_lie_at_any_depth(load, outer, middle, inner, first, nested):
    wanted, saved = network(1, first).state_dict(), {}
    for name, values in wanted.items():
        top, *layer, last = name.split(".")
        saved[".".join([*outer, top, *middle * (top == first), *layer, *inner, last])] = values
    saved = {"model": saved, "epoch": torch.tensor(3)} if nested else saved
    assert_equal(load(saved, into=network(0, first)), wanted)


def test_the_network_itself_may_be_wrapped(load):
    model = network(0)
    model["body"] = nn.DataParallel(model["body"])
    assert_equal(load(TRAINED, into=model), TRAINED)


def test_a_part_that_is_really_called_module_keeps_its_own_weights(load):
    def build(seed):
        torch.manual_seed(seed)
        model = nn.Linear(2, 2)
        model.module = nn.Linear(2, 2)
        return model

    wanted = build(1).state_dict()
    for prefix in ("", "module.", "_orig_mod."):
        assert_equal(load(prefixed(prefix, wanted), into=build(0)), wanted)


@pytest.mark.parametrize(
    ("saved", "trained", "average"),
    [
        ({"ema": AVERAGE, "model": prefixed("module.", TRAINED), "epoch": 3}, "model", "ema"),
        ({"state_dict": prefixed("ema.", AVERAGE) | prefixed("net.", TRAINED)}, "net", "ema"),
        ({"state_dict": TRAINED, "state_dict_ema": AVERAGE}, "state_dict", "state_dict_ema"),
        (TRAINED | prefixed("ema.", AVERAGE), ".", "ema"),
        ({"module": TRAINED, "teacher": AVERAGE}, "module", "teacher"),
        ({"model": TRAINED, "swa": {"n": torch.ones(1), "module": AVERAGE}}, "model", "swa"),
        ({"members": [TRAINED, AVERAGE]}, "members.0", "1"),
    ],
)
def test_of_several_sets_none_is_guessed(load, saved, trained, average):
    with pytest.raises(InputError, match=r"several sets.*model\.weights_key="):
        load(saved)
    assert_equal(load(saved, trained), TRAINED)
    assert_equal(load(saved, average), AVERAGE)
    with pytest.raises(InputError, match="must name one"):
        load(saved, "student")


def test_an_average_of_the_parameters_alone_is_a_set_too(load):
    parameters = {name: AVERAGE[name] for name, _ in network(0).named_parameters()}
    saved = {"model": TRAINED, "ema": parameters}
    with pytest.raises(InputError, match="several sets"):
        load(saved)
    assert_equal(load(saved, "ema"), TRAINED | parameters)


def test_a_copy_or_another_network_raises_no_question(load):
    other = {name: torch.zeros(7) for name in TRAINED}
    assert_equal(load({"best": TRAINED, "last": TRAINED}), TRAINED)
    assert_equal(load({"critic": other, "classifier": TRAINED}), TRAINED)
    assert_equal(load({"n_averaged": torch.ones(())} | prefixed("module.", TRAINED)), TRAINED)


def test_a_missing_or_surplus_weight_is_named(load):
    with pytest.raises(InputError, match=r"`head\.bias` is absent in the file"):
        load({name: values for name, values in TRAINED.items() if name != "head.bias"})
    with pytest.raises(InputError, match=r"`tail\.bias` is \(1,\) in the file"):
        load({"model": TRAINED | {"tail.bias": torch.ones(1)}})
