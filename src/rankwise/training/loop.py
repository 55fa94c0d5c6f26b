"""Running an `Engine` under Lightning's Trainer, with checkpoints and clean interruption."""

import logging
import math
import time
import warnings
from collections.abc import Callable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import pytorch_lightning as pl
import torch
from pytorch_lightning.callbacks import ModelCheckpoint
from pytorch_lightning.loggers import Logger
from pytorch_lightning.plugins.environments import LightningEnvironment
from pytorch_lightning.strategies import DDPStrategy
from pytorch_lightning.utilities.exceptions import MisconfigurationException, SIGTERMException

from rankwise.errors import InputError
from rankwise.ops.precision import no_tf32
from rankwise.signals import DeferredSignals
from rankwise.training.algorithm import Algorithm
from rankwise.training.devices import choose_device, choose_precision
from rankwise.training.engine import Engine
from rankwise.training.progress import StepProgress

HISTORY_SECONDS, HISTORY_SHARE = 5.0, 0.005
"""Between checkpoints the curves are written this often, or as this share of the time allows."""


class Checkpointer(pl.Callback):
    """Saves a checkpoint between steps: when one is due, and before a signal takes effect.

    It acts just before a step, when all of Lightning's hooks for the one before have run.
    """

    def __init__(
        self,
        save: Callable[[], None] = lambda: None,
        after_step: Callable[[], None] = lambda: None,
        every_seconds: float = math.inf,
        save_history: Callable[[], None] = lambda: None,
    ) -> None:
        self.after_step, self.every_seconds = after_step, every_seconds
        self.signals = DeferredSignals()
        # So that even a run that fails at once has a last good checkpoint, the first is due now.
        self._save, self._due = save, 0.0
        self._save_history, self._history_wait, self._history_due = (
            save_history,
            HISTORY_SECONDS,
            0.0,
        )

    def save(self) -> None:
        """Save a checkpoint now, and restart the wait for the next."""
        self._save()
        self._due = time.monotonic() + self.every_seconds
        self._history_due = time.monotonic() + self._history_wait

    def on_train_start(self, *_: Any) -> None:
        """Take the signal handlers back from Lightning."""
        self.signals.reinstall()  # Lightning's own would end a run with status 0

    def between_steps(self) -> None:
        """Call `after_step`, save if it is time or a signal has come, and let that signal act."""
        self.after_step()
        signalled = bool(self.signals.held)
        if (now := time.monotonic()) >= self._due or signalled:
            self.save()
        elif now >= self._history_due:
            self._save_history()
            self._history_wait = max(HISTORY_SECONDS, (time.monotonic() - now) / HISTORY_SHARE)
            self._history_due = now + self._history_wait
        if signalled:
            self.signals.release()


class _ToHistory(Logger):
    """A logger that adds what callbacks log, such as the learning rate, to the history."""

    name = version = ""  # so that Lightning's own files go straight into the run's folder

    def __init__(self, algorithm: Algorithm) -> None:
        self.algorithm = algorithm

    @property
    def save_dir(self) -> str:
        """The run's folder, where Lightning's callbacks then write their files."""
        return str(Path(self.algorithm.run.out).expanduser())

    def log_metrics(self, metrics: Mapping[str, float], step: int | None = None) -> None:
        """Put `metrics` into the next row of the history."""
        self.algorithm.history.note({k: float(v) for k, v in metrics.items() if k != "epoch"})

    def log_hyperparams(self, *_: Any, **__: Any) -> None:
        """Ignore the settings, which the run's folder already holds."""


