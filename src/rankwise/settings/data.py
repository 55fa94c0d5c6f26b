"""The `data.*` keys. All but `name` are passed to the `_target_`."""

from dataclasses import dataclass

from rankwise.settings.fields import POSITIVE, at_least, between, setting

FEATURES_AND_CLASSES = {"rankwise.data.two_spirals": (2, 2), "rankwise.data.mnist": (784, 10)}
"""By `_target_`, so that a classifier's sizes can be checked before any data is read."""

MIN_SAMPLES = 4
"""The MMD needs two points in each of two blocks."""


@dataclass
class DataSettings:
    name: str = "???"
    _target_: str = "???"
    root: str | None = setting(
        None, "Where data sets are kept. Default: `$RANKWISE_DATA`, else the user's cache folder."
    )
    n_train: int | None = setting(None, "Training samples; null is all.", at_least(MIN_SAMPLES))
    n_validation: int | None = setting(None, "Validation samples.", at_least(MIN_SAMPLES))
    n_test: int | None = setting(None, "Test samples.", at_least(MIN_SAMPLES))


@dataclass
class SampledSettings(DataSettings):
    n_train: int = setting(20_000, "Training samples.", at_least(MIN_SAMPLES))
    n_validation: int = setting(10_000, "Validation samples.", at_least(MIN_SAMPLES))
    n_test: int = setting(10_000, "Test samples.", at_least(MIN_SAMPLES))


@dataclass
class SpiralSettings(DataSettings):
    n_train: int = setting(5000, "Training samples.", at_least(MIN_SAMPLES))
    n_validation: int = setting(1000, "Validation samples.", at_least(MIN_SAMPLES))
    n_test: int = setting(1000, "Test samples.", at_least(MIN_SAMPLES))
    angle: float = setting(360.0, "Degrees that each arm turns through.", POSITIVE)
    scale: float = setting(3.0, "Multiplies the points. The arms are π times this apart.", POSITIVE)
    noise: float = setting(0.3, "The noise's standard deviation, before `scale`.", at_least(0))


@dataclass
class MnistSettings(DataSettings):
    digit: int | None = setting(None, "Use this digit alone.", between(0, 9))
