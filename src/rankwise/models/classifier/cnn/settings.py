"""The `model.*` and `evaluation.*` keys of the all-convolutional network."""

from dataclasses import dataclass
from typing import Any, ClassVar

from rankwise.models.classifier.settings import DROPOUT, AttackedEvaluation, TrainedHere
from rankwise.settings.fields import ACTIVATION, POSITIVE, PROBABILITY, Rule, at_least, setting


@dataclass
class CnnEvaluation(AttackedEvaluation):
    """The `evaluation.*` keys of a network that is measured by the size-free bounds."""

    margin: float = setting(1.0, "The margin of the size-free bounds' loss.", POSITIVE)
    loss_range: float | None = setting(
        None, "M, at which that loss is capped; null is 1.", POSITIVE
    )
    delta: float = setting(0.05, "δ: those bounds hold with probability 1 − δ.", PROBABILITY)


@dataclass
class Settings(TrainedHere):
    """The `model.*` keys of `all_conv`."""

    EVALUATION: ClassVar = CnnEvaluation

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

    def unused(self) -> tuple[str, ...]:
        """List the config keys that this model ignores. `model.pick` has its own schedule."""
        return (*super().unused(), *["model.lr_decay"] * bool(self.pick))
