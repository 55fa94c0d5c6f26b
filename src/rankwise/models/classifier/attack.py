"""From the `attack.*` keys to an attack."""

import math

import torch
from torch import Tensor

from rankwise.attacks.ascent import Fgsm
from rankwise.attacks.base import Attack
from rankwise.attacks.own import OFFERED, OwnAttack
from rankwise.attacks.threat import Threat
from rankwise.data.splits import Splits, is_image
from rankwise.models.parts import build, by_names, parameter_names, resolve
from rankwise.record.identity import Config
from rankwise.seeding import torch_stream
from rankwise.settings.run import RunSettings

NOT_ARGUMENTS = ("name", "epsilon", "norm", "fraction")
"""These keys make the threat, or choose the samples. The others go to the `_target_`."""


def value_range(data: Splits) -> tuple[float, float] | None:
    """The limits of the inputs: `data.range`, or else the pixels'. None if they have none."""
    layout = data.layout or {}
    if stated := layout.get("range"):
        return stated[0], stated[1]
    unbounded = layout.get("span") and math.isinf(layout["span"][0])
    return (0.0, 1.0) if is_image(data.shape) and not unbounded else None


def build_attack(spec: Config, data: Splits, run: RunSettings) -> Attack:
    """Build the attack that the `attack.*` keys in `spec` describe.

    `attack=none` is FGSM at ε = 0. Attacks stay within `data.range`, or the pixels' range.
    """
    threat = Threat(spec.get("epsilon", 0.0), spec.get("norm", "inf"), value_range(data))
    if spec["name"] == "none":
        return Fgsm(threat)
    arguments = {key: value for key, value in spec.items() if key not in NOT_ARGUMENTS}
    target = resolve("attack", arguments, run).func
    if isinstance(target, type) and issubclass(target, Attack):
        return build("attack", arguments, run, threat=threat)
    if isinstance(target, type):  # it may want the size when it is built, or when it is called
        wanted = parameter_names(target)[0] & {"epsilon", "norm"}
        arguments |= {name: getattr(threat, name) for name in wanted}
    return OwnAttack(threat, by_names("attack", arguments, run, OFFERED))


def attacked_samples(seed: int, spec: Config, n: int) -> Tensor:
    """A mask of the `n` training samples that are attacked in training: Equation 4.8's Sₐ.

    It is fixed for the whole run.
    """
    order = torch.randperm(n, generator=torch_stream(seed, "attacked"))
    return order < round(spec.get("fraction", 0.0) * n)
