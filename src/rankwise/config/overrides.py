"""Hydra's override syntax: easing its quoting, and explaining its errors."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO
from zipfile import BadZipFile, ZipFile

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf.errors import GrammarParseError, InterpolationResolutionError, OmegaConfBaseException
from yaml import YAMLError

from rankwise.config.checks import unknown_key
from rankwise.config.paths import named_path, with_paths_quoted
from rankwise.config.quoting import quoted
from rankwise.config.schema import known_keys
from rankwise.errors import InputError
from rankwise.record.files import resolve_input_path
from rankwise.settings.fields import override_key, spelled_out

DEFAULTS = {"data": "s_curve", "model": "lwgan", "attack": "none", "logger": "wandb"}

WHOLE_NUMBERS = (int, int | None, list[int], list[int] | None)
OPEN_NODES = (
    "model.penalties.",
    "loss.",
    "optimizer.",
    "scheduler.",
    "callbacks.",
    "logger.tensorboard.",
    "hydra.sweeper.sampler.",
)
LONG_FLAGS = {"-cd": "--config-dir", "-cn": "--config-name"}
CONFIG_FLAGS = (*LONG_FLAGS, *LONG_FLAGS.values())
NAME_KEYS = [f"data.{k}" for k in ("label", "sheet", "array", "columns", "exclude", "categorical")]


def prepared(arguments: Sequence[str], multirun: bool) -> list[str]:
    """The arguments as Hydra's grammar needs them, where people would type them otherwise."""
    return list(map(_eased, with_paths_quoted(arguments, multirun)))


def _eased(argument: str) -> str:
    """Quote a column's name, and write a count such as 1e3 so that Hydra reads a whole number."""
    key, _, value = argument.partition("=")
    if key == "+experiment":  # the group is in the defaults list already
        return argument[1:]
    if re.fullmatch(r"\+model\.(encoder|generator|critic)\.\w+", key):  # a recipe may set it
        return f"+{argument}"
    already_syntax = value in ("", "null") or value[0] in "'\"" or "${" in value
    if known_keys().get(key) in WHOLE_NUMBERS:
        return f"{key}={spelled_out(value)}" if value else argument
    if key in NAME_KEYS and not already_syntax and not re.search("['\"]", value):
        return f"{key}={re.sub(r'[^][,]+', lambda name: _name(name[0].strip()), value)}"
    return argument


def _name(text: str) -> str:
    return text if re.fullmatch(r"-?\d+|", text) else quoted(text)


def flags_first(arguments: list[str]) -> list[str]:
    """Hydra's parser refuses a flag, such as --config-dir, that stands between two overrides."""
    flags, others, given = [], [], iter(arguments)
    for text in given:
        if text.partition("=")[0] in CONFIG_FLAGS:
            flag, _, value = (
                text if "=" in text else "=".join([text, *islice(given, 1)])
            ).partition("=")
            flags.append(f"{LONG_FLAGS.get(flag, flag)}={value}" if value else text)
        else:
            others.append(text)
    return flags + others


def with_own_keys(arguments: list[str]) -> list[str]:
    """Keys of a user's own parts are not in our configs, so Hydra would want a + before each.

    A file of images also gets the recipes for images, which no config could know to choose.
    """
    given = {override_key(text): text.partition("=")[2] for text in arguments}
    open_nodes = [*OPEN_NODES] + [
        key.removesuffix("_target_")
        for key in given
        if re.fullmatch(r"(model\.\w+|attack|logger\.\w+)\._target_", key)
    ]
    open_nodes += ["data."] if given.get("data", "").startswith("own") else []
    arguments = ["++" * text.startswith(tuple(open_nodes)) + text for text in arguments]
    name = named_path(arguments, "data.path") or named_path(arguments, "data.test_path")
    path = name and resolve_input_path(name, named_path(arguments, "data.root"))
    if "data=file" in arguments and path and _holds_images(path, given):
        arguments[arguments.index("data=file")] = "data=image_file"
    return arguments


def _holds_images(path: Path, given: dict[str, str]) -> bool:
    if path.suffix.lower() not in (".npy", ".npz"):
        return path.is_dir() or path.suffix.lower() == ".zip"
    from numpy.lib import format as npy

    def axes(file: IO[bytes]) -> int:
        read = (
            npy.read_array_header_1_0
            if npy.read_magic(file) == (1, 0)
            else npy.read_array_header_2_0
        )
        return len(read(file)[0])

    try:
        if path.suffix.lower() == ".npy":
            with path.open("rb") as file:
                return axes(file) > 2
        with ZipFile(path) as archive:
            wanted = given.get("data.array", "").strip("'\"")
            names = [f"{wanted}.npy"] if wanted else archive.namelist()
            return any(axes(archive.open(name)) > 2 for name in names)
    except (OSError, ValueError, KeyError, BadZipFile):  # reading it will say what is wrong
        return False


