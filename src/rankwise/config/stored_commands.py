"""`rankwise train out=RUN` and `repeat=RUN`, which take their command from a stored folder."""

import logging
import re
from dataclasses import dataclass, replace
from pathlib import Path

from rankwise.config.command import Command
from rankwise.config.messages import explaining_errors
from rankwise.config.overrides import (
    normalise_overrides,
    parse_overrides,
    with_free_keys_added,
    with_image_recipe,
)
from rankwise.config.paths import READ_PATHS, named_path
from rankwise.config.quoting import quoted
from rankwise.config.stored_defaults import is_shipped
from rankwise.errors import InputError
from rankwise.processes import make_importable
from rankwise.record.folder import RunFolder
from rankwise.record.identity import PATHS, Config, flatten, is_incidental
from rankwise.record.jobs import read_command, stored_configs
from rankwise.record.result import Result
from rankwise.record.user_code import source_record
from rankwise.settings.fields import override_key

log = logging.getLogger(__name__)

BUDGETS = {"steps", "epochs", "trainer.max_steps", "trainer.max_epochs"}


@dataclass
class StoredCommand:
    """The arguments of a command that wrote `folder`, and the config of one of its jobs."""

    arguments: list[str]
    config: Config
    folder: RunFolder
    working_folder: str | None

    @classmethod
    def of_job(cls, config: Config, folder: RunFolder) -> "StoredCommand":
        """Read the command that a stored job's config records, and refuse a job without one."""
        if not config.get("command"):
            raise InputError(f"{folder.path} does not record its command. Type its settings.")
        result = _result_in(folder)
        started = result.environment.get("working_folder") if result else None
        return cls(config["command"][2:], config, folder, started)

    def merged_with(self, typed: Command) -> Command:
        """Return the stored command, with the settings of the `typed` one added or put in place.

        Its paths are rewritten to be found from here, and the kept settings are logged. One that
        can run outside code is refused without `--trust-code`; with that flag, the run's source
        folders are made importable.
        """
        flags = {"--config-dir": typed.config_dir, "--config-name": typed.config_name}
        replaced = typed.keys | {flag for flag, value in flags.items() if value}
        replaced |= BUDGETS if replaced & BUDGETS else set()
        values, in_files = flatten(self.config), self.config.get("file_keys") or ()
        named = {*map(override_key, self.arguments)}
        moved = [  # the paths that a config file names
            f"{key}={quoted(self.find_path(values[key]))}"
            for key in READ_PATHS
            if key in in_files and key not in named and values.get(key)
            if self.find_path(values[key]) != values[key]
        ]
        kept = [text for text in [*self.arguments, *moved] if override_key(text) not in replaced]
        if not typed.trust_code and (code := [text for text in kept if _can_run_code(text)]):
            raise InputError(
                f"The command in {self.folder.path} can run code from outside rankwise: "
                f"{' '.join(code)}. If you trust it, pass --trust-code."
            )
        if typed.trust_code:
            make_importable(self.config.get("source_folders") or ())
        kept = list(map(self._with_paths_found, kept))
        log.info("With the stored settings %s", " ".join(kept))
        flags |= {override_key(text): text.partition("=")[2] for text in kept if text[:1] == "-"}
        return replace(
            typed,
            overrides=[*(text for text in kept if text[:1] != "-"), *typed.overrides],
            config_dir=flags["--config-dir"],
            config_name=flags["--config-name"],
        )

    def find_path(self, name: str) -> str:
        """Return the path at which a stored file `name` exists now, or `name` if it is not found.

        It is looked for where the command ran, then here, then in each folder above the run.
        """
        starts = [Path(self.working_folder or Path.cwd()), Path.cwd()]
        for start in (*starts, *self.folder.path.resolve().parents):
            if (start / name).exists():
                return name if start == Path.cwd() else str(start / name)
        return name

    def _with_paths_found(self, argument: str) -> str:
        """Rewrite an override that names files so that they are found from this working folder."""
        if (key := override_key(argument)) not in READ_PATHS or "=" not in argument:
            return argument
        (override,) = parse_overrides([argument])
        values = (
            [*override.sweep_iterator()] if override.is_sweep_override() else [override.value()]
        )
        names = [getattr(value, "text", value) for value in values]
        found = [self.find_path(name) if isinstance(name, str) else name for name in names]
        return argument if found == names else f"{key}={','.join(map(quoted, found))}"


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
        folder = RunFolder(repeated)
        stored = StoredCommand.of_job(folder.read_result().config, folder)
        _refuse_changed_files(stored, typed.keys)
        return [stored.merged_with(typed)]
    if "repeat" in typed.keys and "repeat=null" not in typed.overrides:
        raise InputError("repeat= needs the name of a run's folder, with no other setting in it.")
    alone = all(is_incidental(key) or key.startswith("hydra") for key in typed.keys)
    if not alone or "init_from" in typed.keys or not (out := named_path(typed.overrides, "out")):
        return []
    jobs = stored_configs(folder := RunFolder(out))
    if (single := jobs.pop(".", None)) and not single["trainer"].get("fast_dev_run"):
        stored = StoredCommand.of_job(single, folder)
        stored.arguments += [f"sweep={quoted(single['sweep'])}"] if single["sweep"] else []
        return [stored.merged_with(typed)]
    commands = _sweep_commands(folder, {name: job for name, job in jobs.items() if job["sweep"]})
    return [stored.merged_with(replace(typed, multirun=True)) for stored in commands]


