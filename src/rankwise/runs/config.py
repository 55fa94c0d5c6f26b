"""From Hydra's composed config to checked settings. This is fast: it imports no torch."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import fields, is_dataclass
from typing import cast

from omegaconf import DictConfig, OmegaConf

from rankwise.errors import InputError
from rankwise.settings.classifier import ClassifierSettings
from rankwise.settings.data import SampledSettings
from rankwise.settings.fields import check_rules
from rankwise.settings.run import RunSettings

SHORTHANDS = ("hidden", "width", "activation", "spectral_norm", "norm", "rank", "dropout", "bias")
"""Keys of a model that only take effect through its networks' own keys."""

NETWORKS = ("encoder", "generator", "critic", "net")


def checked_settings(config: DictConfig, overrides: Sequence[str]) -> RunSettings:
    """`overrides` are the arguments that the user typed, as in "model.lambda3=0.1"."""
    typed = {override_key(override) for override in overrides}
    for group in ("data", "model", "attack", "evaluation", "logger"):
        if not is_dataclass(OmegaConf.get_type(config.get(group))):
            raise InputError(
                f"The config has no typed `{group}`. Choose one of the values that `rankwise train "
                "--help` lists, or start your own file with `defaults:` naming one of them."
            )
    _refuse_unknown_keys(config)
    _refuse_unused_shorthands(config.model, typed)
    settings = cast(RunSettings, OmegaConf.to_object(config))
    check_rules(settings)
    settings.model.check()
    settings.attack.check()
    _check_pairing(settings)
    _choose_budget(settings, typed)
    if not settings.out.strip():
        raise InputError("out= is empty. Name a folder, or leave it out to get a new one.")
    return settings


def override_key(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def unknown_key(key: str, known: Iterable[str], context: str = "") -> InputError:
    close = difflib.get_close_matches(key, sorted(known), n=1, cutoff=0.75)
    remedy = f"Did you mean {close[0]}?" if close else "`rankwise train --help` lists the keys."
    return InputError(f"There is no setting {key}{context}. {remedy}")


def _refuse_unknown_keys(node: DictConfig, prefix: str = "") -> None:
    """Hydra's `+key=value` gets past a schema, and nothing would read the key."""
    schema = OmegaConf.get_type(node)
    if not is_dataclass(schema):
        return
    known = [item.name for item in fields(schema)]
    for key in map(str, node):
        if key not in known:
            raise unknown_key(prefix + key, [prefix + name for name in known])
        if isinstance(node[key], DictConfig):
            _refuse_unknown_keys(node[key], f"{prefix}{key}.")


def _refuse_unused_shorthands(model: DictConfig, typed: set[str]) -> None:
    networks = [OmegaConf.to_yaml(model[name]) for name in NETWORKS if name in model]
    if not networks:
        return
    used = [key for key in SHORTHANDS if any(f"${{model.{key}}}" in text for text in networks)]
    for key in SHORTHANDS:
        if f"model.{key}" in typed and key not in used:
            instead = ", ".join(f"model.{name}" for name in used) or "their own keys"
            raise InputError(f"model.{key} has no effect on these networks. They follow {instead}.")


def _check_pairing(settings: RunSettings) -> None:
    data, model, attack = settings.data, settings.model, settings.attack
    if not isinstance(model, ClassifierSettings):
        if attack.name != "none":
            raise InputError(
                f"attack={attack.name} does not apply to model={model.name}, which is no "
                "classifier. Remove it, or choose a classifier such as model=nn_5_10_2."
            )
    elif isinstance(data, SampledSettings):
        raise InputError(
            f"model={model.name} is a classifier, and data={data.name} has no labels. "
            "Choose data=two_spirals or data=mnist."
        )
    elif getattr(data, "digit", None) is not None:
        raise InputError(
            f"data.digit leaves model={model.name} one class to tell apart. Remove it."
        )


def _choose_budget(settings: RunSettings, typed: set[str]) -> None:
    """A preset gives `steps` or `epochs`. Whichever the user typed replaces it."""
    if settings.steps is not None and settings.epochs is not None:
        if {"steps", "epochs"} & typed == {"steps"}:
            settings.epochs = None
        elif {"steps", "epochs"} & typed == {"epochs"}:
            settings.steps = None
        else:
            raise InputError("Both steps and epochs are set. Give one, or set the other to null.")
    if settings.steps is None and settings.epochs is None:
        raise InputError("Neither steps nor epochs is set. Give one of them.")
