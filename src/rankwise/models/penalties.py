"""A user's own terms of the loss, from `model.penalties`."""

import inspect
import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from rankwise.attacks.modules import evaluating
from rankwise.errors import InputError, first_line
from rankwise.models.parts import build, parameter_names, resolve
from rankwise.ops.precision import no_autocast
from rankwise.record.identity import Config
from rankwise.training.loss import Extra, Loss

OUR_COLUMNS = frozenset(
    [
        "step",
        "loss",
        "error",
        "validation_error",
        "train_error",
        "gap",
        "distance",
        "reconstruction",
        "critic_gap",
        "critic_loss",
        "gradient_penalty",
        "mmd",
        "nuclear_norm",
        "duality_gap",
        "risk",
        "rank",
        "denoising",
    ]
)


class _Penalty(NamedTuple):
    name: str
    weight: float
    function: Callable[..., Tensor]
    asks_for: set[str]

    def __call__(self, at_hand: Mapping[str, Any]) -> Tensor:
        return self.function(**{name: at_hand[name] for name in self.asks_for})


def build_penalties(config: Config, nets: nn.Module, examples: Mapping[str, Any]) -> Extra:
    """`examples` has all that a penalty may ask for: the networks, and tensors of two samples."""
    specs = config["model"].get("penalties") or {}
    penalties = [_build(name, spec, config, examples) for name, spec in specs.items()]
    with evaluating(nets), torch.random.fork_rng(devices=[]):
        for penalty in penalties:
            _try(penalty, examples)
    networks = {name: net for name, net in examples.items() if isinstance(net, nn.Module)}

    def extra(**tensors: Tensor) -> Loss:
        with no_autocast(tensors["x"]):
            terms = {each.name: each(networks | tensors).float().reshape(()) for each in penalties}
        return Loss(
            torch.stack([each.weight * terms[each.name] for each in penalties]).sum(), terms
        )

    return extra if penalties else None


def _build(name: str, spec: Any, config: Config, examples: Mapping[str, Any]) -> _Penalty:
    key = f"model.penalties.{name}"
    if name in OUR_COLUMNS:
        raise InputError(f"{key}: metrics.csv has a column of that name already. Choose another.")
    weight = spec.get("weight") if isinstance(spec, dict) else None
    if isinstance(weight, bool) or not isinstance(weight, int | float) or not math.isfinite(weight):
        raise InputError(f"{key} needs a _target_ and a weight, as in {key}.weight=0.1.")
    spec = {item: value for item, value in spec.items() if item != "weight"}
    function: Any = resolve(key, spec, config)
    if inspect.isclass(function.func):
        function = build(key, spec, config)
    if isinstance(function, nn.Module) and any(p.requires_grad for p in function.parameters()):
        raise InputError(f"{key} has parameters, which nothing would train. Put them in a network.")
    named, takes_any = parameter_names(getattr(function, "forward", function))
    given = set(function.keywords) if isinstance(function, partial) else set()
    return _Penalty(
        name, weight, function, {*examples} & ({*examples} if takes_any else named) - given
    )


def _try(penalty: _Penalty, examples: Mapping[str, Any]) -> None:
    key = f"model.penalties.{penalty.name}"
    try:
        value = penalty(
            {
                name: each.clone().requires_grad_() if _is_float(each) else each
                for name, each in examples.items()
            }
        )
    except Exception as error:  # it is the user's own function
        raise InputError(
            f"{key} fails: {type(error).__name__}: {first_line(error)}. With this model, a penalty "
            f"may take any of {', '.join(examples)}."
        ) from None
    if not isinstance(value, Tensor) or value.numel() != 1:
        found = f"shape {tuple(value.shape)}" if isinstance(value, Tensor) else type(value).__name__
        raise InputError(f"{key} returns {found}. It must return a tensor of one number: a mean.")


def _is_float(value: Any) -> bool:
    return isinstance(value, Tensor) and value.is_floating_point()
