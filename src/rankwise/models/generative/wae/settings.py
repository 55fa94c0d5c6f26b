"""The `model.*` keys of WAE."""

from dataclasses import dataclass

from rankwise.models.generative.settings import WithRefiner
from rankwise.settings.fields import POSITIVE, setting


@dataclass
class Settings(WithRefiner):
    """The `model.*` keys of WAE."""

    mmd_bandwidth: float | None = setting(None, "Of J₂'s Gaussian kernel; null is 1.", POSITIVE)
