"""Composing the configs of many jobs, without paying Hydra's fifth of a second for each."""

from collections.abc import Mapping
from copy import deepcopy

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from rankwise.runs.config import checked_settings, config_folders
from rankwise.runs.editions import check_edition
from rankwise.settings.fields import override_key
from rankwise.settings.run import RunSettings


def swept_overrides(
    params: Mapping[str, object], arguments: list[str], loader: ConfigLoader
) -> list[Override]:
    """`hydra.sweeper.params` and the command line, which wins."""
    typed = set(map(override_key, arguments))
    texts = [f"{key}={value}" for key, value in params.items() if override_key(key) not in typed]
    return OverridesParser.create(loader).parse_overrides([*texts, *arguments])


class Composer:
    """Hydra composes once for each choice of groups. Plain values are then set on a copy."""

    def __init__(self, master: DictConfig, loader: ConfigLoader) -> None:
        check_edition(master)
        self.master, self.loader = master, loader
        self.groups = {name.partition("@")[0] for name in master.hydra.runtime.choices}
        self.folders = config_folders(master.hydra.runtime)
        self._bases: dict[tuple[str, ...], DictConfig] = {}
        self._values: dict[str, object] = {}

    def settings(self, overrides: list[str]) -> RunSettings:
        plain = [text for text in overrides if self._is_plain(text)]
        structure = tuple(text for text in overrides if text not in plain)
        if structure not in self._bases:
            self._bases[structure] = self._by_hydra(list(structure))
        config = deepcopy(self._bases[structure])
        try:
            for text in plain:
                OmegaConf.update(config, override_key(text), self._values[text])
        except OmegaConfBaseException:
            config = self._by_hydra(overrides)  # for its error, or because it can do better
        return checked_settings(config, overrides, self.folders)

    def _is_plain(self, text: str) -> bool:
        if text not in self._values:
            (override,) = OverridesParser.create().parse_overrides([text])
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

    def _by_hydra(self, overrides: list[str]) -> DictConfig:
        config = self.loader.load_sweep_config(self.master, overrides)
        with open_dict(config):
            del config["hydra"]
        return config