def deferred(arguments: list[str]) -> list[str]:
    """Make each fixed key of a swept group a sweep over one value.

    Hydra first composes a sweep's config with the default choice of every swept group, and there
    `model=nn_5_10_2,nn_5_10_2_5 model.dropout=0.1` would fail, since `lwgan` has no dropout.
    """
    candidates = [text for text in arguments if re.match(r"\+*\w[\w.]*=.", text)]
    parsed = dict(
        zip(candidates, OverridesParser.create().parse_overrides(candidates), strict=True)
    )
    swept = {each.key_or_group for each in parsed.values() if each.is_sweep_override()}
    if "experiment" in swept:  # it may choose any group
        swept |= {override_key(text).partition(".")[0] for text in parsed} - {"hydra"}
    swept |= {"evaluation"} if "model" in swept else set()

    def defer(text: str) -> str:
        key, _, value = text.partition("=")
        fixed = text in parsed and not parsed[text].is_sweep_override()
        in_swept_group = "." in key and override_key(text).partition(".")[0] in swept
        if not (fixed and in_swept_group):
            return text
        # choice() refuses null and drops quotes, and a value that is listed twice counts once.
        return (
            f"{text},{value}" if value == "null" or value[0] in "'\"" else f"{key}=choice({value})"
        )

    return list(map(defer, arguments))


@contextmanager
def explained(arguments: Sequence[str]) -> Iterator[None]:
    """Turn Hydra's and OmegaConf's errors into one message with a remedy."""
    try:
        yield
    except (HydraException, OmegaConfBaseException) as error:
        raise _explain(error, arguments) from None
    except YAMLError as error:
        raise InputError(f"A config is not valid YAML: {' '.join(str(error).split())}") from None


def _explain(error: Exception, arguments: Sequence[str]) -> InputError:
    text = str(error)
    first_line = (text.splitlines() or [type(error).__name__])[0]
    if isinstance(error, OverrideParseException):
        if re.search(r"\[\s*,|,\s*[,\]]", error.override):
            key = override_key(error.override)
            return InputError(f"{key} has an empty entry. Remove the extra comma, or fill it in.")
        return InputError(
            f"Cannot read `{error.override}`. Write KEY=VALUE, with no space around the = and "
            "with quotes around a value that has unusual characters."
        )
    if isinstance(error.__cause__, GrammarParseError) and "${" in str(Path.cwd()):
        return InputError(
            f"Hydra cannot start in {Path.cwd()}, whose name holds a ${{. Start in another folder."
        )
    if isinstance(error, InterpolationResolutionError):
        return InputError(
            f"A ${{...}} in the config cannot be filled in: {first_line}. "
            "Name a setting in it, or write \\${ for those two characters themselves."
        )
    if isinstance(error, MissingConfigException) and error.options:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        options = ", ".join(option for option in error.options if not option.endswith("_schema"))
        return InputError(f"There is no {group}={name}. Choose from {options}.")
    if re.search("Could not (find|override) 'experiment['/]", first_line):
        return InputError(
            "experiment=NAME reads experiment/NAME.yaml in a folder of yours, and there is no such "
            "file. Name the folder that holds experiment/ with --config-dir."
        )
    if in_file := re.match(r"(?s)In '(.+?)': \w+ raised while.*?\n(.+?)\n.*full_key: (\S*)", text):
        return _explain_file(*in_file.groups())
    if unknown := re.match(r"Could not override '([^']+)'", text):
        key, known = unknown[1], known_keys()
        if absent := re.search(r"Key '(encoder|critic)' (is )?not in", str(error.__cause__)):
            key = f"model.{absent[1]}"  # it is the whole network that this model lacks
        if key not in known:
            return unknown_key(key)
        group = key.partition(".")[0].replace("evaluation", "model")  # the model picks its keys
        chosen = [argument for argument in arguments if override_key(argument) == group]
        chosen = chosen or [f"the {group} of {a}" for a in arguments if a.startswith("experiment=")]
        choice = chosen[-1] if chosen else f"the default {group}, {DEFAULTS.get(group)}"
        return InputError(
            f"{key} does not apply to {choice}. Remove it, or choose another {group}."
        )
    if ambiguous := re.match(r"Ambiguous value for argument '(.+)'", text):
        return InputError(f"{ambiguous[1]} gives several values. Add -m to sweep over them.")
    if merging := re.match(r"Error merging override (.+)", text):
        cause = str(error.__cause__).splitlines()[0]
        return InputError(
            f"{merging[1]} is not allowed: {cause}. `--cfg job` shows the usual value."
        )
    return InputError(f"The config cannot be composed: {first_line}")


def _explain_file(name: str, cause: str, key: str) -> InputError:
    if key == "experiment":
        problem = "The first line must be `# @package _global_`."
    elif not re.match("Key '.+' not in", cause):
        problem = f"{key} is not allowed: {cause}."
    elif key in known_keys():
        problem = f"{key} does not apply to the chosen data and model. Remove it."
    else:
        problem = str(unknown_key(key))
    return InputError(f"In {name}.yaml: {problem}")
