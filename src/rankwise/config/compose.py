"""Composing the configs of many jobs, without paying Hydra's fifth of a second for each."""

from collections.abc import Mapping
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hydra.core.config_loader import ConfigLoader
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from rankwise.config.checks import config_folders
from rankwise.config.overrides import parse_overrides
from rankwise.config.stored_files import StoredConfigs, file_name
from rankwise.record.identity import flatten
from rankwise.settings.fields import override_key
from rankwise.settings.trainer import RENAMED


@dataclass
class ComposedConfig:
    """A job's config as Hydra composed it, and where its values came from."""

    config: DictConfig
    recipe: tuple[str, ...]
    """The model, size and kind of data, which choose a recipe."""
    file_keys: list[str]
    """The keys that the user's own config files set."""
    files: dict[str, str] | None
    """The text of those files, by name."""


class Composer:
    """Composes jobs' configs quickly, under the config (`master`) of the whole command.

    Hydra composes once for each choice of groups. Plain values are then set on a copy.
    """

    def __init__(self, master: DictConfig, loader: ConfigLoader) -> None:
        self.master, self.loader = master, loader
        self.groups = {name.partition("@")[0] for name in master.hydra.runtime.choices}
        self.folders = config_folders(master.hydra.runtime)
        self._bases: dict[tuple[str, ...], ComposedConfig] = {}
        self._values: dict[str, object] = {}

    def compose(self, overrides: list[str]) -> ComposedConfig:
        """Compose the config of the job with these overrides."""
        plain = [text for text in overrides if self._is_plain(text)]
        structure = tuple(text for text in overrides if text not in plain)
        if structure not in self._bases:
            self._bases[structure] = self._compose_by_hydra(list(structure))
        composed = deepcopy(self._bases[structure])
        try:
            for text in plain:
                OmegaConf.update(composed.config, override_key(text), self._values[text])
        except OmegaConfBaseException:
            return self._compose_by_hydra(overrides)  # for its error, or because it can do better
        return composed

    def _read_own_files(self, overrides: list[str]) -> tuple[list[str], dict[str, str] | None]:
        """Return the keys that the user's config files set under these overrides, and their texts.

        The texts are by file name, and None if the command has no folder or copies of such files.
        """
        sources, own = self.loader.get_sources(), ("file", "stored")
        if all(source.scheme() not in own for source in sources):
            return [], None
        keys, texts, name = set(), {}, self.master.hydra.job.config_name
        overrides = [*self.master.hydra.overrides.hydra, *overrides]
        for entry in self.loader.compute_defaults_list(name, overrides, RunMode.RUN).defaults:
            source = next(each for each in sources if each.is_config(entry.config_path))
            if source.scheme() in own:
                file = file_name(entry.config_path)
                if isinstance(source, StoredConfigs):
                    texts[file] = source.texts[file]
                else:
                    texts[file] = Path(source.path, file).read_text("utf-8")
                content: Any = OmegaConf.to_container(source.load_config(entry.config_path).config)
                for line in content.pop("defaults", ()):
                    for choice in line if isinstance(line, dict) else ():
                        group = choice.split()[-1].strip("/")
                        keys.add(group if group in ("size", "callbacks") else f"{group}.name")
                keys |= {*flatten(content, f"{entry.package}." if entry.package else "")}
        keys |= {ours for theirs, ours in RENAMED.items() if f"trainer.{theirs}" in keys}
        return sorted(key for key in keys if not key.startswith("hydra")), texts

    def _is_plain(self, text: str) -> bool:
        """Whether an override only gives a scalar to an existing key, and so needs no composing."""
        if text not in self._values:
            (override,) = parse_overrides([text])
            self._values[text] = override.value()
        key = override_key(text)
        scalar = not isinstance(self._values[text], list | dict)
        return (
            scalar
            and text.startswith(key)
            and key not in self.groups
            and not key.startswith("hydra")
            and "@" not in key
        )

    def _compose_by_hydra(self, overrides: list[str]) -> ComposedConfig:
        """Have Hydra itself compose a job's config, which is slow."""
        config = self.loader.load_sweep_config(self.master, overrides)
        with open_dict(config):
            hydra = config.pop("hydra")
        return self.with_origin(config, hydra.runtime.choices, overrides)

    def with_origin(
        self, config: DictConfig, choices: Mapping[str, str], overrides: list[str]
    ) -> ComposedConfig:
        """Pair a config that Hydra has composed with its recipe, and the user's own files."""
        recipe = tuple(str(choices.get(group)) for group in ("model", "size", "domain@_global_"))
        return ComposedConfig(config, recipe, *self._read_own_files(overrides))
