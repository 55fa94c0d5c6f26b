"""A stored command reads the copies of its config files that its run keeps, and not the user's."""

import json
from collections.abc import Collection
from dataclasses import asdict, dataclass
from typing import Any

import yaml
from hydra.plugins.config_source import ConfigResult
from omegaconf import OmegaConf

from rankwise.config.quoting import escaped_values
from rankwise.config.schema import choice_names, shipped_choices
from rankwise.config.source import ListedConfigs
from rankwise.record.identity import FILLED_IN, Config
from rankwise.record.trust import has_whole_command, is_shipped

STATED_COMMAND = ["rankwise", "train", "experiment=stored"]
"""Stands in for the command of a run that lacks it, or lacks its config files."""
STATED_FILE = "experiment/stored.yaml"


@dataclass(frozen=True)
class StoredFiles:
    """The text of each of a command's config files by name, and the `--config-dir` that had it."""

    texts: dict[str, str]
    folder: str | None = None

    def as_search_path(self) -> str:
        """Pack the files into an entry of Hydra's search path, which a launcher's workers get."""
        return f"stored://{json.dumps(asdict(self)).encode().hex()}"

    @classmethod
    def unpacked(cls, path: str) -> "StoredFiles":
        """Read the files back from such an entry, without its scheme."""
        return cls(**json.loads(bytes.fromhex(path)))


class StoredConfigs(ListedConfigs):
    """The source through which Hydra reads `StoredFiles`."""

    def __init__(self, provider: str, path: str) -> None:
        super().__init__(provider, path)
        self.texts = StoredFiles.unpacked(self.path).texts

    @staticmethod
    def scheme() -> str:
        """The prefix of this source's entry in Hydra's search path."""
        return "stored"

    def config_paths(self) -> Collection[str]:
        """List the files' names without their suffix."""
        return [name.removesuffix(".yaml") for name in self.texts]

    def load_config(self, config_path: str) -> ConfigResult:
        """Parse the file at this path."""
        text = self.texts[file_name(config_path)]
        header = self._get_header_dict(text)
        return ConfigResult(self.provider, self.full_path(), OmegaConf.create(text), header)


def file_name(config_path: str) -> str:
    """The name, within its folder, of the file that holds one of Hydra's configs."""
    return f"{config_path.removesuffix('.yaml')}.yaml"


def recorded_command(config: Config) -> list[str]:
    """Return the command that composes a stored job's config from its `recorded_files`."""
    return list(config["command"] if has_whole_command(config) else STATED_COMMAND)


def recorded_files(config: Config, replaced: set[str]) -> dict[str, str] | None:
    """Return the config files of a stored job's `recorded_command`, or None if it reads none.

    Formats 1 and 2 kept no copies. They get an experiment file that states the stored settings,
    except those of the groups among the `replaced` keys. `StoredDefaults` restores the nulls.
    """
    if has_whole_command(config):
        return config.get("config_files")
    chosen = {group: _choice(group, config) for group in ("model", "data", "attack", "logger")}
    chosen |= {group: _choice(group, config) for group in ("loss", "optimizer", "scheduler")}
    defaults = [{f"override /{group}": name} for group, name in chosen.items() if name]
    defaults.append({"override /size": config["size"]})
    left_out = {*FILLED_IN, "out", "sweep", "repeat", *(replaced & {*chosen, "size", "callbacks"})}
    left_out |= {"evaluation"} if "model" in replaced else set()
    stated = _without_nulls({key: value for key, value in config.items() if key not in left_out})
    if data := stated.get("data"):
        data |= data.pop("arguments", {})
    model = stated.get("model", {})
    for net in model.values():  # it goes on following the model's key of the same name
        if isinstance(net, dict) and is_shipped(str(net.get("_target_"))):
            for key in [key for key, value in net.items() if model.get(key) == value]:
                del net[key]
    content = {"defaults": defaults, **escaped_values(stated)}
    return {STATED_FILE: f"# @package _global_\n{yaml.safe_dump(content)}"}


def _choice(group: str, config: Config) -> str | None:
    """Name the shipped choice of a group that a stored config's keys of that group fit."""
    node = config.get(group) or {}
    if "arguments" in node:
        return "own"
    if node.get("name") in choice_names(group):
        return str(node["name"])
    for name, shipped in shipped_choices(group).items():  # the user's own file renamed it
        same_family = f"{node.get('family')}_schema" in shipped.get("defaults", ())
        if same_family or shipped.get("_target_", ...) == node.get("_target_"):
            return name
    return None


def _without_nulls(node: Any) -> Any:
    """Copy nested dicts without their null values."""
    if not isinstance(node, dict):
        return node
    return {key: _without_nulls(value) for key, value in node.items() if value is not None}
