"""The `model.*` keys of the all-convolutional network, and of a network trained elsewhere."""

from dataclasses import dataclass
from typing import Any, ClassVar

from rankwise.errors import InputError
from rankwise.settings.classifier import DROPOUT, ClassifierSettings
from rankwise.settings.fields import ACTIVATION, POSITIVE, SIZES, Rule, at_least, setting
from rankwise.settings.model import ModelSettings


def _numbers(accepts: Any, wanted: str) -> Rule:
    def check(value: Any) -> bool:
        values = value if isinstance(value, list) else [value]
        return all(type(each) in (int, float) and accepts(each) for each in values)

    return Rule(check, f"{wanted}, or a list with one for each channel")


@dataclass
class CnnSettings(ClassifierSettings):
    family: str = "cnn"
    UNUSED: ClassVar[tuple[str, ...]] = ("hidden", "rank")

    width: int = setting(
        16, "Channels of the first layer; the last have four times as many.", at_least(1)
    )
    unit_init: bool = setting(False, "Start every layer at operator norm 1.")
    spectral_norm: bool = setting(False, "Hold each convolution at its true operator norm `norm`.")
    norm: Any = setting(
        1.0, "That norm.", Rule(lambda c: type(c) in (int, float) and c > 0, "above 0")
    )
    dropout: float = setting(0.1, "The rate after layers 3 and 6.", DROPOUT)
    activation: str = setting("relu", "relu, leaky_relu, elu, tanh or silu.", ACTIVATION)
    bias: bool = setting(False, "Layers have biases, which the bounds assume they do not.")
    lr_decay: float = setting(
        0.85,
        "Multiplies the learning rate after each epoch.",
        Rule(lambda r: 0 < r <= 1, "above 0 and at most 1"),
    )


@dataclass
class TrainedSettings(ModelSettings):
    name: str = "trained"
    family: str = "trained"
    net: dict[str, Any] = setting({}, "The network: a `_target_` and its arguments.")
    weights: str | None = setting(None, "Its state dict, as saved by `torch.save`.")
    initial: str | None = setting(None, "Its state dict before training, for the size-free bounds.")
    mean: Any = setting(None, "Subtracted from its inputs.", _numbers(lambda _: True, "a number"))
    std: Any = setting(None, "Divides its inputs.", _numbers(POSITIVE.accepts, "a number above 0"))
    input_shape: list[int] | None = setting(None, "Reshape each sample to this first.", SIZES)

    def check(self) -> None:
        if not self.weights or not self.net.get("_target_"):
            raise InputError(
                "Name a run, or a network and its weights, as in "
                "model.net._target_=my_module.Net model.weights=net.pt"
            )
