"""Driving Hydra from Python: composing a command's config, and handing its settings to a task.

This does what `hydra.main` does, but reads no `sys.argv`, returns the task's result and leaves its
errors as they are. It uses Hydra's internal `Hydra` class, so Hydra's version is bounded.
"""

import argparse
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from string import Template
from typing import Any, TypeVar

from hydra import version
from hydra._internal.callbacks import Callbacks
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.plugins import Plugins
from hydra.core.utils import JobStatus, run_job
from hydra.types import HydraContext, RunMode
from omegaconf import DictConfig, OmegaConf

from rankwise.config.checks import unused_keys, warn_of_shadowed_files
from rankwise.config.command import Command
from rankwise.config.compose import Composer
from rankwise.config.grid import expand_grid
from rankwise.config.messages import explaining_errors
from rankwise.config.overrides import parse_overrides, with_fixed_keys_swept
from rankwise.config.source import GeneratedConfigs, register_resolvers
from rankwise.config.stored_defaults import StoredDefaults
from rankwise.config.stored_files import StoredConfigs
from rankwise.config.sweeps import OWN_SWEEPERS, Sweep
from rankwise.errors import InputError
from rankwise.record.folder import unique_name
from rankwise.settings.run import RunSettings
from rankwise.settings.trainer import REFUSED

T = TypeVar("T")


@contextmanager
def start_hydra(command: Command) -> Iterator["Application"]:
    """Set Hydra up for one command, and yield the `Application` that runs it.

    Within the block, Hydra's errors become `InputError`s. Its global state is cleared afterwards.
    """
    version.setbase("1.3")
    register_resolvers()
    Plugins.instance().register(GeneratedConfigs)
    Plugins.instance().register(StoredConfigs)
    os.environ["RANKWISE_LAUNCH"] = unique_name()  # conf/train.yaml names folders by it
    search_path = create_config_search_path("pkg://rankwise.conf")
    last = SearchPathQuery(provider="schema")
    if command.stored_files:
        search_path.prepend("stored", command.stored_files.as_search_path(), last)
    if command.config_dir is not None:
        folder = os.path.abspath(command.config_dir)  # noqa: PTH100 (a link keeps its own name)
        if not os.path.isdir(folder):  # noqa: PTH112
            raise InputError(f"--config-dir names {folder}, which is not a folder. Check the path.")
        search_path.prepend("command-line", f"file://{folder}", last)
    search_path.prepend("rankwise", "generated://", last)
    try:
        with explaining_errors(command.overrides):
            yield Application(Hydra.create_main_hydra2("train", search_path), command)
    finally:
        GlobalHydra.instance().clear()


def compose_settings(overrides: Sequence[str]) -> RunSettings:
    """Return the checked settings of the single run with these overrides, and train nothing."""
    with start_hydra(Command(overrides)) as application:
        return application.run(lambda settings: settings)


