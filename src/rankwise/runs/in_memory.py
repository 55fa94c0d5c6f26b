"""Training a nested LWGAN with no folder, no Hydra and no trace in the process."""

import logging
import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from importlib.resources import files
from typing import Any

import torch
import yaml
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

from rankwise.data.files import from_array
from rankwise.errors import InputError, Interrupted, first_line
from rankwise.record.result import Result
from rankwise.runs import machine
from rankwise.runs.config import checked_settings
from rankwise.runs.generative.nested import NestedFamily
from rankwise.runs.generative.samples import LatentSampler
from rankwise.seeding import global_stream
from rankwise.settings.attack import NoAttackSettings
from rankwise.settings.data import FileSettings
from rankwise.settings.evaluation import GenerativeEvaluation
from rankwise.settings.nested import NestedSettings
from rankwise.settings.run import LoggerSettings, RunSettings

NOT_OPTIONS = ("name", "_target_", "root", "path", "test_path")


def fit_nested(
    values: Any, changes: Mapping[str, Any], least_rank: int
) -> tuple[Result, LatentSampler]:
    """Like `rankwise dimension`, it grows the latent size unless `changes` fix that."""
    settings, family = _settings(changes), NestedFamily()
    options = {k: v for k, v in asdict(settings.data).items() if k not in NOT_OPTIONS}
    with _leaving_no_trace(), machine.cpu_threads(settings.threads):
        from rankwise.training.loop import Keeper, fit

        data = from_array(values, settings.seed, **options)
        device = machine.choose_device(settings.trainer)
        precision = machine.choose_precision(settings.trainer.precision, device)
        grows = "model.latent_dim" not in changes
        while True:
            result, facts = (
                Result(asdict(settings), "finished", notes=[*data.notes]),
                family.facts(data),
            )
            with global_stream(settings.seed, "weights"):
                nets = family.build(result.config, facts, data)
            if grows and nets.latent_dim < least_rank <= facts["components"]:
                settings.model.latent_dim = least_rank
                continue
            module = family.trainable(nets, data, settings)
            fit(
                module,
                Keeper(lambda: None, lambda: None, 3600),
                settings.trainer,
                device,
                precision,
            )
            result.metrics, result.warnings = family.measure(
                nets.to(device).eval(), data, result.config
            )
            if not grows or not result.metrics["next_latent_dim"]:
                return result, family.sampler(nets.cpu(), facts, result)
            settings.model.latent_dim = result.metrics["next_latent_dim"]


def _settings(changes: Mapping[str, Any]) -> RunSettings:
    preset = files("rankwise.conf").joinpath("preset/nested.yaml").read_text(encoding="utf-8")
    schema = RunSettings(
        FileSettings("file", "rankwise.data.file"),
        NestedSettings(),
        NoAttackSettings(),
        evaluation=GenerativeEvaluation(),
        logger=LoggerSettings(),
    )
    config: Any = OmegaConf.merge(OmegaConf.structured(schema), yaml.safe_load(preset))
    for key, value in changes.items():
        try:
            OmegaConf.update(config, key, value.item() if hasattr(value, "item") else value)
        except OmegaConfBaseException as error:
            raise InputError(f"{key}={value} is not allowed: {first_line(error)}.") from None
    settings = checked_settings(config, list(changes), folders=[])
    if settings.trainer.ranks > 1 or settings.init_from:
        raise InputError("Several devices and init_from need a run folder. Use `rankwise train`.")
    return settings


@contextmanager
def _leaving_no_trace() -> Iterator[None]:
    """Lightning sets these for the whole process."""
    loggers = [logging.getLogger(name) for name in ("pytorch_lightning", "lightning_fabric")]
    levels, environment = [each.level for each in loggers], dict(os.environ)
    strict, lenient = (
        torch.are_deterministic_algorithms_enabled(),
        torch.is_deterministic_algorithms_warn_only_enabled(),
    )
    benchmark = torch.backends.cudnn.benchmark
    try:
        with torch.random.fork_rng(devices=range(torch.cuda.device_count())), torch.enable_grad():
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
