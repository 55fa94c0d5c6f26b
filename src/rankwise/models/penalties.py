"""A user's own terms of the loss, from `model.penalties`."""

import math
from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor, nn

from rankwise.errors import InputError, first_line
from rankwise.models.parts import by_names
from rankwise.ops.modes import evaluating
from rankwise.ops.precision import no_autocast
from rankwise.settings.run import RunSettings
from rankwise.training.loss import Loss

OUR_COLUMNS = frozenset(
    [
        "step",
        "loss",
        "error",
        "validation_error",
        "adv_validation_error",
        "validation_loss",
        "train_error",
        "gap",
        *("round", "picked", "picked_error", "estimated_bound"),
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


class Penalties(nn.Module):
    """The weighted sum of a user's penalties, as a function of an objective's tensors."""

    def __init__(
        self, functions: list[nn.Module], weights: dict[str, float], networks: dict[str, Any]
    ) -> None:
        super().__init__()
        self.functions, self.weights, self.networks = nn.ModuleList(functions), weights, networks

    def forward(self, **tensors: Tensor) -> Loss:
        """The weighted sum in fp32, with each penalty's own value as a logged term."""
        with no_autocast(tensors["x"]):
            values = [
                each(**self.networks, **tensors).float().reshape(()) for each in self.functions
            ]
        terms = dict(zip(self.weights, values, strict=True))
        return Loss(torch.stack([w * terms[name] for name, w in self.weights.items()]).sum(), terms)


def build_penalties(run: RunSettings, nets: nn.Module, examples: Mapping[str, Any]) -> Penalties:
    """Build the penalties of `model.penalties`, and try each before training starts.

    `examples` has all that a penalty may ask for: the networks, and tensors of two samples.
    """
    specs = run.model.penalties
    functions = [_build_penalty(name, spec, run, examples) for name, spec in specs.items()]
    with evaluating(nets), torch.random.fork_rng(devices=[]):
        for name, function in zip(specs, functions, strict=True):
            _check_penalty(f"model.penalties.{name}", function, examples)
    networks = {name: net for name, net in examples.items() if isinstance(net, nn.Module)}
    return Penalties(functions, {name: spec["weight"] for name, spec in specs.items()}, networks)


def _build_penalty(
    name: str, spec: Any, run: RunSettings, examples: Mapping[str, Any]
) -> nn.Module:
    """Build the penalty `name`. A taken name, a bad weight and trainable parameters are refused."""
    key = f"model.penalties.{name}"
    if name in OUR_COLUMNS:
        raise InputError(f"{key}: metrics.csv has a column of that name already. Choose another.")
    weight = spec.get("weight") if isinstance(spec, dict) else None
    if isinstance(weight, bool) or not isinstance(weight, int | float) or not math.isfinite(weight):
        raise InputError(f"{key} needs a _target_ and a weight, as in {key}.weight=0.1.")
    spec = {item: value for item, value in spec.items() if item != "weight"}
    function = by_names(key, spec, run, examples)
    if any(p.requires_grad for p in function.parameters()):
        raise InputError(f"{key} has parameters, which nothing would train. Put them in a network.")
    return function


def _check_penalty(key: str, penalty: nn.Module, examples: Mapping[str, Any]) -> None:
    """Call a penalty on `examples`, and refuse it unless it returns a tensor of one number."""
    try:
        value = penalty(
            **{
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
    """Whether `value` is a floating-point tensor."""
    return isinstance(value, Tensor) and value.is_floating_point()
