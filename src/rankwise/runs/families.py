"""The families of models, by `model.family`."""

from typing import Any

from rankwise.errors import InputError
from rankwise.record.identity import Config
from rankwise.runs.classifier.cnn import CnnFamily
from rankwise.runs.classifier.family import ClassifierFamily
from rankwise.runs.classifier.trained import TrainedFamily
from rankwise.runs.family import Family
from rankwise.runs.generative.lwgan import LwganFamily
from rankwise.runs.generative.nested import NestedFamily

ALL_TENSORS = ("codes", "reconstructed", "generated", "A")

FAMILIES: dict[str, Family[Any]] = {
    "lwgan": LwganFamily("lwgan.LwganModule", ALL_TENSORS),
    "iwgan": LwganFamily("lwgan.LwganModule", ALL_TENSORS),
    "wae": LwganFamily("baselines.WaeModule", ("codes", "reconstructed")),
    "wgan": LwganFamily("baselines.WganModule", ("generated",)),
    "nested": NestedFamily(),
    "classifier": ClassifierFamily(),
    "cnn": CnnFamily(),
    "trained": TrainedFamily(),
}


def family_of(config: Config) -> Family[Any]:
    name = config["model"]["family"]
    if name not in FAMILIES:
        raise InputError(
            f"model.family={name} is unknown. This rankwise has {', '.join(FAMILIES)}."
        )
    return FAMILIES[name]
