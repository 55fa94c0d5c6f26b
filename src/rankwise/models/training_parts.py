"""Building a run's optimiser, scheduler, callbacks and loggers from their `_target_`s."""

import math
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import torch

from rankwise.errors import InputError
from rankwise.models.parts import build
from rankwise.record.identity import Config
from rankwise.settings.run import RunSettings
from rankwise.training.algorithm import Algorithm, ParameterGroups, Watchers, parameter_groups

OUR_KEYS = ("name", "interval")


def _built(key: str, spec: Config, run: RunSettings, kind: type, **usual: Any) -> Any:
    """Build the `_target_` at `key`, and refuse a result that is not a `kind`.

    Each of `usual` is passed if the `_target_` names it and the config leaves it out or null.
    """
    spec = {name: value for name, value in spec.items() if value is not None or name not in usual}
    built = build(key, spec, run, True, **{k: v for k, v in usual.items() if k not in spec})
    if not isinstance(built, kind):
        raise InputError(f"{key} must build a {kind.__name__}, and built a {type(built).__name__}.")
    return built


def attach_optimizer(algorithm: Algorithm) -> None:
    """Give an algorithm the functions that build its run's optimiser and scheduler.

    They are tried at once, so that a bad setting is refused before anything is written.
    """
    run = algorithm.run
    spec, schedule = (
        {key: value for key, value in (group or {}).items() if key not in OUR_KEYS}
        for group in (run.optimizer, run.scheduler)
    )

    def optimizer(
        groups: ParameterGroups, betas: Sequence[float] | None = None
    ) -> torch.optim.Optimizer:
        """Build the run's optimiser for these `groups` of parameters and learning rates."""
        usual: Config = {"params": parameter_groups(groups), "lr": groups[0][1]}
        usual |= {"betas": tuple(betas)} if betas else {}
        usual |= {"fused": True} if "Adam" in spec["_target_"] else {}
        return _built("optimizer", spec, run, torch.optim.Optimizer, **usual)

    def scheduler(optimizer: torch.optim.Optimizer) -> Any:
        """Build the run's scheduler for `optimizer`, with defaults that span the whole training."""
        pace, by_step = algorithm.pace, run.scheduler["interval"] == "step"
        total = pace.steps if by_step else pace.epochs
        usual = {"optimizer": optimizer, "T_max": total, "step_size": math.ceil(total / 3)}
        usual |= {"max_lr": [group["lr"] for group in optimizer.param_groups]}
        usual |= {} if "epochs" in schedule else {"total_steps": total}
        for group in optimizer.param_groups:
            del group["initial_lr"]  # a scheduler sets its own
        return _built("scheduler", schedule, run, torch.optim.lr_scheduler.LRScheduler, **usual)

    if spec:
        algorithm.build_optimizer = optimizer
        algorithm.build_scheduler = scheduler if schedule else None
        if algorithm.remaining_steps():
            algorithm.optimizers()


def build_watchers(algorithm: Algorithm) -> Watchers:
    """Build the Lightning callbacks and loggers that an algorithm's run names."""
    from pytorch_lightning import Callback

    run, callbacks = algorithm.run, []
    monitored = algorithm.monitor if algorithm.validates else "loss"
    for name, spec in (run.callbacks or {}).items():
        monitor = {"monitor": monitored} if "monitor" in spec else {}
        callbacks.append(_built(f"callbacks.{name}", spec, run, Callback, **monitor))
    return Watchers(callbacks, build_loggers(run))


def build_loggers(run: RunSettings) -> list[Any]:
    """Build the Lightning loggers that a run names. They write into its folder."""
    from pytorch_lightning.loggers import Logger

    folder = str(Path(run.out).expanduser())
    return [
        _built(f"logger.{name}", spec, run, Logger, save_dir=folder)
        for name, spec in run.loggers.items()
    ]
