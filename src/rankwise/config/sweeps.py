"""A sweep as Hydra has composed it, with an interface that needs no knowledge of Hydra."""

from collections.abc import Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.utils import JobStatus
from hydra.plugins.launcher import Launcher
from omegaconf import DictConfig, OmegaConf

from rankwise.config.checks import config_flags
from rankwise.config.compose import Composer
from rankwise.config.grid import check_job_count, count_values, expand_grid
from rankwise.config.quoting import quoted
from rankwise.config.stored_defaults import StoredDefaults
from rankwise.errors import InputError
from rankwise.record.commands import escaped
from rankwise.record.folder import RunFolder
from rankwise.settings.fields import check_rules, override_key
from rankwise.settings.launcher import LauncherSettings
from rankwise.settings.search import SearchSettings

if TYPE_CHECKING:
    from rankwise.config.space import SearchSpace

OWN_SWEEPERS = ("rankwise", "optuna")
"""The choices of `hydra/sweeper` that rankwise carries out itself: a grid, and a search."""


class Sweep:
    """The jobs that a command describes, their settings, and the launcher that it has chosen.

    Attributes:
        folder: The sweep's folder, which holds a folder for each job.
        name: The sweep's name, which is its group in W&B.
        search: The `hydra.sweeper.*` keys of a search, or None for a grid.
        local: The default launcher's keys, or None under one of Hydra's launchers.
        launcher_folder: Where one of Hydra's launchers keeps its own files.
        arguments: The flags and overrides that are stored for `rankwise train out=SWEEP`.
        settings_of: Gives the checked settings of the job with a list of overrides.
    """

    def __init__(self, config: DictConfig, loader: ConfigLoader, launcher: Launcher) -> None:
        self._config, self._launcher = config, launcher
        self.folder = RunFolder(config.out)
        self.name: str = config.sweep or self.folder.path.resolve().name
        self.launcher_folder = Path(config.hydra.sweep.dir).expanduser()
        self.settings_of = StoredDefaults(Composer(config, loader)).settings
        sweeper: Any = OmegaConf.to_container(config.hydra.sweeper, resolve=True)
        self.search: SearchSettings | None = None
        if config.hydra.runtime.choices["hydra/sweeper"] == "optuna":
            self.search = SearchSettings(**{key: sweeper[key] for key in vars(SearchSettings())})
            check_rules(self.search, "hydra.sweeper.")
        self.local: LauncherSettings | None = getattr(launcher, "options", None)
        if self.local:
            check_rules(self.local, "hydra.launcher.")
        typed: Any = OmegaConf.to_container(config.hydra.overrides)  # with each ${...} as typed
        typed_keys = set(map(override_key, typed["task"]))
        params = sweeper["params"].items()  # the command line wins over these
        texts = [f"{key}={value}" for key, value in params if override_key(key) not in typed_keys]
        self._overrides = OverridesParser.create(loader).parse_overrides(texts + typed["task"])
        arguments = [*config_flags(config.hydra), *typed["hydra"], *typed["task"]]
        left_out = ("out", "repeat", "hydra.mode")
        self.arguments = [text for text in arguments if override_key(text) not in left_out]

    def grid(self) -> list[list[str]]:
        """List the overrides of each job: one job for each combination of the swept values."""
        return [[*job, f"sweep={quoted(self.name)}"] for job in expand_grid(self._overrides)]

    def search_space(self, n_trials: int) -> "SearchSpace":
        """Return the `SearchSpace` of the command: its fixed keys, seeds and ranges.

        It is refused if Optuna is not installed, or if `n_trials` times the seeds is too many jobs.
        """
        if find_spec("optuna") is None:
            raise InputError('hydra/sweeper=optuna needs Optuna: pip install "rankwise[optuna]"')
        from rankwise.config.space import SearchSpace

        counts = {"hydra.sweeper.n_trials": n_trials}
        for override in self._overrides:
            if override.key_or_group == "seed" and override.is_discrete_sweep():
                counts["seed"] = count_values(override)
        check_job_count(counts)
        space = SearchSpace(self._overrides)
        space.fixed.append(f"sweep={quoted(self.name)}")
        return space

    def launch(self, jobs: Sequence[Sequence[str]]) -> list[BaseException | None]:
        """Run jobs, given by their overrides, through Hydra's launcher.

        Returns each job's error, or None for one that completed.
        """
        OmegaConf.update(self._config, "hydra.sweep.dir", escaped(self.launcher_folder))
        batch = [[*job, f"hydra.sweep.dir={quoted(self.launcher_folder)}"] for job in jobs]
        return [
            None if job.status == JobStatus.COMPLETED else job._return_value
            for job in self._launcher.launch(batch, initial_job_idx=0)
        ]
