"""A stored run or sweep continues with the defaults that it was begun with.

No list of earlier defaults is needed. A stored job's own command is composed again, and wherever
the outcome differs from its stored config, in a key that the user did not set, a default has
changed since. A new command takes the stored value of each such key that it leaves alone.
"""

import re
import sys
from collections.abc import Collection, Iterator
from contextlib import suppress
from copy import deepcopy
from dataclasses import asdict
from functools import cache
from typing import Any

from hydra.errors import HydraException
from omegaconf import DictConfig, OmegaConf, open_dict
from omegaconf.errors import OmegaConfBaseException

from rankwise.config.checks import checked_settings, config_flags, own_overrides
from rankwise.config.compose import ComposedConfig, Composer
from rankwise.config.quoting import escaped_values
from rankwise.config.schema import shipped_choices
from rankwise.errors import InputError
from rankwise.record.folder import RunFolder
from rankwise.record.identity import Config, differences, is_incidental
from rankwise.record.jobs import stored_configs
from rankwise.record.user_code import PARTS, targets_in
from rankwise.settings.fields import override_key
from rankwise.settings.run import RunSettings

ABSENT: Any = object()
"""The value of a key that a config lacks. A network's argument may be absent or null."""
NO_DEFAULTS = ("source", "data.arguments")
"""The digests of the user's files, and the arguments of the user's data function."""
SHARED_BY_RECIPES = ("data", "attack", "evaluation")
"""All that a job takes from a stored one with another model, size or kind of data."""


class StoredDefaults:
    """Checks the settings of a command's jobs, each with the defaults of the job it continues."""

    def __init__(self, composer: Composer) -> None:
        self.composer, self.flags = composer, config_flags(composer.master.hydra)
        self._jobs_in = cache(_jobs_by_command)

    def settings(self, overrides: list[str], composed: ComposedConfig | None = None) -> RunSettings:
        """The defaults are those stored in `out`, or else in `repeat`, or else in `init_from`."""
        composed = composed or self.composer.compose(overrides)
        if "repeat" in composed.file_keys and composed.config.repeat:
            raise InputError("repeat cannot stand in a config file. Type repeat=RUN.")
        settings = self._checked(composed, overrides)
        folders = filter(None, (settings.out, settings.repeat, settings.init_from))
        if not (folder := next(filter(self._jobs_in, folders), None)):
            return settings
        stored = _nearest(self._jobs_in(folder), overrides, settings)
        if any(_changes(stored, asdict(settings))):
            self._keep(stored, composed, overrides, folder == settings.repeat)
            settings = self._checked(composed, overrides)
        if settings.source_folders:  # --trust-code has put those of a stored command on the path
            trusted = [each for each in stored.get("source_folders") or () if each in sys.path]
            settings.source_folders = [*dict.fromkeys([*settings.source_folders, *trusted])]
        return settings

    def _checked(self, composed: ComposedConfig, overrides: list[str]) -> RunSettings:
        settings = checked_settings(composed.config, overrides, self.composer.folders)
        settings.command = ["rankwise", "train", *self.flags, *own_overrides(overrides)]
        settings.file_keys = composed.file_keys or None
        return settings

    def _keep(
        self, stored: Config, new: ComposedConfig, overrides: list[str], repeats: bool
    ) -> None:
        """Put the defaults of the `stored` job into `new`, which `overrides` have composed."""
        command = _overrides_of(stored)
        try:
            today = self.composer.compose(command)
            changed = self._changed_keys(stored, deepcopy(today), command)
        except (InputError, HydraException, OmegaConfBaseException):
            return  # as when its experiment file is gone; any difference is then refused
        in_files = [*today.file_keys, *(stored.get("file_keys") or ())]
        if repeats and (edited := [key for key in changed if _overlaps(key, in_files)]):
            lines = differences(stored, asdict(self._checked(today, command)))
            raise InputError(
                "A config file of the run in repeat= has been edited (stored → now):\n"
                + "".join(f"  {line}\n" for line in lines if line.startswith(tuple(edited)))
                + "Restore it, or type the command without repeat=."
            )
        if not all(map(is_shipped, targets_in([changed, _targets_among(changed)]))):
            return  # a folder can come from anyone, and must not choose the code that runs
        users = {*map(override_key, [*command, *overrides]), *in_files, *new.file_keys}
        for group in self.composer.groups:
            # `optimizer=sgd` sets none of that group's keys, unless the job had another choice.
            choice = {group, f"{group}.name"}
            differs = choice & users and choice & changed.keys()
            users = users | {group} if differs else users - {group}
        kept = {
            key: value
            for key, value in changed.items()
            if not _overlaps(key, users)
            and (new.recipe == today.recipe or _overlaps(key, SHARED_BY_RECIPES))
            and _default(new.config, key) == _default(today.config, key)
        }
        _update(new.config, kept)

    def _changed_keys(self, stored: Config, today: ComposedConfig, command: list[str]) -> Config:
        """The stored value of each key that the job's own `command` would now set otherwise.

        A key such as `encoder.hidden: ${model.hidden}` counts only if it still differs once the
        plain keys have their stored values, so that it goes on following them.
        """
        changed: Config = {}
        for plain_only in (True, False):
            found = dict(_changes(stored, asdict(self._checked(today, command))))
            if not found:
                break
            for key, value in found.items():
                if not (plain_only and "${" in str(_written(today.config, key))):
                    changed[key] = value
            _update(today.config, changed)
        return changed


