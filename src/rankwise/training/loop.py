"""Running a `SteppedModule` under Lightning's Trainer, with checkpoints and clean interruption."""

import logging
import time
import warnings
from collections.abc import Callable
from typing import Any, cast

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.utilities.exceptions import SIGTERMException

from rankwise.record.folder import Row
from rankwise.settings.run import TrainerSettings
from rankwise.signals import Signals
from rankwise.training.progress import StepProgress
from rankwise.training.stepped import SteppedModule


class Keeper(pl.Callback):
    """Between steps: hands on new rows, saves when it is time, and stops on a signal."""

    def __init__(
        self,
        module: SteppedModule,
        save: Callable[[dict[str, Any]], None],
        log_row: Callable[[Row], None],
        every_seconds: float,
    ) -> None:
        self.module, self.log_row, self.every_seconds = module, log_row, every_seconds
        self.signals = Signals(defer=True)
        self._save, self._saved_at = save, time.monotonic()
        self._rows_logged = len(module.history.rows)

    def save(self) -> None:
        self._save(self.module.snapshot())
        self._saved_at = time.monotonic()

    def on_train_start(self, *_: Any) -> None:
        self.save()

    def on_train_end(self, *_: Any) -> None:
        self.save()

    def on_train_batch_end(self, *_: Any) -> None:
        for row in self.module.history.rows[self._rows_logged :]:
            self.log_row(row)
            self._rows_logged += 1
        signalled = self.signals.received is not None
        if signalled or time.monotonic() - self._saved_at >= self.every_seconds:
            self.save()
        if signalled:
            self.signals.raise_if_received()


def fit(
    module: SteppedModule,
    keeper: Keeper,
    settings: TrainerSettings,
    device: torch.device,
    precision: str,
) -> None:
    """Take the module's remaining steps. Raises `Interrupted` or `RunFailed` if it cannot."""
    if not module.remaining_steps():
        return
    for library in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(library).setLevel(logging.ERROR)
    progress = [StepProgress(module)] if settings.enable_progress_bar else []
    with warnings.catch_warnings(), torch.random.fork_rng(devices=[]), keeper.signals.installed():
        # Lightning's advice is about options that are chosen here, not by the user.
        warnings.filterwarnings("ignore", module="pytorch_lightning|lightning_fabric")
        trainer = pl.Trainer(
            accelerator=device.type,
            devices=[device.index] if device.type == "cuda" else 1,
            precision=cast(Any, precision),
            deterministic=settings.deterministic,
            max_epochs=1,  # one pass over the step numbers
            callbacks=[keeper, *progress],
            # Inside a Slurm job, Lightning would otherwise take over signals and checkpoints.
            plugins=[LightningEnvironment()],
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        try:
            trainer.fit(module, module.remaining_steps())
        except SIGTERMException:  # Lightning saw the signal first, also between two steps
            keeper.save()
        keeper.signals.raise_if_received()
