"""Training with no folder, no Hydra and no trace in the process."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from typing import Any

import torch
from omegaconf import OmegaConf

from rankwise.config.checks import checked_settings
from rankwise.config.groups import updated
from rankwise.config.schema import model_schema, shipped
from rankwise.data.splits import Splits
from rankwise.errors import InputError, Interrupted
from rankwise.models.model import BaseModel
from rankwise.models.training_parts import build_watchers
from rankwise.ops.precision import no_tf32
from rankwise.record.result import Result
from rankwise.runs.machine import cpu_threads
from rankwise.settings.data import FileSettings
from rankwise.settings.run import RunSettings
from rankwise.training.devices import choose_device


def array_settings(family: str, model: str, changes: Mapping[str, Any]) -> RunSettings:
    """Those of `data=file`, for a model whose recipe is the same for all data."""
    data, recipe = FileSettings("file", "rankwise.data.file"), shipped("recipe")[model]
    recipe["model"]["name"] = model
    schema = RunSettings(
        data,
        attack={"name": "none"},
        optimizer=shipped("optimizer")["adam"],
        **model_schema(family),
    )
    config: Any = OmegaConf.merge(OmegaConf.structured(schema), recipe)
    plain = {
        key: value.item() if hasattr(value, "item") else value for key, value in changes.items()
    }
    settings = checked_settings(updated(config, plain), list(changes), folders=[])
    if settings.trainer.ranks > 1 or settings.init_from:
        raise InputError("Several devices and init_from need a run folder. Use `rankwise train`.")
    return settings


def train_in_memory(model: BaseModel, data: Splits, settings: RunSettings) -> Result:
    algorithm = model.trainable(data)
    if algorithm.remaining_steps():
        from rankwise.training.engine import Engine
        from rankwise.training.loop import Checkpointer, fit

        fit(Engine(algorithm, build_watchers(algorithm)), Checkpointer())
    model.nets.to(choose_device(settings.trainer)).eval()
    with no_tf32():
        metrics, warnings = model.measure(data)
    model.nets.cpu()
    return Result(
        asdict(settings), "finished", metrics=metrics, warnings=warnings, notes=[*data.notes]
    )


@contextmanager
def leaving_no_trace(settings: RunSettings) -> Iterator[None]:
    """Lightning sets these for the whole process."""
    loggers = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels, environment = [each.level for each in loggers], dict(os.environ)
    strict, lenient = (
        torch.are_deterministic_algorithms_enabled(),
        torch.is_deterministic_algorithms_warn_only_enabled(),
    )
    benchmark, device = torch.backends.cudnn.benchmark, choose_device(settings.trainer)
    try:
        with (
            torch.random.fork_rng(devices=[device] if device.type == "cuda" else []),
            torch.enable_grad(),
            cpu_threads(settings.threads),
        ):
            yield
    except Interrupted:
        raise KeyboardInterrupt from None
    finally:
        torch.use_deterministic_algorithms(strict, warn_only=lenient)
        torch.backends.cudnn.benchmark = benchmark
        for each, level in zip(loggers, levels, strict=True):
            each.setLevel(level)
        for name in os.environ.keys() - environment.keys():
            del os.environ[name]
        os.environ.update(environment)
