"""The command that repeats a run."""

import json
import re
import shlex
from typing import Any

from rankwise.record.identity import flatten, is_incidental
from rankwise.report.runs import RunRow

UNUSED_IF_NULL = ("model.hidden", "model.width", "init_from")


def repeat_command(run: RunRow) -> str:
    """As it was typed, but into a new folder. Where that is not on record, every setting."""
    return shlex.join(run.config.get("command") or ["rankwise", "train", *_every_setting(run)])


def _every_setting(run: RunRow) -> list[str]:
    config = run.config
    groups = [f"{group}={config[group]['name']}" for group in ("data", "model", "attack")]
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
    if isinstance(value, str) and re.fullmatch(r"[A-Za-z_][\w.]*", value):
        return value
    return json.dumps(value, separators=(",", ":"), ensure_ascii=False)