def _sweep_commands(sweep: RunFolder, jobs: dict[str, Config]) -> list[StoredCommand]:
    """List the commands that finish a stored sweep: its latest, and one for each job it omits."""
    latest, commands = read_command(sweep.path), []
    covered = [name for name in latest.get("jobs", ()) if name in jobs]
    if covered:
        config = jobs[covered[0]]
        commands.append(StoredCommand(latest["arguments"], config, sweep, latest["working_folder"]))
    launcher = [text for text in latest.get("arguments", ()) if re.match("hydra.launcher", text)]
    results = {name: _result_in(RunFolder(sweep.path / name)) for name in jobs.keys() - covered}
    waiting = sorted(name for name, it in results.items() if not it or it.status != "finished")
    for name in waiting if waiting or covered else [*jobs][:1]:  # one job leads to the summary
        commands.append(StoredCommand.of_job(jobs[name], RunFolder(sweep.path / name)))
        commands[-1].arguments += launcher
    return commands


def _result_in(folder: RunFolder) -> Result | None:
    """Read a folder's result, or return None if it has none or a damaged one."""
    return folder.read_result() if folder.holds_run() and not folder.is_damaged() else None


def _can_run_code(argument: str) -> bool:
    """Whether a stored argument can run outside code.

    A `_target_`, a resolver or a config file can name code, and a launcher runs shell text.
    """
    key, _, value = argument.lstrip("+").partition("=")
    if key.endswith("._target_"):
        return not is_shipped(value)
    for_hydra = key.startswith("hydra") and not re.fullmatch(r"[\w.-]+", value)
    return for_hydra or bool(re.search(r"(?s)^-|_target_|\$\{.*:", argument))


def _refuse_changed_files(command: StoredCommand, typed: set[str]) -> None:
    """Refuse to repeat a run whose data or weights file has changed, unless its key is `typed`."""
    config, folder = command.config, command.folder
    current = {group: dict(config[group]) for group in ("data", "model")}
    for group, name in (key.split(".") for key in ("data.root", *PATHS)):
        if path := config[group].get(name):
            current[group][name] = command.find_path(path)
    then, now = config.get("source") or {}, source_record(current, [])
    for key in PATHS:
        group, name = key.split(".")
        digest = then.get(f"{group}_{name}")
        if digest and digest != now[f"{group}_{name}"] and not {key, "data.root"} & typed:
            raise InputError(
                f"{current[group][name]} is missing, or has changed since {folder.path} read it. "
                f"Restore it, or name the file to use with {key}=."
            )
