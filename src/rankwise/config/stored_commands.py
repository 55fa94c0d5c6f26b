"""`rankwise train out=RUN` and `repeat=RUN`, which take their command from a stored folder."""

import logging
import re
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from rankwise.config.command import Command
from rankwise.config.messages import explaining_errors
from rankwise.config.overrides import (
    normalise_overrides,
    with_free_keys_added,
    with_image_recipe,
)
from rankwise.config.paths import named_path
from rankwise.config.quoting import quoted
from rankwise.config.stored_files import StoredFiles, recorded_command, recorded_files
from rankwise.config.stored_paths import StoredPaths
from rankwise.errors import InputError
from rankwise.processes import make_importable
from rankwise.record.folder import RunFolder, unique_name
from rankwise.record.identity import EXTRAS, Config, is_incidental
from rankwise.record.jobs import read_command, read_jobs, stored_configs
from rankwise.record.result import Result
from rankwise.record.trust import has_whole_command, outside_code
from rankwise.settings.fields import override_key

log = logging.getLogger(__name__)

BUDGETS = {"steps", "epochs", "trainer.max_steps", "trainer.max_epochs"}


@dataclass
class StoredCommand:
    """The arguments and config files of a command that wrote a folder, and one of its jobs."""

    arguments: list[str]
    files: dict[str, str] | None
    job: StoredPaths
    checked: list[StoredPaths] = field(default_factory=list)
    """The jobs whose data, weights and modules must be as they were."""

    @classmethod
    def of_job(cls, config: Config, folder: RunFolder, typed: Command) -> "StoredCommand":
        """Read the command that trains a stored job alone, to be changed by the `typed` one."""
        if result := _result_in(folder):
            started = result.environment.get("working_folder")
        else:
            started = read_command(folder.path.absolute().parent).get("working_folder")
        arguments, files = recorded_command(config)[2:], recorded_files(config, typed.keys)
        if "experiment" not in typed.keys and "hydra" in "".join((files or {}).values()):
            # The file may describe the whole sweep.
            arguments.append("hydra/sweeper=rankwise" if typed.multirun else "hydra.mode=RUN")
        return cls(arguments, files, StoredPaths(config, folder, started))

    def add(self, overrides: dict[str, str]) -> None:
        """Add the overrides, given by key, whose key the command does not set."""
        named = {*map(override_key, self.arguments)}
        self.arguments += [text for key, text in overrides.items() if key not in named]

    def merged_with(self, typed: Command) -> Command:
        """Return the stored command, with the settings of the `typed` one added or put in place.

        Its paths are rewritten to be found from here, and the kept settings are logged. One that
        can run outside code is refused without `--trust-code`; with that flag, the run's source
        folders are made importable.
        """
        self.add(self.job.moved() | _wandb_place(self.job.config))
        kept = _not_replaced(self.arguments, typed)
        if not typed.trust_code and (code := outside_code(kept, self.files or {})):
            raise InputError(
                f"The command in {self.job.folder.path} can run code from outside rankwise: "
                f"{' '.join(code)}. If you trust it, pass --trust-code."
            )
        if typed.trust_code:
            make_importable(self.job.config.get("source_folders") or ())
        for job in self.checked:
            job.refuse_changes(typed.keys)
        kept = list(map(self.job.rewritten, kept))
        log.info("With the stored settings %s", " ".join(kept))
        flags = {override_key(text): text.partition("=")[2] for text in kept if text[:1] == "-"}
        folder = flags.get("--config-dir")
        files = None if self.files is None else StoredFiles(self.files, folder)
        _note_edits(self.files or {}, typed.config_dir or folder)
        # A search may yet choose a file that none of its trials has read.
        trusted = folder if typed.trust_code and folder and Path(folder).is_dir() else None
        return replace(
            typed,
            overrides=[*(text for text in kept if text[:1] != "-"), *typed.overrides],
            config_dir=typed.config_dir or trusted,
            config_name=typed.config_name or flags.get("--config-name"),
            stored_files=files,
        )


def expand_command(command: Command) -> list[Command]:
    """Return the commands, ready for Hydra, that a command as the user typed it stands for.

    That is the command itself, unless it has `repeat=`, or names a stored folder in `out=` and no
    setting but those that may change when a run continues. Then it stands for the stored commands,
    with its own settings added.
    """
    with explaining_errors(command.overrides):
        overrides = normalise_overrides(command.overrides, command.multirun)
        overrides = with_image_recipe(with_free_keys_added(overrides))
        command = replace(command, overrides=overrides)
        return _stored_commands(command) or [command]


def _stored_commands(typed: Command) -> list[Command]:
    """Find the stored commands that `typed` repeats or continues, and add its settings to each.

    The list is empty unless `typed` has `repeat=`, or names a stored run or sweep in `out=` and
    sets only keys that may change on a resume.
    """
    if repeated := named_path(typed.overrides, "repeat"):
        return [_repeating(RunFolder(repeated), typed).merged_with(typed)]
    if "repeat" in typed.keys and "repeat=null" not in typed.overrides:
        raise InputError("repeat= needs the name of a run's folder, with no other setting in it.")
    alone = all(is_incidental(key) or key.startswith("hydra") for key in typed.keys)
    if not alone or "init_from" in typed.keys or not (out := named_path(typed.overrides, "out")):
        return []
    jobs = stored_configs(folder := RunFolder(out))
    if (single := jobs.pop(".", None)) and not single["trainer"].get("fast_dev_run"):
        stored = StoredCommand.of_job(single, folder, typed)
        stored.arguments += [f"sweep={quoted(single['sweep'])}"] if single["sweep"] else []
        stored.checked = [stored.job]
        return [stored.merged_with(typed)]
    typed = replace(typed, multirun=True)
    jobs = {name: job for name, job in jobs.items() if job["sweep"]}
    return [stored.merged_with(typed) for stored in _sweep_commands(folder, jobs, typed)]


