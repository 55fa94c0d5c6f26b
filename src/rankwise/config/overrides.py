"""Rewriting overrides from the way that people type them to the way that Hydra needs them."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import IO
from zipfile import BadZipFile, ZipFile

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override

from rankwise.config.paths import named_path, with_paths_quoted
from rankwise.config.quoting import quoted
from rankwise.config.schema import choice_names, known_keys
from rankwise.errors import InputError
from rankwise.record.files import resolve_input_path
from rankwise.settings.fields import expand_whole_numbers, override_key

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
NULL = r"(?<![^,])null(?![^,])"
NO_CHOICE = {"attack": "none", "logger": "none"}
NO_CHOICE |= dict.fromkeys(("scheduler", "callbacks", "experiment"), "[]")
"""What stands for null in each group that can do without a choice. Hydra refuses null itself."""
NAME_KEYS = [f"data.{k}" for k in ("label", "sheet", "array", "columns", "exclude", "categorical")]


def parse_overrides(texts: Sequence[str]) -> list[Override]:
    """Parse KEY=VALUE texts by Hydra's grammar."""
    return OverridesParser.create().parse_overrides(list(texts))


def normalise_overrides(arguments: Sequence[str], multirun: bool) -> list[str]:
    """Return the overrides as Hydra needs them, from the way that people type them.

    File and column names are quoted, a count such as 1e3 becomes 1000, and a leading `+` is mended.
    Under `multirun`, a comma separates the files of a sweep.
    """
    return list(map(_normalise_value, with_paths_quoted(arguments, multirun)))


def _normalise_value(argument: str) -> str:
    """Rewrite one override for Hydra: its column's name, its 1e3, its `+`, or a group's null."""
    key, _, value = argument.partition("=")
    if key == "+experiment":  # the group is in the defaults list already
        return argument[1:]
    if key in NO_CHOICE and re.search(NULL, value):
        return f"{key}={re.sub(NULL, NO_CHOICE[key], value)}"
    if key in ("data", "model", "size", "loss", "optimizer") and re.search(NULL, value):
        raise InputError(f"{key} cannot be null. Choose from {', '.join(choice_names(key))}.")
    if re.fullmatch(r"\+model\.(encoder|generator|critic)\.\w+", key):  # a recipe may set it
        return f"+{argument}"
    already_syntax = value in ("", "null") or value[0] in "'\"" or "${" in value
    if known_keys().get(key) in WHOLE_NUMBERS:
        return f"{key}={expand_whole_numbers(value)}" if value else argument
    if key in NAME_KEYS and not already_syntax and not re.search("['\"]", value):
        return f"{key}={re.sub(r'[^][,]+', lambda name: _quoted_column(name[0].strip()), value)}"
    return argument


def _quoted_column(text: str) -> str:
    """Quote a column's name for Hydra's grammar, and leave a column's position as it is."""
    return text if re.fullmatch(r"-?\d+|", text) else quoted(text)


def with_free_keys_added(overrides: Sequence[str]) -> list[str]:
    """Return the overrides with `++` before each key that no schema lists, so Hydra accepts it.

    Those are the keys of a loss, optimiser, scheduler, callback or penalty, and of the user's own
    network, attack, logger or data.
    """
    given = {override_key(text): text.partition("=")[2] for text in overrides}
    open_nodes = [*OPEN_NODES] + [
        key.removesuffix("_target_")
        for key in given
        if re.fullmatch(r"(model\.\w+|attack|logger\.\w+)\._target_", key)
    ]
    open_nodes += ["data."] if given.get("data", "").startswith("own") else []
    return ["++" * text.startswith(tuple(open_nodes)) + text for text in overrides]


def with_image_recipe(overrides: list[str]) -> list[str]:
    """Replace `data=file` by `data=image_file`, for its recipes, if the file holds images."""
    name = named_path(overrides, "data.path") or named_path(overrides, "data.test_path")
    path = name and resolve_input_path(name, named_path(overrides, "data.root"))
    arrays = [text.partition("=")[2] for text in overrides if override_key(text) == "data.array"]
    if "data=file" in overrides and path and _holds_images(path, "".join(arrays[-1:]).strip("'\"")):
        return ["data=image_file" if text == "data=file" else text for text in overrides]
    return overrides


def _holds_images(path: Path, array: str) -> bool:
    """Whether a path is a folder or zip, or a NumPy file whose array has over two axes.

    `array` names one array of an .npz file; if it is empty, any counts. Only headers are read.
    """
    if path.suffix.lower() not in (".npy", ".npz"):
        return path.is_dir() or path.suffix.lower() == ".zip"
    from numpy.lib import format as npy

    def count_axes(file: IO[bytes]) -> int:
        """Read the number of axes from the header of an .npy file."""
        version_1 = npy.read_magic(file) == (1, 0)
        return len((npy.read_array_header_1_0 if version_1 else npy.read_array_header_2_0)(file)[0])

    try:
        if path.suffix.lower() == ".npy":
            with path.open("rb") as file:
                return count_axes(file) > 2
        with ZipFile(path) as archive:
            names = [f"{array}.npy"] if array else archive.namelist()
            return any(count_axes(archive.open(name)) > 2 for name in names)
    except (OSError, ValueError, KeyError, BadZipFile):  # reading it will say what is wrong
        return False


def with_fixed_keys_swept(arguments: list[str]) -> list[str]:
    """Make each fixed key of a swept group a sweep over one value.

    Hydra first composes a sweep's config with the default choice of every swept group, and there
    `model=nn_5_10_2,nn_5_10_2_5 model.dropout=0.1` would fail, since `lwgan` has no dropout.
    """
    candidates = [text for text in arguments if re.match(r"\+*\w[\w.]*=.", text)]
    parsed = dict(zip(candidates, parse_overrides(candidates), strict=True))
    swept = {each.key_or_group for each in parsed.values() if each.is_sweep_override()}
    if "experiment" in swept:  # it may choose any group
        swept |= {override_key(text).partition(".")[0] for text in parsed} - {"hydra"}
    swept |= {"evaluation"} if "model" in swept else set()

    def defer(text: str) -> str:
        """Rewrite an override as a sweep over its one value, if its group is swept."""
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
