"""Running an `Engine` under Lightning's Trainer, with checkpoints and clean interruption."""

import logging
import math
import time
import warnings
from collections.abc import Callable
from typing import Any, cast

import pytorch_lightning as pl
import torch
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities.exceptions import SIGTERMException

from rankwise.signals import HeldSignals
from rankwise.training.devices import choose_device, choose_precision
from rankwise.training.engine import Engine
from rankwise.training.progress import StepProgress

PAUSE_SECONDS = 0.1
"""The longest time between two calls of the callbacks, such as the progress bar."""


class Keeper(pl.Callback):
    """Between steps: saves when it is time, and saves before a signal takes effect."""

    def __init__(
        self,
        save: Callable[[], None] = lambda: None,
        after_step: Callable[[], None] = lambda: None,
        every_seconds: float = math.inf,
    ) -> None:
        self.after_step, self.every_seconds = after_step, every_seconds
        self.signals = HeldSignals()
        self._save, self._saved_at = save, time.monotonic()

    def save(self) -> None:
        self._save()
        self._saved_at = time.monotonic()

    def on_train_start(self, *_: Any) -> None:
        self.signals.reinstall()  # Lightning's own would end a run with status 0

    def on_train_epoch_start(self, *_: Any) -> None:
        self.save()  # so that even a run that fails at once has a last good checkpoint

    def on_train_batch_start(self, *_: Any) -> None:
        self._pause_at = min(time.monotonic() + PAUSE_SECONDS, self._saved_at + self.every_seconds)

    def wants_pause(self) -> bool:
        return bool(self.signals.held) or time.monotonic() >= self._pause_at

    def on_train_batch_end(self, *_: Any) -> None:
        self.after_step()
        signalled = bool(self.signals.held)
        if signalled or time.monotonic() - self._saved_at >= self.every_seconds:
            self.save()
        if signalled:
            self.signals.release()

    def on_train_end(self, *_: Any) -> None:
        self.save()


def fit(engine: Engine, keeper: Keeper, label: str | None = None) -> None:
    """Take the remaining steps. Raises `Interrupted` or `RunFailed` if it cannot.

    `label` heads the lines of progress of a job that shares the terminal with others.
    """
    algorithm, settings = engine.algorithm, engine.algorithm.run.trainer
    if not algorithm.remaining_steps():
        return
    engine.pause, device = keeper.wants_pause, choose_device(settings)
    callbacks = [StepProgress(algorithm, label)] if settings.enable_progress_bar else []
    for library in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(library).setLevel(logging.ERROR)
    with warnings.catch_warnings(), torch.random.fork_rng(devices=[]), keeper.signals:
        # These libraries' advice is about options that are chosen here, not by the user.
        warnings.filterwarnings(
            "ignore", module=r"pytorch_lightning|lightning_fabric|torch\._inductor"
        )
        several = settings.ranks > 1
        trainer = pl.Trainer(
            accelerator=device.type,
            devices=settings.indices if device.type == "cuda" else settings.ranks,
            strategy=DDPStrategy(broadcast_buffers=False) if several else "auto",
            precision=cast(Any, choose_precision(settings.precision, device)),
            deterministic=settings.deterministic,
            max_epochs=1,
            callbacks=[keeper, *callbacks],
            # Inside a Slurm job, Lightning would otherwise take over signals and checkpoints.
            plugins=[LightningEnvironment()],
            use_distributed_sampler=False,
            logger=False,
            enable_checkpointing=False,
            enable_progress_bar=False,
            enable_model_summary=False,
        )
        try:
            trainer.fit(engine, algorithm.remaining_steps())
        except SIGTERMException:  # it came during Lightning's set-up, and is raised between steps
            keeper.save()
            keeper.signals.release()
            raise
        keeper.signals.release()
