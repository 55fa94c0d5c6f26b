"""What stays in fp32: an attacked input under bf16, and results where TF32 is on."""

import pytest
import torch
from torch import nn
from torch.utils._python_dispatch import TorchDispatchMode

from rankwise.attacks.modules import logits_of
from rankwise.models.classifier.algorithm import ClassifierTraining
from rankwise.models.classifier.model import Model
from rankwise.nets import AllConv, ConstrainedMlp, Quantized, SmallCnn
from rankwise.ops.precision import first_layer_in_fp32, no_tf32
from support import TINY_CLASSIFIER, without

aten = torch.ops.aten


class LayerTypes(TorchDispatchMode):
    """The dtype in which each linear layer or convolution runs."""

    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, function, _, arguments=(), options=None):
        output = function(*arguments, **options or {})
        if function in (aten.addmm.default, aten.convolution.default):
            self.seen.append(output.dtype)
        return output


@pytest.mark.parametrize("build", [ConstrainedMlp, AllConv])
def test_only_the_first_layer_of_our_networks_escapes_bf16(build):
    net = build((1, 8, 8), (2,), [4, 4] if build is ConstrainedMlp else 2)
    with torch.autocast("cpu", torch.bfloat16), LayerTypes() as types:
        net(torch.rand(3, 1, 8, 8))
    assert types.seen[0] == torch.float32
    assert set(types.seen[1:]) == {torch.bfloat16}


@pytest.mark.parametrize("channels", [[2], [2, 2]])
def test_the_small_cnn_takes_its_pixels_in_fp32(channels):
    net = SmallCnn((1, 8, 8), (2,), channels, [4])
    with torch.autocast("cpu", torch.bfloat16), LayerTypes() as types:
        net(torch.rand(3, 1, 8, 8))
    assert (types.seen[0], types.seen[-1]) == (torch.float32, torch.bfloat16)


def test_a_quantised_network_is_the_same_under_autocast():
    net, x = Quantized((1, 12, 12), (2,), [4], channels=[2]), torch.rand(3, 1, 12, 12)
    with torch.autocast("cpu", torch.bfloat16):
        logits = net(x)
    assert logits.equal(net(x))


def test_a_half_precision_network_that_casts_its_input_is_measured_in_fp32():
    class Halving(nn.Sequential):
        def forward(self, x):
            return super().forward(x.half())

    net, x = Halving(nn.Linear(3, 2)).half(), torch.rand(5, 3).half().float()
    torch.testing.assert_close(logits_of(net, x), x @ net[0].weight.float().T + net[0].bias)


def test_a_small_attack_survives_bf16_in_any_network():
    net, x = nn.Sequential(nn.Linear(1, 1), nn.Linear(1, 1)), torch.tensor([[5.0], [5.01]])
    for layer, bias in zip(net, (-5, 0), strict=True):
        layer.load_state_dict({"weight": torch.ones(1, 1), "bias": torch.full((1,), bias)})
    with torch.autocast("cpu", torch.bfloat16):
        with first_layer_in_fp32(net):
            with pytest.raises(RuntimeError, match="shapes"):
                net(torch.zeros(2, 3))
            kept = [net(x), net(x)]
        lost = net(x)
    assert lost.flatten().tolist() == [0, 0]
    for output in kept:
        assert output.dtype == torch.bfloat16
        assert output.flatten().tolist() == pytest.approx([0, 0.01], rel=0.01)


def test_a_users_network_trains_with_its_first_layer_in_fp32(train, monkeypatch):
    seen, loss = [], ClassifierTraining.loss

    def watched(*arguments):
        with LayerTypes() as types:
            found = loss(*arguments)
        seen.append(types.seen[-2:])  # the attack's passes come before
        return found

    monkeypatch.setattr(ClassifierTraining, "loss", watched)
    own = ["model.net._target_=rankwise.nets.mlp", "model.hidden=[4]", "attack=fgsm", "epochs=1"]
    train("run", *own, "trainer.precision=bf16-mixed", base=without("epochs", base=TINY_CLASSIFIER))
    assert seen
    assert all(types == [torch.float32, torch.bfloat16] for types in seen)


def uses_tf32():
    backends = torch.backends
    return [each.fp32_precision == "tf32" for each in (backends.cudnn.conv, backends.cuda.matmul)]


@pytest.mark.parametrize(("precision", "in_training"), [("32-true", False), ("bf16-mixed", True)])
def test_tf32_is_off_in_fp32_training_and_in_every_measurement(
    train, cli, monkeypatch, precision, in_training
):
    seen = {"loss": set(), "measure": set()}
    for owner, name in ((ClassifierTraining, "loss"), (Model, "measure")):

        def watched(*arguments, method=getattr(owner, name), name=name):  # noqa: B008
            seen[name].add(uses_tf32()[0])
            return method(*arguments)

        monkeypatch.setattr(owner, name, watched)
    cli("evaluate", train("run", f"trainer.precision={precision}", base=TINY_CLASSIFIER))
    assert seen == {"loss": {in_training}, "measure": {False}}
    assert torch.backends.cudnn.allow_tf32


@pytest.mark.parametrize("switches", ["older", "newer"])
def test_a_users_choice_of_tf32_is_suspended_and_comes_back(switches):
    net, seen = nn.Linear(2, 2), []
    net.register_forward_hook(lambda *_: seen.extend(uses_tf32()))
    with no_tf32():  # which puts the defaults back after this test
        if switches == "older":
            torch.backends.cudnn.allow_tf32 = True
            torch.set_float32_matmul_precision("high")
        else:
            torch.backends.cudnn.conv.fp32_precision = "tf32"
            torch.backends.cuda.matmul.fp32_precision = "tf32"
        logits_of(net, torch.zeros(3, 2))
        assert set(seen) == {False}
        assert uses_tf32() == [True, True]
    assert torch.backends.cudnn.allow_tf32
    assert torch.get_float32_matmul_precision() == "highest"
