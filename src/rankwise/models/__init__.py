"""The families of models. Each is a folder, which has up to three files with fixed names.

`settings.py` has `Settings`, `model.py` has `Model`, and `view.py` has `VIEW`. A folder without one
of them uses its parent's. Each loads on first use, because only `model.py` may import torch.
"""

from dataclasses import dataclass
from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from rankwise.errors import InputError
from rankwise.record.identity import Config
from rankwise.settings.model import ModelSettings

if TYPE_CHECKING:
    from rankwise.models.model import BaseModel
    from rankwise.report.runs import View


@dataclass(frozen=True)
class Family:
    """One kind of model: the folder under `models/` that defines it."""

    folder: str

    @property
    def settings(self) -> type[ModelSettings]:
        """The dataclass of the family's `model.*` keys."""
        return self._file("settings").Settings

    @property
    def model(self) -> type["BaseModel"]:
        """The class that builds, trains and measures the family's networks. It imports torch."""
        return self._file("model").Model

    @property
    def view(self) -> "View":
        """How the family's runs are summarised and shown in a report."""
        return self._file("view").VIEW

    def _file(self, name: str) -> Any:
        """Import the family's module `name`, or its parent's if it has none of its own."""
        own, parent = (f"{__name__}.{f}.{name}" for f in (self.folder, self.folder.split(".")[0]))
        return import_module(own if find_spec(own) else parent)


FAMILIES = {
    "lwgan": Family("generative.lwgan"),
    "iwgan": Family("generative.iwgan"),
    "wae": Family("generative.wae"),
    "wgan": Family("generative.wgan_gp"),
    "nested": Family("generative.nested"),
    "classifier": Family("classifier"),
    "cnn": Family("classifier.cnn"),
    "small_cnn": Family("classifier.small_cnn"),
    "trained": Family("classifier.trained"),
}
"""By `model.family`."""


def family_of(config: Config) -> Family:
    """The family that a config's `model.family` names. An unknown name is refused."""
    name = config["model"]["family"]
    if name not in FAMILIES:
        raise InputError(
            f"model.family={name} is unknown. This rankwise has {', '.join(FAMILIES)}."
        )
    return FAMILIES[name]


def views() -> dict[str, "View"]:
    """Each family's view, by `model.family`. `report/` is given these, and knows no model."""
    return {name: family.view for name, family in FAMILIES.items()}
