"""The `model.*` keys of the small CNN."""

from dataclasses import dataclass
from typing import Any, ClassVar

from rankwise.models.classifier.cnn.settings import CnnEvaluation
from rankwise.models.classifier.settings import RANK, TrainedHere
from rankwise.settings.fields import ACTIVATION, POSITIVE, SIZES, at_least, setting


@dataclass
class Settings(TrainedHere):
    EVALUATION: ClassVar = CnnEvaluation
    SIZED: ClassVar = False

    channels: list[int] = setting([16, 32], "Of each convolution, which halves the image.", SIZES)
    hidden: list[int] = setting([256], "The dense layers after them.", SIZES)
    spectral_norm: bool = setting(False, "Hold each layer at its operator norm `norm`.")
    rank: Any = setting(None, "One limit, or one for each layer; null is none.", RANK)
    activation: str = setting("relu", "relu, leaky_relu, elu, tanh or silu.", ACTIVATION)
    lr: float = setting(5e-3, "The learning rate, which falls to 0 along a cosine.", POSITIVE)
    pool: int | None = setting(None, "With `quantize`: first average such squares.", at_least(1))
    last_rank: int | None = setting(
        None, "With `quantize`: the last layer's limit, where `rank` gives none.", at_least(1)
    )
    contrast: int | None = setting(
        None, "c in a first step tanh(c·(x − ½)); 0 is none.", at_least(0)
    )
