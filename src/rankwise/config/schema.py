"""The typed keys of every data set and model, and the choices and recipes in conf/."""

from copy import deepcopy
from functools import cache
from importlib.resources import files
from typing import Any

from omegaconf import OmegaConf

from rankwise.models import FAMILIES
from rankwise.record.identity import Config, flatten
from rankwise.settings import data
from rankwise.settings.attack import AttackSettings
from rankwise.settings.fields import walk_settings
from rankwise.settings.run import RunSettings, WandbSettings

CONF = files("rankwise.conf")

DOMAINS = ("points", "digits", "images")
"""Vectors, 28 × 28 grey images, and any images. Each data set names its own."""
SIZES = ("small", "paper")

DATA_SCHEMAS: dict[str, type] = {
    "sampled": data.SampledSettings,
    "mnist": data.MnistSettings,
    "spiral": data.SpiralSettings,
    "cifar10": data.DataSettings,
    "celeba": data.CelebaSettings,
    "file": data.FileSettings,
}


def model_schema(family: str) -> dict[str, Any]:
    """Return the typed default `model` and `evaluation` settings of a family of models."""
    settings = FAMILIES[family].settings
    return {"model": settings(family=family), "evaluation": settings.EVALUATION()}


def choice_names(group: str) -> list[str]:
    """List the names of the choices that rankwise ships for a config group, such as `attack`."""
    if group in inline_choices():
        return list(inline_choices()[group])
    names = (file.name for file in CONF.joinpath(group).iterdir())
    return sorted(name.removesuffix(".yaml") for name in names if name.endswith(".yaml"))


def shipped_choices(group: str) -> dict[str, Any]:
    """Map the name of each choice that rankwise ships for a config group to a copy of its keys."""
    inline = inline_choices().get(group)
    return deepcopy(inline or {name: _read(f"{group}/{name}") for name in choice_names(group)})


def inline_choices() -> Config:
    """Read the groups whose choices all stand in conf/choices.yaml, and not in a file each."""
    return _read("choices")


@cache
def _read(name: str) -> Any:
    """Read conf/NAME.yaml as plain containers, which the caller must not change."""
    return OmegaConf.to_container(OmegaConf.create((CONF / f"{name}.yaml").read_text("utf-8")))


def read_recipe(name: str, domain: str, size: str) -> Config:
    """Return the config that conf/recipe/NAME.yaml gives for one domain and one size."""
    return deepcopy(_with_sections_applied(_read(f"recipe/{name}"), (domain, size)))


def _with_sections_applied(recipe: Config, chosen: tuple[str, ...]) -> Config:
    """Merge a recipe's sections for the `chosen` domain and size into what stands above them.

    The sections that are named after other domains and sizes are left out.
    """
    config: Config = {}
    for key, value in recipe.items():
        names = set(key.split(", "))
        if names.isdisjoint((*DOMAINS, *SIZES)):
            config = _merged(config, {key: value})
        elif not names.isdisjoint(chosen):
            config = _merged(config, _with_sections_applied(value, chosen))
    return config


def _merged(old: Any, new: Any) -> Any:
    """Return a recursive merge of two nested dicts, in which `new` wins.

    It is far quicker than OmegaConf's merge.
    """
    if not isinstance(old, dict) or not isinstance(new, dict):
        return new
    return old | {key: _merged(old.get(key), value) for key, value in new.items()}


@cache
def known_keys() -> dict[str, Any]:
    """Map each dotted key of every schema, whichever data or model it belongs to, to its type."""
    typed = [("", RunSettings()), ("attack.", AttackSettings()), ("logger.", WandbSettings())]
    typed += [("data.", schema()) for schema in DATA_SCHEMAS.values()]
    typed += [
        (f"{group}.", each) for name in FAMILIES for group, each in model_schema(name).items()
    ]
    free = {
        key: type(value)
        for group in ("loss", "optimizer", "scheduler", "callbacks")
        for node in shipped_choices(group).values()
        for key, value in flatten(node, f"{group}.").items()
    }
    return free | {
        key: about["type"]
        for prefix, each in typed
        for key, _, about in walk_settings(each, prefix)
    }