class Application:
    """Hydra, set up for one command. It runs the command, or shows its config."""

    def __init__(self, hydra: Hydra, command: Command) -> None:
        self._hydra, self._command = hydra, command
        self._name, self._overrides = command.config_name or "train", list(command.overrides)

    def is_sweep(self) -> bool:
        """Whether the command is a sweep, by `-m` or by `hydra.mode` in a file or an override."""
        command = self._command
        may_set_mode = command.config_dir or any(key.startswith("hydra") for key in command.keys)
        if command.multirun or not may_set_mode:  # asking Hydra would compose the config twice
            return command.multirun
        return self._hydra.get_mode(self._name, self._overrides) == RunMode.MULTIRUN

    def run(self, task: Callable[[RunSettings], T]) -> T:
        """Run `task` on the settings of the command's single run, and return its result.

        It runs as a job of Hydra's, with Hydra's callbacks. Its error is raised as it is.
        """
        config, context = self._compose(self._overrides, RunMode.RUN)
        context.callbacks.on_run_start(config=config, config_name=self._name)
        job = run_job(partial(_with_settings, task), config, "hydra.run.dir", None, context)
        context.callbacks.on_run_end(config=config, config_name=self._name, job_return=job)
        if job.status != JobStatus.COMPLETED:
            raise job._return_value  # the public property would also print a line of its own
        return job.return_value

    def sweep(
        self, run_sweep: Callable[[Sweep], T], task: Callable[[RunSettings], Any]
    ) -> T | None:
        """Carry out the command as a sweep, and return what `run_sweep` returns for it.

        If the command chooses one of Hydra's own sweepers, that runs instead, and the result is
        None. Hydra's launchers and sweepers call `task` with each job's settings, perhaps in
        another process.
        """
        config, context = self._compose(with_fixed_keys_swept(self._overrides), RunMode.MULTIRUN)
        context.callbacks.on_multirun_start(config=config, config_name=self._name)
        setup: dict[str, Any] = {"config": config, "hydra_context": context}
        setup["task_function"] = partial(_with_settings, task)
        sweeper, result = config.hydra.runtime.choices["hydra/sweeper"], None
        if sweeper in OWN_SWEEPERS:
            launcher = Plugins.instance().instantiate_launcher(**setup)
            result = run_sweep(Sweep(config, context.config_loader, launcher))
        else:
            typed: Any = OmegaConf.to_container(config.hydra.overrides.task)
            if sweeper == "basic":  # it would list a grid of any size
                listed = [text for text in typed if re.match(r"\+*\w[^=]*=(?!glob\()", text)]
                expand_grid(parse_overrides(listed))
            Plugins.instance().instantiate_sweeper(**setup).sweep(typed)
        context.callbacks.on_multirun_end(config=config, config_name=self._name)
        return result

    def _compose(self, overrides: list[str], mode: RunMode) -> tuple[DictConfig, HydraContext]:
        """Compose the command's config, and build the context that Hydra gives its plugins.

        It warns of files in `--config-dir` that rankwise's own files hide.
        """
        config = self._hydra.compose_config(
            self._name, [*overrides, f"hydra.mode={mode.name}"], mode, with_log_configuration=True
        )
        warn_of_shadowed_files(config.hydra.runtime)
        return config, HydraContext(self._hydra.config_loader, Callbacks(config))

    def show(self, parser: argparse.ArgumentParser, flags: argparse.Namespace) -> None:
        """Print what `--help`, `--hydra-help`, `--info` or `--cfg` among the `flags` asks for."""
        hydra, name, overrides = self._hydra, self._name, self._overrides
        if flags.help:  # Hydra's own would spend a second on lists of groups that we do not show
            config = hydra.compose_config(name, overrides, RunMode.RUN)
            template = Template(config.hydra.help.template)
            keys = OmegaConf.to_yaml(hydra.get_sanitized_cfg(config, "job"), resolve=flags.resolve)
            print(template.safe_substitute(CONFIG=keys))
        elif flags.hydra_help:
            hydra.hydra_help(
                name, parser, argparse.Namespace(overrides=["hydra/hydra_logging=none"])
            )
        elif flags.info:
            hydra.show_info(flags.info, name, overrides)
        elif flags.cfg == "job" and not (flags.package or flags.resolve):
            self._show_job_config()
        else:
            hydra.show_cfg(name, overrides, flags.cfg, flags.package, flags.resolve)

    def _show_job_config(self) -> None:
        """Print the run's config as YAML, without the keys that it would refuse or ignore.

        A key that the user typed is always shown.
        """
        config = self._hydra.compose_config(self._name, self._overrides, RunMode.RUN)
        refused = {"hydra", *unused_keys(config.model), *(f"trainer.{key}" for key in REFUSED)}
        shown: Any = OmegaConf.to_container(config)
        for key in refused - self._command.keys:
            group, _, name = key.rpartition(".")
            (shown[group] if group else shown).pop(name, None)
        print(OmegaConf.to_yaml(shown), end="")


def _with_settings(task: Callable[[RunSettings], T], config: DictConfig) -> T:
    """Check the config of the job that Hydra is running, and call `task` with its settings."""
    hydra = HydraConfig.get()
    typed: Any = OmegaConf.to_container(hydra.overrides.task)  # with each ${...} as typed
    composer = Composer(OmegaConf.create({"hydra": hydra}), GlobalHydra.instance().config_loader())
    composed = composer.with_origin(config, hydra.runtime.choices, typed)
    return task(StoredDefaults(composer).settings(typed, composed))
