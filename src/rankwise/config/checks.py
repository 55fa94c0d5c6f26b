"""From Hydra's composed config to checked settings. This is fast: it imports no torch."""

import logging
import re
from collections.abc import Sequence
from dataclasses import asdict, fields, is_dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any, cast

from hydra.conf import HydraConf, RuntimeConf
from omegaconf import DictConfig, OmegaConf

from rankwise.config.groups import check_groups
from rankwise.config.schema import known_keys
from rankwise.config.stored_files import StoredFiles
from rankwise.errors import InputError
from rankwise.models import family_of
from rankwise.record.user_code import PARTS, TRAINING_PARTS, own_modules, source_record
from rankwise.settings.data import FileSettings, OwnDataSettings
from rankwise.settings.fields import check_rules, override_key
from rankwise.settings.hints import hint
from rankwise.settings.run import RunSettings

log = logging.getLogger(__name__)

SHORTHANDS = (
    "hidden",
    "channels",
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
    """Turn a composed config into typed settings, and refuse what is wrong or has no effect.

    It also fills in derived settings, the command, and digests of the user's files. `overrides` are
    as the user typed them, and `folders` holds any --config-dir.
    """
    typed = {override_key(override) for override in overrides}
    for group in ("data", "model", "evaluation"):
        node = config.get(group)
        own_data = group == "data" and isinstance(node, DictConfig) and "_target_" in node
        if not own_data and not is_dataclass(OmegaConf.get_type(node)):
            raise InputError(
                f"The config has no typed `{group}`. Choose one of the values that `rankwise train "
                "--help` lists, or start your own file with `defaults:` naming one of them."
            )
    _refuse_unknown_keys(config)
    _refuse_unused(config.model, typed)
    settings = cast(RunSettings, OmegaConf.to_object(config))
    check_rules(settings)
    check_groups(settings, typed)
    _derive_settings(settings)
    ranks = settings.trainer.ranks
    if settings.batch_size % ranks or settings.batch_size < 2 * ranks:
        raise InputError(
            f"batch_size={settings.batch_size} cannot be shared by {ranks} devices. Make it a "
            "multiple of their number, with at least 2 samples for each."
        )
    if not settings.out.strip():
        raise InputError("out= is empty. Name a folder, or leave it out to get a new one.")
    _record_origin(settings, overrides, folders)
    return settings


def _derive_settings(settings: RunSettings) -> None:
    """Fill in the settings that follow from others, and clear those that the model ignores.

    It changes `settings` in place. It refuses `size=paper` for a model without a published size,
    and whatever the model's `complete` refuses.
    """
    model = settings.model
    if settings.size == "paper" and not model.SIZED:
        raise InputError(f"model={model.name} has no published size. Remove size=paper.")
    for key in model.unused():
        if key.startswith("model."):
            setattr(model, key.removeprefix("model."), None)
        elif key in TRAINING_PARTS:
            setattr(settings, key, None)
    if settings.figures is None:  # they cost seconds for each run
        settings.figures = not settings.sweep
    if isinstance(settings.data, dict):
        given = dict(settings.data)
        settings.data = OwnDataSettings(str(given.pop("name", "own")), given.pop("_target_"), given)
    model.complete(settings)
    if isinstance(data := settings.data, FileSettings):
        data.scale, data.clean = data.scale or "auto", data.clean is not False


def portable_overrides(overrides: Sequence[str]) -> list[str]:
    """Drop the overrides that tie a job to its folder, sweep, launcher or repeated run."""
    tied = "out|sweep|repeat|hydra[./].*"
    return [text for text in overrides if not re.fullmatch(tied, override_key(text))]


def _record_origin(settings: RunSettings, overrides: Sequence[str], folders: Sequence[str]) -> None:
    """Store in the settings their command, and digests of the user's own code and files."""
    settings.command = ["rankwise", "train", *portable_overrides(overrides)]
    config = asdict(settings)
    searched = [str(Path.cwd()), *folders] if own_modules(config, (*PARTS, "logger")) else None
    settings.source = source_record(config, searched or []) or None
    settings.source_folders = searched


def config_folders(runtime: RuntimeConf) -> list[str]:
    """List the folders that --config-dir has added to Hydra's search path."""
    return _search_paths(runtime, "command-line")


def _search_paths(runtime: RuntimeConf, provider: str) -> list[str]:
    """List the entries of Hydra's search path that `provider` has added."""
    sources: Any = OmegaConf.to_container(runtime.config_sources)  # a name may hold a ${
    return [each["path"] for each in sources if each["provider"] == provider]


def config_flags(hydra: HydraConf) -> list[str]:
    """Rebuild the --config-dir and --config-name flags that chose the user's own config files."""
    copied = [StoredFiles.unpacked(path).folder for path in _search_paths(hydra.runtime, "stored")]
    flags = [f"--config-dir={path}" for path in config_folders(hydra.runtime) or copied if path]
    return flags + [f"--config-name={hydra.job.config_name}"] * (hydra.job.config_name != "train")


def warn_of_shadowed_files(runtime: RuntimeConf) -> None:
    """Warn of each file in --config-dir that Hydra ignores because rankwise has one of its name."""
    ours = files("rankwise.conf")
    for folder in config_folders(runtime):
        for path in sorted(Path(folder).glob("*/*.yaml")):
            if ours.joinpath(path.parent.name).joinpath(path.name).is_file():
                log.warning("%s is ignored: rankwise has a file of that name. Rename it.", path)


def unknown_key(key: str) -> InputError:
    """Make the error for a key that no setting has, with the key that was probably meant."""
    remedy = hint(key, [*known_keys(), "experiment"]) or "`rankwise train --help` lists the keys."
    return InputError(f"There is no setting {key}. {remedy}")


def _refuse_unknown_keys(node: DictConfig, prefix: str = "") -> None:
    """Refuse any key that its schema lacks, which Hydra's `+key=value` would let through."""
    schema = OmegaConf.get_type(node)
    if not is_dataclass(schema):
        return
    known = [item.name for item in fields(schema)]
    for key in map(str, node):
        if key not in known:
            raise unknown_key(prefix + key)
        if isinstance(node[key], DictConfig):
            _refuse_unknown_keys(node[key], f"{prefix}{key}.")


def unused_keys(model: DictConfig) -> dict[str, str]:
    """Map each key that this model would ignore to the reason, as an error message words it.

    The reason completes "KEY has no effect on ...".
    """
    settings = family_of({"model": model}).settings(**cast(Any, OmegaConf.to_container(model)))
    unused = dict.fromkeys(settings.unused(), f"model={model.name} as it is set. Remove it.")
    networks = "".join(OmegaConf.to_yaml(model[name]) for name in NETWORKS if name in model)
    used = [f"model.{key}" for key in SHORTHANDS if f"${{model.{key}}}" in networks]
    instead = f"these networks. They follow {', '.join(used) or 'their own keys'}."
    idle = [f"model.{key}" for key in SHORTHANDS if key in model and f"model.{key}" not in used]
    return dict.fromkeys(idle, instead) | unused


def _refuse_unused(model: DictConfig, typed: set[str]) -> None:
    """Refuse any of the `typed` keys that this model would ignore."""
    for key, reason in unused_keys(model).items():
        if any(f"{name}.".startswith(f"{key}.") for name in typed):
            raise InputError(f"{key} has no effect on {reason}")
