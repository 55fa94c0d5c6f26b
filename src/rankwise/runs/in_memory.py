"""Training with no folder, no Hydra and no trace in the process."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict

import torch

from rankwise.data.splits import Splits
from rankwise.errors import Interrupted
from rankwise.models.model import BaseModel
from rankwise.models.training_parts import build_watchers
from rankwise.ops.precision import no_tf32
from rankwise.record.notes import doubts_among
from rankwise.record.result import Result
from rankwise.runs.machine import cpu_threads
from rankwise.settings.run import RunSettings
from rankwise.training.devices import choose_device


def train_in_memory(model: BaseModel, data: Splits, settings: RunSettings) -> Result:
    """Train and measure a model in this process, with no run folder, and return its result."""
    if (
        not settings.model.dimension_only
        and (algorithm := model.ready_algorithm(data)).remaining_steps()
    ):
        from rankwise.training.engine import Engine
        from rankwise.training.loop import Checkpointer, fit

        fit(Engine(algorithm, build_watchers(algorithm)), Checkpointer())
    model.nets.to(choose_device(settings.trainer)).eval()
    with no_tf32():
        metrics, warnings = model.measure(data)
    model.nets.cpu()
    warnings = [*doubts_among(data.notes), *warnings]
    return Result(
        asdict(settings), "finished", metrics=metrics, warnings=warnings, notes=[*data.notes]
    )


@contextmanager
def leaving_no_trace(settings: RunSettings) -> Iterator[None]:
    """Run the block with the run's CPU threads and with gradients on, then restore the process.

    That is torch's random state, threads and determinism, Lightning's log levels, and the
    environment variables. `Interrupted` leaves the block as `KeyboardInterrupt`.
    """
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
