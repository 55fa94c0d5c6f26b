"""`hydra/sweeper=optuna`, with the keys of hydra-optuna-sweeper.

That plugin needs Optuna 2, and cannot continue an interrupted trial.
"""

from dataclasses import dataclass, field
from importlib.util import find_spec
from typing import Any

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.config_store import ConfigStore

from rankwise.errors import InputError
from rankwise.settings.search import SearchSettings


class OptunaSweeper(BasicSweeper):
    def __init__(self, **options: Any) -> None:
        super().__init__(max_batch_size=None)
        self.options = SearchSettings(**options)

    def sweep(self, arguments: list[str]) -> None:
        if find_spec("optuna") is None:
            raise InputError('hydra/sweeper=optuna needs Optuna: pip install "rankwise[optuna]"')
        from rankwise.config.compose import swept_overrides
        from rankwise.config.grid import check_jobs, count_values
        from rankwise.sweep.launch import check_launcher
        from rankwise.sweep.search import Search

        if self.config is None or self.hydra_context is None or self.launcher is None:
            raise RuntimeError("Hydra calls setup() before sweep().")
        loader = self.hydra_context.config_loader
        overrides = swept_overrides(self.options.params, arguments, loader)
        counts = {"hydra.sweeper.n_trials": self.options.n_trials}
        for override in overrides:
            if override.key_or_group == "seed" and override.is_discrete_sweep():
                counts["seed"] = count_values(override)
        check_jobs(counts)
        check_launcher(self.launcher)
        Search(self.config, self.hydra_context, self.launcher, overrides, self.options).run()


@dataclass
class SweeperConfig(SearchSettings):
    _target_: str = f"{__name__}.OptunaSweeper"
    _recursive_: bool = False  # each trial builds the sampler anew
    _convert_: str = "all"
    defaults: list[Any] = field(default_factory=lambda: ["_self_", {"sampler": "tpe"}])


_store = ConfigStore.instance().store
_store("optuna", SweeperConfig, group="hydra/sweeper", provider="rankwise")
for _name, _class in {"tpe": "TPESampler", "random": "RandomSampler"}.items():
    _sampler = {"_target_": f"optuna.samplers.{_class}", "seed": 0}
    _store(_name, _sampler, group="hydra/sweeper/sampler", provider="rankwise")
