"""The `model.*` keys of the small CNN."""

from dataclasses import dataclass
from typing import Any, ClassVar

from rankwise.errors import InputError
from rankwise.models.classifier.cnn.settings import CnnEvaluation
from rankwise.models.classifier.settings import RANK, TrainedHere
from rankwise.record.result import ADAM
from rankwise.settings.fields import ACTIVATION, POSITIVE, SIZES, at_least, setting
from rankwise.settings.run import RunSettings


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
    muon_lr: float | None = setting(
        None, "Muon replaces plain Adam, with this rate for hidden weights; 0: no.", at_least(0)
    )
    pool: int | None = setting(None, "First average squares of so many pixels a side.", at_least(1))
    last_pool: int | None = setting(None, "The same, after the convolutions.", at_least(1))
    last_rank: int | None = setting(
        None, "With `quantize`: the last layer's limit, where `rank` gives none.", at_least(1)
    )
    contrast: int | None = setting(
        None, "c in a first step tanh(c·(x − ½)); 0 is none.", at_least(0)
    )

    def complete(self, run: RunSettings) -> None:
        """Make every trained classifier's checks, and pass any pooling on to the network."""
        super().complete(run)
        if self.quantize and self.last_pool:
            raise InputError("model.quantize=true takes no model.last_pool. Remove one.")
        if self.muon_lr and self.quantize:
            raise InputError("model.muon_lr has no effect under model.quantize.")
        if run.optimizer not in (None, ADAM):  # the user's optimiser trains all the weights
            self.muon_lr = None
        self.net |= {key: side for key in ("pool", "last_pool") if (side := getattr(self, key))}
