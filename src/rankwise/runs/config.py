"""From Hydra's composed config to checked settings. This is fast: it imports no torch."""

import difflib
import logging
import re
from collections.abc import Iterable, Sequence
from dataclasses import asdict, fields, is_dataclass
from importlib.resources import files
from pathlib import Path
from typing import cast

from hydra.conf import RuntimeConf
from hydra.core.override_parser.types import Quote, QuotedString
from omegaconf import DictConfig, OmegaConf

from rankwise.errors import InputError
from rankwise.runs import completion
from rankwise.runs.own_code import own_modules, source_record
from rankwise.settings.classifier import CLASSIFIERS, for_each_layer, rank_limits
from rankwise.settings.data import FEATURES_AND_CLASSES, CelebaSettings, SampledSettings
from rankwise.settings.fields import check_rules
from rankwise.settings.run import RunSettings

log = logging.getLogger(__name__)

SHORTHANDS = (
    "hidden",
    "width",
    "activation",
    "spectral_norm",
    "norm",
    "rank",
    "dropout",
    "bias",
    "unit_init",
)
"""Keys of a model that only take effect through its networks' own keys."""

NETWORKS = ("encoder", "generator", "critic", "net")


def checked_settings(
    config: DictConfig, overrides: Sequence[str], folders: Sequence[str]
) -> RunSettings:
    """`overrides` are as the user typed them, and `folders` are any --config-dir."""
    typed = {override_key(override) for override in overrides}
    for group in ("data", "model", "attack", "evaluation", "logger"):
        own_data = (
            group == "data" and isinstance(config.data, DictConfig) and "_target_" in config.data
        )
        if not own_data and not is_dataclass(OmegaConf.get_type(config.get(group))):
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
    completion.complete(settings, typed)
    _check_pairing(settings)
    _check_layers(settings)
    if (
        settings.batch_size % settings.trainer.ranks
        or settings.batch_size < 2 * settings.trainer.ranks
    ):
        raise InputError(
            f"batch_size={settings.batch_size} cannot be shared by {settings.trainer.ranks} "
            "devices. Make it a multiple of their number, with at least 2 samples for each."
        )
    if not settings.out.strip():
        raise InputError("out= is empty. Name a folder, or leave it out to get a new one.")
    _record_origin(settings, overrides, folders)
    return settings


def _record_origin(settings: RunSettings, overrides: Sequence[str], folders: Sequence[str]) -> None:
    """The command leaves out the keys that tie a job to its folder and its sweep."""
    own = [t for t in overrides if not re.fullmatch("out|sweep|hydra[./].*", override_key(t))]
    settings.command = ["rankwise", "train", *(f"--config-dir={path}" for path in folders), *own]
    parts = {"data": asdict(settings.data), "model": asdict(settings.model)}
    searched = [str(Path.cwd()), *folders] if own_modules(parts) else None
    settings.source, settings.source_folders = (
        source_record(parts, searched or []) or None,
        searched,
    )


def config_folders(runtime: RuntimeConf) -> list[str]:
    return [each.path for each in runtime.config_sources if each.provider == "command-line"]


def warn_of_shadowed_files(runtime: RuntimeConf) -> None:
    """Hydra searches --config-dir last, so a file there with one of our names is never read."""
    ours = files("rankwise.conf")
    for folder in config_folders(runtime):
        for path in sorted(Path(folder).glob("*/*.yaml")):
            if ours.joinpath(path.parent.name).joinpath(path.name).is_file():
                log.warning("%s is ignored: rankwise has a file of that name. Rename it.", path)


def override_key(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def quoted(text: object) -> str:
    """As one string in Hydra's override grammar."""
    return QuotedString(str(text), Quote.single).with_quotes()


def unknown_key(key: str, known: Iterable[str]) -> InputError:
    close = [name for name in sorted(known) if name.endswith(f".{key}")]
    close = close or difflib.get_close_matches(key, sorted(known), n=1, cutoff=0.75)
    remedy = f"Did you mean {close[0]}?" if close else "`rankwise train --help` lists the keys."
    return InputError(f"There is no setting {key}. {remedy}")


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
    if not networks or model.family == "trained":
        return
    used = [key for key in SHORTHANDS if any(f"${{model.{key}}}" in text for text in networks)]
    for key in SHORTHANDS:
        if f"model.{key}" in typed and key not in used:
            instead = ", ".join(f"model.{name}" for name in used) or "their own keys"
            raise InputError(f"model.{key} has no effect on these networks. They follow {instead}.")


def _check_pairing(settings: RunSettings) -> None:
    data, model, attack = settings.data, settings.model, settings.attack
    if getattr(settings.evaluation, "features", None) and isinstance(data, SampledSettings):
        raise InputError(f"evaluation.features scores images, and data={data.name} has none.")
    if model.family not in CLASSIFIERS:
        if attack.name != "none":
            raise InputError(
                f"attack={attack.name} does not apply to model={model.name}, which is no "
                "classifier. Remove it, or choose a classifier such as model=nn_5_10_2."
            )
    elif isinstance(data, SampledSettings | CelebaSettings) and data._target_.startswith(
        "rankwise."
    ):
        raise InputError(
            f"model={model.name} is a classifier, and data={data.name} has no labels. "
            "Choose data=two_spirals or data=mnist."
        )
    elif getattr(data, "digit", None) is not None:
        raise InputError(
            f"data.digit leaves model={model.name} one class to tell apart. Remove it."
        )


def _check_layers(settings: RunSettings) -> None:
    model, known = settings.model, FEATURES_AND_CLASSES.get(settings.data._target_)
    if model.family == "classifier" and known:
        sizes = [known[0], *model.hidden, known[1]]
        for_each_layer("model.norm", model.norm, sizes)
        rank_limits(model.rank, sizes)