def is_shipped(target: str) -> bool:
    """Whether a `_target_` is one of rankwise's networks, or that of one of its choices."""
    choices = [shipped_choices(group) for group in PARTS]
    return bool(re.fullmatch(r"rankwise\.nets\.\w+", target)) or target in targets_in(choices)


def _targets_among(changes: Config) -> list[Config]:
    return [
        {"_target_": value}
        for key, value in changes.items()
        if key.endswith("._target_") and value is not ABSENT
    ]


def _overrides_of(config: Config) -> list[str]:
    return own_overrides([text for text in config["command"][2:] if not text.startswith("-")])


def _jobs_by_command(folder: str) -> dict[frozenset[str], Config]:
    """The folder's jobs that record their command. A `trainer.fast_dev_run` does not count."""
    with suppress(InputError, OSError, ValueError, KeyError):  # it is reported when it is opened
        return {
            frozenset(_overrides_of(config)): config
            for config in stored_configs(RunFolder(folder)).values()
            if config.get("command") and not config["trainer"].get("fast_dev_run")
        }
    return {}


def _nearest(
    jobs: dict[frozenset[str], Config], overrides: list[str], settings: RunSettings
) -> Config:
    """The stored job with the same command, or else the most similar one."""
    typed = frozenset(own_overrides(overrides))

    def distance(command: frozenset[str]) -> tuple[int, ...]:
        job = jobs[command]
        other_model = (job["model"]["name"], job["size"]) != (settings.model.name, settings.size)
        return other_model, job["data"]["name"] != settings.data.name, len(command ^ typed)

    return jobs.get(typed) or jobs[min(jobs, key=distance)]


def _changes(stored: Config, now: Config, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The dotted key and stored value of each setting that affects the result, and differs."""
    for name in {**now, **stored}:
        key, old, new = prefix + name, stored.get(name, ABSENT), now.get(name, ABSENT)
        if old == new or is_incidental(key) or key in NO_DEFAULTS:
            continue
        if isinstance(old, dict) and isinstance(new, dict):
            yield from _changes(old, new, f"{key}.")
        elif key.count(".") > 1 or (old, new) not in ((ABSENT, None), (None, ABSENT)):
            yield key, old


def _overlaps(key: str, others: Collection[str]) -> bool:
    """Whether `key` is one of the `others`, lies within one, or holds one."""
    return any(f"{key}.".startswith(f"{each}.") or each.startswith(f"{key}.") for each in others)


def _written(config: DictConfig, key: str) -> Any:
    """A key's value, with any `${...}` as it is written."""
    path, _, name = key.rpartition(".")
    parent = OmegaConf.select(config, path)
    values: Any = OmegaConf.to_container(parent) if isinstance(parent, DictConfig) else {}
    return values.get(name, ABSENT)


def _default(config: DictConfig, key: str) -> Any:
    """A key's value as it is written. A resolver, such as `if_quantized`, chooses among several."""
    value = _written(config, key)
    return OmegaConf.select(config, key) if re.match(r"\$\{\w+:", str(value)) else value


def _update(config: DictConfig, values: Config) -> None:
    """A setting that a stored job lacks becomes null, and a part's argument is removed.

    A value that today's schema cannot hold is left out, and so shows as a difference.
    """
    for key, value in values.items():
        path, _, name = key.rpartition(".")
        if isinstance(parent := OmegaConf.select(config, path), DictConfig):
            is_free = OmegaConf.get_type(parent) is dict
            with suppress(OmegaConfBaseException), open_dict(parent):
                if is_free and value is ABSENT:
                    parent.pop(name, None)
                elif is_free or name in parent.keys():  # noqa: SIM118 (`in` resolves the value)
                    parent[name] = None if value is ABSENT else escaped_values(value)
