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

from rankwise.config.checks import checked_settings, config_flags, portable_overrides
from rankwise.config.compose import ComposedConfig, Composer
from rankwise.config.paths import refuse_missing_templates
from rankwise.config.quoting import escaped_values
from rankwise.config.stored_files import STATED_COMMAND, STATED_FILE
from rankwise.errors import InputError
from rankwise.record.folder import RunFolder
from rankwise.record.identity import Config, is_incidental
from rankwise.record.jobs import stored_configs
from rankwise.record.trust import has_whole_command, is_shipped
from rankwise.record.user_code import targets_in
from rankwise.settings.fields import override_key
from rankwise.settings.run import RunSettings

ABSENT: Any = object()
"""The value of a key that a config lacks. A network's argument may be absent or null."""
NO_DEFAULTS = ("source", "data.arguments")
"""The digests of the user's files, and the arguments of the user's data function."""
SHARED_BY_RECIPES = ("data", "attack", "evaluation")
"""All that a job takes from a stored one with another model, size or kind of data."""


class StoredDefaults:
    """Gives the checked settings of jobs, with the defaults of any stored job they continue."""

    def __init__(self, composer: Composer) -> None:
        self.composer, self.flags = composer, config_flags(composer.master.hydra)
        self._jobs_in = cache(_jobs_by_command)

    def settings(self, overrides: list[str], composed: ComposedConfig | None = None) -> RunSettings:
        """Return a job's checked settings, with the defaults of the stored job that it builds on.

        That job is in `out`, or else in `repeat`, or else in `init_from`. `composed` saves
        composing the `overrides` again.
        """
        composed = composed or self.composer.compose(overrides)
        if "repeat" in composed.file_keys and composed.config.repeat:
            raise InputError("repeat cannot stand in a config file. Type repeat=RUN.")
        settings = self._checked_settings(composed, overrides)
        refuse_missing_templates(overrides, composed.config)
        folders = filter(None, (settings.out, settings.repeat, settings.init_from))
        if not (folder := next(filter(self._jobs_in, folders), None)):
            return settings
        stored = _nearest_job(self._jobs_in(folder), overrides, settings)
        if any(_stored_differences(stored, asdict(settings))):
            self._keep_stored_defaults(stored, composed, overrides)
            settings = self._checked_settings(composed, overrides)
        if settings.source_folders:  # --trust-code has put those of a stored command on the path
            trusted = [each for each in stored.get("source_folders") or () if each in sys.path]
            settings.source_folders = [*dict.fromkeys([*settings.source_folders, *trusted])]
        return settings

    def _checked_settings(self, composed: ComposedConfig, overrides: list[str]) -> RunSettings:
        """Return a composed config as checked settings, with its command and config files."""
        settings = checked_settings(composed.config, overrides, self.composer.folders)
        settings.command = ["rankwise", "train", *self.flags, *portable_overrides(overrides)]
        settings.file_keys, settings.config_files = composed.file_keys or None, composed.files
        return settings

    def _keep_stored_defaults(
        self, stored: Config, new: ComposedConfig, overrides: list[str]
    ) -> None:
        """Set each key of `new` whose default has changed since the `stored` job to its old value.

        `new` is the config that `overrides` compose, and the keys that the user set are left alone.
        Nothing changes if the stored command no longer composes, or if a stored value names outside
        code.
        """
        is_stated = STATED_FILE in (new.files or ()) and not has_whole_command(stored)
        command = STATED_COMMAND[2:] if is_stated else _overrides_of(stored)
        try:
            today = self.composer.compose(command)
            changed = self._changed_keys(stored, deepcopy(today), command)
        except (InputError, HydraException, OmegaConfBaseException):
            return  # as when its experiment file is gone; any difference is then refused
        in_files = [*today.file_keys, *(stored.get("file_keys") or ())]
        targets = [changed[key] for key in changed if key.endswith("._target_")]
        if not all(t is ABSENT or is_shipped(str(t)) for t in [*targets, *targets_in(changed)]):
            return  # a folder can come from anyone, and must not choose the code that runs
        user_keys = {*map(override_key, [*command, *overrides]), *in_files, *new.file_keys}
        for group in self.composer.groups:
            # `optimizer=sgd` sets none of that group's keys, unless the job had another choice.
            choice = {group, f"{group}.name"}
            differs = choice & user_keys and choice & changed.keys()
            user_keys = user_keys | {group} if differs else user_keys - {group}
        kept = {
            key: value
            for key, value in changed.items()
            if not _overlaps(key, user_keys)
            and (new.recipe == today.recipe or _overlaps(key, SHARED_BY_RECIPES))
            and _default_value(new.config, key) == _default_value(today.config, key)
        }
        _set_values(new.config, kept)

    def _changed_keys(self, stored: Config, today: ComposedConfig, command: list[str]) -> Config:
        """Find the stored value of each key that the job's own `command` would now set otherwise.

        A key such as `encoder.hidden: ${model.hidden}` counts only if it still differs once the
        plain keys have their stored values, so that it goes on following them.

        It also writes those values into `today`, which is that command composed now.
        """
        changed: Config = {}
        for plain_only in (True, False):
            found = dict(
                _stored_differences(stored, asdict(self._checked_settings(today, command)))
            )
            if not found:
                break
            for key, value in found.items():
                if not (plain_only and "${" in str(_unresolved_value(today.config, key))):
                    changed[key] = value
            _set_values(today.config, changed)
        return changed


