"""The families of models, by `model.family`."""

from typing import Any

from rankwise.errors import InputError
from rankwise.record.identity import Config
from rankwise.runs.classifier.family import ClassifierFamily
from rankwise.runs.family import Family
from rankwise.runs.lwgan.family import LwganFamily

FAMILIES: dict[str, Family[Any]] = {"lwgan": LwganFamily(), "classifier": ClassifierFamily()}


def family_of(config: Config) -> Family[Any]:
    name = config["model"]["family"]
    if name not in FAMILIES:
        raise InputError(
            f"model.family={name} is unknown. This rankwise has {', '.join(FAMILIES)}."
        )
    return FAMILIES[name]
