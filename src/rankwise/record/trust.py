"""Whether a stored command can run code from outside rankwise. A folder can come from anyone."""

import re
from collections.abc import Iterator, Mapping, Sequence
from functools import cache
from importlib.resources import files
from pathlib import Path

import yaml

from rankwise.record.identity import FILLED_IN, Config, flatten


def is_shipped(target: str) -> bool:
    """Whether a `_target_` is one of rankwise's networks, or that of one of its choices."""
    return bool(re.fullmatch(r"rankwise\.nets\.\w+", target)) or target in _shipped_targets()


def has_whole_command(config: Config) -> bool:
    """Whether a stored config holds its command, and a copy of each config file that it read."""
    reads_files = any(text.startswith("--config") for text in config.get("command") or ())
    copied = config.get("config_files") is not None
    return bool(config.get("command")) and (copied or not reads_files)


def needs_trust(config: Config, more: Sequence[str] = ()) -> bool:
    """Whether continuing or repeating a stored job, with `more` arguments, needs `--trust-code`."""
    if has_whole_command(config):
        arguments = config["command"][2:]
    else:
        settings = flatten({key: value for key, value in config.items() if key not in FILLED_IN})
        arguments = [f"{key}={value}" for key, value in settings.items()]
    return bool(outside_code([*arguments, *more], config.get("config_files") or {}))


def outside_code(arguments: Sequence[str], config_files: Mapping[str, str]) -> list[str]:
    """List those of a stored command's arguments and config files that can run outside code.

    `config_files` maps each file's name to its text. It takes the place of any `--config-dir`.
    """
    names = [f"--config-name={stem}" for name in config_files for stem in (name, name[:-5])]
    given = [text for text in arguments if not (text.startswith("--config-dir=") or text in names)]
    return [
        *filter(_can_run_code, given),
        *(name for name, text in config_files.items() if _file_can_run_code(name, text)),
    ]


def _can_run_code(argument: str) -> bool:
    """Whether a stored KEY=VALUE can run outside code.

    A `_target_` or a resolver can name code, and a launcher runs shell text.
    """
    key, _, value = argument.lstrip("+").partition("=")
    if key.endswith("._target_"):
        return not is_shipped(value)
    for_hydra = "hydra" in key and not re.fullmatch(r"[\w.-]+", value)
    return for_hydra or bool(re.search(r"(?s)^-|_target_|\$\{.*:|@.*hydra", argument))


@cache
def _file_can_run_code(name: str, text: str) -> bool:
    """Whether a config file can run outside code, or is not one that can be judged."""
    try:
        return any(map(_can_run_code, _as_arguments(name, text)))
    except (yaml.YAMLError, AttributeError, RecursionError):
        return True


def _as_arguments(name: str, text: str) -> Iterator[str]:
    """Yield a config file's header lines, and each of its values as KEY=VALUE."""
    yield from (line for line in text.splitlines() if re.match(r"\s*#\s*@", line))
    for key, value in flatten(yaml.safe_load(text) or {}).items():
        yield f"{name}.{key.removeprefix('hydra.sweeper.params.')}={value}"


@cache
def _shipped_targets() -> set[str]:
    """Read every `_target_` that a file in conf/ names."""
    paths = Path(str(files("rankwise.conf").joinpath("train.yaml"))).parent.rglob("*.yaml")
    texts = (path.read_text("utf-8") for path in paths)
    return {target for text in texts for target in re.findall(r"_target_: ([\w.]+)", text)}
