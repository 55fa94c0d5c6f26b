"""`hydra/launcher=rankwise`: stacks and worker processes on this machine."""

from dataclasses import dataclass
from typing import Any

from hydra._internal.core_plugins.basic_launcher import BasicLauncher
from hydra.core.config_store import ConfigStore

from rankwise.settings.launcher import LauncherSettings


class StackingLauncher(BasicLauncher):
    """rankwise's sweeper acts on `options`. Any other sweeper gets Hydra's basic launcher."""

    def __init__(self, **options: Any) -> None:
        super().__init__()
        self.options = LauncherSettings(**options)


@dataclass
class LauncherConfig(LauncherSettings):
    _target_: str = f"{__name__}.StackingLauncher"


ConfigStore.instance().store(
    "rankwise", LauncherConfig, group="hydra/launcher", provider="rankwise"
)
