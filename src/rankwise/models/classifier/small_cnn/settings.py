"""The `model.*` keys of the small CNN."""

from dataclasses import dataclass
from typing import Any, ClassVar

from rankwise.models.classifier.cnn.settings import CnnEvaluation
from rankwise.models.classifier.settings import RANK, TrainedHere
from rankwise.settings.fields import ACTIVATION, POSITIVE, SIZES, at_least, setting


@dataclass
class Settings(TrainedHere):
    """The `model.*` keys of the small CNN.

    Under `quantize` it has a much smaller layout, whose defaults are in
    `conf/model/small_cnn.yaml`. It stretches the contrast (`contrast`), so that a small attack
    hardly moves a black or white pixel, and averages squares of pixels (`pool`). Its 3 × 3
    convolutions (`channels`) have a 2 × 2 maximum after the first and the last. Its last layer has
    a low rank (`last_rank`), which many classes need raised. Under an attack, which makes a step
    several times dearer, it takes fewer epochs.
    """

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
