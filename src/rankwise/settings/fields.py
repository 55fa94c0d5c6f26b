"""A setting with its description and its allowed values, and the check of both."""

import math
import re
from collections.abc import Callable, Iterator, Mapping
from copy import deepcopy
from dataclasses import dataclass, field, fields, is_dataclass
from functools import reduce
from types import UnionType
from typing import Any, get_args, get_origin

from rankwise.errors import InputError
from rankwise.settings.limits import LIMITS


@dataclass(frozen=True)
class Rule:
    """The values that a setting allows: a test, and the words for it."""

    accepts: Callable[[Any], bool]
    wanted: str
    """Completes "it must be ..."."""


def at_least(low: float) -> Rule:
    """Make the rule that a value is finite and at least `low`."""
    return Rule(lambda value: low <= value < math.inf, f"a finite number of at least {low}")


def between(low: float, high: float) -> Rule:
    """Make the rule that a value lies from `low` to `high`, both included."""
    return Rule(lambda value: low <= value <= high, f"between {low} and {high}")


def one_of(*choices: str) -> Rule:
    """Make the rule that a value is one of the `choices`."""
    return Rule(lambda value: value in choices, f"one of {', '.join(choices)}")


POSITIVE = Rule(lambda value: 0 < value < math.inf, "a finite number above 0")
PROBABILITY = Rule(lambda p: 0 < p < 1, "above 0 and below 1")
ACTIVATION = one_of("relu", "leaky_relu", "elu", "silu", "tanh")
SIZES = Rule(
    lambda sizes: all(type(size) is int and size > 0 for size in sizes),
    "a list of whole numbers of at least 1, such as [64,64]",
)


def setting(default: Any, doc: str, rule: Rule | None = None) -> Any:
    """Make a setting's dataclass field. `doc` is for the reference, and null passes any `rule`."""
    metadata = {"doc": doc, "rule": rule}
    if isinstance(default, list | dict):
        return field(default_factory=lambda: deepcopy(default), metadata=metadata)
    return field(default=default, metadata=metadata)


def walk_settings(settings: Any, prefix: str = "") -> Iterator[tuple[str, Any, Any]]:
    """Yield the dotted key, value and field metadata of every setting in a tree of dataclasses."""
    for item in fields(settings):
        key, value = prefix + item.name, getattr(settings, item.name)
        if is_dataclass(value):
            yield from walk_settings(value, f"{key}.")
        else:
            yield key, value, {**item.metadata, "type": item.type}


def check_rules(settings: Any, prefix: str = "") -> None:
    """Refuse any setting in a tree of dataclasses that breaks its rule or its upper limit."""
    for key, value, metadata in walk_settings(settings, prefix):
        rule = metadata.get("rule")
        if rule and value is not None and not rule.accepts(value):
            raise InputError(f"{key}={value} is not allowed: it must be {rule.wanted}.")
        if isinstance(value, int) and value > LIMITS.get(key, math.inf):
            raise InputError(f"{key}={value} is not allowed: the limit is {LIMITS[key]:,}.")


def assign(settings: Any, changes: Mapping[str, Any]) -> None:
    """Set these dotted keys of a tree of dataclasses, and check their types and rules."""
    types = {key: metadata["type"] for key, _, metadata in walk_settings(settings)}
    for key, given in changes.items():
        value = given.tolist() if hasattr(given, "tolist") else given
        value = list(value) if isinstance(value, tuple) else value
        kinds = get_args(types[key]) if isinstance(types[key], UnionType) else (types[key],)
        if Any not in kinds and type(value) not in [get_origin(each) or each for each in kinds]:
            raise InputError(f"{key}={value!r} is not allowed: it must be {kinds[0].__name__}.")
        *groups, name = key.split(".")
        setattr(reduce(getattr, groups, settings), name, value)
    check_rules(settings)


def override_key(override: str) -> str:
    """Return the key of an override: `model.lr` for `+model.lr=0.1`."""
    return override.partition("=")[0].lstrip("+~")


def expand_whole_numbers(text: str) -> str:
    """Write each whole number in `text` in plain digits: 1000 for 1e3 or 1000.0."""

    def whole(found: re.Match[str]) -> str:
        """Write a matched number in plain digits if it is whole, and leave it otherwise."""
        return str(int(number)) if (number := float(found[0])).is_integer() else found[0]

    return re.sub(r"(?<![\w.])\d+(\.\d*([eE]\+?\d+)?|[eE]\+?\d+)(?![\w.])", whole, text)