def fit(engine: Engine, checkpointer: Checkpointer, label: str | None = None) -> None:
    """Train to the last step under Lightning, and save a final checkpoint through `checkpointer`.

    The networks end with the weights that a callback chose, if one did. With no steps left it does
    nothing. `label` heads the lines of progress of a job that shares the terminal with others.

    Raises `Interrupted` or `RunFailed` if training cannot finish, and `InputError` if Lightning
    refuses the settings.
    """
    algorithm = engine.algorithm
    if not algorithm.remaining_steps():
        return
    shows = algorithm.run.trainer.enable_progress_bar
    progress = [StepProgress(algorithm, label)] if shows else []

    def between_steps() -> None:
        """Let the checkpointer save and act on signals, and then show the progress."""
        checkpointer.between_steps()
        for each in progress:
            each.show()

    engine.between_steps = between_steps
    settings = algorithm.run.trainer
    in_fp32 = choose_precision(settings.precision, choose_device(settings)) == "32-true"
    with (
        warnings.catch_warnings(),
        torch.random.fork_rng(devices=[]),
        no_tf32() if in_fp32 else nullcontext(),
        checkpointer.signals,
    ):
        _quieten_lightning()
        try:
            _trainer(engine, [checkpointer, *progress]).fit(engine)
        except SIGTERMException:  # it came during Lightning's set-up, and is raised between steps
            checkpointer.save()
            checkpointer.signals.release()
            raise
        except (MisconfigurationException, RuntimeError) as error:
            if isinstance(error, RuntimeError) and "conditioned on metric" not in str(error):
                raise
            raise InputError(f"Lightning refuses these settings: {error}") from None
        finally:
            engine.gradients.release()
        checkpointer.after_step()
        checkpointer.save()
        if algorithm.chosen:
            algorithm.nets.load_state_dict(algorithm.chosen["weights"])
        checkpointer.signals.release()


def _trainer(engine: Engine, own_callbacks: list[pl.Callback]) -> pl.Trainer:
    """Build Lightning's Trainer from the run's settings, callbacks and loggers."""
    algorithm, watchers = engine.algorithm, engine.watchers
    run, pace, device = algorithm.run, algorithm.pace, choose_device(algorithm.run.trainer)
    settings = run.trainer
    arguments: dict[str, Any] = {
        "accelerator": device.type,
        "devices": settings.indices if device.type == "cuda" else settings.devices_per_node,
        "num_nodes": settings.nodes,
        "strategy": DDPStrategy(broadcast_buffers=False) if settings.ranks > 1 else "auto",
        "precision": choose_precision(settings.precision, device),
        "deterministic": settings.deterministic,
        "callbacks": [*own_callbacks, *watchers.callbacks],
        # Inside a Slurm job, Lightning would otherwise take over signals and checkpoints.
        "plugins": [LightningEnvironment()],
        "use_distributed_sampler": False,
        "enable_checkpointing": any(isinstance(c, ModelCheckpoint) for c in watchers.callbacks),
        "enable_progress_bar": False,
        "enable_model_summary": False,
        "num_sanity_val_steps": 0,
    }
    if not engine.watched:
        return pl.Trainer(**arguments, max_epochs=1, limit_val_batches=0, logger=False)
    return pl.Trainer(
        **arguments | settings.passed,
        max_epochs=pace.epochs,
        max_steps=pace.steps,
        logger=[_ToHistory(algorithm), *watchers.loggers],
        log_every_n_steps=run.log_every,
        limit_val_batches=float(algorithm.validates),
        val_check_interval=1.0 if pace.steps_between == pace.steps_in_epoch else pace.steps_between,
        check_val_every_n_epoch=pace.epochs_between,
        default_root_dir=Path(run.out).expanduser(),
    )


def _quieten_lightning() -> None:
    """Hide Lightning's advice about options that are chosen here, but not what users ask for."""
    warnings.filterwarnings("ignore", module=r"pytorch_lightning|lightning_fabric|torch\._inductor")
    for library in ("pytorch_lightning", "lightning_fabric"):
        logging.getLogger(library).setLevel(logging.ERROR)
    for asked_for in ("profilers", "callbacks"):
        logging.getLogger(f"pytorch_lightning.{asked_for}").setLevel(logging.INFO)
