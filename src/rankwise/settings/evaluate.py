"""The keys that `rankwise evaluate` may change. The rest come from the stored run."""

from dataclasses import dataclass, field
from typing import Any

from rankwise.settings.data import MIN_SPLIT
from rankwise.settings.fields import at_least, setting
from rankwise.settings.run import DeviceSettings


@dataclass
class HeldOutSettings:
    root: str | None = None
    n_validation: int | None = setting(None, "Validation samples.", at_least(MIN_SPLIT))
    n_test: int | None = setting(None, "Test samples.", at_least(MIN_SPLIT))


@dataclass
class EvaluateSettings:
    evaluation: Any = None
    attack: Any = None
    data: HeldOutSettings = field(default_factory=HeldOutSettings)
    trainer: DeviceSettings = field(default_factory=DeviceSettings)
