"""The `attack.*` keys."""

import math
from dataclasses import dataclass
from typing import Any

from rankwise.errors import InputError
from rankwise.settings.fields import at_least, between, setting

NORMS = {"inf": "inf", "linf": "inf", "2": "2", "2.0": "2", "l2": "2"}


def parse_size(key: str, value: Any) -> float:
    """Read the length of an attack's ball or step, which may be a fraction such as 8/255.

    Anything but a finite number of at least 0 is refused, in a message that names `key`.
    """
    try:
        numerator, _, denominator = (
            value.partition("/") if isinstance(value, str) else (value, "", "")
        )
        size = float(numerator) / float(denominator or 1)
    except (TypeError, ValueError, ZeroDivisionError):
        size = math.nan
    if isinstance(value, bool) or not 0 <= size < math.inf:
        raise InputError(
            f"{key}={value} is not allowed: it must be a finite number of at least 0, such as 0.5 "
            "or 8/255."
        )
    return size


def parse_norm(key: str, value: Any) -> str:
    """Read an attack's norm in any of its spellings, and return `inf` or `2`."""
    if str(value).lower() not in NORMS:
        raise InputError(f"{key}={value} is not allowed: it must be inf or 2.")
    return NORMS[str(value).lower()]


@dataclass
class AttackSettings:
    """The keys that mean the same for each attack that has them. conf/attack/ gives the values."""

    epsilon: Any = setting(0.0, "ε, in the units that the network is given. `8/255` is accepted.")
    norm: Any = setting("inf", "The ball's norm: `inf` or `2`.")
    fraction: float = setting(
        1.0, "The share of training samples that are attacked (Equation 4.8).", between(0, 1)
    )
    steps: int = setting(1, "Gradient steps from each start.", at_least(1))
    step_size: Any = setting(None, "Their length; null is 2.5 ε / `steps`.")
    restarts: int = setting(1, "Random starts.", at_least(1))
    targets: int = setting(
        0, "The likeliest wrong classes to aim at as well, one by one (APGD-T).", at_least(0)
    )

    def normalise(self) -> None:
        """Turn ε and the step size into floats and the norm into `inf` or `2`, in place.

        Equal attacks so have equal configs. A value that cannot be read is refused.
        """
        self.epsilon = parse_size("attack.epsilon", self.epsilon)
        self.norm = parse_norm("attack.norm", self.norm)
        if self.step_size is not None:
            self.step_size = parse_size("attack.step_size", self.step_size)
