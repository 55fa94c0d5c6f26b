"""Reading a sweep's parameters as `wandb agent` writes them, with Python's `str` of each value."""

import ast
import re
from collections.abc import Iterator
from typing import Any

from rankwise.config.quoting import quoted
from rankwise.config.schema import known_keys

FLAGS = ("cfg", "help", "info", "multirun", "package", "resolve")
"""Those of our flags whose names could be a key's. The others have a hyphen."""


def as_overrides(arguments: list[str], from_agent: bool) -> list[str]:
    """Return the arguments with each `--KEY=VALUE` as overrides in Hydra's grammar.

    If they come `from_agent`, so is each `--KEY VALUE`, `KEY=VALUE`, `+KEY=VALUE` and
    `++KEY=VALUE`, which are its other ways to write a parameter.
    """
    waiting, rewritten = list(arguments), list[str]()
    while waiting:
        found = re.fullmatch(r"(?s)(--|\+*)([A-Za-z_][\w./]*)(?:=(.*))?", text := waiting.pop(0))
        prefix, key, value = found.groups() if found else ("", "", None)
        is_key = key not in FLAGS and (from_agent or prefix == "--")
        if is_key and from_agent and prefix == "--" and value is None:
            value = waiting.pop(0) if waiting and not waiting[0].startswith("--") else None
        if is_key and value is not None:
            is_new = "+" in prefix and "." in key and key not in known_keys()
            rewritten += _overrides(prefix * is_new + key, value)
        else:
            rewritten.append(text)
    return rewritten


def _overrides(key: str, text: str) -> list[str]:
    """Return the overrides for one parameter. Numbers and text are in Hydra's grammar already."""
    try:
        value = ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        value = text
    is_pythonic = value is None or isinstance(value, bool | list | dict)
    return list(_assignments(key, value)) if is_pythonic else [f"{key}={text}"]


def _assignments(key: str, value: Any) -> Iterator[str]:
    """Yield KEY=VALUE for a value, or for each of those that W&B's nested parameters hold."""
    if isinstance(value, dict) and value:
        for name, inner in value.items():
            yield from _assignments(f"{key}.{name}", inner)
    else:
        yield f"{key}={value if isinstance(value, str) else _spelled(value)}"


def _spelled(value: Any) -> str:
    """Spell one of JSON's values in Hydra's grammar."""
    if isinstance(value, list):
        return f"[{','.join(map(_spelled, value))}]"
    if isinstance(value, dict):
        return f"{{{','.join(f'{key}:{_spelled(each)}' for key, each in value.items())}}}"
    if isinstance(value, str):
        return quoted(value)
    return "null" if value is None else str(value).lower()
