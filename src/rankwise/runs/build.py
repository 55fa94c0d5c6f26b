"""Building data and networks from their `_target_`."""

from collections.abc import Iterator
from typing import Any

import torch
from hydra.errors import InstantiationException
from hydra.utils import instantiate
from torch import nn

import rankwise.data
import rankwise.nets
from rankwise.data.splits import Splits
from rankwise.errors import InputError
from rankwise.nets.layers import Shape
from rankwise.record.identity import Config

OWN_TARGETS = frozenset(
    f"{package.__name__}.{name}"
    for package in (rankwise.data, rankwise.nets)
    for name in package.__all__
)


def build(key: str, spec: Config, **arguments: Any) -> Any:
    """Call the `_target_` of the config node at `key` with its keys and `arguments`."""
    if "_target_" not in spec:
        raise InputError(f"{key} has no _target_. Name the function or class that builds it.")
    try:
        return instantiate(spec, _partial_=True, _convert_="all")(**arguments)
    except InputError as error:
        raise InputError(f"{key}: {error}" if key != "data" else str(error)) from None
    except (InstantiationException, TypeError) as error:
        cause = " ".join(str(error.__cause__ or error).splitlines())
        raise InputError(f"{key} cannot be built: {cause}. Check its _target_ and keys.") from None


def build_data(config: Config) -> Splits:
    spec = {key: value for key, value in config["data"].items() if key != "name"}
    return build("data", spec, seed=config["seed"])


def build_network(key: str, spec: Config, in_shape: Shape, out_shape: Shape) -> nn.Module:
    """Build a network, and try it on a batch so that a wrong shape is named before training."""
    network = build(key, spec, in_shape=in_shape, out_shape=out_shape)
    try:
        with torch.no_grad():
            found = tuple(network.eval()(torch.zeros(2, *in_shape)).shape[1:])
    except (RuntimeError, AttributeError) as error:
        raise InputError(f"{key} fails on samples of shape {in_shape}: {error}") from None
    if found != out_shape:
        raise InputError(f"{key} returns samples of shape {found}, and must return {out_shape}.")
    return network.train()


def refuse_foreign_code(config: Config) -> None:
    """A run folder can come from anyone, and building a `_target_` runs the code that it names."""
    foreign = sorted(set(_code_in(config)) - OWN_TARGETS)
    if foreign:
        raise InputError(
            f"This run would run code from outside rankwise: {', '.join(foreign)}. "
            "If you trust it, pass --trust-code, or trust_code=True in Python."
        )


def _code_in(node: Any) -> Iterator[str]:
    if isinstance(node, dict):
        for key, value in node.items():
            yield from [str(value)] if key == "_target_" else _code_in(value)
    elif isinstance(node, list):
        for value in node:
            yield from _code_in(value)
    elif isinstance(node, str) and "${" in node:  # a stored config is resolved, so ours have none
        yield node
