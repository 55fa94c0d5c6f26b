"""The shell commands that the page and the terminal show. Each works from any folder."""

import os
import re
import shlex
from collections.abc import Collection, Sequence
from pathlib import Path

from rankwise.record.identity import Config
from rankwise.record.trust import needs_trust


def escaped(text: object) -> str:
    """Escape each `${` in `text`, so that OmegaConf resolves the result to `text` itself."""
    return re.sub(r"(\\*)\$\{", r"\1\1\\${", str(text))


def path_argument(path: Path, key: str | None = None) -> str:
    """Spell a folder's absolute path as one word for a shell, as the value of any `key`."""
    name = os.path.abspath(path)  # noqa: PTH100 (a link keeps its own name)
    return f"{key}={shlex.quote(escaped(name))}" if key else shlex.quote(name)


def train_command(
    key: str, folder: Path, configs: Collection[Config], arguments: Sequence[str] = ()
) -> str:
    """Spell the command that continues (`key` "out") or repeats ("repeat") a stored folder.

    `configs` are those of its jobs, and `arguments` those of a sweep's command. With the user's own
    code it has `--trust-code`, and begins with a `cd`, since that code may open relative paths.
    """
    command = f"rankwise train {path_argument(folder, key)}"
    if not any(needs_trust(config, arguments) for config in configs):
        return command
    homes = [home for config in configs for home in (config.get("source_folders") or ())[:1]]
    return _started_in(next(iter(homes), ""), f"{command} --trust-code")


def reproduce_command(folder: Path, arguments: Sequence[str], home: str) -> str:
    """Spell the command that continues the experiment in `folder`, which was started in `home`.

    `arguments` are its name and the user's changes, which may have relative paths.
    """
    command = f"rankwise reproduce {shlex.join(arguments)} {path_argument(folder, 'out')}"
    return _started_in(home, command) if arguments[1:] else command


def _started_in(home: str, command: str) -> str:
    """Put a `cd` to the folder `home` before a command, if there is such a folder."""
    return f"cd {path_argument(Path(home))} && {command}" if os.path.isdir(home) else command  # noqa: PTH112
