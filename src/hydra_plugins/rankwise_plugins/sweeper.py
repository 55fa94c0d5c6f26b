"""`hydra/sweeper=rankwise`: Hydra's grid syntax, with rankwise's folders and checks."""

from hydra._internal.core_plugins.basic_sweeper import BasicSweeper
from hydra.core.config_store import ConfigStore


class GridSweeper(BasicSweeper):
    def sweep(self, arguments: list[str]) -> None:
        from rankwise.config.compose import swept_overrides
        from rankwise.config.grid import grid_of
        from rankwise.sweep.launch import run_sweep

        if self.config is None or self.hydra_context is None or self.launcher is None:
            raise RuntimeError("Hydra calls setup() before sweep().")
        overrides = swept_overrides(self.params, arguments, self.hydra_context.config_loader)
        run_sweep(self.config, self.hydra_context, self.launcher, grid_of(overrides))


ConfigStore.instance().store(
    "rankwise",
    {"_target_": f"{__name__}.GridSweeper", "max_batch_size": None, "params": {}},
    group="hydra/sweeper",
    provider="rankwise",
)
