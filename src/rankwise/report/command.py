"""The command that repeats a run."""

import json
import re
import shlex
from pathlib import Path
from typing import Any

from rankwise.record.identity import flatten, is_incidental
from rankwise.report.runs import FILES, RunRow
from rankwise.settings.fields import override_key

GROUPS = ("data", "model", "attack", "loss", "optimizer", "scheduler")
UNUSED_IF_NULL = ("model.hidden", "model.width", "init_from", "callbacks", *GROUPS)
LOCATIONS = (*FILES, "data.root", "data.cache", "evaluation.feature_weights")


def repeat_command(run: RunRow) -> str:
    """Return the shell command that repeats a run into a new folder.

    It is the stored command with its paths made absolute, or if none is stored, one that gives
    every setting. For a run with the user's own code, it begins with a `cd`.
    """
    words = run.config.get("command") or ["rankwise", "train", *_every_setting(run)]
    flat = flatten(run.config)
    command = shlex.join(_with_absolute_path(word, flat, run) for word in words)
    if folders := run.config.get("source_folders"):  # the user's own code is imported from there
        return f"cd {shlex.quote(folders[0])} && {command}"
    return command


def _with_absolute_path(word: str, flat: dict[str, Any], run: RunRow) -> str:
    """A word of a run's command, with any relative path in it made absolute.

    The path is looked for in the run's working folder if that is on record, then above the run, and
    then in the current folder.
    """
    if (key := override_key(word)) in LOCATIONS and flat.get(key):
        starts = [Path(run.working_folder)] * bool(run.working_folder)
        for start in (*starts, *run.path.resolve().parents, Path.cwd()):
            if (path := start / flat[key]).exists():
                return f"{word.partition('=')[0]}={path}"  # a name that exists needs no quotes
    return word


def _every_setting(run: RunRow) -> list[str]:
    """Overrides that state all of a run's settings, for a run whose command is not on record."""
    config = run.config
    groups = [f"{group}={config[group]['name']}" for group in GROUPS if config.get(group)]
    flat = flatten(config)
    stated = {
        key: value
        for key, value in flat.items()
        if (key == "init_from" or not is_incidental(key))
        and not key.endswith((".name", ".family"))
        and (value is not None or key not in UNUSED_IF_NULL)
        # A network follows the model's key of the same name, unless it differs from it.
        and (key.count(".") < 2 or flat.get(f"model.{key.rpartition('.')[2]}", ...) != value)
    }
    return groups + [f"{'++' * (k.count('.') > 1)}{k}={_typed(v)}" for k, v in stated.items()]


def _typed(value: Any) -> str:
    """Spell a setting's value as the text of an override: a plain word as it is, else as JSON."""
    if isinstance(value, str) and re.fullmatch(r"[A-Za-z_][\w.]*", value):
        return value
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)
