"""`rankwise train`, a Hydra application."""

import io
import logging
import os
import re
import shlex
import sys
from contextlib import redirect_stdout
from functools import partial
from itertools import pairwise
from typing import Any

import hydra
from hydra.conf import HydraConf
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from rankwise.config.checks import unused_keys, warn_of_shadowed_files
from rankwise.config.compose import Composer
from rankwise.config.grid import grid_of
from rankwise.config.overrides import deferred, explained, flags_first, prepared, with_own_keys
from rankwise.config.schema import register_schemas
from rankwise.config.stored_commands import full_commands
from rankwise.config.stored_defaults import StoredDefaults
from rankwise.errors import Interrupted, RunFailed
from rankwise.models import family_of
from rankwise.processes import prepare_output
from rankwise.record.folder import RunFolder, unique_name
from rankwise.runs.train import train
from rankwise.settings.fields import override_key
from rankwise.settings.run import RunSettings
from rankwise.settings.trainer import REFUSED
from rankwise.sweep.destinations import add_destination

log = logging.getLogger(__name__)

MULTIRUN_FLAGS = ("-m", "--multirun")


class _PastHydra(BaseException):
    """Carries a single run's error to `main`. Hydra adds its own text to any `Exception`."""

    def __init__(self, error: Exception) -> None:
        self.error = error


@hydra.main(config_path="pkg://rankwise.conf", config_name="train", version_base="1.3")
def job(config: DictConfig) -> None:
    hydra_config = HydraConfig.get()
    try:
        _train_and_print(config, hydra_config)
    except Exception as error:
        if hydra_config.mode == RunMode.MULTIRUN:  # the sweep collects its jobs' errors
            raise
        raise _PastHydra(error) from None


def _settings(config: DictConfig, hydra_config: HydraConf) -> RunSettings:
    typed: Any = OmegaConf.to_container(hydra_config.overrides.task)  # with each ${...} as typed
    master = OmegaConf.create({"hydra": hydra_config})
    composer = Composer(master, GlobalHydra.instance().config_loader())
    composed = composer.described(config, hydra_config.runtime.choices, typed)
    return StoredDefaults(composer).settings(typed, composed)


def _train_and_print(config: DictConfig, hydra_config: HydraConf) -> None:
    settings = _settings(config, hydra_config)
    if hydra_config.mode == RunMode.MULTIRUN:  # under another launcher, maybe in another process
        prepare_output()
        train(settings)
        return
    warn_of_shadowed_files(hydra_config.runtime)
    try:
        result = train(settings, partial(print, flush=True))
    except Interrupted:
        log.warning("To resume, repeat the command with out=%s", shlex.quote(settings.out))
        raise
    if result is None:  # another node prints it
        return
    add_destination(RunFolder(settings.out).path)
    lines = family_of(result.config).view.summary(result.metrics, result.warnings)
    print(*lines, f"Run: {settings.out}", sep="\n", flush=True)


def _asks_for_config(arguments: list[str]) -> bool:
    flags = [text for text in arguments if text.startswith("-") and "config-" not in text]
    asked = "--cfg=job" in flags or {("--cfg", "job"), ("-c", "job")} & {*pairwise(arguments)}
    return bool(asked) and len(flags) == 1


def _show_config(arguments: list[str]) -> None:
    """What Hydra prints for `--cfg job`, less any untyped key that this model would refuse."""
    with redirect_stdout(io.StringIO()) as text:
        job()
    config: Any = OmegaConf.create(text.getvalue())
    refused = {*unused_keys(config.model), *(f"trainer.{key}" for key in REFUSED)}
    for key in refused - {*map(override_key, arguments)}:
        group, _, name = key.rpartition(".")
        (config[group] if group else config).pop(name, None)
    print(OmegaConf.to_yaml(config), end="")


def main(arguments: list[str]) -> None:
    multirun = any(flag in arguments for flag in MULTIRUN_FLAGS)
    # Hydra's parser refuses a -m that stands between two overrides.
    typed = [text for text in arguments if text not in (*MULTIRUN_FLAGS, "--trust-code")]
    typed = with_own_keys(flags_first(prepared(typed, multirun)))
    with explained(typed):
        commands = full_commands(typed, multirun, trusted="--trust-code" in arguments)
    failure = None
    for command, is_sweep in commands:
        try:
            _run(flags_first(command), is_sweep)
        except RunFailed as error:  # the sweep's other commands still run
            failure = error
    if failure:
        raise failure


def _run(arguments: list[str], multirun: bool) -> None:
    register_schemas()
    # Hydra takes its arguments from sys.argv, and raises its errors only under HYDRA_FULL_ERROR.
    os.environ.update(HYDRA_FULL_ERROR="1", RANKWISE_LAUNCH=unique_name())
    with explained(arguments):
        if "hydra/sweeper=basic" in arguments:  # ours check their own size
            listed = [text for text in arguments if re.match(r"\+*\w[^=]*=(?!glob\()", text)]
            grid_of(OverridesParser.create().parse_overrides(listed))
        sys.argv = ["rankwise train", *(["-m", *deferred(arguments)] if multirun else arguments)]
        try:
            _show_config(arguments) if _asks_for_config(arguments) else job()
        except _PastHydra as carrier:
            raise carrier.error from None
