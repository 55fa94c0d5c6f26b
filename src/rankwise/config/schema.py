"""What the files in conf/ name and Hydra cannot find there: the typed configs, and the recipes."""

from copy import deepcopy
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from itertools import product
from textwrap import fill
from typing import Any

from hydra.core.config_store import ConfigStore
from omegaconf import OmegaConf

from rankwise.models import FAMILIES
from rankwise.record.identity import Config, flatten
from rankwise.settings import data
from rankwise.settings.attack import AttackSettings
from rankwise.settings.fields import walk
from rankwise.settings.run import RunSettings, WandbSettings

CONF = files("rankwise.conf")

DOMAINS = ("points", "digits", "images")
"""Vectors, 28 × 28 grey images, and any images. Each data set names its own."""
SIZES = ("small", "paper")

CHOSEN_FOR_THE_USER = ("image_file", "trained")
"""By `data=file` and by `rankwise evaluate`, so the help does not offer them."""

SCHEMAS: dict[str, dict[str, type]] = {
    "data": {
        "sampled": data.SampledSettings,
        "mnist": data.MnistSettings,
        "spiral": data.SpiralSettings,
        "cifar10": data.DataSettings,
        "celeba": data.CelebaSettings,
        "file": data.FileSettings,
    },
}


@cache
def register_schemas() -> None:
    OmegaConf.register_new_resolver("rankwise_choices", listed_choices, replace=True)
    OmegaConf.register_new_resolver("if_quantized", if_quantized, replace=True)
    OmegaConf.register_new_resolver("if_attacked", if_attacked, replace=True)
    OmegaConf.register_new_resolver("if_contrast", if_contrast, replace=True)
    # Hydra copies its sources whenever it composes a config or lists a group. The whole store
    # would go with them, though it hands out copies of its own: ten seconds for `--help`.
    ConfigStore.__deepcopy__ = lambda self, memo: self  # type: ignore[attr-defined]
    store = ConfigStore.instance().store
    store("run_schema", RunSettings)
    # If train.yaml made these choices itself, an experiment file could not override them.
    plugins = [{f"override /hydra/{kind}": "rankwise"} for kind in ("sweeper", "launcher")]
    store("own_plugins", {"defaults": plugins})
    for group, schemas in SCHEMAS.items():
        for name, schema in schemas.items():
            store(f"{name}_schema", schema, group)
    for name in FAMILIES:
        store(f"{name}_schema", model_schema(name), "model", package="_global_")
    for group, options in choices().items():
        for name, node in options.items():
            store(name, {group: node}, group, package="_global_")
    for domain in DOMAINS:
        store(domain, {}, "domain")
    for (name, table), chosen in product(shipped("recipe").items(), product(DOMAINS, SIZES)):
        store("_".join([name, *chosen]), recipe(table, chosen), "recipe", package="_global_")


def if_quantized(value: Any, *otherwise: Any, _root_: Any, _parent_: Any, _node_: Any) -> Any:
    """A recipe's value under `model.quantize`. Otherwise its second, or else the key's default."""
    if not _root_.model.quantize:
        schema: Any = OmegaConf.get_type(_parent_)
        value = otherwise[0] if otherwise else getattr(schema(), _node_._key())
    return OmegaConf.create(value) if isinstance(value, list) else value


def if_attacked(value: Any, otherwise: Any, *, _root_: Any) -> Any:
    return otherwise if _root_.attack.name == "none" else value


def if_contrast(value: Any, otherwise: Any, *, _root_: Any) -> Any:
    """For a network with a contrast step. A quantized one has no room for more than its task."""
    model = _root_.model
    return value if "contrast" in model and model.contrast and not model.quantize else otherwise


def model_schema(family: str) -> dict[str, Any]:
    settings = FAMILIES[family].settings
    return {"model": settings(family=family), "evaluation": settings.EVALUATION()}


def shipped(group: str) -> dict[str, Any]:
    """The content of each of a group's choices, by its name."""
    return deepcopy(choices().get(group) or _files_in(group))


@cache
def _files_in(group: str) -> dict[str, Any]:
    found = sorted(CONF.joinpath(group).iterdir(), key=lambda file: file.name)
    return {file.name[:-5]: _read(file) for file in found if file.name.endswith(".yaml")}


@cache
def choices() -> Config:
    return _read(CONF / "choices.yaml")


def _read(file: Traversable) -> Any:
    return OmegaConf.to_container(OmegaConf.create(file.read_text("utf-8")))


def listed_choices() -> str:
    """For the help text. Hydra's own list would show the schemas, recipes and domains too."""
    lines = []
    for group in ("data", "model", "attack", "loss", *choices(), "logger"):
        names = ", ".join(name for name in shipped(group) if name not in CHOSEN_FOR_THE_USER)
        lines.append(fill(names, 90, initial_indent=f"  {group:11}", subsequent_indent=" " * 13))
    return "\n".join(lines)


def recipe(table: Config, chosen: tuple[str, ...]) -> Config:
    """A recipe file is a config with sections named after domains and sizes.

    The sections of the `chosen` ones change what stands above them, and the others are left out.
    """
    config: Config = {}
    for key, value in table.items():
        names = set(key.split(", "))
        if names.isdisjoint((*DOMAINS, *SIZES)):
            config = _merged(config, {key: value})
        elif not names.isdisjoint(chosen):
            config = _merged(config, recipe(value, chosen))
    return config


def _merged(old: Any, new: Any) -> Any:
    """OmegaConf's merge would add half a second to every start."""
    if not isinstance(old, dict) or not isinstance(new, dict):
        return new
    return old | {key: _merged(old.get(key), value) for key, value in new.items()}


@cache
def known_keys() -> dict[str, Any]:
    """The type of each dotted key of every schema, whichever data or model it belongs to."""
    typed = [("", RunSettings()), ("attack.", AttackSettings()), ("logger.", WandbSettings())]
    typed += [(f"{group}.", each()) for group, own in SCHEMAS.items() for each in own.values()]
    typed += [
        (f"{group}.", each) for name in FAMILIES for group, each in model_schema(name).items()
    ]
    free = {
        key: type(value)
        for group in ("loss", "optimizer", "scheduler", "callbacks")
        for node in shipped(group).values()
        for key, value in flatten(node, f"{group}.").items()
    }
    return free | {
        key: about["type"] for prefix, each in typed for key, _, about in walk(each, prefix)
    }