def _repeating(folder: RunFolder, typed: Command) -> StoredCommand:
    """Return the command that repeats the run in `folder` as a new one, with its measurements."""
    result = folder.read_result()
    config, evaluation = result.config, result.config["evaluation"]
    stored = StoredCommand.of_job(config, folder, typed)
    stored.checked = [stored.job]
    if config["sweep"] and "model" not in typed.keys:  # outside a sweep they have other defaults
        extras = {f"evaluation.{k}": evaluation[k] for k in EXTRAS if evaluation.get(k) is not None}
        stored.arguments = [text for text in stored.arguments if override_key(text) not in extras]
        stored.add({key: f"{key}={count}" for key, count in extras.items()})
    if "out" in (config.get("file_keys") or ()):
        stored.add({"out": f"out=runs/{unique_name()}"})
    if result.parent and "init_from" not in typed.keys and (path := stored.job.found("init_from")):
        now = RunFolder(path).read_result()
        if (now.id, now.step) != (result.parent["id"], result.parent["step"]):
            raise InputError(
                f"{path} has other weights than when {folder.path} started from it. Restore it, "
                "or name the run to use with init_from=."
            )
    return stored


def _sweep_commands(
    sweep: RunFolder, jobs: dict[str, Config], typed: Command
) -> list[StoredCommand]:
    """List the commands that finish a stored sweep: its latest, and one for each job it omits."""
    latest, planned = read_command(sweep.path), read_jobs(sweep.path)
    covered = {name: planned[name] for name in latest.get("jobs", ()) if name in planned}
    commands = _latest_command(sweep, latest, list(covered.values()))
    launcher = [text for text in latest.get("arguments", ()) if re.match("hydra.launcher", text)]
    others = jobs.keys() - (covered if commands else ())
    results = {name: _result_in(RunFolder(sweep.path / name)) for name in others}
    waiting = sorted(name for name, it in results.items() if not it or it.status != "finished")
    for name in waiting if waiting or commands else [*jobs][:1]:  # one job leads to the summary
        stored = StoredCommand.of_job(jobs[name], RunFolder(sweep.path / name), typed)
        stored.arguments += launcher
        stored.checked = [stored.job] * (name in covered or not covered)
        commands.append(stored)
    return commands


def _latest_command(sweep: RunFolder, latest: Config, jobs: list[Config]) -> list[StoredCommand]:
    """List the sweep's `latest` command, which planned these `jobs`, if it can do so again here.

    It cannot if its config files are not on record, or give the jobs different relative paths.
    """
    if not jobs or not all(map(has_whole_command, jobs)):
        return []
    by_source = {str(job.get("source")): job for job in jobs}
    paths = [StoredPaths(job, sweep, latest["working_folder"]) for job in by_source.values()]
    named = {*map(override_key, latest["arguments"])}
    if len({str([text for k, text in job.moved().items() if k not in named]) for job in paths}) > 1:
        return []
    copies = [job["config_files"] for job in jobs if job.get("config_files") is not None]
    files = {name: text for each in copies for name, text in each.items()} if copies else None
    return [StoredCommand(list(latest["arguments"]), files, paths[0], paths)]


def _not_replaced(arguments: list[str], typed: Command) -> list[str]:
    """Return the stored arguments for which the `typed` command has nothing in their place."""
    flags = {"--config-dir": typed.config_dir, "--config-name": typed.config_name}
    replaced = typed.keys | {flag for flag, value in flags.items() if value}
    replaced |= BUDGETS if replaced & BUDGETS else set()
    for loggers in [text for text in typed.overrides if override_key(text) == "logger"][-1:]:
        for key in filter(re.compile(r"logger\.").match, map(override_key, arguments)):
            owner = "wandb" if key.count(".") == 1 else "tensorboard"
            replaced |= set() if owner in loggers else {key}
    return [text for text in arguments if override_key(text) not in replaced]


def _wandb_place(config: Config) -> dict[str, str]:
    """Return overrides for a job's W&B project and entity, which may have come from variables."""
    place = {f"logger.{key}": config["logger"].get(key) for key in ("project", "entity")}
    return {k: f"{k}={quoted(name)}" for k, name in place.items() if name not in (None, "rankwise")}


def _note_edits(texts: dict[str, str], folder: str | None) -> None:
    """Log each config file in `folder` that differs from the stored copy, which is the one used."""
    for name, text in texts.items() if folder else ():
        with suppress(OSError, ValueError):
            if (path := Path(str(folder), name)).is_file() and path.read_text("utf-8") != text:
                log.info("%s has been edited since. Its stored copy is used.", path)


def _result_in(folder: RunFolder) -> Result | None:
    """Read a folder's result, or return None if it has none or a damaged one."""
    return folder.read_result() if folder.holds_run() and not folder.is_damaged() else None