def _overrides_of(config: Config) -> list[str]:
    """Return the overrides of the command that a stored config records, without its flags."""
    arguments = (config.get("command") or ())[2:]
    return portable_overrides([text for text in arguments if not text.startswith("-")])


def _jobs_by_command(folder: str) -> dict[frozenset[str], Config]:
    """Map the overrides of each job stored in a folder to its config. Trial runs do not count."""
    with suppress(InputError, OSError, ValueError, KeyError):  # it is reported when it is opened
        return {
            frozenset(_overrides_of(config)): config
            for config in stored_configs(RunFolder(folder)).values()
            if not config["trainer"].get("fast_dev_run")
        }
    return {}


def _nearest_job(
    jobs: dict[frozenset[str], Config], overrides: list[str], settings: RunSettings
) -> Config:
    """Return the config of the stored job with the same overrides, or else the most similar one."""
    typed = frozenset(portable_overrides(overrides))

    def distance(command: frozenset[str]) -> tuple[int, ...]:
        """Rank a stored job by another model, then other data, then the overrides that differ."""
        job = jobs[command]
        other_model = (job["model"]["name"], job["size"]) != (settings.model.name, settings.size)
        return other_model, job["data"]["name"] != settings.data.name, len(command ^ typed)

    return jobs.get(typed) or jobs[min(jobs, key=distance)]


def _stored_differences(stored: Config, now: Config, prefix: str = "") -> Iterator[tuple[str, Any]]:
    """Yield the dotted key and stored value of each setting that differs and affects the result.

    `stored` and `now` are nested configs. A key that `stored` lacks has the value `ABSENT`.
    """
    for name in {**now, **stored}:
        key, old, new = prefix + name, stored.get(name, ABSENT), now.get(name, ABSENT)
        if old == new or is_incidental(key) or key in NO_DEFAULTS:
            continue
        if isinstance(old, dict) and isinstance(new, dict):
            yield from _stored_differences(old, new, f"{key}.")
        elif key.count(".") > 1 or (old, new) not in ((ABSENT, None), (None, ABSENT)):
            yield key, old


def _overlaps(key: str, others: Collection[str]) -> bool:
    """Whether a dotted `key` equals one of the `others`, or is nested under or above one."""
    return any(f"{key}.".startswith(f"{each}.") or each.startswith(f"{key}.") for each in others)


def _unresolved_value(config: DictConfig, key: str) -> Any:
    """Return a key's value in a config, with any `${...}` as it is written."""
    path, _, name = key.rpartition(".")
    parent = OmegaConf.select(config, path)
    values: Any = OmegaConf.to_container(parent) if isinstance(parent, DictConfig) else {}
    return values.get(name, ABSENT)


def _default_value(config: DictConfig, key: str) -> Any:
    """Return a key's value as it is written, or as a resolver such as `if_quantized` chooses it."""
    value = _unresolved_value(config, key)
    return OmegaConf.select(config, key) if re.match(r"\$\{\w+:", str(value)) else value


def _set_values(config: DictConfig, values: Config) -> None:
    """Set stored values in a config by dotted key.

    A setting that is `ABSENT` becomes null, and such an argument of a part is removed. A value that
    today's schema cannot hold is left out, and so shows as a difference.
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
