"""The `model.*` keys of the classifiers of chapter 4."""

import math
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from rankwise.errors import InputError
from rankwise.settings.fields import ACTIVATION, POSITIVE, SIZES, Rule, setting
from rankwise.settings.model import PENALTIES, ModelSettings

CLASSIFIERS = ("classifier", "cnn", "trained")
"""The values of `model.family` that need labels and take attacks."""


def _one_or_each(accepts: Any, wanted: str) -> Rule:
    return Rule(
        lambda value: all(map(accepts, value if isinstance(value, list) else [value])),
        f"{wanted}, or a list with one for each weight matrix",
    )


NORM = _one_or_each(lambda c: type(c) in (int, float) and 0 < c < math.inf, "a number above 0")
RANK = _one_or_each(
    lambda r: r is None or (type(r) is int and r > 0), "null or a whole number of at least 1"
)
DROPOUT = Rule(lambda rate: 0 <= rate < 1, "at least 0 and below 1")


def for_each_layer(key: str, value: Any, sizes: list[int]) -> list[Any]:
    """One value for each weight matrix of a network whose layers, input included, have `sizes`."""
    matrices = len(sizes) - 1
    if isinstance(value, list) and len(value) != matrices:
        raise InputError(
            f"{key} has {len(value)} entries, and the network has {matrices} weight matrices: "
            "one for each hidden layer and one for the output. Give as many, or a single value."
        )
    return value if isinstance(value, list) else [value] * matrices


def rank_limits(rank: Any, sizes: list[int]) -> list[int | None]:
    limits = for_each_layer("model.rank", rank, sizes)
    for j, ((inputs, outputs), limit) in enumerate(
        zip(pairwise(sizes), limits, strict=True), start=1
    ):
        if limit is not None and limit > min(inputs, outputs):
            raise InputError(
                f"model.rank {limit} is above the size of layer {j}, whose matrix is {outputs} × "
                f"{inputs}. Give that layer at most {min(inputs, outputs)}, or null."
            )
    return limits


@dataclass
class ClassifierSettings(ModelSettings):
    name: str = "???"
    family: str = "classifier"

    hidden: list[int] = setting([5, 10, 2], "Hidden layer sizes; `[]` is a linear model.", SIZES)
    spectral_norm: bool = setting(True, "Hold each weight matrix at its spectral norm cⱼ.")
    norm: Any = setting(1.0, "cⱼ: one number, or one for each matrix.", NORM)
    rank: Any = setting(None, "rⱼ: one limit, or one for each matrix; null is none.", RANK)
    dropout: float = setting(0.0, "The rate after each hidden layer.", DROPOUT)
    activation: str = setting("elu", "elu, tanh, relu, leaky_relu or silu.", ACTIVATION)
    bias: bool = setting(True, "Layers have biases, which the bounds assume they do not.")
    net: dict[str, Any] = setting({}, "The network: a `_target_` and its arguments.")
    penalties: dict[str, Any] = setting({}, PENALTIES)
    lr: float = setting(1e-3, "Adam's learning rate.", POSITIVE)

    def check(self) -> None:
        if self.norm is None:
            raise InputError(
                "model.norm cannot be null. For no limit set model.spectral_norm=false."
            )
        if not self.spectral_norm and self.norm != 1:
            raise InputError("model.norm has no effect with model.spectral_norm=false. Remove one.")
        self.norm = [*map(float, self.norm)] if isinstance(self.norm, list) else float(self.norm)
